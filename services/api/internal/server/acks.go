package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/api/internal/view"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

// ackable is a kind of thing that can have an ack.
type ackable struct {
	noun string
	find func(v *view.View, ctx context.Context, id string) (view.AckTarget, error)
}

var (
	anIncident = ackable{"incident", (*view.View).IncidentToAck}
	anOutage   = ackable{"outage", (*view.View).OutageToAck}
)

func (s *Server) addAck(what ackable) handler {
	return func(w http.ResponseWriter, r *request) error {
		asked, lasts, err := readAck(w, r)
		if err != nil {
			return err
		}
		id := r.PathValue("id")
		var ack client.Ack
		target, err := what.find(r.view, r.ctx, id)
		if err == nil {
			ack, err = r.view.Acknowledge(r.ctx, target, asked.By, asked.Comment, lasts)
		}
		if bad, ok := errors.AsType[*ledger.AckError](err); ok {
			return httperr.Parameter(bad.Field, "%s", bad.Problem)
		}
		if err != nil {
			return fmt.Errorf("%s %.64q: %w", what.noun, id, err)
		}
		s.Log.Info(what.noun+" acknowledged", "id", id, "by", ack.By, "as", ack.As, "for", lasts)
		return writeJSON(w, http.StatusOK, ack)
	}
}

// readAck takes no body for an empty one, since every field is optional.
func readAck(w http.ResponseWriter, r *request) (asked client.AckRequest, lasts time.Duration, err error) {
	// A chunked body states no length, so only reading shows that it is empty.
	body := bufio.NewReader(r.Body)
	if _, err := body.Peek(1); errors.Is(err, io.EOF) {
		return asked, 0, nil
	} else if err != nil {
		return asked, 0, bodyError(err)
	}
	r.Body = io.NopCloser(body)
	if asked, err = readBody[client.AckRequest](w, r); err != nil || asked.Duration == "" {
		return asked, 0, err
	}
	lasts, ok := parseDuration(asked.Duration)
	if !ok || lasts == 0 {
		return asked, 0, httperr.Parameter("duration", "%.64q is not a duration such as 90m or 7d", asked.Duration)
	}
	return asked, lasts, nil
}

func (s *Server) removeAck(what ackable) handler {
	return func(w http.ResponseWriter, r *request) error {
		id := r.PathValue("id")
		target, err := what.find(r.view, r.ctx, id)
		if err == nil {
			err = r.view.Unacknowledge(r.ctx, target)
		}
		if err != nil {
			return fmt.Errorf("%s %.64q: %w", what.noun, id, err)
		}
		s.Log.Info(what.noun+" unacknowledged", "id", id, "as", r.view.As())
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
}

// acks returns none if they cannot be read, which is no reason to hide an incident.
func (s *Server) acks(r *request) view.Acks {
	acks, err := r.view.Acks(r.ctx)
	if err != nil {
		s.Log.Warn("showing incidents without their acks", "error", err)
	}
	return acks
}

// ackEntries tells of an incident's acks, and of how each ended unless it was replaced or lasted to the end.
func ackEntries(story history.Story, changes []ledger.AckChange, now time.Time) (entries []client.TimelineEntry) {
	ended := func(at time.Time, text string) {
		entries = append(entries, client.TimelineEntry{At: at, Kind: client.TimelineUnack, Text: text})
	}
	inForce := false
	for i, c := range changes {
		switch {
		case c.Verb == ledger.AckGiven:
			entry := client.TimelineEntry{At: c.At, Kind: client.TimelineAck, Text: ackText(c), Ack: c.Public()}
			// A later member has an ack that is older than itself.
			if c.Reach != nil && entry.At.Before(story.Incident.OpenedAt) {
				entry.At = story.Incident.OpenedAt
			}
			entries = append(entries, entry)
			replacedAt := now
			if i+1 < len(changes) {
				replacedAt = changes[i+1].At
			}
			at, why := lapse(story, c)
			if inForce = at.IsZero() || at.After(replacedAt); !inForce {
				ended(at, why)
			}
		case !inForce:
		case c.Verb == ledger.AckVoided:
			ended(c.At, "The ack is void, because the outage's severity has risen.")
		case c.By == "":
			ended(c.At, "The ack was removed.")
		default:
			ended(c.At, "The ack was removed by "+c.Public().Who()+".")
		}
	}
	return entries
}

// lapse says when and why an ack ends by itself. The time is zero if its incident ends first, or nothing is known to end it.
func lapse(story history.Story, c ledger.AckChange) (at time.Time, why string) {
	at, why = c.Until, "The snooze has ended."
	for _, e := range story.Events {
		if e.Type == event.TypeUpdated && e.Incident.Severity.Rank() > c.Severity.Rank() && (at.IsZero() || e.Time.Before(at)) {
			at, why = e.Time, "The ack is void, because the severity has risen."
		}
	}
	if story.Incident.State == event.Resolved && at.After(story.Incident.ResolvedAt) {
		return time.Time{}, ""
	}
	if !at.IsZero() && at.Before(c.At) {
		at = c.At
	}
	return at, why
}

func ackText(c ledger.AckChange) string {
	words := c.Public().String()
	if c.Reach != nil {
		return asSentence("With its outage, " + words)
	}
	return asSentence(strings.ToUpper(words[:1]) + words[1:])
}

// asSentence adds a full stop, unless a comment has brought its own end.
func asSentence(words string) string {
	if strings.ContainsAny(words[len(words)-1:], ".!?") {
		return words
	}
	return words + "."
}

// whatAckHolds is the part of the answer to "why" that tells of an ack, also of one that has ended.
func whatAckHolds(incident *client.WhyIncident) string {
	var sinks []string
	var last client.Delivery
	for _, d := range incident.Deliveries {
		if d.Outcome == client.Acknowledged {
			sinks, last = append(sinks, d.Sink), d
		}
	}
	where := strings.Join(slices.Compact(slices.Sorted(slices.Values(sinks))), ", ")
	switch {
	case incident.Ack != nil && where != "":
		return " " + asSentence("It is "+incident.Ack.String()) + " That has held back updates or reminders at " + where + "."
	case incident.Ack != nil:
		return " " + asSentence("It is "+incident.Ack.String()) + " That holds back reminders, and updates at chat and pager sinks."
	case where != "":
		return " " + asSentence("Updates or reminders were held back at "+where+" while it was "+last.Reason)
	}
	return ""
}
