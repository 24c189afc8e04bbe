// Package bus connects a service to NATS and defines the streams, buckets and subjects that services share.
package bus

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/crashfeed/crashfeed/services/internal/await"
	"github.com/crashfeed/crashfeed/services/internal/secretfile"
)

const (
	// A connection that has gone silent is given up after two unanswered pings.
	pingInterval  = 5 * time.Second
	reconnectWait = 500 * time.Millisecond
	ackTimeout    = 10 * time.Second
	flushTimeout  = time.Second
)

// Bus is a connection that reconnects for ever. While it is down a publish fails at once: a message
// held back and sent later could overwrite what another replica has done since.
type Bus struct {
	Conn       *nats.Conn
	JS         jetstream.JetStream
	Partitions int

	config   Config
	server   InProcessServer
	log      *slog.Logger
	setAside *prometheus.CounterVec
	// writes holds a counter for each bucket.
	writes sync.Map
}

// Options holds what a program adds to the user's Config. Every field may be left out.
type Options struct {
	// Name is the connection's name in the server's monitoring.
	Name    string
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// Server is a server in this process, used in place of the Config's URL.
	Server InProcessServer
}

// InProcessServer is a NATS server that runs in this process.
type InProcessServer interface {
	nats.InProcessConnProvider
	// Token is what it asks of every connection, if anything.
	Token() string
	// Fault says why it stores nothing just now, or is nil.
	Fault() error
}

// Connect waits for the server until ctx ends. It gives up at once on what waiting cannot mend,
// such as refused credentials. It creates no stream: see Ensure.
func Connect(ctx context.Context, config Config, options Options) (*Bus, error) {
	config.Partitions = cmp.Or(config.Partitions, DefaultPartitions)
	if err := config.Validate(); err != nil {
		return nil, err
	}
	b := &Bus{Partitions: config.Partitions, config: config, server: options.Server, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler))}
	servers := cmp.Or(config.URL, nats.DefaultURL)
	hosts, err := hostsOf(servers)
	if err != nil {
		return nil, err
	}
	natsOptions, err := b.natsOptions(options)
	if err != nil {
		return nil, err
	}
	// A process that starts while NATS is down must report that too.
	var conn atomic.Pointer[nats.Conn]
	b.register(options.Metrics, &conn)
	err = await.Success(ctx, b.log, "NATS at "+hosts, func() (err error) {
		b.Conn, err = nats.Connect(servers, natsOptions...)
		return explainConnect(err)
	})
	if err != nil {
		return nil, fmt.Errorf("connect to NATS at %s: %w", hosts, err)
	}
	if b.JS, err = jetstream.New(b.Conn, jetstream.WithPublishAsyncTimeout(ackTimeout)); err != nil {
		b.Conn.Close()
		return nil, err
	}
	conn.Store(b.Conn)
	return b, nil
}

// Connected returns an error while the server is out of reach.
func (b *Bus) Connected() error {
	if !b.Conn.IsConnected() {
		return errors.New("not connected")
	}
	return nil
}

// Close sends what is buffered, acknowledgements above all, and disconnects.
func (b *Bus) Close() {
	if b.Conn.IsConnected() {
		_ = b.Conn.FlushTimeout(flushTimeout) // What is not acknowledged is delivered again.
	}
	b.Conn.Close()
}

// hostsOf returns the servers' addresses without their credentials. A parser's error would quote them.
func hostsOf(servers string) (string, error) {
	var hosts []string
	for server := range strings.SplitSeq(servers, ",") {
		server = strings.TrimSpace(server)
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		u, err := url.Parse(server)
		if err != nil || u.Hostname() == "" || !knownScheme(u.Scheme) || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return "", errors.New("CRASHFEED_NATS_URL: want nats://host:port or tls://host:port, with special characters in a password percent-encoded")
		}
		hosts = append(hosts, u.Host)
	}
	return strings.Join(hosts, ","), nil
}

func knownScheme(scheme string) bool {
	return scheme == "nats" || scheme == "tls" || scheme == "ws" || scheme == "wss"
}

func (b *Bus) natsOptions(options Options) ([]nats.Option, error) {
	all := []nats.Option{
		nats.Name(options.Name),
		nats.CustomInboxPrefix(inboxPrefix),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectBufSize(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(pingInterval),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { b.log.Warn("lost NATS, reconnecting", "error", err) }),
		nats.ReconnectHandler(func(c *nats.Conn) { b.log.Info("reconnected to NATS", "server", c.ConnectedAddr()) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			b.log.Warn("NATS reported an error", "error", err)
		}),
	}
	if options.Server != nil {
		return append(all, nats.InProcessServer(options.Server), nats.Token(options.Server.Token())), nil
	}
	c := b.config
	password, err := secretfile.Or("CRASHFEED_NATS_PASSWORD", c.Password, c.PasswordFile)
	if err != nil {
		return nil, err
	}
	if c.User != "" {
		all = append(all, nats.UserInfo(c.User, password))
	}
	if c.Token != "" {
		all = append(all, nats.Token(c.Token))
	}
	// The client reads these files again on each reconnect, so they can be rotated.
	for _, file := range []struct {
		variable, path string
		option         nats.Option
	}{
		{"CRASHFEED_NATS_CREDENTIALS_FILE", c.Credentials, nats.UserCredentials(c.Credentials)},
		{"CRASHFEED_NATS_CA_FILE", c.CAFile, nats.RootCAs(c.CAFile)},
		{"CRASHFEED_NATS_CERT_FILE", c.CertFile, nats.ClientCert(c.CertFile, c.KeyFile)},
	} {
		if file.path == "" {
			continue
		}
		_, err := os.Stat(file.path)
		if err == nil {
			err = file.option(new(nats.Options))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.variable, err)
		}
		all = append(all, file.option)
	}
	return all, nil
}

// explainConnect marks the errors that only another setting can mend, and names the setting.
func explainConnect(err error) error {
	if err == nil {
		return nil
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrAuthExpired), errors.Is(err, nats.ErrAuthRevoked):
		return await.Refusal("%w: check CRASHFEED_NATS_CREDENTIALS_FILE, _USER, _PASSWORD or _TOKEN", err)
	case untrusted:
		return await.Refusal("%w: check CRASHFEED_NATS_CA_FILE", err)
	case alert != nil && alert.Op == "remote error":
		return await.Refusal("%w: check CRASHFEED_NATS_CERT_FILE", err)
	case errors.Is(err, nats.ErrSecureConnWanted):
		return await.Refusal("%w: the server does not offer TLS", err)
	}
	return err
}

func (b *Bus) register(registerer prometheus.Registerer, conn *atomic.Pointer[nats.Conn]) {
	metrics := promauto.With(registerer)
	b.setAside = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "crashfeed_bus_set_aside_total",
		Help: "Messages that a stage could not read and went on without.",
	}, []string{"stage"})
	for _, stage := range []string{"classifier", "emitter", "api"} {
		b.setAside.WithLabelValues(stage)
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "crashfeed_bus_connected",
		Help: "1 while the connection to NATS is up.",
	}, func() float64 {
		if c := conn.Load(); c != nil && c.IsConnected() {
			return 1
		}
		return 0
	})
}
