package sink

import (
	"encoding/xml"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

func characters(s string) int { return len(utf16.Encode([]rune(s))) }

var (
	pings          = regexp.MustCompile(`<[!@]|<users/|\B@\w`)
	mattermostLink = regexp.MustCompile(`<[^<|]+\|[^>]+>`)
	escapedMarks   = regexp.MustCompile(`\\.`)
)

// markdownProblem finds a ping, a code block that text broke, or markup outside of one.
func markdownProblem(s string) string {
	parts := strings.Split(s, "\n```")
	if len(parts)%2 == 0 {
		return "an open code block"
	}
	for i, part := range parts {
		if i%2 == 1 && strings.Contains(part, "`") || i%2 == 0 && strings.ContainsAny(escapedMarks.ReplaceAllString(part, ""), "`*_~[") {
			return "markup in " + part
		}
	}
	return pings.FindString(s)
}

// chatRules says, by sink, what its service would refuse or misread in a request.
var chatRules = map[string]func(received) string{
	"type: teams": func(r received) string {
		var m struct {
			Type        string
			Attachments []struct {
				ContentType string
				Content     struct{ Body []struct{ Type string } }
			}
		}
		if !r.decode(&m) || m.Type != "message" || m.Attachments[0].ContentType != "application/vnd.microsoft.card.adaptive" {
			return "not a card"
		}
		for _, block := range m.Attachments[0].Content.Body {
			if block.Type != "RichTextBlock" {
				return "a block that renders Markdown"
			}
		}
		if 2*characters(r.body) > 28000 {
			return "too large"
		}
		return ""
	},
	"type: discord": func(r received) string {
		var m struct {
			Content  string
			Embeds   []struct{ Description string }
			Mentions struct{ Parse []string } `json:"allowed_mentions"`
		}
		switch {
		case !r.decode(&m) || r.URL.Query().Get("wait") != "true":
			return "unconfirmed"
		case m.Mentions.Parse == nil || len(m.Mentions.Parse) > 0:
			return "mentions are allowed"
		case characters(m.Content) > 2000 || characters(m.Embeds[0].Description) > 4096:
			return "too long"
		}
		return markdownProblem(m.Content[2:len(m.Content)-2]) + markdownProblem(m.Embeds[0].Description)
	},
	"type: mattermost": func(r received) string {
		var m struct{ Text string }
		if !r.decode(&m) || characters(m.Text) > 16383 {
			return "too long"
		}
		return mattermostLink.FindString(m.Text) + markdownProblem(m.Text)
	},
	"type: googlechat": func(r received) string {
		var m struct{ Text string }
		if !r.decode(&m) || len(r.body) > 32000 || characters(m.Text) > 4096 {
			return "too long"
		}
		if title, _, _ := strings.Cut(m.Text, "\n"); strings.Count(m.Text, "`") != 6 || strings.Count(title, "*") != 2 {
			return "broken markup"
		}
		return pings.FindString(m.Text)
	},
	"type: telegram, token: '1:token', channel: '-5'": func(r received) string {
		var m struct{ Text string }
		var parsed struct {
			Text string   `xml:",chardata"`
			Bold []string `xml:"b"`
			Code []string `xml:"code"`
		}
		if !r.decode(&m) || r.URL.Path != "/bot1:token/sendMessage" || xml.Unmarshal([]byte("<m>"+m.Text+"</m>"), &parsed) != nil || len(parsed.Bold) != 1 {
			return "can't parse entities"
		}
		if characters(parsed.Text+parsed.Bold[0]+strings.Join(parsed.Code, "")) > 4096 {
			return "too long"
		}
		return pings.FindString(m.Text)
	},
}

func TestChatsTakeAnyText(t *testing.T) {
	opened, resolved := sample()
	for keys, problemOf := range chatRules {
		t.Run(keys, func(t *testing.T) {
			server := newStandIn(t, func(w http.ResponseWriter, r received) {
				if problem := problemOf(r); problem != "" {
					http.Error(w, problem, http.StatusBadRequest)
					return
				}
				accept(w, r)
			})
			sender := senderOf(t, "%s, url: '%s'", keys, server.URL)
			for _, n := range unruly() {
				send(t, sender, n)
			}
			for want, n := range map[string]Notice{
				"rollout undo deploy/sample": {Event: opened}, "sample recovered": {Event: resolved}, "1000 workloads failing": storm(),
			} {
				if send(t, sender, n); !strings.Contains(server.last().body, want) {
					t.Errorf("no %q in %s", want, server.last().body)
				}
			}
		})
	}
}

func TestWaitNamedInTheReply(t *testing.T) {
	opened, _ := sample()
	for keys, reply := range map[string]string{
		"type: discord": `{"retry_after": 2.5}`,
		"type: telegram, token: '1:token', channel: c": `{"ok": false, "parameters": {"retry_after": 2.5}}`,
	} {
		server := newStandIn(t, func(w http.ResponseWriter, _ received) {
			w.Header().Set("Retry-After", "2000")
			http.Error(w, reply, http.StatusTooManyRequests)
		})
		_, err := senderOf(t, "%s, url: '%s'", keys, server.URL).Send(t.Context(), Notice{Event: opened})
		if IsPermanent(err) || RetryAfter(err) != 2500*time.Millisecond {
			t.Errorf("%s: %#v", keys, err)
		}
	}
}

func TestGoogleChatThreadsByIncident(t *testing.T) {
	_, resolved := sample()
	server := newStandIn(t, accept)
	send(t, senderOf(t, "type: googlechat, url: '%s?key=k&token=t%%3D'", server.URL), Notice{Event: resolved})
	got := server.last()
	if query := got.URL.Query(); query.Get("token") != "t=" || query.Get("requestId") != resolved.ID || !query.Has("messageReplyOption") ||
		!strings.Contains(got.body, `"threadKey":"`+resolved.Incident.ID+`"`) {
		t.Errorf("%s %s", got.URL, got.body)
	}
}

func TestMattermostPicksTheChannel(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, accept)
	sender := senderOf(t, "type: mattermost, url: '%s', channel: ops", server.URL)
	for channel, want := range map[string]string{"": "ops", "#shop": "shop"} {
		if send(t, sender, Notice{Event: opened, Channel: channel}); !strings.Contains(server.last().body, `"channel":"`+want+`"`) {
			t.Error(server.last().body)
		}
	}
}

