package outage

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

var epoch = time.Date(2026, 1, 15, 10, 0, 0, 0, time.UTC)

type option func(*event.Incident)

// incident opens at that second. Its id is "namespace/name", or a node's name; a suffix after # tells two of one workload apart.
func incident(id string, second int, options ...option) *event.Incident {
	path, _, _ := strings.Cut(id, "#")
	inc := &event.Incident{ID: id, Version: 1, State: event.Open, Severity: event.Warning, OpenedAt: epoch.Add(time.Duration(second) * time.Second)}
	own := culprit(path)
	inc.About = event.About{Cluster: "eu", Namespace: own.Namespace, Workload: event.Ref{Kind: own.Kind, Name: own.Name}, Summary: "It exited with 1."}
	for _, o := range options {
		o(inc)
	}
	return inc
}

func culprit(path string) event.Culprit {
	if namespace, name, ok := strings.Cut(path, "/"); ok {
		return event.Culprit{Kind: "Deployment", Namespace: namespace, Name: name}
	}
	return event.Culprit{Kind: event.KindNode, Name: path}
}

func diagnosed(d event.Diagnosis) option { return func(inc *event.Incident) { inc.Diagnosis = &d } }

func needs(path string) option {
	return diagnosed(event.Diagnosis{Reason: event.DependencyDown, Culprit: culprit(path), Detail: "db.data:5432", FromLog: true})
}

func blames(kind, namespace, name string) option {
	return diagnosed(event.Diagnosis{Reason: "Some", Culprit: event.Culprit{Kind: kind, Namespace: namespace, Name: name}})
}

// own is a diagnosis that blames the incident's own workload.
func own(d event.Diagnosis) option {
	return func(inc *event.Incident) {
		inc.Diagnosis = new(d)
		inc.Diagnosis.Culprit = itself(inc).Culprit
	}
}

func bug(image, fingerprint string) option {
	return own(event.Diagnosis{Reason: event.UnhandledError, Image: image, Detail: fingerprint, FromLog: true, Summary: "panic: secret"})
}

func tainted(node, key string) option {
	return own(event.Diagnosis{Reason: event.TaintNotTolerated, Node: node, Detail: key})
}

func lostIn(zone string) option { return own(event.Diagnosis{Reason: event.NodeDown, Zone: zone}) }

func lostAt(second int) option {
	return func(inc *event.Incident) { inc.Diagnosis.LostAt = epoch.Add(time.Duration(second) * time.Second) }
}

func in(cluster string) option { return func(inc *event.Incident) { inc.Cluster = cluster } }

func until(second int) option {
	return func(inc *event.Incident) {
		inc.State, inc.ResolvedAt = event.Resolved, epoch.Add(time.Duration(second)*time.Second)
	}
}

