package sink

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
)

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestEveryKindOfSecretFileRotates(t *testing.T) {
	opened, _ := sample()
	for _, c := range []struct {
		keys    string
		status  int
		refusal string
	}{
		{"type: alertmanager, url: 'SERVER', headers: {Authorization: 'Bearer FILE'}", 401, ""},
		{"type: alertmanager, urls: ['SERVER/FILE']", 403, ""},
		{"type: webhook, url: 'SERVER', headers: {X-Key: 'FILE'}", 403, ""},
		{"type: slack, url: 'SERVER/FILE'", 404, "no_service"},
		{"type: slack, url: 'SERVER', channel: c, token: 'FILE'", 200, `{"ok":false,"error":"token_expired"}`},
		{"type: teams, url: 'SERVER?sig=FILE'", 401, ""},
		{"type: googlechat, url: 'SERVER?token=FILE'", 403, ""},
		{"type: mattermost, url: 'SERVER/hooks/FILE', channel: ops", 400, ""},
		{"type: discord, url: 'SERVER/api/webhooks/1/FILE'", 404, `{"code":10015}`},
		{"type: telegram, url: 'SERVER', channel: c, token: 'FILE'", 401, `{"ok":false,"description":"Unauthorized"}`},
		{"type: pagerduty, url: 'SERVER', routingKey: 'FILE'", 400, "Invalid routing key"},
	} {
		server := newStandIn(t, func(w http.ResponseWriter, r received) {
			if seen := fmt.Sprint(r.URL, r.Header, r.body); !strings.Contains(seen, "new-s3cr3t") {
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.refusal)
				return
			}
			accept(w, r)
		})
		with := func(secret string) Sender {
			return senderOf(t, "%s", strings.NewReplacer("SERVER", server.URL, "FILE", secret).Replace(c.keys))
		}
		if _, err := with("old-s3cr3t").Send(t.Context(), Notice{Event: opened}); !IsPermanent(err) {
			t.Errorf("%s: a secret that cannot change gave %#v", c.keys, err)
		}

		file := filepath.Join(t.TempDir(), "secret")
		writeFile(t, file, "old-s3cr3t")
		sender := with("${file:" + file + "}")
		if _, err := sender.Send(t.Context(), Notice{Event: opened}); err == nil || IsPermanent(err) {
			t.Errorf("%s: before the rotation: %#v", c.keys, err)
		}
		writeFile(t, file, "new-s3cr3t\n")
		send(t, sender, Notice{Event: opened})

		var warned warnings
		writeFile(t, file, "")
		if send(t, sender, Notice{Event: opened, Warn: warned.add}); !strings.Contains(warned.String(), "is empty") {
			t.Errorf("%s: with an empty file: %q", c.keys, warned)
		}
	}
}

func TestSecretFromAPipeIsReadOnce(t *testing.T) {
	opened, _ := sample()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	fmt.Fprint(writer, "piped-s3cr3t")
	_ = writer.Close()
	server := newStandIn(t, accept)
	sender := senderOf(t, "type: webhook, url: '%s', headers: {X-Key: '${file:/dev/fd/%d}'}", server.URL, reader.Fd())
	if send(t, sender, Notice{Event: opened}); server.last().Header.Get("X-Key") != "piped-s3cr3t" {
		t.Error(server.last().Header)
	}
}

func TestCAFileRotates(t *testing.T) {
	opened, _ := sample()
	server, ca := tlsServer(t)
	right, err := os.ReadFile(ca)
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, ca, otherCertificate(t))
	sender := senderOf(t, "type: webhook, url: '%s', caFile: '%s'", server.URL, ca)
	if _, err := sender.Send(t.Context(), Notice{Event: opened}); err == nil {
		t.Fatal("the server was trusted without its certificate")
	}
	writeFile(t, ca, string(right))
	send(t, sender, Notice{Event: opened})
}

func otherCertificate(t *testing.T) string {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestWaitDoublesUpToItsBound(t *testing.T) {
	for timeouts, want := range map[int]time.Duration{0: 15 * time.Second, 1: 30 * time.Second, 3: 2 * time.Minute, 1 << 30: 2 * time.Minute} {
		if got := waitAfter(defaultTimeout, timeouts); got != want {
			t.Errorf("after %d timeouts: %s, want %s", timeouts, got, want)
		}
	}
}

func TestSlowServiceGetsMoreTimeFromThenOn(t *testing.T) {
	opened, resolved := sample()
	server := newStandIn(t, func(w http.ResponseWriter, r received) {
		time.Sleep(20 * time.Millisecond)
		accept(w, r)
	})
	for _, keys := range httpSinks {
		sender := senderOf(t, "%s, timeout: 1ms, url: '%s'", keys, server.URL)
		send(t, sender, Notice{Event: opened, Timeouts: 16})
		send(t, sender, Notice{Event: resolved})
	}
}

func TestOnlyARequestThatWasSentMayHaveArrived(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, func(_ http.ResponseWriter, r received) { <-r.Context().Done() })
	sender := senderOf(t, "type: webhook, timeout: 20ms, url: '%s'", server.URL)
	// On a busy machine the first attempts may end before the request is out.
	for n := (Notice{Event: opened}); ; n.Timeouts++ {
		_, err := sender.Send(t.Context(), withAction(n))
		if failureOf(err).TimedOut && strings.Contains(err.Error(), "may have arrived") {
			break
		} else if n.Timeouts == 8 {
			t.Fatalf("a server that does not answer gave %#v", err)
		}
	}

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	_, err = senderOf(t, "type: webhook, timeout: 20ms, url: 'https://%s'", silent.Addr()).Send(t.Context(), Notice{Event: opened})
	if err == nil || failureOf(err).TimedOut {
		t.Errorf("a handshake that never ends gave %#v", err)
	}
}

