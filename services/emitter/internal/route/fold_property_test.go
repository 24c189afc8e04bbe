package route

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

var seeds = flag.Uint64("seeds", 60, "how many worlds each property of grouping is tried in")

// incidents returns all that a message tells of.
func (m message) incidents() (all []*event.Incident) {
	switch {
	case m.Outage != nil:
		for _, member := range m.Outage.Members {
			all = append(all, member.Incident)
		}
		return all
	case m.Shared != nil:
		m.Digest = m.Shared.Open
		if len(m.Digest) == 0 {
			return nil
		}
	}
	for _, e := range m.events() {
		if e.Incident != nil {
			all = append(all, e.Incident)
		}
	}
	return all
}

// world makes up failures, and knows their true roots without asking the code under test.
//
// Workloads blame an address, themselves, the workload db, or the workload api, which always blames db.
type world struct {
	*sim
	seed   uint64
	random *rand.Rand
	// last holds the latest event of each incident, and blames what that blames.
	last   map[string]event.Event
	blames map[string]string
	// muted holds the incidents that a silence has covered at some time.
	muted map[string]bool
	// rough adds refusals, full buckets and crashes to what goes wrong.
	rough bool
	// onCall adds acks, snoozes and their removal.
	onCall bool
}

const (
	itself  = ""
	victims = 10
)

var culprits = []string{itself, "db", "db", "api", "one.example.com:1", "one.example.com:1", "two.example.com:1"}

func newWorld(t *testing.T, config policy.Sink, seed uint64) *world {
	return &world{
		sim: newSim(t, config), seed: seed, random: rand.New(rand.NewPCG(seed, 17)),
		last: map[string]event.Event{}, blames: map[string]string{}, muted: map[string]bool{},
	}
}

func (w *world) failf(format string, args ...any) {
	w.t.Helper()
	var events []string
	for _, item := range w.stream {
		if e := item.Event; e.Incident != nil {
			events = append(events, fmt.Sprintf("%s:%s:%s@%s", e.ID, e.Type.Kind(), blameOf(e.Incident.Diagnosis).culprit.Name, item.At.Sub(start)))
		}
	}
	w.t.Fatalf("seed %d, at %s: %s\nevents %v\nsent %v", w.seed, w.now.Sub(start), fmt.Sprintf(format, args...), events, w.sent)
}

func (w *world) open(name string) bool {
	return w.last[name].Incident != nil && w.last[name].Type != event.TypeResolved
}

// rootOf is the furthest that an incident's blame can lead. Whether it gets past api depends on when that failed.
func rootOf(in *event.Incident) string {
	switch culprit := blameOf(in.Diagnosis).culprit.Name; culprit {
	case "":
		return in.ID
	case "api":
		return "db"
	default:
		return culprit
	}
}

// channelOf gives a third of the victims a channel of their own, at a sink that has channels.
func (w *world) channelOf(name string) string {
	if w.config.ChannelFrom != "" && strings.ContainsAny(name, "036") {
		return "#team"
	}
	return w.config.Channel
}

// happen publishes an incident's next event, if it can have one.
func (w *world) happen(name string, ends bool) {
	old := w.last[name].Incident
	if old != nil && !w.open(name) || old == nil && ends {
		return
	}
	switch {
	case name == "api":
		w.blames[name] = "db"
	case name != "db" && !ends && (old == nil || w.random.IntN(3) == 0):
		w.blames[name] = culprits[w.random.IntN(len(culprits))]
	}
	edits := []ev.Edit{ev.Label("channel", w.channelOf(name)), func(in *event.Incident) {
		if in.OpenedAt = w.now; old != nil {
			in.OpenedAt, in.Severity = old.OpenedAt, old.Severity
		}
		if ends {
			in.ResolvedAt = w.now.Add(time.Millisecond)
		} else if w.random.IntN(6) == 0 {
			in.Severity = event.Critical
		}
	}}
	switch culprit := w.blames[name]; {
	case strings.Contains(culprit, ":"):
		edits = append(edits, ev.Unreachable(culprit))
	case culprit != itself:
		edits = append(edits, ev.Needs(culprit))
	case name != "db" && old == nil && w.random.IntN(2) == 0:
		edits = append(edits, logPending)
	}
	switch {
	case old == nil:
		w.last[name] = ev.Opened(name, edits...)
	case ends:
		w.last[name] = ev.Resolved(name, old.Version+1, edits...)
	default:
		w.last[name] = ev.Updated(name, old.Version+1, edits...)
	}
	w.publish(w.last[name])
}

// anyone picks in no order, as partitions have none between them: a root comes first, last, or after its victims have ended.
func (w *world) anyone() string {
	if i := w.random.IntN(victims + 2); i < victims {
		return fmt.Sprint("w", i)
	}
	return []string{"db", "api"}[w.random.IntN(2)]
}

