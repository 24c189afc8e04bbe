package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// tunnel is a port-forward session. It listens on no local port, so nobody else on this machine can use it.
type tunnel struct {
	session  httpstream.Connection
	requests atomic.Int32

	mu sync.Mutex
	// report is the node's account of the last connection that went wrong.
	report string
}

func (t target) openTunnel(ctx context.Context) (*tunnel, error) {
	url := t.subresource("portforward").URL()
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, t.config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(t.config)
	if err != nil {
		return nil, err
	}
	fallback := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	dialer := portforward.NewFallbackDialerForStreaming(websocket, fallback, refusesWebSocket)

	// The dialers take no context, so a session that opens too late is closed when it does.
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	opened, refused := make(chan httpstream.Connection), make(chan error, 1)
	go func() {
		session, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
		if err != nil {
			refused <- err
			return
		}
		select {
		case opened <- session:
		case <-ctx.Done():
			_ = session.Close()
		}
	}()
	select {
	case session := <-opened:
		return &tunnel{session: session}, nil
	case err = <-refused:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return nil, fmt.Errorf("port-forward: %w", err)
}

func (t *tunnel) close() { _ = t.session.Close() }

// dial connects to a port of the pod, whatever host the address names.
func (t *tunnel) dial(_ context.Context, _, address string) (net.Conn, error) {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	headers := http.Header{}
	headers.Set(corev1.PortHeader, port)
	headers.Set(corev1.PortForwardRequestIDHeader, strconv.Itoa(int(t.requests.Add(1))))
	headers.Set(corev1.StreamType, corev1.StreamTypeError)
	reports, err := t.session.CreateStream(headers)
	if err != nil {
		return nil, err
	}
	_ = reports.Close() // This ends our half only.
	headers.Set(corev1.StreamType, corev1.StreamTypeData)
	data, err := t.session.CreateStream(headers)
	if err != nil {
		return nil, err
	}
	conn := &forwardedConn{Stream: data, tunnel: t, ended: make(chan struct{})}
	go func() {
		defer close(conn.ended)
		if report, _ := io.ReadAll(io.LimitReader(reports, maxOutput)); len(report) > 0 {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.report = string(report)
		}
	}()
	return conn, nil
}

// trouble is what a tunnel knows about a connection that did not work.
type trouble int

const (
	noTrouble trouble = iota
	podRefused
	podHungUp
	tunnelBroke
)

// trouble goes by the operating system's words in the node's report, since each runtime wraps them in its own.
func (t *tunnel) trouble() (trouble, string) {
	t.mu.Lock()
	report := t.report
	t.mu.Unlock()
	switch words := strings.ToLower(report); {
	case strings.Contains(words, "connection refused"):
		return podRefused, "connection refused"
	case strings.Contains(words, "connection reset"), strings.Contains(words, "broken pipe"):
		return podHungUp, "connection reset by peer"
	case report != "":
		return tunnelBroke, "port-forward: " + report
	}
	select {
	case <-t.session.CloseChan():
		return tunnelBroke, "port-forward: the connection to the API server was lost"
	default:
		return noTrouble, ""
	}
}

// explain keeps a broken tunnel from being blamed on the container, and says why a connection ended.
func (t *tunnel) explain(result outcome) outcome {
	if !result.unanswered {
		return result
	}
	switch kind, why := t.trouble(); kind {
	case podRefused, podHungUp:
		result.output = why
	case tunnelBroke:
		return unknown(errors.New(why))
	case noTrouble:
	}
	return result
}

// forwardedConn is one connection in a tunnel. It has no deadlines: its users close it when their context ends.
type forwardedConn struct {
	httpstream.Stream
	tunnel *tunnel
	// ended is closed once the node has said all it will about this connection.
	ended chan struct{}
}

// confirm finds out whether the port accepted. Port-forward reports only failures, so this
// hangs up and waits for the node to do the same, unless the container speaks first.
func (c *forwardedConn) confirm(ctx context.Context) outcome {
	_ = c.Stream.Close()
	spoke := make(chan bool, 1)
	go func() {
		n, _ := c.Read(make([]byte, 1))
		spoke <- n > 0
	}()
	select {
	case <-ctx.Done():
		return unknown(errors.New("port-forward: the node neither confirmed nor refused the connection"))
	case ok := <-spoke:
		if kind, why := c.tunnel.trouble(); !ok && (kind == podRefused || kind == tunnelBroke) {
			return unanswered(errors.New(why))
		}
		return outcome{verdict: Success}
	}
}

func (c *forwardedConn) Read(p []byte) (int, error) {
	n, err := c.Stream.Read(p)
	c.awaitReport(err)
	return n, err
}

func (c *forwardedConn) Write(p []byte) (int, error) {
	n, err := c.Stream.Write(p)
	c.awaitReport(err)
	return n, err
}

// awaitReport holds an error back until the node's report, which travels apart from the data, can explain it.
func (c *forwardedConn) awaitReport(err error) {
	if err == nil {
		return
	}
	select {
	case <-c.ended:
	case <-time.After(time.Second):
	}
}

func (c *forwardedConn) Close() error                   { return c.Reset() }
func (*forwardedConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*forwardedConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*forwardedConn) SetDeadline(time.Time) error      { return nil }
func (*forwardedConn) SetReadDeadline(time.Time) error  { return nil }
func (*forwardedConn) SetWriteDeadline(time.Time) error { return nil }
