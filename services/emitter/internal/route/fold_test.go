package route

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	words "github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

var (
	bot = with(slack, func(c *policy.Sink) { c.Token = policy.NewSecret("xoxb-1") })

	needsDB   = ev.Needs("db")
	noGateway = ev.Unreachable("gateway.example.com:443")
)

func logPending(in *event.Incident) {
	in.Cause, in.Evidence.LogPending = event.AbnormalExit, true
}

func in(namespace string) ev.Edit { return func(in *event.Incident) { in.Namespace = namespace } }

func (m message) text() string {
	return sink.Compose(new(words.Composer), m.Notice, words.Limit{Size: 4000}).String()
}

func TestTheRootIsFoundLastAndThePageEndsWithItsLastMember(t *testing.T) {
	s := newSim(t, with(pager, func(c *policy.Sink) { c.RemindEvery = 3 * time.Minute }))
	s.publish(ev.Opened("ledger", ev.Needs("checkout")), ev.Opened("thumbs"))
	s.wait(time.Second)
	s.publish(ev.Opened("checkout", needsDB), ev.Opened("cart", needsDB))
	s.wait(19 * time.Second)
	s.publish(ev.Opened("db", ev.Diagnosed(event.MemoryLimitTooLow)))
	s.wait(40 * time.Second)
	s.publish(ev.Resolved("thumbs", 2), ev.Resolved("db", 2), ev.Resolved("ledger", 2, ev.Needs("checkout")), ev.Resolved("checkout", 2, needsDB))
	s.wait(time.Minute)
	s.handOver()
	s.wait(3 * time.Minute)
	s.publish(ev.Resolved("cart", 2, needsDB))
	s.restart()
	s.wait(time.Hour)
	s.expect("ledger-1@0s thumbs-1@0s edit:ledger(ledger,cart,checkout)@6s edit:ledger(ledger,cart,checkout,db)@25s thumbs-2@1m0s " +
		"edit:ledger(-ledger,cart,-checkout,-db)@1m25s remind:ledger(-ledger,cart,-checkout,-db)@3m0s resolve:ledger(-ledger,-cart,-checkout,-db)@5m0s")
	s.expectNote(client.Folded, "on the page of shop/ledger")
	if text := s.sent[3].text(); !strings.HasPrefix(text, "shop/ledger and 2 more are down because shop/db is") ||
		!strings.Contains(text, "\nMemoryLimitTooLow: ") || !strings.HasSuffix(text, "crashfeed outages ledger") {
		t.Errorf("once the root is found, the page says:\n%s", text)
	}
}

func TestAThousandMembersCostAFewRequestsAndAWriteEach(t *testing.T) {
	for name, config := range map[string]policy.Sink{"pager": pager, "edits": bot, "follow-ups": slack} {
		s := newSim(t, config)
		const members = 1000
		for _, make := range []func(string) event.Event{
			func(name string) event.Event { return ev.Opened(name, noGateway) },
			func(name string) event.Event { return ev.Updated(name, 2, noGateway, ev.Critical) },
			func(name string) event.Event { return ev.Resolved(name, 3, noGateway) },
		} {
			for i := range members {
				s.publish(make(fmt.Sprint("w", i)))
				s.wait(40 * time.Millisecond)
			}
			s.wait(time.Minute)
			if size := len(s.stored["w0"]); size > 2000 {
				t.Errorf("%s: the page takes %d bytes", name, size)
			}
		}
		last := s.sent[len(s.sent)-1]
		if len(s.sent) > 8 || s.writes > 3*members+20 || last.Action != sink.Resolve || len(last.Outage.Members) != members {
			t.Errorf("%s: %d requests and %d writes, and the last is:\n%s", name, len(s.sent), s.writes, last.text())
		}
		if name == "follow-ups" && len(s.sent) != 4 {
			t.Errorf("%d messages, want the first, a follow-up, an escalation and the end", len(s.sent))
		}
	}
}

