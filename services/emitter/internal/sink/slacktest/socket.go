package slacktest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

const (
	// AppToken is the only app-level token that the server takes.
	AppToken = "xapp-stand-in-token"

	maxSockets = 10
	// echoPatience is far more than Slack's three seconds, so that a busy machine fails no test.
	echoPatience = time.Minute
)

// Button is one that a message has.
type Button struct{ Label, ActionID, Value string }

// Ephemeral is a message that only one user sees.
type Ephemeral struct{ Channel, User, Text string }

// Click is a press of a button. To deliver one twice is to repeat that press.
type Click struct {
	// User is the name. The id is "U" and that name in capitals.
	User    string
	Message Message
	Button  Button
	// At is the press's action_ts.
	At string
}

type socket struct {
	conn   *websocket.Conn
	echoes chan string
}

// socketMode is the state of Socket Mode, under the server's lock.
type socketMode struct {
	tickets    map[string]bool
	sockets    []*socket
	serial     int
	refusal    string
	ephemerals []Ephemeral
}

// Sockets counts the open connections that have not been told to disconnect.
func (s *Server) Sockets() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sockets)
}

// Ephemerals returns what single users were told, oldest first.
func (s *Server) Ephemerals() []Ephemeral {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.ephemerals)
}

// RefuseSockets answers apps.connections.open with that error, until it is called with an empty one.
func (s *Server) RefuseSockets(code string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = code
}

// Press returns a new press of the button that has the label, without delivering it.
func (s *Server) Press(user string, m Message, label string) Click {
	s.t.Helper()
	i := slices.IndexFunc(m.Buttons, func(b Button) bool { return b.Label == label })
	if i < 0 {
		s.t.Fatalf("slack: no button %q among %v", label, m.Buttons)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	return Click{User: user, Message: m, Button: m.Buttons[i], At: fmt.Sprintf("1700000001.%06d", s.serial)}
}

// Deliver sends a click down one of the open connections, the oldest being 0, and waits for the echo.
func (s *Server) Deliver(c Click, connection int) {
	s.t.Helper()
	s.mu.Lock()
	to := s.sockets[connection]
	s.mu.Unlock()
	s.deliver(c, to)
}

func (s *Server) deliver(c Click, to *socket) {
	s.t.Helper()
	s.mu.Lock()
	s.serial++
	id := fmt.Sprint("envelope-", s.serial)
	err := to.conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil,
		`{"envelope_id":%q,"type":"interactive","accepts_response_payload":false,"payload":{"type":"block_actions",`+
			`"user":{"id":%q,"username":%[3]q,"name":%[3]q,"team_id":"T000"},"channel":{"id":%[4]q},"message":{"type":"message","ts":%[5]q},`+
			`"container":{"type":"message","channel_id":%[4]q,"message_ts":%[5]q,"is_ephemeral":false},`+
			`"actions":[{"type":"button","block_id":"b1","action_id":%q,"value":%q,"action_ts":%q}]}}`,
		id, "U"+strings.ToUpper(c.User), c.User, idPrefix+c.Message.Channel, c.Message.TS, c.Button.ActionID, c.Button.Value, c.At))
	s.mu.Unlock()
	if err != nil {
		s.t.Fatalf("slack: %v", err)
	}
	select {
	case echo := <-to.echoes:
		if echo != id {
			s.t.Fatalf("slack: the echo of %s is %q", id, echo)
		}
	case <-time.After(echoPatience):
		s.t.Fatalf("slack: no echo of %s", id)
	}
}

// Disconnect tells every connection that it will end, and leaves it open. The clicks follow on the oldest.
func (s *Server) Disconnect(reason string, clicks ...Click) {
	s.t.Helper()
	told := s.dismiss(func(c *websocket.Conn) {
		_ = c.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"type":"disconnect","reason":%q}`, reason))
	})
	for _, c := range clicks {
		s.deliver(c, told[0])
	}
}

// Cut closes every connection without a word.
func (s *Server) Cut() { s.dismiss(func(c *websocket.Conn) { _ = c.Close() }) }

func (s *Server) dismiss(how func(*websocket.Conn)) (dismissed []*socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dismissed, s.sockets = s.sockets, nil
	for _, open := range dismissed {
		how(open.conn)
	}
	return dismissed
}

// SendFrame writes any text to the oldest connection.
func (s *Server) SendFrame(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.sockets[0].conn.WriteMessage(websocket.TextMessage, []byte(text))
}

func (s *Server) serveOpen(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	out := reply{Error: s.refusal}
	switch token := r.Header.Get("Authorization"); {
	case token == "Bearer "+Token:
		out.Error = "not_allowed_token_type"
	case token != "Bearer "+AppToken:
		out.Error = "invalid_auth"
	case out.Error == "":
		s.serial++
		ticket := fmt.Sprint("ticket-", s.serial)
		s.tickets[ticket] = true
		out = reply{OK: true, URL: "ws://" + r.Host + "/link/?ticket=" + ticket}
	}
	_ = json.NewEncoder(w).Encode(out)
}

func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request) {
	open := s.admit(w, r)
	if open == nil {
		return
	}
	defer open.conn.Close()
	for {
		var echo struct {
			ID string `json:"envelope_id"`
		}
		if open.conn.ReadJSON(&echo) != nil {
			break
		}
		open.echoes <- echo.ID
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sockets = slices.DeleteFunc(s.sockets, func(other *socket) bool { return other == open })
}

// admit takes each ticket once.
func (s *Server) admit(w http.ResponseWriter, r *http.Request) *socket {
	s.mu.Lock()
	defer s.mu.Unlock()
	ticket := r.URL.Query().Get("ticket")
	if !s.tickets[ticket] || len(s.sockets) == maxSockets {
		w.WriteHeader(http.StatusForbidden)
		return nil
	}
	delete(s.tickets, ticket)
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return nil
	}
	open := &socket{conn, make(chan string, 16)}
	s.sockets = append(s.sockets, open)
	_ = conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"type":"hello","num_connections":%d}`, len(s.sockets)))
	return open
}

// buttonsOf returns a message's buttons, and false if Slack would refuse them.
func buttonsOf(in request) (buttons []Button, ok bool) {
	for _, block := range in.Blocks {
		if block.Type == "actions" && (len(block.Elements) == 0 || len(block.Elements) > 25) {
			return nil, false
		}
		for _, e := range block.Elements {
			if e.Type != "button" || e.Text.Type != "plain_text" || e.Text.Text == "" || len(e.Text.Text) > 75 || len(e.Value) > 2000 ||
				slices.ContainsFunc(buttons, func(b Button) bool { return b.ActionID == e.ActionID }) {
				return nil, false
			}
			buttons = append(buttons, Button{e.Text.Text, e.ActionID, e.Value})
		}
	}
	return buttons, true
}
