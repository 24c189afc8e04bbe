package publish

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func newPublisher(t *testing.T, bound int) *Publisher {
	t.Helper()
	counter := prometheus.NewCounter(prometheus.CounterOpts{Name: "any"})
	p, err := New(Options{
		Bus: bustest.New(t, 1), Epoch: 1, Bound: bound, Entitled: func() bool { return true }, Overflowed: func(int) {},
		Task: (&service.Health{}).Task(client.Watcher, "publishing"), Log: slog.New(slog.DiscardHandler),
		Metrics: Metrics{counter, counter, counter, counter, prometheus.NewGauge(prometheus.GaugeOpts{Name: "any"})},
	})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func put(p *Publisher, s snapshot.Snapshot) {
	s.Cluster, s.Source, s.At = "c", "all", time.Now()
	p.Put(0, &s)
}

// published runs the publisher until it has nothing left, and returns what the stream then holds, in order and without repeats.
func published(t *testing.T, p *Publisher) (all []*snapshot.Snapshot) {
	t.Helper()
	go p.Run(t.Context())
	if err := p.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	stream, err := p.Bus.JS.Stream(t.Context(), bus.SnapshotsStream)
	if err != nil {
		t.Fatal(err)
	}
	for i := range stream.CachedInfo().State.LastSeq {
		msg, err := stream.GetMsg(t.Context(), i+1)
		if err != nil {
			t.Fatal(err)
		}
		s, err := snapshot.Decode(msg.Data)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b *snapshot.Snapshot) int { return cmp.Compare(a.N, b.N) })
	return slices.CompactFunc(all, func(a, b *snapshot.Snapshot) bool { return a.N == b.N })
}

func TestASnapshotThatIsTooLargeKeepsItsPlaceAndItsCrash(t *testing.T) {
	for name, streamLimit := range map[string]int32{"for the server": -1, "for the stream": 8 << 10} {
		t.Run(name, func(t *testing.T) {
			p := newPublisher(t, 100)
			stream, err := p.Bus.JS.Stream(t.Context(), bus.SnapshotsStream)
			if err != nil {
				t.Fatal(err)
			}
			config := stream.CachedInfo().Config
			config.MaxMsgSize = streamLimit
			if _, err := p.Bus.JS.UpdateStream(t.Context(), config); err != nil {
				t.Fatal(err)
			}
			huge := strings.Repeat("<", 2<<20)
			chain := snapshot.Chain{Workload: event.Ref{Kind: "Thing", Name: huge}, Labels: map[string]string{"team": "a", "note": huge}}
			pod := &snapshot.Pod{UID: "u", Chain: chain, Message: huge}
			for i := range 40_000 {
				pod.Containers = append(pod.Containers, snapshot.Container{Name: fmt.Sprint("c", i), Image: huge[:100]})
			}
			pod.Containers[39_999].Ended = &snapshot.End{ExitCode: 3, Message: huge}
			put(p, snapshot.Snapshot{Pod: pod})
			put(p, snapshot.Snapshot{Workload: &snapshot.Workload{Chain: chain, Desired: 2}})
			put(p, snapshot.Snapshot{Event: &snapshot.Event{Chain: chain, Reason: "Failed", Message: huge}})
			put(p, snapshot.Snapshot{Log: &snapshot.Log{Text: huge + "\nlast"}})
			put(p, snapshot.Snapshot{Node: &snapshot.Node{Name: "n", Workloads: strings.Split(strings.Repeat("shop/web ", 200_000), " ")}})

			all := published(t, p)
			if len(all) != 5 || all[4].N != 5 {
				t.Fatalf("%d were published", len(all))
			}
			got := all[0].Pod
			if last := got.Containers[len(got.Containers)-1]; last.Ended == nil || last.Ended.ExitCode != 3 || got.Labels["team"] != "a" {
				t.Errorf("the pod has the labels %v, and last the container %s", got.Labels, last.Name)
			}
			if all[1].Workload.Workload != got.Workload || all[1].Workload.Desired != 2 || all[2].Event.Reason != "Failed" ||
				!strings.HasSuffix(all[3].Log.Text, "last") || all[4].Node.Name != "n" {
				t.Error("another snapshot has lost what it is about")
			}
			if len(pod.Containers) != 40_000 || len(chain.Labels) != 2 {
				t.Error("what the builder holds was changed")
			}
		})
	}
}

func TestAFullBufferKeepsStepsAndAsManyDeletionsAgain(t *testing.T) {
	p := newPublisher(t, 3)
	for range 5 {
		put(p, snapshot.Snapshot{Pod: &snapshot.Pod{UID: "live"}})
	}
	put(p, snapshot.Snapshot{Tick: &snapshot.Tick{Stepped: time.Hour}})
	for range 5 {
		put(p, snapshot.Snapshot{Pod: &snapshot.Pod{UID: "gone"}, Deleted: true})
	}
	p.Resume(0)
	var got []string
	for _, s := range published(t, p) {
		got = append(got, fmt.Sprint(s.N, s.Tick != nil, s.Deleted))
	}
	if want := "1 false false,2 false false,3 false false,5 true false,6 false true,7 false true"; strings.Join(got, ",") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}
