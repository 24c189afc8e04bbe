package sink

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/crashfeed/crashfeed/pkg/event"
)

const specSecret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

func TestSignatureMatchesTheSpecification(t *testing.T) {
	for _, secret := range []string{specSecret, strings.TrimPrefix(specSecret, "whsec_")} {
		signers, err := newSigners(secret)
		if err != nil || len(signers) != 1 {
			t.Fatal(signers, err)
		}
		got, _ := signers[0].Sign("msg_p5jXN8AQM9LWM0D4loKWxJek", time.Unix(1614265330, 0), []byte(`{"test": 2432232314}`))
		if got != "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=" {
			t.Errorf("%s signs %s", secret, got)
		}
	}
}

func TestWebhookPostsThePublishedBytesSigned(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, accept)
	sender := senderOf(t, "type: webhook, url: '%s', secret: %s, headers: {x-team: shop}", server.URL, specSecret)
	raw := `{"a field": "of a later version"}`
	send(t, sender, Notice{Event: opened, Raw: []byte(raw)})

	got := server.last()
	verifier, _ := standardwebhooks.NewWebhook(specSecret)
	if err := verifier.Verify([]byte(got.body), got.Header); err != nil || got.body != raw || got.Header.Get("X-Team") != "shop" ||
		got.Header.Get("Webhook-Id") != opened.ID || got.Header.Get("Content-Type") != event.ContentType {
		t.Errorf("%v: %v %s", err, got.Header, got.body)
	}

	send(t, sender, Notice{Event: opened, RemindAt: time.Now()})
	var decoded event.Event
	if got = server.last(); !got.decode(&decoded) || got.Header.Get("Webhook-Id") == opened.ID || got.Header.Get("Crashfeed-Reminder") != "true" {
		t.Errorf("reminder: %v %s", got.Header, got.body)
	}
}

func TestShortSecretVerifiesEitherWay(t *testing.T) {
	const secret = "c2hvcnQta2V5"
	opened, _ := sample()
	server := newStandIn(t, accept)
	send(t, senderOf(t, "type: webhook, url: '%s', secret: %s", server.URL, secret), Notice{Event: opened})
	decoding, _ := standardwebhooks.NewWebhook(secret)
	raw, _ := standardwebhooks.NewWebhookRaw([]byte(secret))
	for _, verifier := range []*standardwebhooks.Webhook{decoding, raw} {
		if err := verifier.Verify([]byte(server.last().body), server.last().Header); err != nil {
			t.Error(err)
		}
	}
}

func TestWebhookBodyTemplate(t *testing.T) {
	opened, _ := sample()
	opened.Incident.Summary = `it said "no"`
	server := newStandIn(t, accept)
	for body, want := range map[string]string{
		`{"why": {{json .Summary}}}`: `application/json {"why": "it said \"no\""}`,
		`[{{.Cluster}}] {{.Kind}}`:   "text/plain; charset=utf-8 [prod] opened",
	} {
		send(t, senderOf(t, "type: webhook, url: '%s', body: '%s'", server.URL, body), Notice{Event: opened})
		if got := server.last().Header.Get("Content-Type") + " " + server.last().body; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	_, err := senderOf(t, `type: webhook, url: '%s', body: '{"why": "{{.Summary}}"}'`, server.URL).Send(t.Context(), Notice{Event: opened})
	if !IsPermanent(err) || len(server.all()) != 2 {
		t.Errorf("broken JSON gave %v", err)
	}
}

func TestWebhookKeepsItsConnections(t *testing.T) {
	const concurrent, rounds = 48, 4
	opened, _ := sample()
	var arrived sync.WaitGroup
	server := newStandIn(t, func(w http.ResponseWriter, r received) {
		arrived.Done()
		arrived.Wait()
		accept(w, r)
	})
	sender := senderOf(t, "type: webhook, url: '%s'", server.URL)
	for range rounds {
		arrived.Add(concurrent)
		var sends sync.WaitGroup
		for range concurrent {
			sends.Go(func() {
				if _, err := sender.Send(t.Context(), Notice{Event: opened}); err != nil {
					t.Error(err)
				}
			})
		}
		sends.Wait()
	}
	connections := map[string]bool{}
	for _, r := range server.all() {
		connections[r.RemoteAddr] = true
	}
	if len(connections) >= 2*concurrent {
		t.Errorf("%d connections for %d rounds of %d", len(connections), rounds, concurrent)
	}
}

func TestStdout(t *testing.T) {
	opened, _ := sample()
	opened.Incident.Summary = "a\n\u009b2J\u202e"
	printed := func(keys string) string {
		var out bytes.Buffer
		sender := senderOf(t, "%s", keys)
		sender.(*guard).current.Sender.(*stdout).out = &out
		send(t, sender, Notice{Event: opened})
		return out.String()
	}
	line := printed("type: stdout")
	var decoded event.Event
	if err := json.Unmarshal([]byte(line), &decoded); err != nil || decoded.Incident.Summary != opened.Incident.Summary ||
		strings.ContainsAny(strings.TrimSuffix(line, "\n"), "\n\u009b\u202e") {
		t.Errorf("%v: %q", err, line)
	}
	if got := printed("type: stdout, template: {title: '{{.Kind}}', text: '{{.Path}}'}"); got != "opened\ncrashfeed-test/sample\n" {
		t.Errorf("with a template: %q", got)
	}
}

func TestStdoutGivesUpOnAFullPipeAndPrintsOnce(t *testing.T) {
	opened, resolved := sample()
	reader, pipe := io.Pipe()
	sender := senderOf(t, "type: stdout")
	printer := sender.(*guard).current.Sender.(*stdout)
	printer.out, printer.wait = pipe, 10*time.Millisecond
	for _, e := range []event.Event{opened, opened, resolved} {
		if _, err := sender.Send(t.Context(), Notice{Event: e}); err == nil || IsPermanent(err) || !strings.Contains(err.Error(), "nothing is reading") {
			t.Fatalf("got %#v", err)
		}
	}
	printer.wait = time.Hour
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if _, err := sender.Send(stopped, Notice{Event: opened}); err == nil {
		t.Fatal("a line that nobody read was taken as sent")
	}

	printed := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(reader)
		printed <- all
	}()
	send(t, sender, Notice{Event: opened})
	send(t, sender, Notice{Event: resolved})
	_ = pipe.Close()
	if all := <-printed; bytes.Count(all, []byte("\n")) != 2 {
		t.Errorf("two events gave %s", all)
	}
}