func TestAHostWithAnotherRootLeavesItsPageToTheOthers(t *testing.T) {
	s := newSim(t, pager)
	s.publish(ev.Opened("a", noGateway), ev.Opened("b", noGateway), ev.Opened("c", noGateway))
	s.wait(2 * time.Minute)
	// They are diagnosed anew in the order in which they first failed, as their backoffs end.
	for _, name := range []string{"a", "b", "c"} {
		s.publish(ev.Updated(name, 2, needsDB))
		s.wait(time.Minute)
		s.handOver()
	}
	s.expect("a-1@0s edit:a(a,b,c)@5s a-2@2m0s edit:a(b,c)@2m0s edit:a(c)@3m0s edit:a-2(a,b)@3m5s resolve:a()@4m0s edit:a-2(a,b,c)@4m5s")
	if first, second := s.sent[0], s.sent[2]; second.Action != sink.Open || second.Key == first.Key {
		t.Errorf("the second page is %+v", second)
	}
}

func TestTheLaterOfTwoPagesWithOneRootSaysSoAndEndsWithItsOwn(t *testing.T) {
	s := newSim(t, pager)
	s.publish(ev.Opened("a"))
	s.wait(time.Minute)
	s.publish(ev.Opened("b", noGateway), ev.Updated("a", 2, noGateway), ev.Opened("c", noGateway))
	s.wait(time.Minute)
	s.handOver()
	s.publish(ev.Resolved("b", 2, noGateway))
	if got := fmt.Sprint(s.actions()); len(s.sent) != 6 || s.sent[5].String() != "b-2@2m0s" {
		t.Fatalf("sent %v as %s", s.sent, got)
	}
	says, holds := false, false
	for _, m := range s.sent {
		says = says || m.Key == "b" && strings.Contains(m.text(), "same root as the earlier page of shop/a")
		holds = holds || m.String() == "edit:a(a,c)@1m5s"
	}
	if !says || !holds {
		t.Errorf("sent %v", s.sent)
	}
}

func TestOnlyWhatAwaitsItsLogIsHeldAndOnlyWhileAnOutageGrows(t *testing.T) {
	s := newSim(t, pager)
	s.publish(ev.Opened("before", logPending), ev.Opened("a", noGateway), ev.Opened("b", noGateway))
	s.publish(ev.Opened("victim", logPending), ev.Opened("bug", logPending), ev.Opened("never", logPending), ev.Opened("brief", logPending), ev.Opened("oom"))
	s.wait(10 * time.Second)
	s.handOver()
	s.publish(ev.Updated("victim", 2, noGateway), ev.Updated("bug", 2, ev.Diagnosed(event.UnhandledError)), ev.Resolved("brief", 2))
	s.wait(2 * time.Minute)
	s.publish(ev.Opened("after", logPending))
	s.expect("before-1@0s a-1@0s oom-1@0s edit:a(a,b)@5s bug-2@10s brief-1@10s brief-2@10s never-1@1m0s edit:a(a,b,victim)@1m5s after-1@2m10s")
	if text := s.sent[4].text(); strings.HasPrefix(text, "Still failing") {
		t.Errorf("a first message says: %s", text)
	}
}

func TestMembersThatOutliveTheRootAreEachAnnounced(t *testing.T) {
	s := newSim(t, with(pager, func(c *policy.Sink) { c.Exclude = &policy.Match{Workloads: []string{"db"}} }))
	s.publish(ev.Opened("db"), ev.Opened("a", needsDB), ev.Opened("b", needsDB))
	s.wait(time.Minute)
	s.publish(ev.Resolved("db", 2))
	s.wait(5 * time.Minute)
	s.handOver()
	s.wait(time.Hour)
	s.handOver()
	s.wait(time.Hour)
	s.expect("a-1@0s edit:a(a,b)@5s b-1@11m0s a-1@11m0s resolve:a()@11m0s")
	if text := s.sent[2].text(); !strings.Contains(text, "still fails 10 minutes after") {
		t.Errorf("it says: %s", text)
	}
}

