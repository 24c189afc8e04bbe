package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/event"
)

// newcomer has a home directory, a kubeconfig and a policy, and has set no other variable.
type newcomer struct {
	*site
	home string
	env  []string
}

func newNewcomer(t *testing.T, thresholds string) *newcomer {
	t.Helper()
	u := &newcomer{site: newSite(t, thresholds), home: harness.DataDir(t)}
	u.env = []string{"HOME=" + u.home, "CRASHFEED_CONFIG=" + u.Policy, u.kubeconfig(u.kube.Admin(u.ns.Name))}
	return u
}

func (u *newcomer) program(args ...string) *harness.Program {
	return harness.Release.Program(u.t, "crashfeed", args, u.env)
}

// types runs a command in a second terminal, and expects an exit status and pieces of its output.
func (u *newcomer) types(line string, status int, pieces ...string) string {
	u.t.Helper()
	command := u.program(strings.Fields(line)...)
	command.Start()
	got, output := command.Wait().ExitCode(), command.Output()
	if got != status || slices.ContainsFunc(pieces, func(piece string) bool { return !strings.Contains(output, piece) }) {
		u.t.Errorf("crashfeed %s: want status %d and %q, got %d and:\n%s", line, status, pieces, got, output)
	}
	return strings.TrimSpace(output)
}

func (u *newcomer) dataDirs() []string {
	found, err := filepath.Glob(filepath.Join(u.home, ".local/state/crashfeed/*/store.db"))
	harness.Must(u.t, err)
	for i, file := range found {
		found[i] = filepath.Dir(file)
	}
	return found
}

func TestRunIsPrivateAndItsUsersCommandsFindIt(t *testing.T) {
	t.Parallel()
	u := newNewcomer(t, "")
	u.types("run -n "+u.ns.Name+"x", 2, fmt.Sprintf("did you mean %q", u.ns.Name))

	demo, natsAddr := u.program("demo"), harness.FreeAddr(t)
	harness.StartReady(demo)
	u.types("incidents", 0, "Using the demo")
	u.types("silence add -A --comment test", 2, "only a demo", "--server http://"+demo.Addr)

	run := u.program("run", "-n", u.ns.Name, "--nats-listen", natsAddr)
	harness.StartReady(run)
	u.ns.Deploy(harness.Spec{Name: "checkout"}).Pods[0].Crash(harness.Failure)
	opened := u.await("checkout", event.TypeOpened, 1)
	if command := opened.Incident.Evidence.Commands[0]; !strings.Contains(command, "--context e2e") && !strings.Contains(command, "--context=e2e") {
		t.Errorf("%q would act on whichever context is current", command)
	}
	token := u.types("token", 0)
	run.AwaitOutput("http://" + run.Addr + "/#/sign-in?token=" + token)
	if info, err := os.Stat(filepath.Join(u.dataDirs()[0], "token")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the token's file: %v, %v", info, err)
	}
	if _, err := run.Get("/api/v1/incidents"); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("without its token the api answers %v, want 401", err)
	}
	if conn, err := nats.Connect(natsAddr); !errors.Is(err, nats.ErrAuthorization) {
		conn.Close()
		t.Errorf("without its token NATS answers %v", err)
	}
	run.AwaitOutput("nats://")
	subscriber, err := nats.Connect(regexp.MustCompile(`nats://\S+`).FindString(run.Output()))
	harness.Must(t, err)
	subscriber.Close()

	u.types("silence add "+u.ns.Name+"/checkout --comment test", 0, "mutes")
	u.types("silence list --server "+demo.Addr, 0, "No silences")
	u.types("silence list --server "+run.Addr, 0, "checkout")
	u.types("silence add -A --comment test --context staging", 2, "--server http://"+run.Addr)
	u.types("cluster forget defaultt", 2, "no cluster is named", "default")
	u.types("cluster forget default", 2, "still running")
	demo.Stop()

	run.Kill()
	listener, err := net.Listen("tcp", run.Addr)
	harness.Must(t, err)
	successor := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if sent := r.Header.Get("Authorization"); sent != "" {
			t.Errorf("the next program on the port was sent %q", sent)
		}
	})}}
	successor.Start()
	u.types("incidents --server "+run.Addr, 2, "is it crashfeed's api?")
	successor.Close()

	harness.StartReady(run)
	u.types("token", 0, token)
	u.types("incidents", 0, "checkout", "open,silenced")
}

