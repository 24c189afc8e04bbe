package policy

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// twoTenants has acme unready in its proxy and OOM-killed in its app, and globex exiting in its app.
func twoTenants() event.Event {
	in := &event.Incident{
		About:  event.About{Cluster: "prod", Namespace: "shop", Workload: event.Ref{Kind: "Deployment", Name: "web"}},
		Causes: []event.Cause{event.OOMKilled, event.AbnormalExit, event.ReadinessProbeFailed},
	}
	return event.Event{Type: event.TypeUpdated, Incident: in.Of([]event.Part{{
		Labels: map[string]string{"tenant": "acme"}, Cause: event.OOMKilled, Summary: "acme's text",
		Causes:   []event.Cause{event.OOMKilled, event.ReadinessProbeFailed},
		Failures: []event.Failure{{Cause: event.ReadinessProbeFailed, Container: "proxy"}, {Cause: event.OOMKilled, Container: "app"}},
	}, {
		Labels: map[string]string{"tenant": "globex"}, Cause: event.AbnormalExit, Summary: "globex's text",
		Causes: []event.Cause{event.AbnormalExit}, Failures: []event.Failure{{Cause: event.AbnormalExit, Container: "app"}},
	}})}
}

func TestAnEventIsMutedOnlyWhileAllOfItIsCovered(t *testing.T) {
	unready := Match{Causes: []event.Cause{event.ReadinessProbeFailed}}
	app, acme := Match{Containers: Globs{"app"}}, Match{Labels: "tenant=acme"}
	for _, c := range []struct {
		mutes []Match
		used  []int
		muted bool
	}{
		{nil, nil, false},
		{[]Match{unready}, []int{0}, false},
		{[]Match{app}, []int{0}, false},
		{[]Match{acme, unready}, []int{0}, false},
		{[]Match{{Labels: "!tenant"}}, nil, false},
		{[]Match{{Causes: unready.Causes, Containers: app.Containers}}, nil, false},
		{[]Match{unready, {Namespaces: Globs{"bank"}}, app}, []int{0, 2}, true},
		{[]Match{acme, {Labels: "tenant=globex"}}, []int{0, 1}, true},
		{[]Match{{Workloads: Workloads{"w*"}}}, []int{0}, true},
		{[]Match{{Exact: true, Namespaces: Globs{"shop"}, Workloads: Workloads{"Deployment/web"}}}, []int{0}, true},
		{[]Match{{Exact: true, Namespaces: Globs{"shop"}, Workloads: Workloads{"Deployment/w*", "StatefulSet/web"}}}, nil, false},
		{[]Match{{Exact: true, Workloads: Workloads{"Deployment/web"}}}, nil, false},
	} {
		var mutes []*Matcher
		for _, m := range c.mutes {
			mutes = append(mutes, m.Compile())
		}
		if used, muted := Covering(mutes, twoTenants()); muted != c.muted || !slices.Equal(used, c.used) {
			t.Errorf("%v: got %v and %t, want %v and %t", c.mutes, used, muted, c.used, c.muted)
		}
	}
}

func TestARouteShowsOnlyThePodsThatItSelects(t *testing.T) {
	for _, c := range []struct {
		route     Route
		sees, why string
	}{
		{Route{}, "acme globex", ""},
		{Route{Match: Match{Labels: "tenant=globex"}}, "globex", ""},
		{Route{Match: Match{Labels: "tenant!=globex"}}, "acme", ""},
		{Route{Match: Match{Labels: "tenant in (acme,globex)"}}, "acme globex", ""},
		{Route{Match: Match{Labels: "tenant=initech"}}, "", "match: labels"},
		{Route{Match: Match{Labels: "tenant=globex", Causes: []event.Cause{event.OOMKilled}}}, "globex", "match: cause"},
		{Route{Exclude: &Match{Labels: "tenant=acme"}}, "globex", ""},
		{Route{Exclude: &Match{Labels: "tenant"}}, "", "exclude:"},
		{Route{Match: Match{Labels: "tenant=acme"}, Exclude: &Match{Labels: "tenant=acme"}}, "", "exclude:"},
		{Route{Exclude: &Match{Causes: []event.Cause{event.ReadinessProbeFailed}}}, "acme globex", ""},
	} {
		view, why := c.route.Compile().Select(twoTenants())
		encoded, err := json.Marshal(view)
		sees := slices.DeleteFunc([]string{"acme", "globex"}, func(name string) bool { return !strings.Contains(string(encoded), name) })
		if err != nil || strings.Join(sees, " ") != c.sees || !strings.HasPrefix(why, c.why) || (why == "") != (c.why == "") {
			t.Errorf("%+v sees %v (%q, %v), want %s (%q)", c.route, sees, why, err, c.sees, c.why)
		}
	}
}