func TestARootThatIsSilencedOrPreexistingHoldsNothingBack(t *testing.T) {
	s := newSim(t, pager)
	s.publish(ev.Opened("db"), ev.Opened("cache", old))
	s.mute(time.Hour, client.Matcher{Workloads: []string{"db"}})
	s.wait(time.Minute)
	s.publish(ev.Opened("a", needsDB), ev.Opened("b", ev.Needs("cache")), ev.Opened("c", needsDB))
	s.wait(time.Minute)
	s.expect("db-1@0s page(cache)@5s a-1@1m0s b-1@1m0s edit:a(a,c)@1m5s")
}

func TestATeamHearsOnceAndNothingOfOthersIncidents(t *testing.T) {
	s := newSim(t, with(bot, func(c *policy.Sink) { c.Match.Namespaces = []string{"billing", "mail"} }))
	billing, mail := ev.Label("channel", "#billing"), ev.Label("channel", "#mail")
	s.publish(ev.Opened("checkout", ev.Unreachable("secret.example.com:5432")), ev.Opened("cart", ev.Unreachable("secret.example.com:5432")))
	s.publish(ev.Opened("a", in("billing"), billing, ev.Needs("checkout")), ev.Opened("b", in("billing"), billing, ev.Needs("cart")))
	s.publish(ev.Opened("c", in("mail"), mail, ev.Needs("checkout")), ev.Opened("d", in("mail"), mail, ev.Needs("checkout")))
	s.wait(time.Minute)
	// The incident that links them ends, and the next replica never hears of it.
	s.publish(ev.Resolved("checkout", 2, ev.Unreachable("secret.example.com:5432")))
	s.handOver()
	s.wait(5 * time.Minute)
	s.expect("a-1@0s c-1@0s edit:a(a,b)@5s edit:c(c,d)@5s")
	for _, m := range s.sent {
		other := map[string]string{"#billing": "mail/", "#mail": "billing/"}[m.Channel]
		if text := m.text(); strings.Contains(text, "secret") || strings.Contains(text, other) {
			t.Errorf("%s is told:\n%s", m.Channel, text)
		}
	}
}

func TestPodsThatBlameDifferentThingsAreNotFolded(t *testing.T) {
	mixed := func(in *event.Incident) { in.Parts[0].Diagnosis = in.Diagnosis }
	s := newSim(t, pager)
	s.publish(ev.Opened("a", noGateway), ev.Opened("b", ev.Tenants("acme", "globex"), noGateway, mixed))
	s.expect("a-1@0s b-1@0s")
}

func TestAStormsDigestGathersPages(t *testing.T) {
	s := newSim(t, slack)
	for i := range 200 {
		s.publish(ev.Opened(fmt.Sprint("w", i), ev.Unreachable(fmt.Sprintf("host%d.example.com:1", i%20))))
	}
	s.wait(5 * time.Minute)
	named := map[string]bool{}
	for _, m := range s.sent {
		for _, in := range m.incidents() {
			named[in.ID] = true
		}
	}
	if len(s.sent) > 4 || len(named) != 200 {
		t.Errorf("%d are named in %v", len(named), s.sent)
	}
}

func TestTurningGroupingOffAnnouncesWhatWasFolded(t *testing.T) {
	s := newSim(t, pager)
	s.publish(ev.Opened("a", noGateway), ev.Opened("b", noGateway), ev.Opened("c", noGateway))
	s.wait(time.Minute)
	s.publish(ev.Resolved("a", 2, noGateway))
	s.config.Group = new(policy.Switch(false))
	s.handOver()
	s.publish(ev.Opened("d", noGateway))
	s.expect("a-1@0s edit:a(a,b,c)@5s b-1@1m0s c-1@1m0s a-2@1m0s d-1@1m0s")
}

func TestTurningGroupingOffEndsAPageWhoseHostHasLeft(t *testing.T) {
	s := newSim(t, pager)
	s.publish(ev.Opened("a", noGateway), ev.Opened("b", noGateway), ev.Updated("a", 2))
	s.config.Group = new(policy.Switch(false))
	s.handOver()
	s.wait(time.Hour)
	s.expect("a-1@0s a-2@0s b-1@0s resolve:a()@0s")
}

