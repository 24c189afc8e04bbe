// Package slacktest is a stand-in for Slack on loopback. It refuses what Slack is documented to refuse.
package slacktest

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"
)

const (
	// Token is the only bot token that the server takes.
	Token = "xoxb-stand-in-token"
	// WebhookChannel is where the incoming webhook posts.
	WebhookChannel = "#webhook"

	webhookPath = "/services/T000/B000/standInWebhookKey"
)

// Message is a message as it now stands.
type Message struct {
	// Channel is the name that it was posted to.
	Channel  string
	TS       string
	ThreadTS string
	// Broadcast is true for a reply that shows in the channel too.
	Broadcast bool
	// Text is what a reader sees of its blocks, a line or more each.
	Text    string
	Edits   int
	Buttons []Button
}

// Server is the stand-in.
type Server struct {
	t    testing.TB
	http *httptest.Server

	mu       sync.Mutex
	messages []Message
	interval time.Duration
	lastPost map[string]time.Time
	limited  int
	failures map[string][]string
	refusals map[string]string
	// replyRefusal is the error for every post in a thread, if set.
	replyRefusal string
	socketMode
}

// New starts a server that stops with the test. It fails the test if a message would ping anybody.
func New(t testing.TB) *Server {
	s := &Server{t: t, lastPost: map[string]time.Time{}, failures: map[string][]string{}, refusals: map[string]string{}}
	s.tickets = map[string]bool{}
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+webhookPath, s.serveWebhook)
	mux.HandleFunc("POST /api/{method}", s.serveAPI)
	mux.HandleFunc("POST /api/apps.connections.open", s.serveOpen)
	mux.HandleFunc("GET /link/", s.serveSocket)
	s.http = httptest.NewServer(mux)
	t.Cleanup(s.http.Close)
	return s
}

// WebhookURL is the url of a sink without a token.
func (s *Server) WebhookURL() string { return s.http.URL + webhookPath }

// APIURL is the url of a sink with Token.
func (s *Server) APIURL() string { return s.http.URL + "/api" }

// Messages returns what was posted, oldest first.
func (s *Server) Messages() []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.messages)
}

// Throttle answers 429 to a post that follows the channel's last within the interval.
func (s *Server) Throttle(interval time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interval = interval
}

// Throttled counts the requests that got a 429.
func (s *Server) Throttled() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limited
}

// FailNext answers the next calls of chat.postMessage (the webhook too) or chat.update with those errors.
func (s *Server) FailNext(method string, codes ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[method] = append(s.failures[method], codes...)
}

// Refuse answers every call for the channel with that error, until it is called with an empty one.
func (s *Server) Refuse(channel, code string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusals[channel] = code
}

// RefuseReplies answers every post in a thread with that error, as for a locked one.
func (s *Server) RefuseReplies(code string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replyRefusal = code
}

type request struct {
	User      string
	Channel   string
	TS        string
	ThreadTS  string `json:"thread_ts"`
	Broadcast bool   `json:"reply_broadcast"`
	Text      string
	Blocks    []struct {
		Type     string
		Text     struct{ Type, Text string }
		Elements []struct {
			Type, Value string
			ActionID    string `json:"action_id"`
			Text        struct{ Type, Text string }
		}
	}
}

type reply struct {
	OK      bool   `json:"ok"`
	Error   string `json:"error,omitempty"`
	Channel string `json:"channel,omitempty"`
	TS      string `json:"ts,omitempty"`
	URL     string `json:"url,omitempty"`
}

var webhookStatus = map[string]int{
	"": 200, "action_prohibited": 403, "channel_not_found": 404, "channel_is_archived": 410, "ratelimited": 429,
	"internal_error": 500, "service_unavailable": 503,
}

func (s *Server) serveWebhook(w http.ResponseWriter, r *http.Request) {
	var in request
	out := reply{Error: "invalid_payload"}
	if json.NewDecoder(r.Body).Decode(&in) == nil {
		in.Channel = WebhookChannel
		out = s.call(w.Header(), "chat.postMessage", in)
	}
	status, known := webhookStatus[out.Error]
	if !known {
		status = http.StatusBadRequest
	}
	if out.OK {
		out.Error = "ok"
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, out.Error)
}

