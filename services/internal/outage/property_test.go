package outage

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// tangle draws incidents from so few names that chains, cycles and shared roots abound. Every name holds the family's.
func tangle(r *rand.Rand, family string) []*event.Incident {
	pick := func(prefix string, n int) string { return fmt.Sprint(prefix, family, r.IntN(n)) }
	var incidents []*event.Incident
	for i := range 2 + r.IntN(25) {
		id, start := pick("ns/", 8), 40*r.IntN(20)
		options := []option{[]option{
			needs(pick("ns/", 8)), needs(pick("ns/", 8)), needs(pick("ns/", 8)), func(*event.Incident) {},
			blames("Secret", "ns", pick("", 2)), blames("Endpoint", "", pick("", 2)+".example.com:1"), blames("Node", "", pick("n", 4)),
			bug("app:1", pick("", 2)), bug(pick("", 2), "f"), tainted("n", pick("", 2)),
			blames("Endpoint", "", "localhost:1"), blames("Endpoint", "", ""),
		}[r.IntN(12)]}
		if r.IntN(5) == 0 {
			id, options = pick("n", 4), []option{lostIn(pick("", 2)), lostAt(start - 200*r.IntN(3))}
		}
		if r.IntN(2) == 0 {
			options = append(options, until(start+40*r.IntN(10)))
		}
		if r.IntN(6) == 0 {
			options = append(options, in("us"))
		}
		incidents = append(incidents, incident(fmt.Sprint(id, "#", i), start, options...))
	}
	return incidents
}

func TestUnrelatedFailuresAreNeverMerged(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 1))
		red, blue := tangle(r, "red"), tangle(r, "blue")
		together := Group(slices.Concat(red, blue))
		for family, incidents := range map[string][]*event.Incident{"red": red, "blue": blue} {
			got := only(together, func(o *Outage) bool { return strings.Contains(show(o), family) })
			if got, want := show(got...), show(Group(incidents)...); got != want {
				t.Fatalf("seed %d: beside others, %s gives\n%s\nand alone\n%s", seed, family, got, want)
			}
		}
	}
}

func TestEveryMemberLeadsToTheRoot(t *testing.T) {
	for seed := range uint64(300) {
		seen := map[string]bool{}
		for _, o := range Group(tangle(rand.New(rand.NewPCG(seed, 2)), "")) {
			for _, m := range o.Members {
				if seen[m.ID] {
					t.Fatalf("seed %d: %s is in two outages", seed, m.ID)
				}
				seen[m.ID] = true
				for steps := 0; m.Via != ""; steps++ {
					i := slices.IndexFunc(o.Members, func(next Member) bool { return next.ID == m.Via })
					if i < 0 || steps > len(o.Members) || m.Diagnosis.Culprit != itself(o.Members[i].Incident).Culprit || m.Cluster != o.Members[i].Cluster {
						t.Fatalf("seed %d: %s leads nowhere in %s", seed, m.ID, show(o))
					}
					m = o.Members[i]
				}
				if d := m.Diagnosis; !m.IsRoot && d.Culprit != o.Root.Culprit && !slices.Contains([]string{d.Image, d.Node, d.Zone}, o.Root.Name) {
					t.Fatalf("seed %d: %s does not blame the root of %s", seed, m.ID, show(o))
				}
			}
			if o.Summary() == "" || o.WithoutLogs().Summary() == "" {
				t.Fatalf("seed %d: no words for %s", seed, show(o))
			}
		}
	}
}

// The index sees the incidents in any order, among stale versions and others that go again, and is asked in between.
func TestAnyOrderGivesTheSameOutages(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 3))
		incidents, noise := tangle(r, ""), tangle(r, "")
		want := Group(incidents)
		for i, inc := range noise {
			inc.ID, inc.Version = fmt.Sprint("gone", i), 0
			if i < len(incidents) && r.IntN(2) == 0 {
				inc.ID = incidents[i].ID
			}
		}
		mixed := slices.Concat(incidents, noise)
		r.Shuffle(len(mixed), func(i, j int) { mixed[i], mixed[j] = mixed[j], mixed[i] })
		var index Index
		for _, inc := range mixed {
			index.Put(inc)
			index.Of(inc.ID)
		}
		for i := range noise {
			index.Delete(fmt.Sprint("gone", i))
		}
		for _, inc := range incidents {
			var its *Outage
			for _, o := range want {
				if slices.ContainsFunc(o.Members, func(m Member) bool { return m.ID == inc.ID }) {
					its = o
				}
			}
			if root, _ := index.Root(inc.ID); !reflect.DeepEqual(index.Of(inc.ID), its) || its != nil && root != its.Root {
				t.Fatalf("seed %d: %s is in %+v, want %+v", seed, inc.ID, index.Of(inc.ID), its)
			}
		}
		if got := index.All(); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d:\n%s\nwant\n%s", seed, show(got...), show(want...))
		}
	}
}

func BenchmarkGroup(b *testing.B) {
	for shape, of := range map[string]func(i int) *event.Incident{
		"star":  func(i int) *event.Incident { return incident(fmt.Sprint("a/", i), i, needs("a/0")) },
		"chain": func(i int) *event.Incident { return incident(fmt.Sprint("a/", i), i, needs(fmt.Sprint("a/", i+1))) },
		"alone": func(i int) *event.Incident { return incident(fmt.Sprint("a/", i), i) },
		"flaps": func(i int) *event.Incident { return incident(fmt.Sprint("a/x#", i), i, bug("app", "f"), until(i+1)) },
		"zone":  func(i int) *event.Incident { return incident(fmt.Sprint("n", i), i, lostIn("a")) },
	} {
		var incidents []*event.Incident
		for i := range 10_000 {
			incidents = append(incidents, of(i))
		}
		b.Run(shape, func(b *testing.B) {
			for b.Loop() {
				Group(incidents)
			}
		})
	}
}
