package main

import (
	"encoding/json"
	"mime"
	"net/http/httptest"
	"testing"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
)

func freeAddress(t *testing.T) string {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	defer server.Close()
	return server.Listener.Addr().String()
}

// readWithSDK holds a published message against the official CloudEvents SDK, and returns its type.
func readWithSDK(t *testing.T, contentType string, body []byte) event.Type {
	t.Helper()
	if media, _, _ := mime.ParseMediaType(contentType); media != cloudevents.ApplicationCloudEventsJSON {
		t.Errorf("Content-Type %q does not announce a structured event", contentType)
	}
	var ours event.Event
	var theirs cloudevents.Event
	var about event.About
	for _, err := range []error{json.Unmarshal(body, &ours), json.Unmarshal(body, &theirs), theirs.Validate(), theirs.DataAs(&about)} {
		if err != nil {
			t.Errorf("%v in %s", err, body)
			return ""
		}
	}
	if theirs.ID() != ours.ID || theirs.Subject() != about.Path() || !theirs.Time().Equal(ours.Time) || !cmp.Equal(about, ours.About()) {
		t.Errorf("the SDK read %s as %s", body, theirs)
	}
	return event.Type(theirs.Type())
}

func checkStreamWithSDK(t *testing.T, natsAddress string) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	conn, err := nats.Connect("nats://" + natsAddress)
	must(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	must(err)
	stream, err := js.Stream(t.Context(), bus.EventsStream)
	must(err)
	types := map[event.Type]int{}
	for before := range stream.CachedInfo().State.LastSeq {
		msg, err := stream.GetMsg(t.Context(), before+1)
		must(err)
		types[readWithSDK(t, msg.Header.Get("Content-Type"), msg.Data)]++
	}
	if len(types) != 4 {
		t.Errorf("the stream holds %v, want all four types", types)
	}
}
