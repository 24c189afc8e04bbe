package remote

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/instance"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/state"
)

const twoContexts = `
current-context: prod
clusters: [{name: prod, cluster: {server: "https://prod.test"}}, {name: staging, cluster: {server: "https://staging.test"}}]
contexts: [{name: prod, context: {cluster: prod}}, {name: staging, context: {cluster: staging}}]
`

func newUser(t *testing.T, kubeconfig string) {
	t.Helper()
	home := t.TempDir()
	t.Setenv("XDG_STATE_HOME", home)
	t.Setenv("KUBECONFIG", filepath.Join(home, "kubeconfig"))
	for _, name := range []string{"CRASHFEED_SERVER", "CRASHFEED_TOKEN", "CRASHFEED_CONTEXT", "KUBERNETES_SERVICE_HOST"} {
		t.Setenv(name, "")
	}
	if kubeconfig != "" {
		if err := os.WriteFile(os.Getenv("KUBECONFIG"), []byte(kubeconfig), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func register(t *testing.T, i instance.Instance) (withdraw func()) {
	t.Helper()
	withdraw, err := instance.Register(i)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(withdraw)
	return withdraw
}

func runOf(context, host string, port int) instance.Instance {
	return instance.Instance{
		Kind: instance.Run, Address: fmt.Sprint("127.0.0.1:", port), Token: fmt.Sprint("token-", port),
		Context: context, Server: host, Endpoint: state.Endpoint(&rest.Config{Host: host}),
	}
}

func TestACommandFindsTheInstanceThatItsUserMeans(t *testing.T) {
	type all = []instance.Instance
	demo := instance.Instance{Kind: instance.Demo, Address: "127.0.0.1:8080"}
	prod, staging := runOf("prod", "https://prod.test", 1), runOf("staging", "https://staging.test", 2)
	namesake, second, dry := runOf("prod", "https://elsewhere.test", 3), runOf("prod", "https://prod.test", 4), runOf("prod", "https://prod.test", 5)
	dry.Kind, second.DataDir = instance.DryRun, t.TempDir()

	for name, c := range map[string]struct {
		running      all
		flags        server
		variable     string
		noKubeconfig bool
		// read and change are pieces of the outcome. An empty change is the same as read.
		read, change string
	}{
		"nothing runs":            {read: "http://127.0.0.1:8080 [] "},
		"the demo holds 8080":     {running: all{demo, prod}, read: ":1 [token-1] ."},
		"only a demo":             {running: all{demo}, read: "Using the demo", change: "refused: nothing was changed"},
		"the demo, by name":       {running: all{demo}, flags: server{url: "localhost:8080"}, read: "Using the demo"},
		"only a demo, by context": {running: all{demo}, flags: server{context: "prod"}, read: "refused: no `crashfeed run` of yours watches context prod"},
		"two clusters":            {running: all{prod, staging}, read: ":1 [token-1]"},
		"the other, by context":   {running: all{prod, staging}, flags: server{context: "staging"}, read: ":2 [token-2]"},
		"only another cluster's":  {running: all{staging}, read: "--server http://127.0.0.1:2   run of context staging"},
		"another's, of that name": {running: all{namesake}, read: "refused: no `crashfeed run` of yours watches the cluster that this kubeconfig calls prod"},
		"two of one cluster":      {running: all{prod, second}, read: "refused: more than one"},
		"one, by its directory":   {running: all{prod, second}, flags: server{dataDir: second.DataDir + "/."}, read: ":4 [token-4]"},
		"one, by its address":     {running: all{prod, second}, flags: server{url: "http://localhost:4/"}, read: "127.0.0.1:4 [token-4]"},
		"one, by the variable":    {running: all{prod, second}, variable: "127.0.0.1:4", read: ":4 [token-4]"},
		"some other port":         {running: all{prod}, flags: server{url: "127.0.0.1:9"}, read: ":9 [] "},
		"that port elsewhere":     {running: all{prod}, flags: server{url: "crashfeed.test:1"}, read: "crashfeed.test:1 [] "},
		"a run beside a dry run":  {running: all{dry, prod}, read: ":1 [token-1]"},
		"only a dry run":          {running: all{dry}, read: "[token-5] Using the dry run"},
		"no kubeconfig, one run":  {running: all{demo, staging}, noKubeconfig: true, read: "[token-2] Using the run of context staging"},
		"no kubeconfig, two runs": {running: all{prod, staging}, noKubeconfig: true, read: "refused: more than one"},
		"no kubeconfig, a name":   {running: all{prod, staging}, noKubeconfig: true, flags: server{context: "staging"}, read: ":2 [token-2]"},
		"a context with no run":   {flags: server{context: "prod"}, variable: "api.test", read: "http://api.test [] No `crashfeed run`", change: "refused"},
	} {
		t.Run(name, func(t *testing.T) {
			kubeconfig := twoContexts
			if c.noKubeconfig {
				kubeconfig = ""
			}
			newUser(t, kubeconfig)
			t.Setenv("CRASHFEED_SERVER", c.variable)
			for _, i := range c.running {
				register(t, i)
			}
			if c.change == "" {
				c.change = c.read
			}
			for purpose, want := range map[purpose]string{reading: c.read, changing: c.change} {
				at, err := c.flags.locate(purpose)
				got := fmt.Sprintf("%s [%s] %s.", at.url, at.own.Token, at.remark)
				if err != nil {
					got = "refused: " + err.Error()
				}
				if !strings.Contains(got, want) {
					t.Errorf("purpose %d: got %q, want %q in it", purpose, got, want)
				}
			}
		})
	}
}

// This is what tail and status --wait live through.
func TestTheTokenFollowsARestartAndGoesToNoOtherHolderOfThePort(t *testing.T) {
	newUser(t, twoContexts)
	listen := func() (address string, tokens *atomic.Int32) {
		tokens = new(atomic.Int32)
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") == "Bearer token-1" {
				tokens.Add(1)
			}
			w.Header().Set("Connection", "close")
			routes().ServeHTTP(w, r)
		}))
		t.Cleanup(api.Close)
		return api.Listener.Addr().String(), tokens
	}
	run := runOf("prod", "https://prod.test", 1)
	var atFirst, atSecond *atomic.Int32
	run.Address, atFirst = listen()
	withdraw := register(t, run)
	flags := new(server)
	at, err := flags.locate(reading)
	if err != nil {
		t.Fatal(err)
	}
	api, err := flags.client(at)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := api.Status(t.Context()); err != nil || atFirst.Load() != 1 {
		t.Fatalf("while it runs: %v, with %d tokens seen", err, atFirst.Load())
	}

	withdraw()
	if _, err := api.Status(t.Context()); !errors.Is(err, instance.ErrStopped) {
		t.Errorf("once it has stopped: %v", err)
	}
	run.Address, atSecond = listen()
	register(t, run)
	if _, err := api.Status(t.Context()); err != nil || atSecond.Load() != 1 || atFirst.Load() != 1 {
		t.Errorf("after a restart: %v, with %d tokens seen at the new port and %d at the old", err, atSecond.Load(), atFirst.Load())
	}
}

func TestStatusWaitsForARunThatHasYetToStart(t *testing.T) {
	newUser(t, twoContexts)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"health":"ok"}`)
	}))
	defer api.Close()
	run := runOf("prod", "https://prod.test", 1)
	run.Address = api.Listener.Addr().String()
	// Until then the address is a demo's that is not well.
	var once sync.Once
	demo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		once.Do(func() { register(t, run) })
		routes().ServeHTTP(w, r)
	}))
	defer demo.Close()
	register(t, instance.Instance{Kind: instance.Demo, Address: demo.Listener.Addr().String()})

	cmd := Status(errors.New("unwell"))
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	cmd.SetArgs([]string{"--wait", "1m"})
	if err := cmd.ExecuteContext(t.Context()); err != nil {
		t.Error(err)
	}
}