func TestARootThatAnIncompleteListLacksHasNotRecovered(t *testing.T) {
	s := newSim(t, with(pager, func(c *policy.Sink) { c.Exclude = &policy.Match{Workloads: []string{"db"}} }))
	s.publish(ev.Opened("db"), ev.Opened("a", needsDB), ev.Opened("b", needsDB))
	s.wait(time.Minute)
	s.noList = true
	s.handOver()
	s.wait(time.Hour)
	s.expect("a-1@0s edit:a(a,b)@5s")

	// It recovers while no emitter runs, and the stream loses that.
	s.stream, s.noList = append(s.stream, Item{Event: ev.Resolved("db", 2)}), false
	s.handOver()
	s.wait(time.Hour)
	s.expect("a-1@0s edit:a(a,b)@5s b-1@1h11m0s a-1@1h11m0s resolve:a()@1h11m0s")
}

func TestAlertmanagerNeverFoldsAndIsToldTheRoot(t *testing.T) {
	s := newSim(t, policy.Sink{Name: "s", Type: policy.SinkAlertmanager, Logs: new(policy.Switch(false)), Exclude: &policy.Match{Workloads: []string{"hidden"}}})
	s.publish(ev.Opened("checkout", needsDB), ev.Opened("ledger", ev.Needs("checkout")), ev.Opened("db"), ev.Opened("unknown"), ev.Opened("logged", noGateway))
	s.publish(ev.Opened("hidden", needsDB), ev.Opened("beyond", ev.Needs("hidden")))
	var roots []string
	for _, m := range s.sent {
		roots = append(roots, m.Event.IncidentID()+"="+m.Root)
	}
	const want = "[checkout=Deployment shop/db ledger=Deployment shop/db db=Deployment shop/db unknown= logged= beyond=Deployment shop/hidden]"
	if got := fmt.Sprint(roots); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAPageForgetsMembersThatEndedLongAgo(t *testing.T) {
	s := newSim(t, slack)
	s.publish(ev.Opened("a", noGateway), ev.Opened("b", noGateway))
	for i := range 50 {
		s.publish(ev.Opened(fmt.Sprint("brief", i), noGateway), ev.Resolved(fmt.Sprint("brief", i), 2, noGateway))
	}
	s.wait(2 * rememberFor)
	gone := s.router.Forget(uint64(len(s.stream)), 0, s.now)
	s.work()
	s.wait(time.Hour)
	if len(gone) != 50 || len(s.sent) != 2 || len(s.sent[1].Outage.Members) != 52 {
		t.Errorf("%d records go, after %v", len(gone), s.sent)
	}
}

func TestAPageOfTheFirstReleaseTakesMembersAndIsResolvedUnderItsKey(t *testing.T) {
	s := newSim(t, pager)
	page, err := PageKind.Decode(released(t, "open"))
	if err != nil {
		t.Fatal(err)
	}
	root := *page.owner().Latest
	victim := func(in *event.Incident) {
		in.Cluster = root.Incident.Cluster
		in.Diagnosis = &event.Diagnosis{
			Reason: event.DependencyDown, Culprit: event.Culprit{Kind: root.Incident.Workload.Kind, Namespace: root.Incident.Namespace, Name: root.Incident.Workload.Name},
		}
	}
	s.now, s.stored[page.Name()] = page.SentAt, released(t, "open")
	s.restart()
	s.publish(ev.Opened("a", victim), inferredEnd(root, s.now))
	s.wait(time.Minute)
	s.handOver()
	s.publish(ev.Resolved("a", 2, victim))
	if last := s.sent[len(s.sent)-1]; len(s.sent) != 2 || last.Action != sink.Resolve || last.Key != root.Incident.ID || s.sent[0].Action != sink.Edit {
		t.Errorf("sent %v", s.sent)
	}
}
