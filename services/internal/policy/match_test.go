package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestMatchSaysWhyNot(t *testing.T) {
	about := event.About{
		Cluster: "prod-eu", Namespace: "shop-a", Workload: event.Ref{Kind: "Deployment", Name: "checkout"},
		Labels: map[string]string{"team": "shop"}, Cause: event.OOMKilled,
	}
	incident := event.Event{Incident: &event.Incident{
		About: about, Severity: event.Warning, Causes: []event.Cause{event.OOMKilled, event.AbnormalExit},
		Failures: []event.Failure{{Container: "app"}, {Container: "proxy"}},
	}}
	crash := event.Event{Crash: &event.Crash{About: about, Severity: event.Critical, Container: "app"}}
	node := event.Event{Incident: &event.Incident{About: event.About{Workload: event.Ref{Kind: "Node", Name: "n1"}}}}
	for _, c := range []struct {
		match Match
		event event.Event
		why   string
	}{
		{Match{}, node, ""},
		{Match{Clusters: []string{"dev", "prod-*"}, Namespaces: []string{"shop-?"}, Labels: "team in (shop),!tier"}, incident, ""},
		{Match{Workloads: []string{"Deployment/check*"}, Containers: []string{"proxy"}, Causes: []event.Cause{event.AbnormalExit}}, incident, ""},
		{Match{Workloads: []string{"checkout"}, MinSeverity: event.Critical}, crash, ""},
		{Match{Workloads: Workloads{"deployment/checkout"}}, crash, ""},
		{Match{Workloads: Workloads{"*ment*"}}, crash, "workload Deployment/checkout is not among [*ment*]"},
		{Match{Workloads: Workloads{"shop-a/checkout"}}, crash, ""},
		{Match{Workloads: Workloads{"bank/x", "shop-*/deploy/checkout"}}, crash, ""},
		{Match{Workloads: Workloads{"bank/checkout"}}, crash, "workload Deployment/checkout is not among [bank/checkout]"},
		{Match{Clusters: []string{"dev"}}, incident, "cluster prod-eu is not among [dev]"},
		{Match{Namespaces: []string{"*"}}, node, "it has no namespace, and one among [*] is asked for"},
		{Match{Workloads: []string{"Job/*"}}, crash, "workload Deployment/checkout is not among [Job/*]"},
		{Match{Containers: []string{"proxy"}}, crash, "container app is not among [proxy]"},
		{Match{Causes: []event.Cause{event.AbnormalExit}}, crash, "cause OOMKilled is not among [AbnormalExit]"},
		{Match{MinSeverity: event.Critical}, incident, "severity warning is below critical"},
		{Match{Labels: "team!=shop"}, incident, `labels do not satisfy "team!=shop"`},
	} {
		if got := c.match.Mismatch(c.event); got != c.why || c.match.Matches(c.event) != (c.why == "") {
			t.Errorf("%s: got %q, want %q", c.match, got, c.why)
		}
	}
}

func TestMatchNamesTheFieldThatIsWrong(t *testing.T) {
	for want, match := range map[string]Match{
		"namespaces:":            {Namespaces: []string{"shop-["}},
		"clusters:":              {Clusters: []string{""}},
		"labels:":                {Labels: "team in shop"},
		"minSeverity:":           {MinSeverity: "high"},
		`causes: "oomkilled" is`: {Causes: []event.Cause{"oomkilled"}},
	} {
		if err := match.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", match, err, want)
		}
	}
}

func TestGlobsAreTheSameInRoutesAndIgnoreRules(t *testing.T) {
	for file, want := range map[string]string{
		`sinks: [{name: s, type: stdout, match: {namespaces: "shop-*"}}]`:               "<nil>",
		`sinks: [{name: s, type: stdout, match: {namespaces: [a, "shop,bank"]}}]`:       `sinks[0].match.namespaces[1]: "shop,bank" is not a name or a glob`,
		`ignore: [{workloads: [Deployment/web]}]`:                                       "<nil>",
		`ignore: [{workloads: [web, a/b/c/d]}]`:                                         `ignore[0].workloads[1]: "a/b/c/d" is not NAME,`,
		`sinks: [{name: s, type: stdout, match: {workloads: ["Deployment shop/web"]}}]`: "<nil>",
		`sinks: [{name: s, type: stdout, exclude: {workloads: [shop/]}}]`:               `sinks[0].exclude.workloads[0]: "shop/" is not NAME,`,
	} {
		if _, err := Parse("policy.yaml", []byte(file)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", file, err, want)
		}
	}
}
