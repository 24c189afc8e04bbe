package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// The streams.
const (
	Snapshots = "SNAPSHOTS"
	Events    = "EVENTS"
)

// NATS is one nats-server with JetStream, or a cluster of them.
type NATS struct {
	// URL lists every node.
	URL   string
	Nodes []*Process
	// Addrs holds each node's address for clients, and monitors that of its health routes.
	Addrs, monitors []string
	// JetStream is the test's own client. It connects, and reconnects, whenever a node is there.
	JetStream jetstream.JetStream
	t         testing.TB
}

// NewNATS prepares so many nodes, and starts none.
func NewNATS(t testing.TB, nodes int) *NATS {
	t.Helper()
	n := &NATS{t: t}
	var urls, routes []string
	for range nodes {
		addr := FreeAddr(t)
		n.Addrs, n.monitors = append(n.Addrs, addr), append(n.monitors, FreeAddr(t))
		urls, routes = append(urls, "nats://"+addr), append(routes, "nats://"+FreeAddr(t))
	}
	for i, addr := range n.Addrs {
		name := fmt.Sprintf("nats-%d", i)
		args := []string{
			"--jetstream", "--store_dir", DataDir(t), "--addr", "127.0.0.1", "--port", portOf(addr), "--http_port", portOf(n.monitors[i]), "--name", name,
		}
		if nodes > 1 {
			// A node that named its peers would lead clients past a test's proxies.
			args = append(args, "--no_advertise", "--cluster_name", "e2e", "--cluster", routes[i], "--routes", strings.Join(routes, ","))
		}
		n.Nodes = append(n.Nodes, NewProcess(t, name, "nats-server", args, nil))
	}
	n.URL = strings.Join(urls, ",")
	conn, err := nats.Connect(n.URL, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond),
		nats.ReconnectBufSize(-1), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	Must(t, err)
	t.Cleanup(conn.Close)
	n.JetStream, err = jetstream.New(conn)
	Must(t, err)
	return n
}

// Start starts the nodes that are down, and waits for JetStream.
func (n *NATS) Start() {
	n.t.Helper()
	for _, node := range n.Nodes {
		if !node.Running() {
			node.Start()
		}
	}
	n.Await("JetStream", func(ctx context.Context) error {
		_, err := n.JetStream.AccountInfo(ctx)
		return err
	})
}

// Probe asks a node one of its health routes, as the kubelet would.
func (n *NATS) Probe(node int, path string) error {
	_, err := (&Program{Addr: n.monitors[node]}).Get(path)
	return err
}

// requestTimeout is short because a request that is sent during an election is never answered.
const requestTimeout = 3 * time.Second

// Await repeats a request until it succeeds.
func (n *NATS) Await(what string, request func(context.Context) error) {
	n.t.Helper()
	Await(n.t, what, func() error {
		ctx, cancel := context.WithTimeout(n.t.Context(), requestTimeout)
		defer cancel()
		return request(ctx)
	})
}

// Stream waits for a stream to exist, and returns it with fresh information.
func (n *NATS) Stream(name string) (stream jetstream.Stream) {
	n.t.Helper()
	n.Await("stream "+name, func(ctx context.Context) (err error) {
		stream, err = n.JetStream.Stream(ctx, name)
		return err
	})
	return stream
}

// plantedHeader marks what a test put on a stream.
const plantedHeader = "E2e-Planted"

// Plant puts a message of the test's own on a stream. ReadEvents passes over it.
func (n *NATS) Plant(subject, body string) {
	n.t.Helper()
	n.Await("a publish to "+subject, func(ctx context.Context) error { return n.TryPlant(ctx, subject, body) })
}

// TryPlant is one attempt at Plant.
func (n *NATS) TryPlant(ctx context.Context, subject, body string) error {
	_, err := n.JetStream.PublishMsg(ctx, &nats.Msg{Subject: subject, Data: []byte(body), Header: nats.Header{plantedHeader: {"true"}}})
	return err
}

// Published is a message of the stream EVENTS.
type Published struct {
	Event    event.Event
	Sequence uint64
	Subject  string
	// At is the server's time of storing it.
	At time.Time
}

// ReadEvents returns what the stream EVENTS holds after a sequence number. It uses no consumer, so no fault can upset it.
func (n *NATS) ReadEvents(after uint64) []Published {
	n.t.Helper()
	stream := n.Stream(Events)
	var events []Published
	for sequence := after + 1; sequence <= stream.CachedInfo().State.LastSeq; sequence++ {
		n.Await(fmt.Sprintf("event %d", sequence), func(ctx context.Context) error {
			msg, err := stream.GetMsg(ctx, sequence)
			if err != nil || msg.Header.Get(plantedHeader) != "" {
				return err
			}
			published := Published{Sequence: sequence, Subject: msg.Subject, At: msg.Time}
			if err := errors.Join(json.Unmarshal(msg.Data, &published.Event), Want(msg.Header.Get("Content-Type"), event.ContentType)); err != nil {
				return finalError{err}
			}
			events = append(events, published)
			return nil
		})
	}
	return events
}
