// Package embedded runs a nats-server inside the process. Only programs that import it link the server.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	startTimeout = 5 * time.Minute
	// Each stream has its own limit. Without this one the server would refuse to reserve more than is free today.
	maxStore  = 1 << 40
	maxMemory = 64 << 20
)

// Options describes a server.
type Options struct {
	// Dir holds the streams. The caller makes sure that no other server uses it.
	Dir string
	// Listen is a loopback host and port for other programs; port 0 picks a free one. If empty, no port is opened.
	Listen string
	// SyncAlways makes every write wait for the disk.
	SyncAlways bool
	Log        *slog.Logger
}

// Server is a running server. It can be a bus.Options.Server.
type Server struct {
	nats *server.Server
}

// Start returns once the server has read its streams back and takes connections.
func Start(options Options) (*Server, error) {
	if options.Dir == "" {
		return nil, errors.New("embedded NATS needs a data directory")
	}
	config := &server.Options{
		ServerName: "crashfeed", JetStream: true, StoreDir: options.Dir, SyncAlways: options.SyncAlways,
		JetStreamMaxStore: maxStore, JetStreamMaxMemory: maxMemory,
		NoSigs: true, DontListen: options.Listen == "", DisableJetStreamBanner: true,
	}
	if options.Listen != "" {
		var err error
		if config.Host, config.Port, err = loopback(options.Listen); err != nil {
			return nil, err
		}
	}
	s, err := server.NewServer(config)
	if err != nil {
		return nil, fmt.Errorf("embedded NATS: %w", err)
	}
	log := &logger{log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)).With("component", "nats-server")}
	s.SetLogger(log, false, false)
	s.Start()
	for deadline := time.Now().Add(startTimeout); ; {
		ready := s.ReadyForConnections(50 * time.Millisecond)
		switch fatal := log.fatal.Load(); {
		case fatal != nil:
			s.Shutdown()
			return nil, fmt.Errorf("embedded NATS: %s", *fatal)
		case ready:
			log.started.Store(true)
			return &Server{s}, nil
		case time.Now().After(deadline):
			s.Shutdown()
			return nil, fmt.Errorf("embedded NATS did not start within %s", startTimeout)
		}
	}
}

// loopback refuses any other address, because the server asks for no credentials.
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
		return "", 0, fmt.Errorf("embedded NATS has no authentication, so it listens only on loopback, not on %s", host)
	}
	return host, cmp.Or(int(port), server.RANDOM_PORT), nil
}

// InProcessConn implements nats.InProcessConnProvider.
func (s *Server) InProcessConn() (net.Conn, error) { return s.nats.InProcessConn() }

// URL is where other programs connect. It is empty if the server does not listen.
func (s *Server) URL() string {
	if s.nats.Addr() == nil {
		return ""
	}
	return s.nats.ClientURL()
}

// Close stops the server and waits until its files are closed.
func (s *Server) Close() {
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}

// logger keeps a fatal message for Start to return, where the server's own logger would exit.
type logger struct {
	log     *slog.Logger
	fatal   atomic.Pointer[string]
	started atomic.Bool
}

func (l *logger) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l *logger) Warnf(format string, v ...any)   { l.log.Warn(fmt.Sprintf(format, v...)) }
func (l *logger) Errorf(format string, v ...any)  { l.log.Error(fmt.Sprintf(format, v...)) }
func (*logger) Debugf(string, ...any)             {}
func (*logger) Tracef(string, ...any)             {}

func (l *logger) Fatalf(format string, v ...any) {
	message := fmt.Sprintf(format, v...)
	l.fatal.CompareAndSwap(nil, &message)
	if l.started.Load() {
		l.log.Error(message)
	}
}
