package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Program describes one of the separate programs.
type Program struct {
	// Name is the executable's, and Summary the first line of its help.
	Name    string
	Summary string
	// Listen is the default of CRASHFEED_LISTEN.
	Listen string
	// Configs are filled by Load before anything starts.
	Configs []any
	// Prepare, if set, runs before the wait for NATS, so that a bad kubeconfig, say, is reported at once.
	Prepare func() error
	// CheckPolicy, if set, also runs before that wait, with the policy that the program starts with.
	CheckPolicy func(*policy.Policy) error
	// OwnsListener says that Run listens on CRASHFEED_LISTEN itself and mounts the Health there.
	// Main then serves health only until it calls Run.
	OwnsListener bool
	// Starting, if set, answers every other path for as long as Main serves health.
	Starting http.Handler
	// Run works until ctx ends. The process is not ready until Run has added a readiness condition.
	Run func(ctx context.Context, env Env) error
}

type processConfig struct {
	Listen string `envconfig:"LISTEN" desc:"address of /healthz, /readyz and /metrics"`
	Policy string `envconfig:"CONFIG" desc:"policy file, reloaded when it changes"`
}

// Main runs the program until SIGTERM or an interrupt, or until it has long been stuck.
// It exits with 0 after a clean stop, else with 1.
func Main(p Program) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills.
	ExitSoonAfter(ctx)
	stderr := newLogQueue(os.Stderr)
	err := p.execute(ctx, os.Args[1:], os.Stdout, stderr)
	stderr.flush()
	if err != nil {
		fail(fmt.Sprintf("%s: %v", p.Name, err))
	}
	os.Exit(0)
}

func (p Program) execute(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var (
		process = processConfig{Listen: p.Listen}
		logs    LogConfig
		nats    bus.Config
	)
	configs := append([]any{&process, &logs, &nats}, p.Configs...)
	switch command := strings.Join(args, " "); command {
	case "":
	case "help", "-h", "-help", "--help":
		return p.help(stdout, configs)
	case "version", "--version":
		_, err := fmt.Fprintln(stdout, p.Name, Version())
		return err
	case "healthcheck":
		if err := Load(&process); err != nil {
			return err
		}
		return Healthcheck(ctx, process.Listen)
	default:
		return fmt.Errorf("unknown argument %q: settings are environment variables, which --help lists", command)
	}
	if err := Load(configs...); err != nil {
		return err
	}
	err := p.run(ctx, NewEnv(SetUpLog(logs, stderr)), process, nats)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (p Program) run(ctx context.Context, env Env, process processConfig, nats bus.Config) (err error) {
	if env.Policy, err = policy.Open(process.Policy, env.Log); err != nil {
		return err
	}
	if p.CheckPolicy != nil {
		if err := p.CheckPolicy(env.Policy.Current()); err != nil {
			return err
		}
	}
	if p.Prepare != nil {
		if err := p.Prepare(); err != nil {
			return err
		}
	}
	var connected atomic.Pointer[bus.Bus]
	env.Health.Check("nats", func() error {
		if b := connected.Load(); b != nil {
			return b.Connected()
		}
		return errors.New("waiting for the server and its streams")
	})
	stopHealth, err := serveHealth(ctx, process.Listen, env, p.Starting)
	if err != nil {
		return err
	}
	defer stopHealth()
	env.Log.Info("starting", "program", p.Name, "version", Version(), "listen", process.Listen)

	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() { env.Policy.Watch(ctx) })

	if env.Bus, err = bus.Connect(ctx, nats, bus.Options{Name: p.Name, Log: env.Log, Metrics: env.Metrics}); err != nil {
		return err
	}
	defer env.Bus.Close()
	if err := env.Bus.Ensure(ctx); err != nil {
		return err
	}
	watching.Go(func() { env.AnnounceStalls(ctx) })
	env.Health.awaitService()
	connected.Store(env.Bus)
	if p.OwnsListener {
		stopHealth()
	}
	return p.runUnlessStuck(ctx, env)
}

// runUnlessStuck does not wait for a service that is stuck, since it may never return. Every service survives a kill.
func (p Program) runUnlessStuck(ctx context.Context, env Env) error {
	ended := make(chan error, 2)
	go func() { ended <- p.Run(ctx, env) }()
	go func() {
		if err := env.Health.awaitStuck(ctx); err != nil {
			ended <- err
		}
	}()
	return <-ended
}

func (p Program) help(w io.Writer, configs []any) error {
	variables, err := Variables(configs...)
	if err != nil {
		return err
	}
	byName := map[string]Variable{}
	for _, v := range variables {
		if v.Name == prefix+"_LISTEN" {
			v.Default = cmp.Or(v.Default, p.Listen)
		}
		byName[v.Name] = v
	}
	var text strings.Builder
	fmt.Fprintf(&text, `%[2]s

Usage:
  %[1]s              run until SIGTERM
  %[1]s healthcheck  exit 0 if the running program is ready, else 1
  %[1]s version

Environment:
`, p.Name, p.Summary)
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		v := byName[name]
		if v.Default != "" {
			name += " (default " + v.Default + ")"
		}
		fmt.Fprintf(&text, "  %s\n      %s\n", name, v.Description)
	}
	_, err = io.WriteString(w, text.String())
	return err
}