func TestRunInFewerNamespacesEndsTheOthersAsUnwatched(t *testing.T) {
	t.Parallel()
	u := newNewcomer(t, "")
	billing := u.kube.Namespace(t, "")
	both := u.program("run", "-n", u.ns.Name+","+billing.Name)
	harness.StartReady(both)
	ledger := billing.Deploy(harness.Spec{Name: "ledger"}).Pods[0]
	ledger.Crash(harness.Failure)
	u.ns.Deploy(harness.Spec{Name: "cart"}).Pods[0].Crash(harness.Failure)
	u.await("ledger", event.TypeOpened, 1)
	u.await("cart", event.TypeOpened, 1)
	both.Stop()

	// With NATS open to others, it must still know the old source for its own.
	one := u.program("run", "-n", u.ns.Name, "--nats-listen", "127.0.0.1:0")
	harness.StartReady(one)
	if how := u.await("ledger", event.TypeResolved, 1).Incident.Resolution; how != event.Unwatched {
		t.Errorf("the incident that left the scope ended as %s", how)
	}
	one.Stop()

	harness.StartReady(both)
	u.await("ledger", event.TypeOpened, 2)
	u.flush()
	if told := story(u.told("cart", event.TypeOpened, event.TypeResolved)); len(told) != 1 {
		t.Errorf("the incident that stayed in scope was told as %q", told)
	}
}

func TestRunsDataFollowsTheClusterToAnAddressThatIsDownAtFirst(t *testing.T) {
	t.Parallel()
	u := newNewcomer(t, "blindAfter: 10s")
	// This account may read no namespace, not even its own.
	login := u.ns.Account("developer", namespaceRights, nil)
	u.env = append(u.env, u.kubeconfig(login))
	run := u.program("run", "-n", u.ns.Name)
	harness.StartReady(run)
	pod := u.ns.Deploy(harness.Spec{Name: "checkout"}).Pods[0]
	pod.Crash(harness.Failure)
	opened := u.await("checkout", event.TypeOpened, 1)
	run.Stop()
	before := u.dataDirs()

	tunnel := harness.StartProxy(t, u.kube.Addr)
	tunnel.Cut()
	login.Addr = tunnel.Addr
	run.Start(u.kubeconfig(login))
	awaitBlind := func(eventType event.Type) {
		t.Helper()
		run.Await("to tell of MonitorBlind: "+eventType.Kind(), func() error {
			return harness.Want(slices.ContainsFunc(u.Webhook.Accepted(), func(d harness.Delivery) bool {
				return d.Event.Type == eventType && d.Event.About().Cause == event.MonitorBlind
			}), true)
		})
	}
	awaitBlind(event.TypeOpened)
	tunnel.Mend()
	awaitBlind(event.TypeResolved)
	pod.Restart()
	if resolved := u.await("checkout", event.TypeResolved, 1); resolved.IncidentID() != opened.IncidentID() || resolved.Incident.Resolution != event.Recovered {
		t.Errorf("incident %s did not go on and recover: %+v", opened.IncidentID(), resolved.Incident)
	}
	if after := u.dataDirs(); len(after) != 1 || !slices.Equal(before, after) {
		t.Errorf("the data directories were %q, and are %q", before, after)
	}
}

func TestRunWorksAndStopsThoughNothingReadsItsOutput(t *testing.T) {
	t.Parallel()
	u := newNewcomer(t, "")
	dir, err := harness.Release()
	harness.Must(t, err)
	reader, writer, err := os.Pipe()
	harness.Must(t, err)
	defer reader.Close()
	defer writer.Close()
	go func() { _, _ = writer.Write(make([]byte, 4<<20)) }() // This fills the pipe, and ends when that is closed.

	addr := harness.FreeAddr(t)
	run := exec.CommandContext(t.Context(), filepath.Join(dir, "crashfeed"), "run", "-n", u.ns.Name, "--listen", addr)
	run.Env, run.Stdout, run.Stderr = append([]string{"CRASHFEED_LOG_LEVEL=debug"}, u.env...), writer, writer
	harness.Must(t, run.Start())
	harness.Await(t, "run to be ready", func() error {
		_, err := (&harness.Program{Addr: addr}).Get("/readyz")
		return err
	})
	u.flush()
	u.flush()
	harness.Must(t, run.Process.Signal(syscall.SIGTERM))
	if err := run.Wait(); err != nil {
		t.Errorf("it answered SIGTERM with %v", err)
	}
}
