package sink

import (
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink/slacktest"
)

func slackBotOf(t *testing.T) (*slacktest.Server, Sender) {
	slack := slacktest.New(t)
	return slack, senderOf(t, "type: slack, url: '%s', token: %s, channel: '#ops'", slack.APIURL(), slacktest.Token)
}

func TestSlackThreadsAnIncidentAndEditsItsFirstMessage(t *testing.T) {
	slack, bot := slackBotOf(t)
	opened, resolved := sample()
	crash := event.Event{ID: "c", Type: event.TypeCrash, Crash: &event.Crash{About: opened.About(), IncidentID: opened.Incident.ID}}
	var handle Handle
	for _, n := range []Notice{{Event: crash}, {Event: opened}, {Event: crash}, {Event: opened, RemindAt: time.Now()}, {Event: resolved}} {
		n.Channel, n.Handle = "#shop", handle
		handle = send(t, bot, n)
	}
	got := slack.Messages()
	first := got[1]
	if len(got) != 5 || first.Channel != "#shop" || first.ThreadTS != "" || first.Edits != 1 ||
		!strings.Contains(first.Text, "recovered") || !strings.Contains(first.Text, sampleLog) || strings.Contains(first.Text, "rollout undo") {
		t.Fatalf("%+v", got)
	}
	for i, reply := range got[2:] {
		if reply.ThreadTS != first.TS || reply.Broadcast != (i == 1) {
			t.Errorf("reply %d: %+v", i, reply)
		}
	}
}

func TestSlackTellsOfARecoveryOnce(t *testing.T) {
	for _, c := range []struct {
		method, code                string
		attempts                    int
		edited, threaded, broadcast bool
	}{
		{"chat.update", "ratelimited", 2, true, true, false},
		{"chat.update", "internal_error", 1, false, true, true},
		{"chat.update", "edit_window_closed", 1, false, true, true},
		{"chat.update", "message_not_found", 1, false, false, false},
		{"chat.postMessage", "service_unavailable", 2, true, true, false},
	} {
		slack, bot := slackBotOf(t)
		opened, resolved := sample()
		n := Notice{Event: resolved, Handle: send(t, bot, Notice{Event: opened})}
		slack.FailNext(c.method, c.code)
		for range c.attempts - 1 {
			if _, err := bot.Send(t.Context(), withAction(n)); err == nil || IsPermanent(err) {
				t.Fatalf("%+v: %#v", c, err)
			}
		}
		send(t, bot, n)
		got := slack.Messages()
		if len(got) != 2 || got[0].Edits > 0 != c.edited || got[1].ThreadTS != "" != c.threaded || got[1].Broadcast != c.broadcast {
			t.Errorf("%+v: %+v", c, got)
		}
	}
}

func TestSlackEditsTheFirstMessageOfARecoveryInADigest(t *testing.T) {
	slack := slacktest.New(t)
	bot := senderOf(t, "type: slack, url: '%s', token: %s, channel: '#ops', logs: off", slack.APIURL(), slacktest.Token)
	opened, resolved := sample()
	digest := Notice{Digest: []event.Event{resolved}, Outdated: []Outdated{{Action: Resolve, Event: resolved, Handle: send(t, bot, Notice{Event: opened})}}}
	slack.FailNext("chat.update", "ratelimited")
	send(t, bot, digest)
	send(t, bot, digest)
	got := slack.Messages()
	if len(got) != 3 || got[0].Edits != 1 || !strings.Contains(got[0].Text, "recovered") || strings.Contains(got[0].Text, sampleLog) {
		t.Errorf("%+v", got)
	}
}

func TestSlackRefusals(t *testing.T) {
	slack, bot := slackBotOf(t)
	opened, _ := sample()
	slack.Refuse("#gone", "is_archived")
	if _, err := bot.Send(t.Context(), Notice{Event: opened, Channel: "#gone"}); !IsPermanent(err) || !strings.Contains(err.Error(), "#gone: is_archived") {
		t.Errorf("an archived channel gave %#v", err)
	}
	slack.Throttle(time.Hour)
	send(t, bot, Notice{Event: opened})
	if _, err := bot.Send(t.Context(), Notice{Event: opened}); IsPermanent(err) || RetryAfter(err) != time.Second || slack.Throttled() != 1 {
		t.Errorf("posting too fast gave %#v", err)
	}
}

