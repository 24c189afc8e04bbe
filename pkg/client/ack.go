package client

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// Ack says that somebody is seeing to an incident or outage. It stops reminders, and updates at chat and pager sinks.
// It ends with its incident, or when the severity rises.
type Ack struct {
	// By is who the caller said it was. As is who was authenticated, which no caller can choose.
	By      string    `json:"by"`
	As      string    `json:"as"`
	At      time.Time `json:"at"`
	Comment string    `json:"comment,omitempty"`
	// Until is set for a snooze, which ends then at the latest.
	Until time.Time `json:"until,omitzero"`
}

// String says it in words, as in "acknowledged by ops: rolling back". It holds what a user wrote, and is not safe as markup.
func (a Ack) String() string {
	return a.Words(func(t time.Time) string { return t.UTC().Format(time.RFC3339) })
}

// Words is String with another way to write the end of a snooze.
func (a Ack) Words(format func(time.Time) string) string {
	words := "acknowledged by " + a.Who()
	if !a.Until.IsZero() {
		words = "snoozed by " + a.Who() + " until " + format(a.Until)
	}
	if a.Comment != "" {
		words += ": " + a.Comment
	}
	return words
}

// Who is By, followed by As where that differs.
func (a Ack) Who() string {
	if a.As == "" || a.As == a.By {
		return a.By
	}
	return a.By + " (as " + a.As + ")"
}

// AckRequest asks for an ack. Every field is optional.
type AckRequest struct {
	// By defaults to who was authenticated.
	By      string `json:"by,omitempty"`
	Comment string `json:"comment,omitempty"`
	// Duration, such as "4h" or "2d", makes it a snooze.
	Duration string `json:"duration,omitempty"`
}

// AckIncident acknowledges or snoozes an open incident, in place of any ack that it has.
func (c *Client) AckIncident(ctx context.Context, id string, ack AckRequest) (Ack, error) {
	return c.ack(ctx, item("incidents", id), ack)
}

// UnackIncident removes an incident's ack. It is no error if there is none.
func (c *Client) UnackIncident(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, item("incidents", id)+"/ack")
}

// AckOutage is AckIncident for each member of an outage that the caller may change, and for those that join later.
func (c *Client) AckOutage(ctx context.Context, memberID string, ack AckRequest) (Ack, error) {
	return c.ack(ctx, item("outages", memberID), ack)
}

// UnackOutage is UnackIncident for each member of an outage that the caller may change.
func (c *Client) UnackOutage(ctx context.Context, memberID string) error {
	return c.do(ctx, http.MethodDelete, item("outages", memberID)+"/ack")
}

func (c *Client) ack(ctx context.Context, path string, ack AckRequest) (Ack, error) {
	body, err := json.Marshal(ack)
	if err != nil {
		return Ack{}, err
	}
	return fetch[Ack](ctx, c, request{method: http.MethodPost, path: path + "/ack", body: body})
}