// show writes each outage as "root: member member<via".
func show(outages ...*Outage) string {
	var lines []string
	for _, o := range outages {
		line := o.Root.String() + ":"
		for _, m := range o.Members {
			line += strings.TrimSuffix(" "+m.ID+"<"+m.Via, "<")
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestGroups(t *testing.T) {
	type all = []*event.Incident
	for name, c := range map[string]struct {
		incidents all
		want      string
	}{
		"a chain, with the root found last": {
			all{incident("a/cart", 0, needs("d/db")), incident("b/ledger", 1, needs("a/cart")), incident("d/db", 2), incident("m/thumbs", 1)},
			"Deployment d/db: a/cart<d/db b/ledger<a/cart d/db",
		},
		"a root that blames an object": {
			all{incident("d/db", 0, blames("Secret", "d", "login")), incident("a/cart", 1, needs("d/db"))}, "Secret d/login: d/db a/cart<d/db",
		},
		"a root with no incident": {all{incident("a/x", 0, needs("d/db")), incident("a/y", 1, needs("d/db"))}, "Deployment d/db: a/x a/y"},
		"one victim is no outage": {all{incident("a/x", 0, needs("d/db"))}, ""},
		"one workload made anew":  {all{incident("a/x#1", 0, needs("d/db")), incident("a/x#2", 1, needs("d/db"))}, ""},
		"a cycle with a tail": {
			all{incident("a/tail", 0, needs("a/z")), incident("a/y", 1, needs("a/z")), incident("a/z", 2, needs("a/y"))},
			"Deployment a/y: a/tail<a/z a/y a/z<a/y",
		},
		"the same name in another cluster": {all{incident("d/db", 0), incident("a/x", 0, needs("d/db"), in("us"))}, ""},
		"a link that has ended": {
			all{incident("d/db", 0, until(9)), incident("a/x", 1, needs("d/db"), until(9)), incident("a/y", 2, needs("a/x"))},
			"Deployment d/db: d/db a/x<d/db a/y<a/x",
		},
		"a link that ended before": {all{incident("a/x", 1, needs("d/db"), until(5)), incident("a/y", 5, needs("a/x"))}, ""},
		"a link that fails anew, of something else": {
			all{incident("d/db", 0, until(9)), incident("a/x#1", 1, needs("d/db"), until(9)), incident("a/y", 2, needs("a/x")), incident("a/x#2", 20)},
			"Deployment d/db: d/db a/x#1<d/db\nDeployment a/x: a/y<a/x#2 a/x#2",
		},
		"the same root on another day": {
			all{incident("d/db#1", 0, until(9)), incident("a/x#1", 1, needs("d/db"), until(9)), incident("d/db#2", 9), incident("a/x#2", 11, needs("d/db"))},
			"Deployment d/db: d/db#1 a/x#1<d/db#1\nDeployment d/db: d/db#2 a/x#2<d/db#2",
		},
		"culprits with no name": {all{incident("a/x", 0, blames("Endpoint", "", "")), incident("a/y", 0, blames("Endpoint", "", ""))}, ""},
		"the resolver":          {all{incident("a/x", 0, blames("ClusterDNS", "", "")), incident("b/y", 0, blames("ClusterDNS", "", ""))}, "ClusterDNS: a/x b/y"},
		"one bug in one image": {
			all{incident("a/x", 0, bug("app:1", "f")), incident("b/x", 0, bug("app:1", "f"), in("us")), incident("c/y", 1, needs("a/x")),
				incident("a/other-bug", 0, bug("app:1", "g")), incident("a/other-image", 0, bug("app:2", "f"))},
			"Image app:1: a/x b/x c/y<a/x",
		},
		"a bug that one workload has": {
			all{incident("a/before", 0, bug("app:1", "f"), until(1)), incident("a/x", 1, bug("app:1", "f")), incident("c/y", 2, needs("a/x"))},
			"Deployment a/x: a/x c/y<a/x",
		},
		"a bug in a local image": {all{incident("a/x", 0, bug("localhost/app", "f")), incident("b/x", 0, bug("localhost/app", "f"), in("us"))}, ""},
		"one taint": {
			all{incident("a/x", 0, tainted("n1", "gpu")), incident("b/x", 0, tainted("n1", "gpu")), incident("a/key", 0, tainted("n1", "spot")),
				incident("a/pool", 0, tainted("n2", "gpu")), incident("n1", 0)},
			"Node n1: a/x b/x",
		},
		"the taint of a lost node": {all{incident("n1", 0), incident("a/x", 1, tainted("n1", "node.kubernetes.io/unreachable"))}, "Node n1: n1 a/x<n1"},
		"a lost node, with no diagnosis": {
			all{incident("n1", 0), incident("a/x", 1, func(inc *event.Incident) { inc.Cause, inc.CausedBy = event.NodeLost, &event.Ref{Name: "n1"} })},
			"Node n1: n1 a/x<n1",
		},
		"a zone": {
			all{incident("n1", 0, lostIn("a")), incident("n2", 300, lostIn("a")), incident("a/x", 301, blames("Node", "", "n2")), incident("other", 0, lostIn("b")),
				incident("late", 601, lostIn("a")), incident("a/y", 602, blames("Node", "", "late")), incident("n8", 2000, lostIn("a")), incident("n9", 2001, lostIn("a"))},
			"Zone a: n1 n2 a/x<n2\nNode late: late a/y<late\nZone a: n8 n9",
		},
		"nodes that were lost before anyone looked": {
			all{incident("n1", 0, lostIn("a"), lostAt(-3600)), incident("n2", 0, lostIn("a"), lostAt(-86400)), incident("n3", 0, lostIn("a"), lostAt(-3500))},
			"Zone a: n1 n3",
		},
		"an incident that says nothing": {all{{}}, ""},
	} {
		if got := show(Group(c.incidents)...); got != c.want {
			t.Errorf("%s:\n%s\nwant\n%s", name, got, c.want)
		}
	}
}

func TestHowWidelyANameGroups(t *testing.T) {
	for want, names := range map[reach][]string{
		onePod:       {"Endpoint localhost:5432", "Endpoint 127.0.0.1:80", "Endpoint [::1]:80", "Endpoint 0.0.0.0:80", "Endpoint :80"},
		oneNamespace: {"Endpoint db:5432", "Endpoint db", "Endpoint db-0.db:5432"},
		oneCluster: {
			"Endpoint db.data:5432", "Endpoint db-0.db.data:5432", "Endpoint db.data.svc:1", "Endpoint db.data.svc.cluster.local.:1", "Endpoint db.data.svc.example.com:1",
			"Endpoint 10.0.0.1:1", "Endpoint 100.64.0.9:1", "Endpoint [fd00::1]:1", "Endpoint pg.prod.internal:1",
			"Registry 127.0.0.1:5000", "Registry localhost:5000", "Registry mirror:5000", "Image 192.168.0.2/app:1", "Image localhost/app", "Webhook pods.example.com",
		},
		everywhere: {
			"Endpoint example.com:443", "Endpoint db-1.example.com:5432", "Endpoint db.example.test:1", "Endpoint 203.0.113.7:1", "Endpoint [2001:db8::1]:1",
			"Registry images.example", "Image app:1", "Image team/app:1", "Image images.example:5000/app@sha256:0",
		},
	} {
		for _, name := range names {
			kind, name, _ := strings.Cut(name, " ")
			b := blames(kind, "", name)
			got := onePod
			if groups := Group([]*event.Incident{incident("a/x", 0, b), incident("a/y", 0, b), incident("b/x", 0, b), incident("c/x", 0, b, in("us"))}); len(groups) == 1 {
				got = reach(len(groups[0].Members) - 1)
			}
			if got != want {
				t.Errorf("%s %s has reach %d, want %d", kind, name, got, want)
			}
		}
	}
}

func database(options ...option) []*event.Incident {
	root := append([]option{own(event.Diagnosis{Reason: event.MemoryLimitTooLow, Summary: "It is OOM-killed 4s after each start."}), func(inc *event.Incident) {
		inc.Severity = event.Critical
		inc.Evidence.Commands = []string{"undo"}
		inc.Evidence.Change = &event.Change{Revision: "2", Undo: "undo", Fields: []event.FieldChange{{Field: "memory limit", From: "128Mi", To: "32Mi"}}}
	}}, options...)
	return []*event.Incident{
		incident("data/db", 3, root...), incident("shop/cart", 0, needs("data/db")), incident("shop/checkout", 1, needs("data/db")),
		incident("billing/invoices", 2, needs("data/db")), incident("billing/ledger", 4, needs("shop/checkout")),
	}
}

func TestAnOutageSaysWhoFailsAndWhy(t *testing.T) {
	got := Group(database())[0].Public()
	want := "shop/cart and 3 more are down because data/db is. Deployment data/db has no ready pod " +
		"since revision 2 changed its memory limit from 128Mi to 32Mi. It is OOM-killed 4s after each start. " +
		"They cannot reach db.data:5432: shop/cart, shop/checkout, billing/invoices. Through shop/checkout: billing/ledger."
	if got.Summary != want {
		t.Errorf("got  %s\nwant %s", got.Summary, want)
	}
	if got.ID != "shop/cart" || got.Severity != event.Critical || got.State != event.Open || !got.ResolvedAt.IsZero() || !slices.Equal(got.Commands, []string{"undo"}) {
		t.Errorf("got %+v", got)
	}
}

func TestARolloutThatNoCommandUndoesIsBlamedWithAdvice(t *testing.T) {
	got := Group(database(func(inc *event.Incident) {
		inc.Evidence.Change = &event.Change{Revision: "2", OnlyNewRevisionFailing: true, Advice: "Revert it in Git."}
	}))[0].Why()
	if want := "Deployment data/db has no ready pod since the rollout of revision 2. It is OOM-killed 4s after each start. Revert it in Git."; got != want {
		t.Errorf("got %q", got)
	}
}

func TestTheTitleIsTrueNow(t *testing.T) {
	incidents := database()
	for _, step := range []struct {
		change func()
		want   string
	}{
		{func() { incidents[2].Pods.Ready = 1 }, "shop/cart and 3 more are failing because of data/db"},
		{func() { until(50)(incidents[1]) }, "shop/checkout and 2 more are failing because of data/db"},
		{func() { until(50)(incidents[2]); until(70)(incidents[3]) }, "billing/ledger is down because data/db is"},
		{func() { incidents[0].RecoveringSince = epoch }, "data/db is recovering, after it took down shop/cart and 3 more"},
		{func() { until(60)(incidents[0]) }, "billing/ledger has not yet recovered from the outage of data/db"},
		{func() { until(60)(incidents[4]) }, "shop/cart and 3 more failed because of data/db"},
		{func() { incidents[0].State, incidents[0].RecoveringSince = event.Open, time.Time{} }, "data/db is still failing, after it took down shop/cart and 3 more"},
	} {
		step.change()
		if got := Group(incidents)[0].Title(); got != step.want {
			t.Errorf("got %q, want %q", got, step.want)
		}
	}
	until(60)(incidents[0])
	const hindsight = "Deployment data/db failed with MemoryLimitTooLow after revision 2 changed its memory limit from 128Mi to 32Mi. It exited with 1."
	if got := Group(incidents)[0].Why(); got != hindsight {
		t.Errorf("got %q", got)
	}
	if o := Group(incidents)[0]; o.State() != event.Resolved || !o.ResolvedAt().Equal(incidents[3].ResolvedAt) || o.Commands() != nil {
		t.Errorf("ended: %+v", o.Public())
	}
}

func TestWithoutLogsKeepsNoTextFromALog(t *testing.T) {
	unreachable := diagnosed(event.Diagnosis{
		Reason: event.DependencyUnreachable, Culprit: event.Culprit{Kind: event.KindEndpoint, Name: "secret.example.com:1"},
		Detail: "secret.example.com:1", Summary: "It cannot reach secret.example.com:1.", FromLog: true,
	})
	for want, o := range map[string]option{"Endpoint": unreachable, "Image": bug("app:1", "secret"), "Registry images.example": blames("Registry", "", "images.example")} {
		full := Group([]*event.Incident{incident("a/x", 0, o), incident("a/y", 1, o)})[0]
		before := full.Summary()
		bare := full.WithoutLogs()
		if strings.Contains(fmt.Sprint(bare.Public(), bare.Root), "secret") || bare.Root.String() != want || !strings.Contains(bare.Summary(), "a/x, a/y") {
			t.Errorf("%s: %+v", want, bare.Public())
		}
		if full.Summary() != before {
			t.Errorf("%s: the original changed", want)
		}
	}
	if got := Group(database())[0].WithoutLogs().Summary(); strings.Contains(got, "5432") || !strings.Contains(got, "OOM-killed") {
		t.Errorf("database: %s", got)
	}
}

func TestALargeOutageCountsWhatItDoesNotName(t *testing.T) {
	incidents := []*event.Incident{incident("d/db", 0)}
	for i := range 500 {
		path := fmt.Sprint("a/", i)
		incidents = append(incidents, incident(path, i, needs("d/db")), incident(fmt.Sprint("b/", i), i, needs(path)))
	}
	got := Group(incidents)[0].Summary()
	if len(got) > 500 || !strings.Contains(got, "a/0 and 999 more") || !strings.Contains(got, "a/9 and 490 more.") || !strings.HasSuffix(got, "b/12 and 487 more.") {
		t.Error(got)
	}
}

func TestOneVictimThatIsBrieflyReadyDoesNotMendTheRoot(t *testing.T) {
	victims := database()[1:]
	victims[0].RecoveringSince = epoch
	if got, want := Group(victims)[0].Title(), "shop/cart and 3 more are failing because of Deployment data/db"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