func (s *Server) serveAPI(w http.ResponseWriter, r *http.Request) {
	var in request
	var out reply
	switch {
	case r.Header.Get("Authorization") != "Bearer "+Token:
		out.Error = "invalid_auth"
	case json.NewDecoder(r.Body).Decode(&in) != nil:
		out.Error = "invalid_json"
	default:
		out = s.call(w.Header(), r.PathValue("method"), in)
	}
	if out.Error == "ratelimited" {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_ = json.NewEncoder(w).Encode(out)
}

// idPrefix turns a channel's name into its id, which is all that chat.update takes.
const idPrefix = "C:"

func (s *Server) call(header http.Header, method string, in request) (out reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if out.Error == "ratelimited" {
			s.limited++
			header.Set("Retry-After", "1")
		}
	}()
	channel, byID := strings.CutPrefix(in.Channel, idPrefix)
	shown, problem := s.render(in)
	buttons, valid := buttonsOf(in)
	switch queued := s.failures[method]; {
	case len(queued) > 0:
		s.failures[method] = queued[1:]
		return reply{Error: queued[0]}
	case s.refusals[channel] != "":
		return reply{Error: s.refusals[channel]}
	case channel == "", method == "chat.update" && !byID:
		return reply{Error: "channel_not_found"}
	case problem != "":
		return reply{Error: problem}
	case !valid:
		return reply{Error: "invalid_blocks"}
	case method == "chat.postEphemeral":
		s.ephemerals = append(s.ephemerals, Ephemeral{channel, in.User, html.UnescapeString(in.Text)})
		return reply{OK: true}
	case method == "chat.update":
		return s.update(channel, in.TS, shown, buttons)
	case method != "chat.postMessage":
		return reply{Error: "unknown_method"}
	case in.ThreadTS != "" && s.replyRefusal != "":
		return reply{Error: s.replyRefusal}
	case time.Since(s.lastPost[channel]) < s.interval:
		return reply{Error: "ratelimited"}
	}
	ts := fmt.Sprintf("1700000000.%06d", 10*(len(s.messages)+1))
	s.lastPost[channel] = time.Now()
	s.messages = append(s.messages, Message{Channel: channel, TS: ts, ThreadTS: in.ThreadTS, Broadcast: in.Broadcast, Text: shown, Buttons: buttons})
	return reply{OK: true, Channel: idPrefix + channel, TS: ts}
}

func (s *Server) update(channel, ts, shown string, buttons []Button) reply {
	i := slices.IndexFunc(s.messages, func(m Message) bool { return m.Channel == channel && m.TS == ts })
	if i < 0 {
		return reply{Error: "message_not_found"}
	}
	s.messages[i].Text, s.messages[i].Buttons = shown, buttons
	s.messages[i].Edits++
	return reply{OK: true, Channel: idPrefix + channel, TS: ts}
}

var mention = regexp.MustCompile(`<[!@#]|@(channel|here|everyone)`)

func (s *Server) render(in request) (shown, problem string) {
	length := func(s string) int { return len(utf16.Encode([]rune(s))) }
	var texts []string
	for _, block := range in.Blocks {
		if block.Type == "actions" {
			continue
		}
		limit := map[string]int{"header": 150, "section": 3000}[block.Type]
		if n := length(block.Text.Text); n == 0 || n > limit || block.Type == "header" && block.Text.Type != "plain_text" {
			return "", "invalid_blocks"
		}
		if block.Text.Type == "mrkdwn" && !slices.Contains([]int{0, 6}, strings.Count(block.Text.Text, "`")) {
			s.t.Errorf("slack: a code block is broken: %q", block.Text.Text)
		}
		texts = append(texts, block.Text.Text)
	}
	shown = strings.Join(texts, "\n")
	if ping := mention.FindString(in.Text + "\n" + shown); ping != "" {
		s.t.Errorf("slack: a message pings with %q", ping)
	}
	switch {
	case in.Text == "":
		return "", "no_text"
	case length(in.Text) > 4000:
		return "", "msg_too_long"
	case len(in.Blocks) > 50:
		return "", "invalid_blocks"
	case length(shown) > 13000:
		return "", "msg_blocks_too_long"
	}
	return html.UnescapeString(shown), ""
}
