// Package embedded runs a nats-server inside the process. Only programs that import it link the server.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/crashfeed/crashfeed/services/internal/await"
)

const (
	startTimeout = 5 * time.Minute
	// Each stream has its own limit. Without this one the server would refuse to reserve more than is free today.
	maxStore  = 1 << 40
	maxMemory = 64 << 20
	// syncInterval is the most that a power cut can take.
	syncInterval = time.Second
)

// Options describes a server.
type Options struct {
	// Dir holds the streams. The caller makes sure that no other server uses it.
	Dir string
	// Listen is a loopback host and port for other programs; port 0 picks a free one. If empty, no port is opened.
	Listen string
	// Token, unless empty, is asked of every connection but those of SubscriberURL, which may only read.
	Token string
	// SyncAlways makes every write wait for the disk. Otherwise the disk is synced each second.
	SyncAlways bool
	Log        *slog.Logger
}

// Server is a running server. It can be a bus.Options.Server. After a full disk it restarts by itself, at the same address.
type Server struct {
	options Options
	host    string
	port    int
	url     string

	nats  atomic.Pointer[server.Server]
	fault atomic.Pointer[error]
	// complained gets a signal when the server logs a warning or an error.
	complained      chan struct{}
	stopSupervising context.CancelFunc
	supervising     sync.WaitGroup
}

// Start returns once the server has read its streams back and takes connections.
func Start(options Options) (*Server, error) {
	if options.Dir == "" {
		return nil, errors.New("embedded NATS needs a data directory")
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	s := &Server{options: options, complained: make(chan struct{}, 1)}
	if options.Listen != "" {
		var err error
		if s.host, s.port, err = loopback(options.Listen); err != nil {
			return nil, err
		}
	}
	if err := checkRoom(options.Dir); err != nil {
		return nil, fmt.Errorf("embedded NATS cannot write to its data directory: %w", err)
	}
	if err := s.start(); err != nil {
		return nil, err
	}
	running := s.nats.Load()
	if address, ok := running.Addr().(*net.TCPAddr); ok {
		s.port, s.url = address.Port, running.ClientURL()
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.stopSupervising = cancel
	known := problems(running)
	s.supervising.Go(func() { s.supervise(ctx, known) })
	return s, nil
}

func (s *Server) start() error {
	running, err := server.NewServer(&server.Options{
		ServerName: "crashfeed", JetStream: true, StoreDir: s.options.Dir, SyncAlways: s.options.SyncAlways, SyncInterval: syncInterval,
		JetStreamMaxStore: maxStore, JetStreamMaxMemory: maxMemory,
		Host: s.host, Port: s.port, DontListen: s.options.Listen == "", CustomClientAuthentication: logins(s.options.Token),
		NoSigs: true, DisableJetStreamBanner: true,
	})
	if err != nil {
		return fmt.Errorf("embedded NATS: %w", err)
	}
	log := &logger{log: s.options.Log.With("component", "nats-server"), server: s}
	running.SetLogger(log, false, false)
	running.Start()
	for deadline := time.Now().Add(startTimeout); ; {
		ready := running.ReadyForConnections(50 * time.Millisecond)
		switch fatal := log.fatal.Load(); {
		case fatal != nil:
			stop(running)
			return fmt.Errorf("embedded NATS: %s", *fatal)
		case ready:
			log.started.Store(true)
			s.nats.Store(running)
			return nil
		case time.Now().After(deadline):
			stop(running)
			return fmt.Errorf("embedded NATS did not start within %s", startTimeout)
		}
	}
}

func stop(running *server.Server) {
	running.Shutdown()
	running.WaitForShutdown()
}

// loopback refuses any other address, because the server has no TLS.
func loopback(address string) (string, int, error) {
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return "", 0, fmt.Errorf("embedded NATS: listen address %q is not host:port", address)
	}
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	if ip, err := netip.ParseAddr(host); err != nil || !ip.IsLoopback() {
		return "", 0, fmt.Errorf("embedded NATS has no TLS, so it listens only on loopback, not on %s", host)
	}
	return host, cmp.Or(int(port), server.RANDOM_PORT), nil
}

// InProcessConn implements nats.InProcessConnProvider.
func (s *Server) InProcessConn() (net.Conn, error) { return s.nats.Load().InProcessConn() }

// Token is that of the Options.
func (s *Server) Token() string { return s.options.Token }

// URL is where other programs connect, without the token. It is empty if the server does not listen.
func (s *Server) URL() string { return s.url }

// Close stops the server and waits until its files are closed.
func (s *Server) Close() {
	s.stopSupervising()
	s.supervising.Wait()
	stop(s.nats.Load())
}

// logger keeps a fatal message for Start to return, where the server's own logger would exit.
type logger struct {
	log     *slog.Logger
	server  *Server
	fatal   atomic.Pointer[string]
	started atomic.Bool
}

func (l *logger) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l *logger) Warnf(format string, v ...any)   { l.complain(slog.LevelWarn, format, v) }
func (l *logger) Errorf(format string, v ...any)  { l.complain(slog.LevelError, format, v) }
func (*logger) Debugf(string, ...any)             {}
func (*logger) Tracef(string, ...any)             {}

func (l *logger) complain(level slog.Level, format string, v []any) {
	await.Wake(l.server.complained)
	if l.server.Fault() != nil {
		level = slog.LevelDebug // It repeats itself at each write, and the fault has been logged.
	}
	l.log.Log(context.Background(), level, fmt.Sprintf(format, v...))
}

func (l *logger) Fatalf(format string, v ...any) {
	message := fmt.Sprintf(format, v...)
	l.fatal.CompareAndSwap(nil, &message)
	if l.started.Load() {
		l.log.Error(message)
	}
}
