package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/allinone"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/instance"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/embedded"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

// launch is what run and demo share.
type launch struct {
	allinone.Config
	cmd        *cobra.Command
	logs       service.LogConfig
	listen     string
	natsListen string
	notify     bool
	makesToken bool
	format     *render.Format
	policyPath func() string

	// self is what the user's other commands are told.
	self   instance.Instance
	log    *slog.Logger
	stderr io.Writer
}

func newLaunch(cmd *cobra.Command) *launch {
	l := &launch{cmd: cmd, policyPath: policyFlag(cmd), format: render.Flag(cmd)}
	cmd.Flags().StringVar(&l.listen, "listen", "", "address of the web page and the api (default 127.0.0.1:8080, or a free port if that is taken)")
	cmd.Flags().StringVar(&l.natsListen, "nats-listen", "", "loopback address on which subscribers can reach the embedded NATS")
	cmd.Flags().BoolVar(&l.notify, "notify", false, "send a recording's incidents to the sinks, marked as a demo, and resolve them at exit")
	return l
}

// runE reads the settings and sets up the log around the work of a command.
func (l *launch) runE(work func() error) func(*cobra.Command, []string) error {
	return func(*cobra.Command, []string) (err error) {
		if err := l.load(); err != nil {
			return err
		}
		// By default a closed standard output or error ends a program.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		var flush func()
		l.stderr, flush = service.NeverHang(l.cmd.ErrOrStderr())
		defer flush()
		l.log = service.SetUpLog(l.logs, l.stderr)
		if l.Policy, err = policy.Open(l.policyPath(), l.log); err != nil {
			return err
		}
		if err := l.API.Check(l.Policy.Current()); err != nil {
			return err
		}
		go service.SpareMemory(l.cmd.Context(), service.Tight)
		switch err = work(); {
		case errors.Is(err, context.Canceled) && l.cmd.Context().Err() != nil:
			return nil
		case errors.Is(err, store.ErrLocked):
			return fmt.Errorf("%w: stop that one, or give this one its own --data-dir", err)
		}
		return err
	}
}

var tokenVariables = []string{"CRASHFEED_READ_TOKEN", "CRASHFEED_READ_TOKEN_FILE", "CRASHFEED_WRITE_TOKEN", "CRASHFEED_WRITE_TOKEN_FILE"}

func (l *launch) load() error {
	l.makesToken = !l.API.Demo && os.Getenv("CRASHFEED_AUTH") != "proxy" &&
		!slices.ContainsFunc(tokenVariables, func(name string) bool { return os.Getenv(name) != "" })
	if l.makesToken {
		// The api's settings need a token to be valid. serve replaces this one once the data directory is known.
		l.API.WriteToken = rand.Text()
	}
	if err := l.Load(&l.logs); err != nil {
		return err
	}
	// The user is here to read the events, which the services' routine log lines would bury.
	if os.Getenv("CRASHFEED_LOG_LEVEL") == "" {
		l.logs.Level = slog.LevelWarn
	}
	l.Embedded.NATSListen = cmp.Or(l.natsListen, l.Embedded.NATSListen)
	l.API.Listen = cmp.Or(l.listen, l.API.Listen)
	if l.listen == "" && os.Getenv("CRASHFEED_LISTEN") == "" && !isFree(l.API.Listen) {
		l.API.Listen = "127.0.0.1:0"
	}
	return l.API.Validate()
}

func isFree(address string) bool {
	listener, err := net.Listen("tcp", address) //nolint:noctx // Nothing is resolved, so it cannot block.
	return err == nil && listener.Close() == nil
}

func (l *launch) say(format string, args ...any) {
	_, _ = fmt.Fprintf(l.stderr, format+"\n", args...) // It only queues the line.
}

// useEmbeddedServers keeps away from any real server that the variables name.
func (l *launch) useEmbeddedServers() {
	l.NATS, l.Redis = bus.Config{Partitions: l.NATS.Partitions}, store.RedisConfig{}
}

// serveThrowaway is serve for data that is not kept.
func (l *launch) serveThrowaway() error {
	l.useEmbeddedServers()
	dir, err := os.MkdirTemp("", "crashfeed-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	l.Embedded.DataDir = dir
	return l.serve()
}

// serve works until it is stopped.
func (l *launch) serve() (err error) {
	if l.NATS.URL != "" && l.Embedded.NATSListen != "" {
		return errors.New("--nats-listen is for the embedded NATS, and CRASHFEED_NATS_URL names another")
	}
	config, self := l.Config, l.self
	if l.makesToken {
		if self.Token, err = l.token("token"); err != nil {
			return err
		}
		config.API.WriteToken = self.Token
	}
	if l.Embedded.NATSListen != "" && !l.API.Demo {
		if config.Embedded.NATSToken, err = l.token("nats-token"); err != nil {
			return err
		}
	}
	config.API.Demo = self.Kind == instance.Demo
	self.EmbedsNATS, self.Partitions = l.NATS.URL == "", l.NATS.Partitions
	config.Announce = func(api net.Addr, natsURL string) func() {
		self.Address, self.NATSURL = dialAddress(api), withToken(natsURL, config.Embedded.NATSToken)
		return l.announce(self, embedded.SubscriberURL(natsURL, config.Embedded.NATSToken))
	}
	var complain sync.Once
	config.OnEvent = func(e event.Event) error {
		if err := printEvent(l.cmd.OutOrStdout(), *l.format, e); err != nil {
			complain.Do(func() { l.log.Warn("events cannot be printed; everything else goes on", "error", err) })
		}
		return nil
	}
	return allinone.Run(l.cmd.Context(), &config, l.log)
}

// token is kept in the data directory, or in the user's state folder by a process that keeps no data.
func (l *launch) token(name string) (string, error) {
	if l.self.DataDir != "" {
		return state.Token(filepath.Join(l.self.DataDir, name))
	}
	root, err := state.Root()
	if err == nil {
		var token string
		if token, err = state.Token(filepath.Join(root, name)); err == nil {
			return token, nil
		}
	}
	l.log.Warn("the token cannot be kept, so it holds only until this process ends", "error", err)
	return rand.Text(), nil
}

func (l *launch) announce(self instance.Instance, subscriberURL string) (withdraw func()) {
	withdraw, err := instance.Register(self)
	if err != nil {
		withdraw = func() {}
		l.log.Warn("your other commands will not find this process: give them --server and the token", "error", err)
	}
	l.say("Web page and api: %s", self.Link())
	if subscriberURL != "" {
		l.say("NATS, for subscribers: %s", subscriberURL)
	}
	return withdraw
}

// dialAddress is where a program on this machine reaches a listener.
func dialAddress(listening net.Addr) string {
	if tcp, ok := listening.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", strconv.Itoa(tcp.Port))
	}
	return listening.String()
}

func withToken(natsURL, token string) string {
	parsed, err := url.Parse(natsURL)
	if natsURL == "" || token == "" || err != nil {
		return natsURL
	}
	parsed.User = url.User(token)
	return parsed.String()
}
