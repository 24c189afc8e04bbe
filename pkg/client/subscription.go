package client

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
)

const (
	eventsStream = "EVENTS"
	// consumerPrefix keeps subscribers' names apart from those of crashfeed's own consumers.
	consumerPrefix = "subscriber-"
	// ackWait is how long the event of a worker that died waits for another.
	ackWait = 30 * time.Second
	// abandonedAfter is how long NATS keeps the place of a subscription that has no worker.
	abandonedAfter = 30 * 24 * time.Hour
)

var incidentTypes = []event.Type{event.TypeOpened, event.TypeUpdated, event.TypeResolved}

var plainName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,63}$`)

// Subscription is a named place in the stream of events. Only Name is required; an empty filter selects everything.
type Subscription struct {
	// Name keys the place, which NATS keeps for 30 days after the last worker left. Calls to Subscribe with
	// the same name, in any process, are one worker group: each event goes to one of them. Give them the same settings.
	Name string
	// Since is where a new subscription starts. Zero means now. It has no effect once the subscription exists.
	Since time.Time
	// OpenFirst starts a new subscription with the latest event of each incident that is open now, however old, and goes on
	// with every event after those. It needs all three incident types, and no Since.
	OpenFirst bool

	// Clusters and Namespaces hold exact names. The namespace "_" selects nodes and MonitorBlind.
	Clusters   []string
	Namespaces []string
	Types      []event.Type
	// Labels selects the pods that have all of these labels. Of an incident, the handler gets only what came from them.
	Labels map[string]string
	// Causes selects the crashes with one of these causes, and the incidents that have had one.
	Causes      []event.Cause
	MinSeverity event.Severity

	// InFlight is how many events the whole group may hold unacknowledged. At 1, the default, events come in the
	// stream's order, one worker works at a time, and a failing event holds back the rest. Above 1 workers run side
	// by side and there is no order, even within an incident: compare Incident.Version.
	InFlight int
	// RetryDelay is the wait after a handler's first error, 1 s by default. It doubles with each error, up to 5 minutes.
	RetryDelay time.Duration
	// Log hears of retries and skipped messages. Nil means slog.Default().
	Log *slog.Logger
}

func (s Subscription) validate() error {
	for _, name := range slices.Concat([]string{s.Name}, s.Clusters, s.Namespaces) {
		if !plainName.MatchString(name) {
			return fmt.Errorf("%q is no name: want 1 to 63 letters, digits, '-' or '_'", name)
		}
	}
	for _, t := range s.Types {
		if t.Kind() == "" {
			return fmt.Errorf("%w %q", event.ErrUnknownType, t)
		}
	}
	leftOut := func(t event.Type) bool { return len(s.Types) > 0 && !slices.Contains(s.Types, t) }
	switch {
	case s.OpenFirst && !s.Since.IsZero():
		return errors.New("set OpenFirst or Since, not both")
	case s.OpenFirst && slices.ContainsFunc(incidentTypes, leftOut):
		return errors.New("with OpenFirst, Types must have opened, updated and resolved: an incident's first event may be any of them")
	case s.MinSeverity != "" && s.MinSeverity.Rank() == 0:
		return fmt.Errorf("unknown severity %q", s.MinSeverity)
	case s.InFlight < 0 || s.RetryDelay < 0:
		return errors.New("InFlight and RetryDelay cannot be negative")
	}
	return nil
}

func (s Subscription) consumerConfig() jetstream.ConsumerConfig {
	config := jetstream.ConsumerConfig{
		Durable: consumerPrefix + s.Name, FilterSubjects: s.subjects(), DeliverPolicy: jetstream.DeliverNewPolicy,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: cmp.Or(s.InFlight, 1),
		InactiveThreshold: abandonedAfter,
	}
	if !s.Since.IsZero() {
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &s.Since
	} else if s.OpenFirst {
		config.Metadata = map[string]string{startingKey: "true"}
	}
	return config
}

// subjects holds the part of the filter that NATS applies.
func (s Subscription) subjects() []string {
	var kinds, subjects []string
	for _, t := range s.Types {
		kinds = append(kinds, t.Kind())
	}
	for _, cluster := range tokens(s.Clusters) {
		for _, namespace := range tokens(s.Namespaces) {
			for _, kind := range tokens(kinds) {
				subjects = append(subjects, fmt.Sprintf("crashfeed.events.%s.%s.%s.*", cluster, namespace, kind))
			}
		}
	}
	return subjects
}

// tokens drops repeats, since NATS refuses filters that overlap.
func tokens(names []string) []string {
	if len(names) == 0 {
		return []string{"*"}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// view applies the filters that NATS cannot. An incident's parts, causes and severity only grow, so it stays selected until its end.
func (s Subscription) view(e event.Event) (event.Event, bool) {
	e, ok := e.Where(s.hasLabels)
	return e, ok && s.hasCauseAndSeverity(e)
}

func (s Subscription) hasLabels(labels map[string]string) bool {
	for key, wanted := range s.Labels {
		if value, has := labels[key]; !has || value != wanted {
			return false
		}
	}
	return true
}

func (s Subscription) hasCauseAndSeverity(e event.Event) bool {
	causes := []event.Cause{e.About().Cause}
	var severity event.Severity
	if e.Crash != nil {
		severity = e.Crash.Severity
	} else {
		severity, causes = e.Incident.Severity, append(causes, e.Incident.Causes...)
	}
	wanted := func(cause event.Cause) bool { return slices.Contains(s.Causes, cause) }
	return severity.Rank() >= s.MinSeverity.Rank() && (len(s.Causes) == 0 || slices.ContainsFunc(causes, wanted))
}
