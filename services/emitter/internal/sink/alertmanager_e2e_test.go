//go:build e2e

package sink

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// stockConfig has the inhibit rules that kube-prometheus installs.
const stockConfig = `
route: {receiver: none}
receivers: [{name: none}]
inhibit_rules:
  - {source_matchers: ["severity = critical"], target_matchers: ["severity =~ warning|info"], equal: [namespace, alertname]}
  - {source_matchers: ["severity = warning"], target_matchers: ["severity = info"], equal: [namespace, alertname]}
  - {source_matchers: ["alertname = InfoInhibitor"], target_matchers: ["severity = info"], equal: [namespace]}
`

func startAlertmanager(t *testing.T) string { return startAlertmanagerWith(t, []byte(stockConfig)) }

func startAlertmanagerWith(t *testing.T, settings []byte) string {
	dir := t.TempDir()
	config := filepath.Join(dir, "config.yaml")
	if err := os.WriteFile(config, settings, 0o600); err != nil {
		t.Fatal(err)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := free.Addr().String()
	_ = free.Close()
	server := exec.CommandContext(t.Context(), "prometheus-alertmanager",
		"--config.file="+config, "--storage.path="+dir, "--web.listen-address="+address, "--cluster.listen-address=", "--log.level=warn")
	server.Stderr = t.Output()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	base := "http://" + address
	awaitAlerts(t, base, "an answer", func([]alert) bool { return true })
	return base
}

// awaitAlerts looks at the alerts that fire and are not inhibited.
func awaitAlerts(t *testing.T, base, what string, holds func([]alert) bool) {
	t.Helper()
	var firing []alert
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		response, err := http.Get(base + "/api/v2/alerts?inhibited=false")
		if err != nil {
			continue
		}
		firing = nil
		err = json.NewDecoder(response.Body).Decode(&firing)
		_ = response.Body.Close()
		if err == nil && holds(firing) {
			return
		}
	}
	t.Fatalf("waited for %s; firing: %+v", what, firing)
}

func TestRealAlertmanager(t *testing.T) {
	replicas := []string{startAlertmanager(t), startAlertmanager(t)}
	sender := senderOf(t, "type: alertmanager, urls: ['%s', '%s'], links: [{name: Logs, url: 'https://example.com/?q={{.Path}}'}]", replicas[0], replicas[1])
	await := func(what string, holds func([]alert) bool) {
		for _, base := range replicas {
			awaitAlerts(t, base, what, holds)
		}
	}
	opened, resolved := sample()

	send(t, sender, Notice{Event: opened})
	send(t, sender, Notice{Event: opened})
	await("one alert", func(firing []alert) bool { return len(firing) == 1 && firing[0].Labels["workload"] == "sample" })

	send(t, sender, Notice{Event: worsened(opened)})
	await("the same alert, worse", func(firing []alert) bool { return len(firing) == 1 && firing[0].Annotations["severity"] == "critical" })

	var handle Handle
	for count := 1; count <= 2; count++ {
		handle = send(t, sender, Notice{Event: downAgain(opened, count), Escalates: true, Told: true, Handle: handle})
		await("an alert for the latest outage", func(firing []alert) bool {
			return len(firing) == 2 && firing[0].Labels["down_again"]+firing[1].Labels["down_again"] == strconv.Itoa(count)
		})
	}

	send(t, sender, Notice{Event: resolved, Handle: handle})
	await("no alert", func(firing []alert) bool { return len(firing) == 0 })

	for _, n := range unruly() {
		send(t, sender, n)
	}
}

// example returns the manual's first example under a heading.
func example(t *testing.T, heading string) []byte {
	manual, err := os.ReadFile("../../../../docs/sinks.md")
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile("(?s)### " + heading + ".*?```ya?ml\n(.*?)```").FindSubmatch(manual)[1]
}

// recipe returns the sinks of the manual's example for routing by severity.
func recipe(t *testing.T, base string) []policy.Sink {
	t.Setenv("ALERTMANAGER_URL", base)
	p, err := policy.Parse("recipe", example(t, "Routing by severity"))
	if err != nil {
		t.Fatal(err)
	}
	return p.Sinks
}

func awaitHeard(t *testing.T, base string, want ...string) {
	t.Helper()
	awaitAlerts(t, base, fmt.Sprint(want), func(firing []alert) bool {
		var heard []string
		for _, a := range firing {
			heard = append(heard, strings.TrimSpace(a.Labels["workload"]+" "+a.Labels["severity"]))
		}
		return slices.Equal(slices.Sorted(slices.Values(heard)), want)
	})
}