func TestGoogleChatShowsAnEscalationToTheSpace(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, accept)
	send(t, senderOf(t, "type: googlechat, url: '%s'", server.URL), Notice{Event: worsened(opened), Escalates: true})
	if got := server.last(); got.URL.Query().Has("messageReplyOption") || strings.Contains(got.body, "threadKey") || !strings.Contains(got.body, "critical") {
		t.Errorf("%s %s", got.URL, got.body)
	}
}

func TestMattermostBlamesAChannelThatItRefuses(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, func(w http.ResponseWriter, _ received) { w.WriteHeader(http.StatusNotFound) })
	_, err := senderOf(t, "type: mattermost, url: '%s', channel: ops", server.URL).Send(t.Context(), Notice{Event: opened, Channel: "typo"})
	if !IsPermanent(err) || !failureOf(err).BadChannel {
		t.Errorf("got %#v", err)
	}
}

func TestDiscordEditsItsFirstMessageOnAnEscalation(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, func(w http.ResponseWriter, r received) {
		switch r.Method + " " + r.URL.Path {
		case "POST /api/v10/webhooks/1/key", "PATCH /api/v10/webhooks/1/key/messages/77":
			_, _ = w.Write([]byte(`{"id": "77"}`))
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	sender := senderOf(t, "type: discord, url: '%s/api/webhooks/1/key?thread_id=5'", server.URL)
	send(t, sender, Notice{Event: worsened(opened), Escalates: true, Handle: send(t, sender, Notice{Event: opened})})
	edit := server.last()
	if len(server.all()) != 3 || edit.Method != http.MethodPatch || edit.RequestURI != "/api/v10/webhooks/1/key/messages/77?thread_id=5" ||
		!strings.Contains(edit.body, "critical") || !strings.Contains(edit.body, `"allowed_mentions":{"parse":[]}`) {
		t.Errorf("%s %s %s", edit.Method, edit.RequestURI, edit.body)
	}
}

func TestDiscordLeavesADeletedWebhookAlone(t *testing.T) {
	opened, _ := sample()
	server := newStandIn(t, func(w http.ResponseWriter, _ received) {
		http.Error(w, `{"message": "Unknown Webhook", "code": 10015}`, http.StatusNotFound)
	})
	sender := senderOf(t, "type: discord, url: '%s'", server.URL)
	for range 3 {
		if _, err := sender.Send(t.Context(), Notice{Event: opened}); !IsPermanent(err) || len(server.all()) != 1 {
			t.Fatalf("after %d requests: %#v", len(server.all()), err)
		}
	}
}
