package emitter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	ev "github.com/crashfeed/crashfeed/services/emitter/internal/eventtest"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink/slacktest"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

func TestTheAckOfAPageIsShownAsTextHoldsTheNextUpdateAndReachesLaterMembers(t *testing.T) {
	t.Parallel()
	r, slack := newRig(t), slacktest.New(t)
	r.start(sinks(fmt.Sprintf(`{name: chat, type: slack, url: %q, token: %s, channel: "#ops", rate: unlimited}`, slack.APIURL(), slacktest.Token)))
	a, b, later, alone := ev.Opened("a", ev.Needs("db")), ev.Opened("b", ev.Needs("db")), ev.Opened("later", ev.Needs("db")), ev.Opened("alone")
	r.publish(a, b, alone)
	r.awaitOutcome("b", client.Folded)
	r.awaitOutcome("alone", client.Delivered)

	_, err := r.ledger.Acknowledge(t.Context(), []*event.Incident{alone.Incident}, ledger.AckRequest{As: "ops"})
	must(t, err)
	r.publish(ev.Updated("alone", 2))
	r.awaitOutcome("alone", client.Acknowledged)

	page := ledger.AckRequest{As: "ops", Comment: "mine <!channel>", Reach: &ledger.AckReach{Page: ledger.PageName("chat", "a")}}
	_, err = r.ledger.Acknowledge(t.Context(), []*event.Incident{a.Incident, b.Incident}, page)
	must(t, err)
	eventually(t, "the edit", func() bool {
		return strings.Contains(fmt.Sprint(slack.Messages()), "Acknowledged by ops: mine <!channel>")
	})
	r.publish(later)
	eventually(t, "the later member's ack", func() bool {
		acks, err := r.ledger.Acks(t.Context())
		must(t, err)
		return acks.Of(later.Incident, time.Now()) != nil
	})
	if messages := slack.Messages(); len(messages) != 2 {
		t.Errorf("%+v", messages)
	}
}
