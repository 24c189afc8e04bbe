package route

import (
	"strconv"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
)

// Told is the stored account of one incident in one channel of a sink, or of a shared page. It holds only what is
// settled: an event that still waits is found again in the stream.
type Told struct {
	Key       string `json:"key"`
	Partition int    `json:"partition"`
	// Branch numbers the accounts of an incident whose pods name several channels. Each has only the pods whose
	// label From is Named.
	Branch int    `json:"branch,omitempty"`
	From   string `json:"from,omitempty"`
	Named  string `json:"named,omitempty"`
	// Seq is the last settled event, published at SeqAt in the stream that was created at Stream.
	Seq    uint64    `json:"seq,omitempty"`
	SeqAt  time.Time `json:"seqAt,omitzero"`
	Stream time.Time `json:"stream,omitzero"`
	// Version is the highest settled; Sent the highest delivered; Dead the highest given up on; Dropped the highest
	// whose dead letter somebody dropped.
	Version int `json:"version,omitempty"`
	Sent    int `json:"sent,omitempty"`
	Dead    int `json:"dead,omitempty"`
	Dropped int `json:"dropped,omitempty"`
	// Unsure is set once an announcement may have arrived, although its send failed.
	Unsure  bool     `json:"unsure,omitempty"`
	Crashes []string `json:"crashes,omitempty"`
	// Latest is kept for as long as it may yet be sent. Narrowed says that it lacks the pods of other channels, and
	// Inferred that it stands in for a resolve that the stream lost.
	Latest   *event.Event `json:"latest,omitempty"`
	Narrowed bool         `json:"narrowed,omitempty"`
	Inferred bool         `json:"inferred,omitempty"`
	// Since starts the `for` wait. The baselines say how bad things were before they got worse.
	Since             time.Time      `json:"since,omitzero"`
	Baseline          event.Severity `json:"baseline,omitempty"`
	BaselineDownAgain int            `json:"baselineDownAgain,omitempty"`

	Channel string      `json:"channel,omitempty"`
	Handle  sink.Handle `json:"handle,omitempty"`
	// Severity, DownAgain and News are those of the last message.
	Severity  event.Severity `json:"severity,omitempty"`
	DownAgain int            `json:"downAgain,omitempty"`
	News      string         `json:"news,omitempty"`
	// SentAt starts the wait for the next reminder.
	SentAt       time.Time `json:"sentAt,omitzero"`
	FailingSince time.Time `json:"failingSince,omitzero"`
	DiedAt       time.Time `json:"diedAt,omitzero"`
	// Settings are the sink's when Dead was given up on, and Unfiled says that there was no room for its dead letter.
	Settings string `json:"settings,omitempty"`
	Unfiled  bool   `json:"unfiled,omitempty"`
	// ClosedAt is zero while the incident is open.
	ClosedAt time.Time `json:"closedAt,omitzero"`

	// Page is the key of a shared page at the service, and Members are the incidents that keep it open.
	// Its Version rises as they join, and is zero once it has ended.
	Page    string   `json:"page,omitempty"`
	Members []string `json:"members,omitempty"`
}

// Name is different for each of a sink's accounts.
func (t *Told) Name() string { return t.Key + t.suffix() }

func (t *Told) suffix() string {
	if t.Branch == 0 {
		return ""
	}
	return "/" + strconv.Itoa(t.Branch)
}

func (t *Told) letterID(sink, eventID string) string {
	return ledger.DeadLetterID(sink, eventID+t.suffix())
}

// Overtakes reports whether this account goes further than another of the same incident.
func (t *Told) Overtakes(other *Told) bool {
	return t.Version > other.Version || t.Sent > other.Sent || t.Stream.Equal(other.Stream) && t.Seq > other.Seq
}

func (t *Told) announced() bool { return t.Sent > 0 || t.Unsure }

func (t *Told) open() bool { return t.Latest != nil && t.ClosedAt.IsZero() }

// hasPassed goes by time too, since a stream that lost its tail uses sequences again.
func (t *Told) hasPassed(item Item) bool {
	return item.Seq != 0 && item.Seq <= t.Seq && (t.SeqAt.IsZero() || !item.published.After(t.SeqAt))
}

// latestIsLetter reports whether Latest has a dead letter, unless somebody dropped it.
func (t *Told) latestIsLetter(now time.Time) bool {
	return t.Version == t.Dead && t.Version > t.Sent && !t.Unfiled && now.Sub(t.DiedAt) < ledger.KeepDeadLetters
}

// noteSent notes what a message said of the incident.
func (t *Told) noteSent(in *event.Incident) {
	t.Severity, t.DownAgain, t.News = in.Severity, in.DownAgain, newsOf(in)
}

// Needs reports whether a stored record is of any use, once the stream is done up to that sequence.
// An incident that the sink does not match needs none: if it comes to match, it is announced as a new one.
func (r *Router) Needs(told *Told, done uint64, now time.Time) bool {
	switch {
	case told.announced() || told.Page != "" || now.Sub(told.DiedAt) < ledger.KeepDeadLetters:
		return true
	case told.Latest == nil:
		return told.Seq > done || now.Sub(told.ClosedAt) < rememberUnannounced
	}
	_, unrouted := r.filter.Select(*told.Latest)
	return unrouted == "" || len(told.Crashes) > 0 && told.Seq > done
}

// Restore goes on from stored records. It must come before any event.
func (r *Router) Restore(records []Told) {
	var pages []Told
	for _, told := range records {
		if told.Page != "" {
			pages = append(pages, told)
			continue
		}
		t := &tracker{Told: told}
		if !t.Stream.Equal(r.stream) {
			t.Stream, t.Seq = r.stream, 0
		}
		if t.Latest != nil && t.Latest.Incident != nil {
			r.restoreLatest(t)
		}
		r.trackers[t.Key] = append(r.trackers[t.Key], t)
	}
	for _, told := range pages {
		r.restorePage(told)
	}
}

// restoreLatest also fills in what a record lacks that was written under other settings, or in an older form.
func (r *Router) restoreLatest(t *tracker) {
	in := t.Latest.Incident
	r.restored[place{in.Cluster, in.Namespace}] = true
	if t.Latest.Type != event.TypeResolved {
		t.ClosedAt = time.Time{}
	}
	if t.From == "" && r.sink.ChannelFrom != "" {
		t.From, t.Named = r.sink.ChannelFrom, named(in.Labels, r.sink.ChannelFrom)
	}
	if t.Sent > 0 && t.Severity == "" {
		if t.Severity = t.Baseline; t.Sent >= t.Version {
			t.noteSent(in)
		}
	}
	if t.Version == t.Dead && t.Version > t.Sent {
		r.dead[t] = struct{}{}
		t.revived = t.Settings != r.settings
	}
}

// Finished reports whether the sink is owed nothing more, so that the record serves only to know a repeat.
func (t *Told) Finished() bool { return t.Latest == nil && t.Page == "" && t.DiedAt.IsZero() }