// play runs through failures of the workloads, of the sink and of the emitter.
func (w *world) play(steps int) {
	answers := []error{nil, nil, nil, nil, errDown, &sink.Error{Reason: "no answer", TimedOut: true}}
	if w.rough {
		answers = append(answers, errRefused, &sink.Error{Reason: "no such channel", Permanent: true, BadChannel: true}, &sink.Error{Reason: "slow down", RetryAfter: time.Second})
	}
	w.answer = func(sink.Notice) error { return answers[w.random.IntN(len(answers))] }
	w.killed = func() bool { return w.random.IntN(25) == 0 }
	for range steps {
		switch action := w.random.IntN(30); {
		case action == 0 || w.down && action < 10:
			w.restart()
		case action < 3:
			w.handOver()
		case action == 3:
			name := w.anyone()
			w.muted[name] = true
			w.mute(time.Duration(1+w.random.IntN(90))*time.Second, client.Matcher{Workloads: []string{name}})
		case action == 4 && w.rough:
			w.noLetters = !w.noLetters
		case action == 5 && w.rough:
			w.publish(ev.Crash(w.anyone(), len(w.stream)))
		case action < 9 && w.onCall:
			w.actOnCall()
			w.wait(time.Duration(w.random.IntN(30)) * time.Second)
		case action < 11:
			w.wait(time.Duration(w.random.IntN(30)) * time.Second)
		default:
			w.happen(w.anyone(), action < 14)
		}
	}
}

// calm mends everything, and waits until all that is owed has gone out.
func (w *world) calm(d time.Duration) {
	w.fail(nil)
	if w.rough {
		w.noLetters, w.settings = false, w.settings+"mended"
	}
	if w.killed = nil; w.down || w.rough {
		w.restart()
	}
	if w.onCall {
		w.unack(slices.Collect(maps.Keys(w.acks))...)
	}
	w.wait(d)
}

// openPages returns the last message of each page that a pager has open.
func (w *world) openPages() map[string]message {
	pages := map[string]message{}
	for _, m := range w.sent {
		if m.ofAck() {
			continue
		}
		if pages[m.Key] = m; m.Action == sink.Resolve {
			delete(pages, m.Key)
		}
	}
	return pages
}

func (w *world) endAll() {
	for _, name := range slices.Sorted(maps.Keys(w.last)) {
		w.happen(name, true)
	}
}

func TestPropertyAnOutagesFirstPageIsNeverDelayed(t *testing.T) {
	for seed := range *seeds {
		w := newWorld(t, pager, seed)
		for range 40 {
			if w.random.IntN(4) == 0 {
				w.handOver()
				w.wait(time.Duration(w.random.IntN(20)) * time.Second)
			}
			name := w.anyone()
			w.happen(name, w.random.IntN(6) == 0)
			in := w.last[name].Incident
			if !w.open(name) || in.Diagnosis == nil && name != "db" && in.Evidence.LogPending {
				continue
			}
			paged := false
			for _, m := range w.openPages() {
				// Its members may since have changed, so any that has ever had this root will do.
				for _, earlier := range w.sent {
					paged = paged || earlier.Key == m.Key && slices.ContainsFunc(earlier.incidents(), func(told *event.Incident) bool { return rootOf(told) == rootOf(in) })
				}
			}
			if !paged {
				w.failf("%s fails because of %s, and no page is open for that", name, rootOf(in))
			}
		}
	}
}

func TestPropertyEveryIncidentIsToldInItsOwnChannelAndNoOther(t *testing.T) {
	for seed := range *seeds {
		w := newWorld(t, []policy.Sink{pager, bot, slack}[seed%3], seed)
		check := func(must func(name string) bool) {
			told := map[string]bool{}
			for _, m := range w.sent {
				text := m.text()
				for _, in := range m.incidents() {
					if told[in.ID] = true; m.Channel != w.channelOf(in.ID) {
						w.failf("%s is told in %s", in.ID, m.Channel)
					}
					if !strings.Contains(text, in.Path()) && !strings.Contains(text, "crashfeed outages ") {
						w.failf("%s is neither named nor counted in:\n%s", in.ID, text)
					}
				}
			}
			for name := range w.last {
				// A send that got no answer is taken to have arrived, if the incident has ended since.
				unsure := slices.ContainsFunc(w.notes, func(d client.Delivery) bool { return d.IncidentID == name && d.MayHaveArrived })
				if must(name) && !told[name] && !unsure {
					w.failf("nobody was told of %s", name)
				}
			}
		}
		w.play(80)
		w.calm(20 * time.Minute)
		check(w.open)
		w.endAll()
		w.calm(time.Minute)
		check(func(name string) bool { return !w.muted[name] })
	}
}