func TestSlackTakesAnyText(t *testing.T) {
	slack, bot := slackBotOf(t)
	hook := senderOf(t, "type: slack, url: '%s'", slack.WebhookURL())
	for _, n := range append(unruly(), storm()) {
		send(t, hook, n)
		n.Handle = send(t, bot, n)
		n.Event.Type = event.TypeResolved
		send(t, bot, n)
	}
	got := slack.Messages()
	if got[1].Edits != 1 || !strings.Contains(got[len(got)-1].Text, "1000 workloads failing") {
		t.Errorf("%+v\n%+v", got[1], got[len(got)-1])
	}
}

func TestSlackShowsAnEscalationInTheChannel(t *testing.T) {
	for _, escalates := range []bool{true, false} {
		slack, bot := slackBotOf(t)
		opened, _ := sample()
		send(t, bot, Notice{Event: worsened(opened), Escalates: escalates, Handle: send(t, bot, Notice{Event: opened})})
		got := slack.Messages()
		if len(got) != 2 || strings.Contains(got[0].Text, "critical") != escalates || strings.Contains(got[0].Text, "warning") == escalates ||
			!strings.Contains(got[0].Text, "rollout undo") || got[1].ThreadTS != got[0].TS || got[1].Broadcast != escalates {
			t.Errorf("escalates %t: %+v", escalates, got)
		}
	}
}

func TestSlackEditsTheFirstMessageOfAnEscalationInADigest(t *testing.T) {
	slack, bot := slackBotOf(t)
	opened, _ := sample()
	send(t, bot, Notice{Digest: []event.Event{worsened(opened)}, Outdated: []Outdated{{Action: Edit, Event: worsened(opened), Handle: send(t, bot, Notice{Event: opened})}}})
	if got := slack.Messages(); !strings.Contains(got[0].Text, "critical") {
		t.Errorf("%+v", got)
	}
}

func TestSlackRetriesWhatIsTemporary(t *testing.T) {
	slack, bot := slackBotOf(t)
	opened, _ := sample()
	for _, code := range []string{"team_added_to_org", "org_login_required", "fatal_error", "rate_limited"} {
		slack.FailNext("chat.postMessage", code)
		if _, err := bot.Send(t.Context(), Notice{Event: opened}); err == nil || IsPermanent(err) {
			t.Errorf("%s gave %#v", code, err)
		}
	}
}

func TestSlackPostsInTheChannelWhenTheThreadRefuses(t *testing.T) {
	for _, code := range []string{"restricted_action_thread_locked", "restricted_action_non_threadable_channel", "cannot_reply_to_message"} {
		slack, bot := slackBotOf(t)
		opened, resolved := sample()
		slack.RefuseReplies(code)
		handle := send(t, bot, Notice{Event: worsened(opened), Handle: send(t, bot, Notice{Event: opened})})
		send(t, bot, Notice{Event: resolved, Handle: handle})
		got := slack.Messages()
		if len(got) != 3 || got[2].Channel != "#ops" || got[2].ThreadTS != "" || !strings.Contains(got[2].Text, "recovered") ||
			!strings.Contains(got[0].Text, "recovered") {
			t.Errorf("%s: %+v", code, got)
		}
	}
}

func TestSlackMovesOnFromAChannelThatRefuses(t *testing.T) {
	slack, bot := slackBotOf(t)
	opened, resolved := sample()
	n := Notice{Event: resolved, Channel: "#shop", Handle: send(t, bot, Notice{Event: opened, Channel: "#shop"})}
	slack.Refuse("#shop", "is_archived")
	if _, err := bot.Send(t.Context(), withAction(n)); !IsPermanent(err) || !failureOf(err).BadChannel {
		t.Fatalf("an archived channel gave %#v", err)
	}
	n.Channel = "#ops"
	send(t, bot, n)
	if got := slack.Messages(); len(got) != 2 || got[1].Channel != "#ops" || got[1].ThreadTS != "" {
		t.Errorf("%+v", got)
	}
	slack.FailNext("chat.postMessage", "invalid_blocks")
	if _, err := bot.Send(t.Context(), Notice{Event: opened}); !IsPermanent(err) || failureOf(err).BadChannel {
		t.Errorf("a refusal of the message gave %#v", err)
	}
}