func TestRecipeUnderTheStockInhibitRules(t *testing.T) {
	base := startAlertmanager(t)
	var routes []func(event.Event)
	for _, config := range recipe(t, base) {
		sender, err := New(config)
		if err != nil || len(config.Warnings()) > 0 {
			t.Fatal(err, config.Warnings())
		}
		handles := map[string]Handle{}
		routes = append(routes, func(e event.Event) {
			if handle, told := handles[e.IncidentID()]; told || e.Incident.Severity.Rank() >= config.Match.MinSeverity.Rank() {
				handles[e.IncidentID()] = send(t, sender, Notice{Event: e, Handle: handle, Told: told})
			}
		})
	}
	emit := func(events ...event.Event) {
		for _, e := range events {
			for _, route := range routes {
				route(e)
			}
		}
	}
	emit(eventtest.Opened("cart"), eventtest.Opened("db", eventtest.Critical), eventtest.Opened("search"))
	awaitHeard(t, base, "cart warning", "db critical", "search warning")
	emit(eventtest.Updated("cart", 2, eventtest.Critical))
	awaitHeard(t, base, "cart critical", "db critical", "search warning")
	emit(eventtest.Resolved("cart", 3, eventtest.Critical), eventtest.Resolved("db", 2, eventtest.Critical))
	awaitHeard(t, base, "search warning")
}

func TestStockInhibitRulesHideNothingByDefault(t *testing.T) {
	base := startAlertmanager(t)
	sender := senderOf(t, "type: alertmanager, url: '%s'", base)
	send(t, sender, Notice{Event: eventtest.Opened("db", eventtest.Critical)})
	send(t, sender, Notice{Event: eventtest.Opened("cart")})
	// One name for all workloads, beside a severity, is what the rules need to hide one.
	send(t, senderOf(t, "type: alertmanager, url: '%s', labels: {severity: critical}", base), Notice{Event: eventtest.Opened("queue")})
	send(t, senderOf(t, "type: alertmanager, url: '%s', labels: {severity: warning}", base), Notice{Event: eventtest.Opened("hidden")})
	awaitHeard(t, base, "cart", "db", "queue critical")
}

func TestAlertResolvesAfterItsSinkGainsTemplates(t *testing.T) {
	base := startAlertmanager(t)
	send(t, senderOf(t, "type: alertmanager, url: '%s', labels: {severity: critical}", base), Notice{Event: eventtest.Opened("db")})
	awaitHeard(t, base, "db critical")
	// The first release stored no handle for an alert.
	sender := senderOf(t, "type: alertmanager, url: '%s', labels: {severity: critical, alertname: 'Crashfeed {{.Path}}'}", base)
	send(t, sender, Notice{Event: eventtest.Resolved("db", 2), Told: true})
	awaitHeard(t, base)
}

func TestRecipeGroupsByRoot(t *testing.T) {
	base := startAlertmanagerWith(t, example(t, "Grouping by root"))
	sender := senderOf(t, "type: alertmanager, url: '%s'", base)
	const db = "Deployment shop/db"
	handles := map[string]Handle{}
	for name, root := range map[string]string{"db": db, "cart": db, "checkout": db, "thumbs": "Deployment shop/thumbs", "unknown": "", "late": ""} {
		handles[name] = send(t, sender, Notice{Event: eventtest.Opened(name), Root: root})
	}
	// A root that is found later must not make a second alert.
	send(t, sender, Notice{Action: Edit, Event: eventtest.Updated("late", 2), Root: db, Told: true, Handle: handles["late"]})
	const want = "[cart checkout db] [late] [thumbs] [unknown]"
	awaitAlerts(t, base, "the groups "+want, func(firing []alert) bool {
		response, err := http.Get(base + "/api/v2/alerts/groups")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		var groups []struct{ Alerts []alert }
		if json.NewDecoder(response.Body).Decode(&groups) != nil {
			return false
		}
		var got []string
		for _, group := range groups {
			var workloads []string
			for _, a := range group.Alerts {
				workloads = append(workloads, a.Labels["workload"])
			}
			got = append(got, fmt.Sprint(slices.Sorted(slices.Values(workloads))))
		}
		annotated := slices.ContainsFunc(firing, func(a alert) bool { return a.Labels["workload"] == "late" && a.Annotations["root"] == db })
		return annotated && strings.Join(slices.Sorted(slices.Values(got)), " ") == want
	})
}
