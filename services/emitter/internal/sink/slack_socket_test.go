package sink

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink/slacktest"
)

func buttonSender(t *testing.T, slack *slacktest.Server, appToken string) Sender {
	return senderOf(t, "type: slack, channel: ops, url: '%s', token: %s, appToken: '%s'", slack.APIURL(), slacktest.Token, appToken)
}

func listen(t *testing.T, sender Sender) (states chan error, clicks chan Click) {
	states, clicks = make(chan error, 100), make(chan Click, 100)
	ctx, stop := context.WithCancel(t.Context())
	var listening sync.WaitGroup
	listening.Go(func() {
		ButtonsOf(sender).Listen(ctx, func(err error) { states <- err }, func(c Click) { clicks <- c })
	})
	t.Cleanup(func() { stop(); listening.Wait() })
	return states, clicks
}

func labelsOf(m slacktest.Message) string {
	var labels []string
	for _, b := range m.Buttons {
		labels = append(labels, b.Label)
	}
	return strings.Join(labels, ", ")
}

func TestOnlyAnOpenPagesFirstMessageHasButtons(t *testing.T) {
	const offer = "Acknowledge, Snooze 1h, Snooze 4h, Snooze 24h"
	slack := slacktest.New(t)
	sender := buttonSender(t, slack, slacktest.AppToken)
	opened, resolved := sample()
	var handle Handle
	for _, step := range []struct {
		notice Notice
		want   string
	}{
		{Notice{Event: opened}, offer},
		{Notice{Action: Acknowledge, Event: opened, InPlace: true, Ack: &client.Ack{By: "ops"}}, "Take back"},
		{Notice{Action: Edit, Event: worsened(opened), Escalates: true}, offer},
		{storm(), offer},
		{Notice{Event: resolved}, ""},
	} {
		step.notice.Handle = handle
		handle = send(t, sender, step.notice)
		if got := labelsOf(slack.Messages()[0]); got != step.want {
			t.Errorf("after action %d: %q, want %q", step.notice.Action, got, step.want)
		}
	}
	send(t, buttonSender(t, slack, ""), Notice{Event: opened})
	for _, m := range slack.Messages()[1:] {
		if len(m.Buttons) > 0 {
			t.Errorf("%+v", m)
		}
	}
}

func TestSocketOutlastsDisconnectsAndNonsense(t *testing.T) {
	slack := slacktest.New(t)
	sender := buttonSender(t, slack, slacktest.AppToken)
	opened, _ := sample()
	handle := send(t, sender, Notice{Event: opened})
	states, clicks := listen(t, sender)
	expectState := func(want string) {
		t.Helper()
		if err := <-states; want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Fatalf("the state is %v, want %q", err, want)
		}
	}
	expectState("")
	press := slack.Press("ops", slack.Messages()[0], "Snooze 4h")
	foreign := press
	foreign.Button.ActionID = "deploy"
	slack.SendFrame("not JSON")
	slack.SendFrame(`{"type":"interactive","payload":{"type":"block_actions","actions":[]}}`)
	slack.Deliver(foreign, 0)
	slack.Deliver(press, 0)
	first := <-clicks
	if first.Handle != handle || first.Sink != "s" || first.Wish != (Wish{Snooze: 4 * time.Hour}) || first.By != "ops" || first.As != "slack:UOPS" {
		t.Errorf("%+v", first)
	}

	slack.Disconnect("warning", press, slack.Press("ops", slack.Messages()[0], "Snooze 4h"))
	if again, other := <-clicks, <-clicks; again.ID != first.ID || other.ID == first.ID {
		t.Errorf("the ids of a press, its repeat and another: %s, %s, %s", first.ID, again.ID, other.ID)
	}
	expectState("")
	slack.Cut()
	expectState("the socket broke")
	expectState("")
	slack.Disconnect("link_disabled")
	expectState("Socket Mode turned off")
}

func TestSocketSaysWhyItCannotConnect(t *testing.T) {
	slack := slacktest.New(t)
	for token, want := range map[string]string{"xapp-s3cr3t": "invalid_auth", slacktest.Token: "not_allowed_token_type"} {
		states, _ := listen(t, buttonSender(t, slack, token))
		if err := <-states; err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token) {
			t.Errorf("%s: %v", token, err)
		}
	}
}
