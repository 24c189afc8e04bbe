package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/api/internal/view"
	"github.com/crashfeed/crashfeed/services/internal/selector"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	defaultLimit  = 100
	maxLimit      = 1000
	maxValueBytes = 2048
	maxNamespaces = 64
	maxBodyBytes  = 64 << 10
)

// request reads parameters, an empty one as absent. The first that is bad stays in err.
type request struct {
	*http.Request
	// ctx is the request's context with the timeout, which only the event stream outlives.
	ctx context.Context
	// view is all the data that the caller may see and change.
	view  *view.View
	now   time.Time
	query url.Values
	err   error
}

func newRequest(ctx context.Context, r *http.Request, v *view.View, known []string) (*request, error) {
	query := url.Values{}
	for pair := range strings.SplitSeq(r.URL.RawQuery, "&") {
		parsed, err := url.ParseQuery(pair)
		if err != nil {
			name, _, _ := strings.Cut(pair, "=")
			return nil, httperr.Parameter(printable(name), "%v", err)
		}
		for name, values := range parsed {
			// A namespace that is given again joins the list.
			if earlier := query.Get(name); name == "namespace" && earlier != "" {
				query.Set(name, earlier+","+values[0])
				continue
			}
			query[name] = append(query[name], values...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch values := query[name]; {
		case !slices.Contains(known, name):
			return nil, httperr.Parameter(printable(name), "unknown parameter; this route takes %s",
				cmp.Or(strings.Join(slices.Sorted(slices.Values(known)), ", "), "none"))
		case len(values) > 1:
			return nil, httperr.Parameter(name, "is given %d times", len(values))
		case len(values[0]) > maxValueBytes:
			return nil, httperr.Parameter(name, "is over %d bytes", maxValueBytes)
		}
	}
	return &request{Request: r, ctx: ctx, view: v, now: time.Now(), query: query}, nil
}

func printable(name string) string { return text.Cut(text.Line(name), 64) }

func (r *request) refuse(name, format string, args ...any) {
	if r.err == nil {
		r.err = httperr.Parameter(name, format, args...)
	}
}

func (r *request) text(name string) string { return strings.TrimSpace(r.query.Get(name)) }

// literal refuses a pattern or a list, which would match nothing and so pass for the answer that there is none.
func (r *request) literal(name string) string {
	value := r.text(name)
	if selector.IsGlob(value) || strings.Contains(value, ",") {
		r.refuse(name, "%.64q is a pattern or a list; give one whole value", value)
	}
	return value
}

func (r *request) namespace() string { return selector.Namespace(r.text("namespace")) }

// namespaces reads a comma-separated list. None selects all.
func (r *request) namespaces() []string {
	if r.namespace() == "" {
		return nil
	}
	names := strings.Split(r.namespace(), ",")
	for i, name := range names {
		if names[i] = strings.TrimSpace(name); names[i] == "" {
			r.refuse("namespace", "has an empty name in its list")
		} else if err := checkOneNamespace(names[i]); err != nil {
			r.refuse("namespace", "%v", err)
		}
	}
	if len(names) > maxNamespaces {
		r.refuse("namespace", "has more than %d names", maxNamespaces)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *request) oneOf(name string, choices ...string) string {
	r.checkChoice(name, r.text(name), choices)
	return r.text(name)
}

// someOf reads a comma-separated list, and returns every choice if there is none.
func (r *request) someOf(name string, choices ...string) []string {
	if r.text(name) == "" {
		return choices
	}
	values := strings.Split(r.text(name), ",")
	for _, value := range values {
		r.checkChoice(name, value, choices)
	}
	return values
}

func (r *request) checkChoice(name, value string, choices []string) {
	if value != "" && !slices.Contains(choices, value) {
		r.refuse(name, "%.64q is not one of %s", value, strings.Join(choices, ", "))
	}
}

// reason takes any case, as cause does, and likewise refuses a typo.
func (r *request) reason() event.Reason {
	value := r.text("reason")
	if value == "" {
		return ""
	}
	var known []string
	for _, reason := range event.Reasons() {
		if strings.EqualFold(value, string(reason)) {
			return reason
		}
		known = append(known, string(reason))
	}
	r.refuse("reason", "%.64q is unknown%s; the reasons are %s", value, text.Nearest(value, known), strings.Join(known, ", "))
	return ""
}

func (r *request) number(name string, otherwise, most int) int {
	if r.text(name) == "" {
		return otherwise
	}
	n, err := strconv.Atoi(r.text(name))
	if err != nil || n < 1 || n > most {
		r.refuse(name, "%.64q is not a number from 1 to %d", r.text(name), most)
	}
	return n
}

func (r *request) time(name string) time.Time {
	value := r.text(name)
	if value == "" {
		return time.Time{}
	}
	if age, ok := parseDuration(value); ok {
		return r.now.Add(-age)
	}
	// An unescaped plus, as in +01:00, arrives as a space.
	at, err := time.Parse(time.RFC3339, strings.Replace(value, " ", "+", 1))
	if err != nil || at.Year() < 1970 || at.Year() > 2200 {
		r.refuse(name, "%.64q is not a time such as 2026-01-02T15:04:05Z or an age such as 90m or 7d", value)
	}
	return at
}

// parseDuration reads Go's durations, and days and weeks too.
func parseDuration(value string) (time.Duration, bool) {
	if d, err := time.ParseDuration(value); err == nil {
		return d, d >= 0
	}
	d, err := model.ParseDuration(value)
	return time.Duration(d), err == nil
}

func (r *request) page() history.Page {
	return history.Page{Limit: r.number("limit", defaultLimit, maxLimit), Continue: r.text("continue")}
}

func (s *Server) filter(r *request) history.Filter {
	namespaces, pod := r.pod("pod")
	f := history.Filter{
		Cluster: r.text("cluster"), Namespaces: namespaces, Workload: s.workload(r),
		Cause: r.cause(), Reason: r.reason(),
		Fingerprint: r.text("fingerprint"), Incident: r.text("incident"), Pod: pod,
		State:       event.State(r.oneOf("state", string(event.Open), string(event.Resolved))),
		MinSeverity: event.Severity(r.oneOf("severity", string(event.Info), string(event.Warning), string(event.Critical))),
		Since:       r.time("since"), Until: r.time("until"),
	}
	if r.text("labelSelector") != "" {
		var err error
		if f.Labels, err = labels.Parse(r.text("labelSelector")); err != nil {
			r.refuse("labelSelector", "%.200v", err)
		}
	}
	if !f.Until.IsZero() && f.Until.Before(f.Since) {
		r.refuse("until", "is before since")
	}
	return f
}

func readBody[T any](w http.ResponseWriter, r *request) (T, error) {
	var body T
	// No HTML form can send this type, whatever the browser's age.
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return body, httperr.New(http.StatusUnsupportedMediaType, "Content-Type must be application/json")
	}
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&body)
	if err == nil {
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			return body, nil
		}
		err = cmp.Or(err, errors.New("holds more than one JSON value"))
	}
	return body, bodyError(err)
}

func bodyError(err error) error {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return httperr.New(http.StatusRequestEntityTooLarge, "the body is over %d bytes", maxBodyBytes)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return httperr.Parameter(cmp.Or(wrong.Field, "body"), "cannot be a JSON %s", wrong.Value)
	}
	if errors.Is(err, io.EOF) {
		return httperr.Parameter("body", "is empty")
	}
	// encoding/json has no type for this error.
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return httperr.Parameter(printable(strings.Trim(field, `"`)), "unknown field")
	}
	return httperr.Parameter("body", "%.200v", err)
}
