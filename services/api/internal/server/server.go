// Package server holds the api's routes and handlers.
package server

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/api/internal/access"
	"github.com/crashfeed/crashfeed/services/api/internal/history"
	"github.com/crashfeed/crashfeed/services/api/internal/httperr"
	"github.com/crashfeed/crashfeed/services/api/internal/view"
	"github.com/crashfeed/crashfeed/services/api/internal/web"
	"github.com/crashfeed/crashfeed/services/internal/inventory"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

const (
	prefix         = "/api/v1/"
	requestTimeout = 15 * time.Second
)

//go:embed openapi.yaml
var openAPI []byte

// Server keeps no state of its own, and holds no data: a handler reaches that only through its request's view.
type Server struct {
	Guard    *access.Guard
	ViewFor  func(access.Caller) *view.View
	Instance client.Instance
	Log      *slog.Logger
	// Stopping ends the event streams, which would otherwise hold up a shutdown.
	Stopping context.Context

	streams chan struct{}
}

// handler writes a success itself, or returns the failure.
type handler func(http.ResponseWriter, *request) error

type route struct {
	method, path string
	need         access.Level
	parameters   []string
	handle       handler
}

func (s *Server) routes() []route {
	var (
		paging  = []string{"limit", "continue"}
		about   = []string{"cluster", "namespace", "workload", "labelSelector", "cause", "reason", "severity", "since"}
		listing = slices.Concat(about, paging, []string{"until", "state", "fingerprint"})
	)
	with := func(some []string, more ...string) []string { return slices.Concat(some, more) }
	return []route{
		{http.MethodGet, "incidents", access.Read, with(listing, "outage"), answer(s.incidents)},
		{http.MethodGet, "incidents/{id}", access.Read, []string{"labelSelector"}, answer(s.incident)},
		{http.MethodPost, "incidents/{id}/ack", access.Write, nil, s.addAck(anIncident)},
		{http.MethodDelete, "incidents/{id}/ack", access.Write, nil, s.removeAck(anIncident)},
		{http.MethodGet, "outages", access.Read, listing, answer(s.outages)},
		{http.MethodGet, "outages/{id}", access.Read, []string{"labelSelector"}, answer(s.outage)},
		{http.MethodPost, "outages/{id}/ack", access.Write, nil, s.addAck(anOutage)},
		{http.MethodDelete, "outages/{id}/ack", access.Write, nil, s.removeAck(anOutage)},
		{http.MethodGet, "crashes", access.Read, with(listing, "incident", "pod"), answer(s.crashes)},
		{http.MethodGet, "stats", access.Read, with(about, "until", "buckets"), answer(s.stats)},
		{http.MethodGet, "report", access.Read, []string{"cluster", "namespace", "workload", "labelSelector", "since", "until", "by", "limit", "format"}, s.report},
		{http.MethodGet, "stream", access.Health, with(about, "kind", "start", access.KeyParameter), s.stream},
		{http.MethodGet, "pods", access.Read, with(paging, "cluster", "namespace", "workload", "labelSelector", "node", "status", "name", "sort"), answer(s.pods)},
		{http.MethodGet, "claims", access.Read, with(paging, "cluster", "namespace", "name"), answer(s.claims)},
		{http.MethodGet, "why", access.Read, []string{"cluster", "namespace", "name"}, answer(s.why)},
		{http.MethodGet, "status", access.Health, nil, answer(s.status)},
		{http.MethodGet, "silences", access.Read, with(paging, "state"), answer(s.silences)},
		{http.MethodPost, "silences", access.Write, nil, s.addSilence},
		{http.MethodDelete, "silences/{id}", access.Write, nil, s.expireSilence},
		{http.MethodGet, "dead-letters", access.Read, with(paging, "sink"), answer(s.deadLetters)},
		{http.MethodPost, "dead-letters/{id}/resend", access.Write, nil, s.resendDeadLetter},
		{http.MethodDelete, "dead-letters/{id}", access.Write, nil, s.dropDeadLetter},
		{http.MethodGet, "session", access.None, nil, answer(s.session)},
		{http.MethodPost, "session", access.None, nil, s.signIn},
		{http.MethodDelete, "session", access.None, nil, s.signOut},
		{http.MethodGet, "instance", access.None, nil, answer(s.instance)},
		{http.MethodGet, "openapi.yaml", access.None, nil, serveOpenAPI},
	}
}

