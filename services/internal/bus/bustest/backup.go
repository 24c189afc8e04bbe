package bustest

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
)

// backupReply is the server's answer to each step. The client library has no call for a backup.
type backupReply struct {
	Error          *jetstream.APIError `json:"error,omitempty"`
	Config         json.RawMessage     `json:"config"`
	State          json.RawMessage     `json:"state"`
	DeliverSubject string              `json:"deliver_subject,omitempty"`
}

// BackUp copies a stream as the nats command does, and returns what deletes the stream and restores the copy.
// A restored stream has a new time of creation, and its old sequences and times.
func BackUp(t testing.TB, b *bus.Bus, stream string) (restore func()) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatalf("backup of %s: %v", stream, err)
		}
	}
	ask := func(subject string, request []byte) (reply backupReply) {
		msg, err := b.Conn.Request(subject, request, time.Minute)
		if check(err); len(msg.Data) > 0 {
			check(json.Unmarshal(msg.Data, &reply))
		}
		if reply.Error != nil {
			check(reply.Error)
		}
		return reply
	}
	inbox, err := b.Conn.SubscribeSync(nats.NewInbox())
	check(err)
	description, err := json.Marshal(ask("$JS.API.STREAM.SNAPSHOT."+stream, []byte(`{"deliver_subject":"`+inbox.Subject+`"}`)))
	check(err)
	// An empty chunk ends the copy, in both directions.
	var chunks [][]byte
	for more := true; more; {
		msg, err := inbox.NextMsg(time.Minute)
		if check(err); msg.Reply != "" {
			check(msg.Respond(nil))
		}
		chunks, more = append(chunks, msg.Data), len(msg.Data) > 0
	}
	return func() {
		check(b.JS.DeleteStream(t.Context(), stream))
		to := ask("$JS.API.STREAM.RESTORE."+stream, description).DeliverSubject
		for _, chunk := range chunks {
			ask(to, chunk)
		}
	}
}