func TestEachDigestHasItsOwnID(t *testing.T) {
	events := storm().Digest
	for i := range events {
		events[i].ID = fmt.Sprint(i)
	}
	first := Notice{Digest: events[:7], DigestID: "monday"}
	others := []Notice{{Digest: events[:7], DigestID: "tuesday"}, {Digest: events[:8], DigestID: "monday"}}

	// Google Chat drops a message whose requestId it has seen.
	server := newStandIn(t, accept)
	box, keys := startMail(t, "none")
	for sender, lastID := range map[Sender]func() string{
		senderOf(t, "type: googlechat, url: '%s'", server.URL): func() string { return server.last().URL.Query().Get("requestId") },
		senderOf(t, "%s, tls: none, to: oncall@example.com", keys): func() string {
			header, _, _ := box.next(t)
			return header.Get("Message-Id")
		},
	} {
		var ids []string
		for _, n := range append([]Notice{first, first}, others...) {
			send(t, sender, n)
			ids = append(ids, lastID())
		}
		if ids[0] != ids[1] || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != 3 {
			t.Errorf("a digest, its retry and two others have the ids %q", ids)
		}
	}
}

func TestDemoIsMarkedAndKeptApart(t *testing.T) {
	opened, resolved := sample()
	raw, _ := json.Marshal(opened)
	id := opened.Incident.ID
	server := newStandIn(t, accept)
	for _, keys := range append([]string{"type: webhook, body: '{{.Title}}'", "type: teams, template: {title: mine, text: mine}"}, httpSinks...) {
		sender := senderOf(t, "%s, url: '%s'", keys, server.URL)
		if send(t, sender, Notice{Event: opened, Raw: raw}); strings.Contains(strings.ToLower(server.last().body), "demo") {
			t.Errorf("%s: real news is marked: %s", keys, server.last().body)
		}
		if send(t, sender, Notice{Event: opened, Raw: raw, Demo: true}); !strings.Contains(server.last().body, "DEMO") {
			t.Errorf("%s: no mark in %s", keys, server.last().body)
		}
		send(t, sender, Notice{Event: resolved, Demo: true})
		got := server.last()
		if strings.Contains(keys, "webhook") {
			if got.Header.Get("Crashfeed-Demo") != "true" || got.Header.Get("Webhook-Id") == resolved.ID {
				t.Errorf("%s: %v", keys, got.Header)
			}
		} else if strings.Contains(got.body, `"`+id+`"`) {
			t.Errorf("%s: it has a real key: %s", keys, got.body)
		}
	}
	var envelope struct{ Demo bool }
	var decoded event.Event
	if got := server.last(); !got.decode(&envelope) || !envelope.Demo || !got.decode(&decoded) {
		t.Errorf("the CloudEvent is %s", got.body)
	}
	if strings.Contains(opened.Incident.Summary, "DEMO") {
		t.Error("the caller's event was changed")
	}
}

func TestRemarkOutlastsTemplatesAndLimits(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, accept)
	for _, keys := range httpSinks[:len(httpSinks)-1] {
		sender := senderOf(t, "%s, url: '%s', template: {text: mine}", keys, server.URL)
		notices := []Notice{{Event: opened}}
		if sender.(*guard).traits.Digests {
			notices = append(notices, storm())
		}
		for _, n := range notices {
			n.Remark = "The channel typo refused this."
			if send(t, sender, n); !strings.Contains(server.last().body, n.Remark) {
				t.Errorf("%s: %.500s", keys, server.last().body)
			}
		}
	}
}

func TestCommandsRunAsTheyAreCopied(t *testing.T) {
	opened, _ := sample()
	const command = "kubectl --context kubernetes-admin@prod_eu.example -n shop logs cart-0"
	opened.Incident.Evidence.Commands = []string{command}
	server := newStandIn(t, accept)
	for _, keys := range httpSinks {
		if send(t, senderOf(t, "%s, url: '%s'", keys, server.URL), Notice{Event: opened}); !strings.Contains(server.last().body, command) {
			t.Errorf("%s: %s", keys, server.last().body)
		}
	}
}

func TestOnlyARecoveryIsGreen(t *testing.T) {
	server := newStandIn(t, accept)
	sender := senderOf(t, "type: slack, url: '%s'", server.URL)
	for _, how := range []event.Resolution{event.Recovered, event.Unwatched, event.Deleted, event.Ignored} {
		_, resolved := sample()
		resolved.Incident.Resolution = how
		for _, n := range []Notice{{Event: resolved}, {Digest: []event.Event{resolved}}} {
			if send(t, sender, n); strings.Contains(server.last().body, "🟢") != (how == event.Recovered) {
				t.Errorf("%s: %s", how, server.last().body)
			}
		}
	}
}
