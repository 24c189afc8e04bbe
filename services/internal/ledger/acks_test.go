package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

func failing(path string) *event.Incident {
	namespace, name, _ := strings.Cut(path, "/")
	return &event.Incident{
		About: event.About{Cluster: "prod", Namespace: namespace, Workload: event.Ref{Kind: "Deployment", Name: name}},
		ID:    name, Version: 1, State: event.Open, Severity: event.Warning,
	}
}

func acksOf(t *testing.T, l *Ledger) Acks {
	t.Helper()
	acks, err := l.Acks(t.Context())
	must(t, err)
	return acks
}

func ack(t *testing.T, l *Ledger, r AckRequest, incidents ...*event.Incident) {
	t.Helper()
	_, err := l.Acknowledge(t.Context(), incidents, r)
	must(t, err)
}

func listAsOpen(t *testing.T, l *Ledger, incidents ...*event.Incident) {
	t.Helper()
	bucket, err := l.acks.bus.Incidents(t.Context())
	must(t, err)
	for _, in := range incidents {
		data, err := json.Marshal(event.Event{ID: in.ID, Type: event.TypeOpened, Incident: in})
		must(t, err)
		_, err = bucket.Put(t.Context(), bus.IncidentKey(0, in.ID), data)
		must(t, err)
	}
}

func TestARequestWithAnIDCountsOnceWhereverAndWheneverItArrives(t *testing.T) {
	l, in := open(t), failing("shop/cart")
	click := AckRequest{ID: "click", As: "slack", For: time.Hour}
	var replicas sync.WaitGroup
	for range 4 {
		replicas.Go(func() {
			if _, err := l.Acknowledge(t.Context(), []*event.Incident{in}, click); err != nil {
				t.Error(err)
			}
		})
	}
	replicas.Wait()
	first := acksOf(t, l).Of(in, time.Now())
	must(t, l.Unacknowledge(t.Context(), []*event.Incident{in}, AckRequest{As: "ops"}))
	ack(t, l, click, in)
	acks := acksOf(t, l)
	if len(acks["cart"].Changes) != 2 || acks.Of(in, time.Now()) != nil || first.By != "slack" || !acks.FirstAt("cart").Equal(first.At) {
		t.Errorf("%+v", acks["cart"])
	}
}

func TestALogIsBoundedAndKeepsItsFirstTime(t *testing.T) {
	l, in := open(t), failing("shop/cart")
	ack(t, l, AckRequest{As: "ops"}, in)
	first := acksOf(t, l).FirstAt("cart")
	for i := range maxAckChanges + 5 {
		ack(t, l, AckRequest{As: "ops", Comment: fmt.Sprint(i)}, in)
	}
	if log := acksOf(t, l)["cart"]; len(log.Changes) != maxAckChanges || first.IsZero() || !log.FirstAt.Equal(first) || log.last().Comment != "24" {
		t.Errorf("%+v", log)
	}
}

func TestAGroupsAckReachesOnlyItsOwnLaterMembers(t *testing.T) {
	l := open(t)
	a, b, later, other := failing("shop/a"), failing("shop/b"), failing("shop/later"), failing("shop/other")
	c, d := failing("shop/c"), failing("shop/d")
	ack(t, l, AckRequest{As: "ops", Reach: &AckReach{Root: "db", Scopes: []AckScope{{[]string{"*"}, []string{"shop"}}}}}, a, b)
	ack(t, l, AckRequest{As: "slack", Reach: &AckReach{Page: "chat/c"}}, c, d)
	group := func(root, page string, members ...*event.Incident) AckGroup { return AckGroup{members, root, page} }
	for name, c := range map[string]struct {
		group AckGroup
		want  string
	}{
		"a later member":                 {group("db", "", a, b, later), "a b later"},
		"a node, which is no team's":     {group("db", "", a, b, failing("/node")), "a b"},
		"the root is found further on":   {group("disk", "", a, b, later), "a b later"},
		"one has moved to another root":  {group("registry", "", a, other), "a"},
		"a later member of the page":     {group("db", "chat/c", c, d, later), "c d later"},
		"the same outage, on other page": {group("db", "pager/c", c, d, later), "c d"},
	} {
		if got := strings.Join(slices.Sorted(maps.Keys(acksOf(t, l).Among(c.group, time.Now()))), " "); got != c.want {
			t.Errorf("%s: the ack covers %q, want %q", name, got, c.want)
		}
	}
}

func TestAnAckIsKeptForAWeekAfterItsIncidentAndForAsLongAsThatIsOpen(t *testing.T) {
	l, lasting, ended := open(t), failing("shop/lasting"), failing("shop/ended")
	listAsOpen(t, l, lasting)
	ack(t, l, AckRequest{As: "ops"}, lasting, ended)
	for _, c := range []struct {
		after time.Duration
		want  string
	}{{30 * day, "ended lasting"}, {36 * day, "ended lasting"}, {38 * day, "lasting"}} {
		must(t, l.TidyAcks(t.Context(), time.Now().Add(c.after)))
		if got := strings.Join(slices.Sorted(maps.Keys(acksOf(t, l))), " "); got != c.want {
			t.Errorf("after %s there are %q, want %q", c.after, got, c.want)
		}
	}
}

func TestAFullBucketOfAcksLetsEndedOnesGoAndRefusesNoRemoval(t *testing.T) {
	l, ctx := open(t), t.Context()
	request := AckRequest{As: "ops", Comment: strings.Repeat("x", 500)}
	lasting, next := failing("shop/lasting"), failing("shop/next")
	listAsOpen(t, l, lasting, next)
	ack(t, l, request, lasting)
	for i := range 10 {
		ack(t, l, request, failing(fmt.Sprint("shop/ended", i)))
	}
	fill(t, l.acks.bucket, 1)
	ack(t, l, request, next)
	if acks := acksOf(t, l); acks["ended0"] != nil || acks["ended9"] == nil || acks.Of(lasting, time.Now()) == nil || acks.Of(next, time.Now()) == nil {
		t.Errorf("these are left: %v", slices.Sorted(maps.Keys(acks)))
	}

	for i := range 10 {
		listAsOpen(t, l, failing(fmt.Sprint("shop/ended", i)))
	}
	fill(t, l.acks.bucket, 1)
	if _, err := l.Acknowledge(ctx, []*event.Incident{failing("shop/more")}, request); !errors.Is(err, ErrConflict) || !strings.Contains(err.Error(), "no room") {
		t.Errorf("with every incident open: %v", err)
	}
	must(t, l.Unacknowledge(ctx, []*event.Incident{lasting}, AckRequest{As: "ops"}))
	if acks := acksOf(t, l); acks.Of(lasting, time.Now()) != nil || acks.FirstAt("lasting").IsZero() {
		t.Errorf("%+v", acks["lasting"])
	}
}
