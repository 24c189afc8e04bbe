package harness

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"testing"
)

// talk returns a connection through the proxy, and a function that sends a line and reads the answer.
func talk(t *testing.T, p *Proxy) (net.Conn, func(string) error) {
	t.Helper()
	conn, err := net.Dial("tcp", p.Addr)
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn, func(line string) error {
		fmt.Fprintln(conn, line)
		_, err := bufio.NewReader(conn).ReadString('\n')
		return err
	}
}

func TestProxyFaults(t *testing.T) {
	listener, err := net.Listen("tcp", FreeAddr(t))
	Must(t, err)
	defer listener.Close()
	heard := make(chan string, 10)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					heard <- lines.Text()
					_, _ = io.WriteString(conn, "ok\n")
				}
			}()
		}
	}()
	p := StartProxy(t, listener.Addr().String())
	wantAnswer := func(say func(string) error, line string, want bool) {
		t.Helper()
		if err := say(line); (err == nil) != want {
			t.Fatalf("%q: error %v, want an answer: %t", line, err, want)
		}
	}

	_, say := talk(t, p)
	p.LoseReply("commit")
	wantAnswer(say, "read", true)
	wantAnswer(say, "commit 1", false)
	silent, say := talk(t, p)
	wantAnswer(say, "commit 2", true)

	p.Silence()
	fmt.Fprintln(silent, "into the void")
	_, say = talk(t, p)
	wantAnswer(say, "anew", true)
	Must(t, Want(p.Silent(), 1))
	Must(t, silent.Close())
	Await(t, "the silent connection to go", func() error { return Want(p.Silent(), 0) })

	p.Cut()
	wantAnswer(say, "cut", false)
	_, say = talk(t, p)
	wantAnswer(say, "refused", false)
	p.Mend()
	_, say = talk(t, p)
	wantAnswer(say, "mended", true)

	for _, want := range []string{"read", "commit 1", "commit 2", "anew", "mended"} {
		Must(t, Want(<-heard, want))
	}
}
