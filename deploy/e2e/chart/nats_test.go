package chart

import (
	"encoding/json"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// bundledNATS is the chart's server, run with the chart's command and file.
type bundledNATS struct {
	*harness.Process
	container corev1.Container
	monitor   *harness.Program
	addr      string
	conn      *nats.Conn
}

func startBundledNATS(t *testing.T, password string, env ...string) *bundledNATS {
	t.Helper()
	r := render(t)
	n := &bundledNATS{container: r.pod("nats").Spec.Containers[0], addr: harness.FreeAddr(t), monitor: &harness.Program{Addr: harness.FreeAddr(t)}}
	maps := all[corev1.ConfigMap](r, "ConfigMap")
	config := maps[slices.IndexFunc(maps, func(m corev1.ConfigMap) bool { return m.Name == "crashfeed-nats" })].Data["nats.conf"]
	_, port, _ := net.SplitHostPort(n.addr)
	_, monitorPort, _ := net.SplitHostPort(n.monitor.Addr)
	config = "host: 127.0.0.1\n" + strings.NewReplacer("4222", port, "8222", monitorPort, "/data", harness.DataDir(t)).Replace(config)
	paths := strings.NewReplacer("/etc/crashfeed/nats.conf", harness.WriteFile(t, "nats.conf", config))
	var args []string
	for _, arg := range n.container.Command[1:] {
		args = append(args, paths.Replace(arg))
	}
	n.Process = harness.NewProcess(t, "nats", n.container.Command[0], args, append(env, "PASSWORD="+password, "PATH="+os.Getenv("PATH")))
	n.Start()
	n.Await("to take the password", func() (err error) {
		n.conn, err = nats.Connect(n.addr, nats.UserInfo("crashfeed", password))
		return err
	})
	t.Cleanup(n.conn.Close)
	return n
}

func (n *bundledNATS) probe(probe *corev1.Probe) error {
	_, err := n.monitor.Get(probe.HTTPGet.Path)
	return err
}

func TestBundledNATSTakesAnyPasswordAndSyncsEachSecond(t *testing.T) {
	t.Parallel()
	const password = `1k"{pa\ss' #$HOME`
	n := startBundledNATS(t, password)
	if conn, err := nats.Connect(n.addr); err == nil {
		conn.Close()
		t.Error("it lets in a client with no password")
	}
	if conn, err := nats.Connect(n.addr, nats.UserInfo("subscriber", "")); err == nil {
		conn.Close()
		t.Error("it lets in a subscriber, though the Secret has no password for one")
	}
	for _, route := range []string{"/varz", "/debug/vars"} {
		body, _ := n.monitor.Get(route) // A route that is not served shows nothing.
		if quoted, _ := json.Marshal(password); strings.Contains(string(body), strings.Trim(string(quoted), `"`)) || strings.Contains(string(body), url.QueryEscape(password)) {
			t.Errorf("%s shows the password", route)
		}
	}
	info, err := harness.GetJSON[struct {
		Config struct {
			SyncInterval time.Duration `json:"sync_interval"`
		}
	}](n.monitor, "/jsz")
	harness.Must(t, err)
	want(t, "the sync interval", info.Config.SyncInterval, time.Second)
}

// A stream that has once failed to write takes no more messages until the server is restarted.
func TestBundledNATSFailsItsProbeAfterAFullDisk(t *testing.T) {
	t.Parallel()
	n := startBundledNATS(t, "password")
	js, err := jetstream.New(n.conn)
	harness.Must(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"event"}})
	harness.Must(t, err)
	harness.Must(t, n.probe(n.container.LivenessProbe))

	free := n.FillDisk()
	harness.Await(t, "a write to fail", func() error {
		_, err := js.Publish(t.Context(), "event", []byte("a crash"))
		return harness.Want(err != nil, true)
	})
	free()
	harness.Await(t, "the server to store messages or fail its probe", func() error {
		if _, err := js.Publish(t.Context(), "event", []byte("a crash")); err != nil && n.probe(n.container.LivenessProbe) == nil {
			return err
		}
		return nil
	})
}
