package harness

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy relays TCP to one of the test's servers, and breaks it on demand.
type Proxy struct {
	Addr   string
	target string

	mu       sync.Mutex
	links    map[*link]struct{}
	refusing bool
	// marker is what a request must hold for its reply to be lost. It is nil once that has happened.
	marker []byte
}

// link is one client's connection and its counterpart to the server.
type link struct {
	client, server net.Conn
	silent         atomic.Bool
	loseReply      atomic.Bool
}

// StartProxy starts a proxy to a loopback address.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p := &Proxy{Addr: FreeAddr(t), target: target, links: map[*link]struct{}{}}
	listener, err := net.Listen("tcp", p.Addr)
	Must(t, err)
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p
}

// Cut closes every connection, and each new one until Mend.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = true
	for l := range p.links {
		l.close()
	}
}

// Mend lets new connections through again.
func (p *Proxy) Mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = false
}

// Silence makes the open connections carry nothing ever again, not even their end, as a forgotten NAT entry does.
// New connections work.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.silent.Store(true)
	}
}

// Silent counts the silenced connections that their clients have not yet given up.
func (p *Proxy) Silent() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	silent := 0
	for l := range p.links {
		if l.silent.Load() {
			silent++
		}
	}
	return silent
}

// LoseReply lets the next request that holds the marker reach the server, and closes its connection instead of the reply.
func (p *Proxy) LoseReply(marker string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.marker = []byte(marker)
}

// KeepReplies calls off a LoseReply whose request has not come.
func (p *Proxy) KeepReplies() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.marker = nil
}

// ReplyLost reports whether the request that LoseReply waits for has come.
func (p *Proxy) ReplyLost() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.marker == nil
}

func (p *Proxy) serve(client net.Conn) {
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	defer p.remove(l)
	if !p.add(l) {
		return
	}
	go func() {
		l.relay(client, server, func([]byte) bool { return !l.loseReply.Load() })
		if !l.silent.Load() {
			l.close()
		}
	}()
	l.relay(server, client, func(request []byte) bool {
		if p.takeMarker(request) {
			l.loseReply.Store(true)
		}
		return true
	})
}

func (p *Proxy) add(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links[l] = struct{}{}
	return !p.refusing
}

func (p *Proxy) remove(l *link) {
	l.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

func (p *Proxy) takeMarker(request []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	found := p.marker != nil && bytes.Contains(request, p.marker)
	if found {
		p.marker = nil
	}
	return found
}

// relay copies until either side fails or pass refuses a chunk.
func (l *link) relay(to, from net.Conn, pass func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if l.silent.Load() {
			continue
		}
		if !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}