// Handler serves the api and the web page. Call it once.
func (s *Server) Handler(registry prometheus.Registerer) http.Handler {
	s.streams = make(chan struct{}, maxStreams)
	requests := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "crashfeed_api_requests_total", Help: "Requests answered, by route and status code.",
	}, []string{"route", "code"})
	registry.MustRegister(requests, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "crashfeed_api_stream_clients", Help: "Open Server-Sent Events connections.",
	}, func() float64 { return float64(len(s.streams)) }))

	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, r := range s.routes() {
		pattern := r.method + " " + prefix + r.path
		mux.Handle(pattern, promhttp.InstrumentHandlerCounter(requests.MustCurryWith(prometheus.Labels{"route": pattern}), s.serve(r)))
		methods[prefix+r.path] = append(methods[prefix+r.path], r.method)
	}
	for path, allowed := range methods {
		mux.Handle(path, allow(nil, allowed...))
	}
	mux.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		httperr.Write(w, httperr.New(http.StatusNotFound, "no route %.100q; %sopenapi.yaml lists them", r.URL.Path, prefix))
	})
	mux.Handle("/", allow(web.Serve, http.MethodGet, http.MethodHead))
	return s.Guard.Protect(mux)
}

// allow passes those methods to next, and answers any other with a 405.
func allow(next http.HandlerFunc, methods ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if slices.Contains(methods, r.Method) {
			next(w, r)
			return
		}
		w.Header().Set("Allow", strings.Join(methods, ", "))
		httperr.Write(w, httperr.New(http.StatusMethodNotAllowed, "this route takes only %s", strings.Join(methods, " and ")))
	}
}

func (s *Server) serve(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, refusal := s.Guard.Require(r, route.need)
		if refusal != nil {
			httperr.Write(w, refusal)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		request, err := newRequest(ctx, r, s.ViewFor(caller), route.parameters)
		if err == nil {
			err = route.handle(w, request)
		}
		if err == nil || r.Context().Err() != nil {
			return
		}
		failure := explain(err)
		if failure.Status == http.StatusServiceUnavailable {
			w.Header().Set("Retry-After", "5")
			s.Log.Warn("cannot answer a request", "route", r.Pattern, "error", err)
		}
		httperr.Write(w, failure)
	}
}

// explain gives an error its status. What is not the caller's fault is NATS's or the store's, and may pass.
func explain(err error) *client.Error {
	if known, ok := errors.AsType[*client.Error](err); ok {
		return known
	}
	if bad, ok := errors.AsType[*inventory.QueryError](err); ok {
		return &client.Error{Status: http.StatusBadRequest, Parameter: bad.Parameter, Message: bad.Error()}
	}
	switch {
	case errors.Is(err, history.ErrBadCursor):
		return httperr.Parameter("continue", "%v", err)
	case errors.Is(err, history.ErrNotFound), errors.Is(err, history.ErrNoOutage), errors.Is(err, ledger.ErrNotFound):
		return httperr.New(http.StatusNotFound, "%.200v", err)
	case errors.Is(err, ledger.ErrConflict):
		return httperr.New(http.StatusConflict, "%.500v", err)
	case errors.Is(err, context.DeadlineExceeded):
		return httperr.New(http.StatusServiceUnavailable, "NATS or the store did not answer in time: %v", err)
	}
	return httperr.New(http.StatusServiceUnavailable, "%v", err)
}

func answer[T any](get func(*request) (T, error)) handler {
	return func(w http.ResponseWriter, r *request) error {
		value, err := get(r)
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusOK, value)
	}
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return httperr.New(http.StatusInternalServerError, "encode the answer: %v", err)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // A failure means that the caller has gone.
	return nil
}

// orEmpty keeps a list from becoming null in JSON.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func serveOpenAPI(w http.ResponseWriter, _ *request) error {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(openAPI) // A failure means that the caller has gone.
	return nil
}

func (s *Server) status(r *request) (client.Status, error) { return r.view.Status(r.ctx) }
