package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

func (s *Server) silences(r *request) (client.List[client.Silence], error) {
	state, page := cmp.Or(r.oneOf("state", "active", "expired", "all"), "active"), r.page()
	if r.err != nil {
		return client.List[client.Silence]{}, r.err
	}
	all, err := r.view.Silences(r.ctx)
	if err != nil {
		return client.List[client.Silence]{}, err
	}
	all = slices.DeleteFunc(all, func(silence client.Silence) bool {
		return state != "all" && silence.ExpiresAt.After(r.now) != (state == "active")
	})
	list, err := paginate(all, page, func(silence client.Silence) sortKey { return sortKey{silence.StartsAt.UnixNano(), silence.ID} })
	addMatches(r, list.Items)
	return list, err
}

// silenceField finds the field in the ledger's refusal.
var silenceField = regexp.MustCompile(`silence: (match(?:\.\w+)?|author|comment|expiresAt):? (.*)`)

func (s *Server) addSilence(w http.ResponseWriter, r *request) error {
	asked, err := readBody[client.SilenceRequest](w, r)
	if err != nil {
		return err
	}
	if asked.ExpiresAt, err = expiry(asked, r.now); err != nil {
		return err
	}
	if asked.Match, err = matchable(r, asked.Match); err != nil {
		return err
	}
	silence, err := r.view.AddSilence(r.ctx, client.Silence{Match: asked.Match, Author: asked.Author, Comment: asked.Comment, ExpiresAt: asked.ExpiresAt})
	if errors.Is(err, ledger.ErrInvalid) {
		if field := silenceField.FindStringSubmatch(err.Error()); field != nil {
			return httperr.Parameter(field[1], "%.500s", field[2])
		}
		return httperr.New(http.StatusBadRequest, "%.500v", err)
	}
	if err != nil {
		return err
	}
	s.Log.Info("silence added", "id", silence.ID, "author", silence.Author, "as", silence.As, "match", ledger.MatchOf(silence.Match).String(), "expires", silence.ExpiresAt)
	return writeJSON(w, http.StatusCreated, withReach(r, silence))
}

func expiry(asked client.SilenceRequest, now time.Time) (time.Time, error) {
	if (asked.Duration == "") == asked.ExpiresAt.IsZero() {
		return time.Time{}, httperr.Parameter("duration", "give either this or expiresAt")
	}
	if asked.Duration == "" {
		return asked.ExpiresAt, nil
	}
	duration, ok := parseDuration(asked.Duration)
	if !ok || duration == 0 {
		return time.Time{}, httperr.Parameter("duration", "%.64q is not a duration such as 90m or 7d", asked.Duration)
	}
	return now.Add(duration).UTC(), nil
}

func (s *Server) expireSilence(w http.ResponseWriter, r *request) error {
	err := r.view.ExpireSilence(r.ctx, r.PathValue("id"))
	return s.acknowledge(w, r, "silence", "expired", err)
}

func (s *Server) deadLetters(r *request) (client.List[client.DeadLetter], error) {
	sink, page := r.text("sink"), r.page()
	if r.err != nil {
		return client.List[client.DeadLetter]{}, r.err
	}
	all, err := r.view.DeadLetters(r.ctx)
	if err != nil {
		return client.List[client.DeadLetter]{}, err
	}
	all = slices.DeleteFunc(all, func(letter client.DeadLetter) bool { return sink != "" && letter.Sink != sink })
	return paginate(all, page, func(letter client.DeadLetter) sortKey { return sortKey{letter.At.UnixNano(), letter.ID} })
}

// resendWait is how long a resend waits to say what became of the letter.
const resendWait = 5 * time.Second

func (s *Server) resendDeadLetter(w http.ResponseWriter, r *request) error {
	id := r.PathValue("id")
	if err := r.view.ResendDeadLetter(r.ctx, id); err != nil {
		return fmt.Errorf("dead letter: %w", err)
	}
	ctx, cancel := context.WithTimeout(r.ctx, resendWait)
	defer cancel()
	result, err := r.view.AwaitResend(ctx, id)
	if err != nil {
		return fmt.Errorf("dead letter was queued, but its result cannot be read: %w", err)
	}
	s.Log.Info("dead letter queued again", "id", id, "as", r.view.As(), "outcome", result.Outcome)
	return writeJSON(w, http.StatusAccepted, result)
}

func (s *Server) dropDeadLetter(w http.ResponseWriter, r *request) error {
	return s.acknowledge(w, r, "dead letter", "dropped", r.view.DropDeadLetter(r.ctx, r.PathValue("id")))
}

// acknowledge logs and answers a write that has no result.
func (s *Server) acknowledge(w http.ResponseWriter, r *request, noun, done string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", noun, err)
	}
	s.Log.Info(noun+" "+done, "id", r.PathValue("id"), "as", r.view.As())
	w.WriteHeader(http.StatusNoContent)
	return nil
}

type sortKey struct {
	at int64
	id string
}

func (k sortKey) compare(other sortKey) int {
	return cmp.Or(cmp.Compare(other.at, k.at), cmp.Compare(k.id, other.id))
}

// paginate returns a page of all, newest first. Removing the items of one page does not shift the next.
func paginate[T any](all []T, page history.Page, key func(T) sortKey) (client.List[T], error) {
	list := client.List[T]{Total: len(all)}
	if page.Continue != "" {
		nanos, id, _ := strings.Cut(page.Continue, ".")
		at, err := strconv.ParseInt(nanos, 10, 64)
		if err != nil || id == "" {
			return list, history.ErrBadCursor
		}
		all = slices.DeleteFunc(all, func(item T) bool { return key(item).compare(sortKey{at, id}) <= 0 })
	}
	slices.SortFunc(all, func(a, b T) int { return key(a).compare(key(b)) })
	if len(all) > page.Limit {
		all = all[:page.Limit]
		last := key(all[page.Limit-1])
		list.Continue = fmt.Sprintf("%d.%s", last.at, last.id)
	}
	list.Items = orEmpty(all)
	return list, nil
}
