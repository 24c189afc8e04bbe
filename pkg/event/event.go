// Package event holds the events that crashfeed publishes: CloudEvents 1.0 in structured JSON.
// Fields are only ever added, so a reader should ignore those it does not know.
package event

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// ContentType is the media type of an encoded Event, over NATS and over HTTP.
const ContentType = "application/cloudevents+json"

const specVersion = "1.0"

// Type is the CloudEvents type.
type Type string

// The event types.
const (
	TypeCrash    Type = "crashfeed.crash.v1"
	TypeOpened   Type = "crashfeed.incident.opened.v1"
	TypeUpdated  Type = "crashfeed.incident.updated.v1"
	TypeResolved Type = "crashfeed.incident.resolved.v1"
)

// ErrUnknownType is returned when decoding an event of a type that this version does not know.
var ErrUnknownType = errors.New("unknown event type")

// Kind is the type's token in a subject: crash, opened, updated or resolved. It is empty for an unknown type.
func (t Type) Kind() string {
	switch t {
	case TypeCrash:
		return "crash"
	case TypeOpened:
		return "opened"
	case TypeUpdated:
		return "updated"
	case TypeResolved:
		return "resolved"
	}
	return ""
}

// Event is one CloudEvent. Crash is set for TypeCrash, and Incident for the other types.
type Event struct {
	// ID follows from the content: a repeated delivery has the same one.
	ID       string    `pack:"ID"`
	Type     Type      `pack:"Type"`
	Time     time.Time `pack:"Time"`
	Crash    *Crash    `pack:"Crash"`
	Incident *Incident `pack:"Incident"`
}

// About returns the fields that crashes and incidents share.
func (e Event) About() About {
	switch {
	case e.Crash != nil:
		return e.Crash.About
	case e.Incident != nil:
		return e.Incident.About
	}
	return About{}
}

// IncidentID names the incident that the event belongs to. It is empty for a crash that opened none.
func (e Event) IncidentID() string {
	switch {
	case e.Crash != nil:
		return e.Crash.IncidentID
	case e.Incident != nil:
		return e.Incident.ID
	}
	return ""
}

type envelope[D any] struct {
	SpecVersion     string    `json:"specversion"`
	ID              string    `json:"id"`
	Source          string    `json:"source"`
	Type            Type      `json:"type"`
	Subject         string    `json:"subject,omitempty"`
	Time            time.Time `json:"time,omitzero"`
	DataContentType string    `json:"datacontenttype"`
	Data            D         `json:"data"`
}

func encode[D any](e Event, data D) ([]byte, error) {
	about := e.About()
	return json.Marshal(envelope[D]{
		SpecVersion: specVersion, ID: e.ID, Source: "/crashfeed/" + about.Cluster, Type: e.Type,
		Subject: about.Path(), Time: e.Time, DataContentType: "application/json", Data: data,
	})
}

// MarshalJSON writes the structured CloudEvent.
func (e Event) MarshalJSON() ([]byte, error) {
	switch {
	case e.Type == TypeCrash && e.Crash != nil:
		return encode(e, e.Crash)
	case e.Type != TypeCrash && e.Incident != nil:
		return encode(e, e.Incident)
	}
	return nil, fmt.Errorf("event %q has no data for type %q", e.ID, e.Type)
}

// UnmarshalJSON reads a structured CloudEvent.
func (e *Event) UnmarshalJSON(b []byte) error {
	// The type says what the data is, so a plain reading takes two passes. A good guess, which is then checked, takes one.
	if bytes.Contains(b[:min(len(b), typeWithin)], []byte(TypeCrash)) {
		if head, ok := guess[Crash](b); ok && head.Type == TypeCrash {
			*e = Event{ID: head.ID, Type: head.Type, Time: head.Time, Crash: head.Data}
			return nil
		}
	} else if head, ok := guess[Incident](b); ok && head.Type != TypeCrash {
		*e = Event{ID: head.ID, Type: head.Type, Time: head.Time, Incident: head.Data}
		return nil
	}
	var raw envelope[json.RawMessage]
	if err := json.Unmarshal(b, &raw); err != nil {
		return err
	}
	if err := raw.check(); err != nil {
		return err
	}
	if len(raw.Data) == 0 || raw.Data[0] != '{' {
		return fmt.Errorf("event %q has no data object", raw.ID)
	}
	*e = Event{ID: raw.ID, Type: raw.Type, Time: raw.Time}
	if raw.Type == TypeCrash {
		return json.Unmarshal(raw.Data, &e.Crash)
	}
	return json.Unmarshal(raw.Data, &e.Incident)
}

// typeWithin is how far into an event its type is, as MarshalJSON writes it.
const typeWithin = 512

// guess reads an event as one with that kind of data. It is false if anything is wrong with it.
func guess[D any](b []byte) (whole envelope[*D], ok bool) {
	err := json.Unmarshal(b, &whole)
	return whole, err == nil && whole.check() == nil && whole.Data != nil
}

func (e *envelope[D]) check() error {
	switch {
	case e.SpecVersion != specVersion:
		return fmt.Errorf("specversion is %q, want %q", e.SpecVersion, specVersion)
	case e.Type.Kind() == "":
		return fmt.Errorf("%w %q", ErrUnknownType, e.Type)
	case e.ID == "":
		return errors.New("event has no id")
	}
	return nil
}
