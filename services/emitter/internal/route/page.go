package route

import (
	"strconv"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

// Page is what the emitter delivers and stores: one alert, thread or series of messages in one channel of a sink.
//
// Every incident that a sink matches has a page under its own id, and is that page's first member. One that is folded
// into the page of its outage says so in its own record, and the preexisting ones' page lists them by id alone. So a page
// of a thousand members is small, and one member's event writes one record.
//
// A page holds only what is settled: an event that still waits is found again in the stream.
type Page struct {
	Key       string `json:"key"`
	Partition int    `json:"partition"`
	// Branch numbers the pages of an incident whose pods name several channels. Each has only the pods whose
	// label ChannelLabel has the value ChannelValue.
	Branch       int    `json:"branch,omitempty"`
	ChannelLabel string `json:"channelLabel,omitempty"`
	ChannelValue string `json:"channelValue,omitempty"`

	// Channel is where the page was announced, and Handle is how its sender finds it there again.
	Channel string      `json:"channel,omitempty"`
	Handle  sink.Handle `json:"handle,omitempty"`
	// SentAt starts the wait for the next reminder.
	SentAt       time.Time `json:"sentAt,omitzero"`
	FailingSince time.Time `json:"failingSince,omitzero"`

	// Acked is true while the sink has the page as acknowledged. AckAt is the time of the last ack that covered it.
	Acked bool      `json:"acked,omitempty"`
	AckAt time.Time `json:"ackAt,omitzero"`

	// SharedKey is set in a page that is no one incident's, and names it at the service. Its Revision rises as members
	// join, and SentRevision is the last that was delivered. Both are zero once it has ended.
	SharedKey    string `json:"sharedKey,omitempty"`
	Revision     int    `json:"revision,omitempty"`
	SentRevision int    `json:"sentRevision,omitempty"`

	// Fold is set while the page may take other incidents of its root.
	Fold Fold `json:"fold,omitzero"`
	// Left is true once its own incident has proved to have another root. The page then goes on for the other members.
	Left bool `json:"left,omitempty"`
	// ServiceKey is set where the incident's id already names another page at the service.
	ServiceKey string `json:"serviceKey,omitempty"`

	Members []Member `json:"members"`
}

// Fold is what a page stores of its outage. Its size does not depend on the number of members.
type Fold struct {
	Root storedRoot `json:"root"`
	// OpenedAt is when the page was announced.
	OpenedAt time.Time `json:"openedAt,omitzero"`
	// Shown is what it has said since ShownAt. Whenever the members add up to something else, it needs an edit.
	Shown   Shown     `json:"shown,omitzero"`
	ShownAt time.Time `json:"shownAt,omitzero"`
	// RootFails is true once the root has had an incident of its own.
	RootFails       bool      `json:"rootFails,omitempty"`
	RootRecoveredAt time.Time `json:"rootRecoveredAt,omitzero"`
	// Sealed is true if it takes no more members. SameAs names the workload of an earlier page that has the same root.
	Sealed bool   `json:"sealed,omitempty"`
	SameAs string `json:"sameAs,omitempty"`
}

// Shown holds checksums of a message: of who its members are, of what it says of them, and of what it leads with.
type Shown struct {
	Members uint64 `json:"members,omitempty"`
	News    uint64 `json:"news,omitempty"`
	Lead    string `json:"lead,omitempty"`
	// Unsure is true while a later edit may have arrived.
	Unsure bool `json:"unsure,omitempty"`
}

type storedRoot struct {
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
	Qualifier string `json:"qualifier,omitempty"`
}

func storeRoot(r outage.Root) storedRoot {
	return storedRoot{r.Kind, r.Namespace, r.Name, r.Cluster, r.Qualifier}
}

func (s storedRoot) root() outage.Root {
	return outage.Root{Culprit: event.Culprit{Kind: s.Kind, Namespace: s.Namespace, Name: s.Name}, Cluster: s.Cluster, Qualifier: s.Qualifier}
}

// Member is one incident on a page, and how far the sink has come with its events.
type Member struct {
	// ID is the incident's. A crash that opened none has an id of its own.
	ID string `json:"id"`
	// Seq is the last settled event, published at SeqAt in the stream that was created at Stream.
	Seq    uint64    `json:"seq,omitempty"`
	SeqAt  time.Time `json:"seqAt,omitzero"`
	Stream time.Time `json:"stream,omitzero"`
	// These are versions of the incident. Version is the highest settled, Sent the highest delivered, Dead the highest
	// given up on, and Dropped the highest whose dead letter somebody dropped.
	Version int `json:"version,omitempty"`
	Sent    int `json:"sent,omitempty"`
	Dead    int `json:"dead,omitempty"`
	Dropped int `json:"dropped,omitempty"`
	// Unsure is set once an announcement may have arrived, although its send failed.
	Unsure bool `json:"unsure,omitempty"`
	// Crashes holds the ids of the latest settled crashes.
	Crashes []string `json:"crashes,omitempty"`
	// Latest is kept for as long as it may yet be sent. Narrowed says that it lacks the pods of other channels, and
	// Inferred that it stands in for a resolve that the stream lost.
	Latest   *event.Event `json:"latest,omitempty"`
	Narrowed bool         `json:"narrowed,omitempty"`
	Inferred bool         `json:"inferred,omitempty"`
	// cut is set while Latest has only what names it, as the page has rested. The stored record has the rest.
	cut bool
	// Since starts the `for` wait. A preexisting incident is paged by itself once it is worse than the baselines.
	Since             time.Time      `json:"since,omitzero"`
	Baseline          event.Severity `json:"baseline,omitempty"`
	BaselineDownAgain int            `json:"baselineDownAgain,omitempty"`

	// FoldedInto names the page that speaks for it, and Through the workload by way of which it has that page's root.
	FoldedInto string `json:"foldedInto,omitempty"`
	Through    string `json:"through,omitempty"`
	// Apart is true if it may share no page, and Outlived is a root whose page it may not share.
	Apart    bool       `json:"apart,omitempty"`
	Outlived storedRoot `json:"outlived,omitzero"`

	// Severity, DownAgain and News are those of the last message.
	Severity  event.Severity `json:"severity,omitempty"`
	DownAgain int            `json:"downAgain,omitempty"`
	News      string         `json:"news,omitempty"`
	// DiedAt is when an event was last given up on, and Settings are the sink's at that time. Unfiled says that there was
	// no room for the dead letter.
	DiedAt   time.Time `json:"diedAt,omitzero"`
	Settings string    `json:"settings,omitempty"`
	Unfiled  bool      `json:"unfiled,omitempty"`
	// ClosedAt is zero while the incident is open.
	ClosedAt time.Time `json:"closedAt,omitzero"`
}

// Name is different for each of a sink's pages.
func (p *Page) Name() string { return p.Key + p.suffix() }

func (p *Page) suffix() string {
	if p.Branch == 0 {
		return ""
	}
	return "/" + strconv.Itoa(p.Branch)
}

func (p *Page) letterID(sink, eventID string) string {
	return ledger.DeadLetterID(sink, eventID+p.suffix())
}

// owner returns the incident under whose id the page is stored. It is zero for a shared page.
func (p *Page) owner() Member {
	if p.SharedKey != "" || len(p.Members) == 0 {
		return Member{}
	}
	return p.Members[0]
}

// Overtakes reports whether this record of a page goes further than another.
func (p *Page) Overtakes(other *Page) bool {
	a, b := p.owner(), other.owner()
	return p.Revision > other.Revision || p.Fold.ShownAt.After(other.Fold.ShownAt) && b.Latest != nil || p.SentRevision > other.SentRevision ||
		p.AckAt.After(other.AckAt) && b.Latest != nil || a.Version > b.Version || a.Sent > b.Sent || a.Stream.Equal(b.Stream) && a.Seq > b.Seq
}

// Finished reports whether the sink is owed nothing more, so that the page serves only to know a repeat.
func (p *Page) Finished() bool {
	owner := p.owner()
	return p.SharedKey == "" && owner.Latest == nil && owner.DiedAt.IsZero()
}

func (m *Member) announced() bool { return m.Sent > 0 || m.Unsure }

func (m *Member) open() bool { return m.Latest != nil && m.ClosedAt.IsZero() }

// hasPassed goes by time too, since a stream that lost its tail uses sequences again.
func (m *Member) hasPassed(item Item) bool {
	return item.Seq != 0 && item.Seq <= m.Seq && (m.SeqAt.IsZero() || !item.published.After(m.SeqAt))
}

// latestIsLetter reports whether Latest has a dead letter, unless somebody dropped it.
func (m *Member) latestIsLetter(now time.Time) bool {
	return m.Version == m.Dead && m.Version > m.Sent && !m.Unfiled && now.Sub(m.DiedAt) < ledger.KeepDeadLetters
}

// noteSent notes what a message said of the incident.
func (m *Member) noteSent(in *event.Incident) {
	m.Severity, m.DownAgain, m.News = in.Severity, in.DownAgain, newsOf(in)
}