func TestPropertyAPageIsOpenWhileAMemberFailsAndAlwaysEnds(t *testing.T) {
	for seed := range *seeds {
		w := newWorld(t, with(pager, func(c *policy.Sink) { c.RemindEvery = time.Duration(seed%3) * time.Minute }), seed)
		w.rough, w.onCall = seed%2 == 1, seed%4 >= 2
		for range 3 {
			w.play(30)
			w.calm(3 * time.Minute)
			onPage := map[string]bool{}
			for key, m := range w.openPages() {
				if !slices.ContainsFunc(m.incidents(), func(in *event.Incident) bool { return w.open(in.ID) }) {
					w.failf("the page %s is open, and none of its members fails", key)
				}
				for _, in := range m.incidents() {
					onPage[in.ID] = true
				}
			}
			for name := range w.last {
				if w.open(name) && !onPage[name] {
					w.failf("%s fails, and is on no open page", name)
				}
			}
		}
		w.endAll()
		w.calm(time.Minute)
		for _, m := range w.sent {
			if m.Action == sink.Resolve && slices.ContainsFunc(m.incidents(), func(in *event.Incident) bool { return in.State == event.Open }) {
				w.failf("%v ends a page with a member that fails", m)
			}
		}
		w.router.Forget(uint64(len(w.stream)), 0, w.now.AddDate(0, 1, 0))
		if open, r := w.openPages(), w.router; len(open)+len(r.hosts)+len(r.trackers)+len(r.resting) > 0 || r.Progress() != (Progress{}) {
			w.failf("all has ended, and these are left: %v, %d hosts, %d trackers, %+v", open, len(r.hosts), len(r.trackers), r.Progress())
		}
	}
}

func TestPropertyWhatOutlivesItsRootOrHasAnotherIsAnnouncedByItself(t *testing.T) {
	for seed := range *seeds {
		w := newWorld(t, pager, seed)
		w.happen("db", false)
		w.play(60)
		w.calm(3 * time.Minute)
		outlived := w.open("db")
		w.happen("db", true)
		w.wait(outliveAfter / 2)
		w.handOver()
		w.calm(outliveAfter/2 + 2*time.Minute)
		for key, m := range w.openPages() {
			failing := slices.DeleteFunc(m.incidents(), func(in *event.Incident) bool { return !w.open(in.ID) })
			for _, in := range failing {
				root := rootOf(w.last[in.ID].Incident)
				if root != rootOf(w.last[failing[0].ID].Incident) || outlived && w.blames[in.ID] == "db" && m.Outage != nil {
					w.failf("%s is still on the page %s: %v", in.ID, key, m)
				}
			}
		}
	}
}

func TestPropertyUnrelatedFailuresAreNeverMergedAndAMutedRootMutesNoVictim(t *testing.T) {
	for seed := range *seeds {
		w := newWorld(t, pager, seed)
		switch seed % 3 {
		case 0:
			w.mute(24*time.Hour, client.Matcher{Workloads: []string{"db"}})
		case 1:
			w.config.Exclude = &policy.Match{Workloads: []string{"db"}}
			w.restart()
		case 2:
			w.last["db"] = ev.Opened("db", ev.Preexisting, func(in *event.Incident) { in.OpenedAt = start })
			w.publish(w.last["db"])
			w.last["db"] = ev.Resolved("db", 2) // So that it has no more events.
		}
		w.play(60)
		w.calm(3 * time.Minute)
		told := map[string]bool{"db": true}
		for _, m := range w.sent {
			failing := slices.DeleteFunc(m.incidents(), func(in *event.Incident) bool { return in.State != event.Open })
			for _, in := range failing {
				if told[in.ID] = true; rootOf(in) != rootOf(failing[0]) || in.ID == "db" {
					w.failf("%v holds %s", m, in.ID)
				}
			}
		}
		for name := range w.last {
			if w.open(name) && !told[name] {
				w.failf("nobody was told of %s", name)
			}
		}
	}
}

func TestPropertyAMendedChatIsToldOfAllThatFails(t *testing.T) {
	for seed := range *seeds {
		w := newWorld(t, with([]policy.Sink{bot, slack}[seed%2], func(c *policy.Sink) {
			c.Events, c.For = []policy.EventClass{policy.CrashEvents, policy.IncidentEvents}, time.Duration(seed%3)*10*time.Second
		}), seed)
		w.rough, w.onCall = true, seed%4 >= 2
		w.play(100)
		w.calm(20 * time.Minute)
		told := map[string]bool{}
		for _, m := range w.sent {
			for _, in := range m.incidents() {
				told[in.ID] = true
			}
		}
		for name := range w.last {
			if w.open(name) && !told[name] {
				w.failf("nobody was told of %s", name)
			}
		}
		w.endAll()
		if w.calm(time.Minute); len(w.router.hosts) > 0 || w.router.Progress() != (Progress{}) {
			w.failf("all has ended, and %d pages are left: %+v", len(w.router.hosts), w.router.Progress())
		}
	}
}
