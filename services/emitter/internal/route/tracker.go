package route

import (
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/ledger"
	"github.com/crashfeed/crashfeed/services/internal/outage"
)

// rememberedCrashes covers a batch that the classifier publishes again, under new sequences.
const rememberedCrashes = 64

// tracker is the router's working state of one page. Its items go out one at a time, in order.
type tracker struct {
	// Page has no Members here: record puts them together from Member and group.
	Page
	// Member is the page's own incident. It is zero in a shared page.
	Member
	queue []Item
	// busy is set from the start of a job until that is saved, and unsaved is the first sequence that its record lacks.
	busy    bool
	unsaved uint64
	// unrecorded is set while there is no room for its record.
	unrecorded bool
	// inLine is set while it waits for its channel.
	inLine bool

	attempts    int
	lastError   string
	retryAt     time.Time
	stalledOn   *channel
	refreshedAt time.Time
	// timeouts counts the attempts at the event timedOut that got no answer.
	timeouts int
	timedOut string
	// remark is set while it falls back on the sink's own channel, and says why.
	remark string
	// noted is the last reason given for not sending Latest, and mutedBy names the silences that it waits for.
	noted   string
	mutedBy []string
	// standing is the incident as the list of open ones last had it.
	standing *event.Incident

	// refused is set while what the sink refused waits for room among the dead letters.
	refused *part
	// revived is set when Latest is to be tried again, although it was given up on.
	revived  bool
	revivals int

	// group is set in the tracker of a shared page, and memberOf in those of the incidents that it names.
	group    *group
	memberOf *tracker

	// root is zero if the incident may share no page. Host is set while it is folded into another's page, and fold while its
	// own may take others.
	root outage.Root
	host *tracker
	fold *fold
	// changed is set when something other than an event has made the record out of date, and soon while it awaits a review.
	changed, soon bool
	// drowsy is set while it is in line for its rest.
	drowsy bool

	wakeAt    time.Time
	wakeIndex int
}

func (t *tracker) idle() bool { return !t.busy && !t.inLine && len(t.queue) == 0 }

// endsInQueue reports whether the incident's resolve waits behind other items.
func (t *tracker) endsInQueue() bool {
	return len(t.queue) > 0 && slices.ContainsFunc(t.queue, func(item Item) bool { return item.resolves() && !item.resend })
}

// repeats reports whether the item was settled or queued before.
func (t *tracker) repeats(item Item) bool {
	if t.hasPassed(item) {
		return true
	}
	if incident := item.Event.Incident; incident != nil {
		return incident.Version <= t.Version || slices.ContainsFunc(t.queue, func(queued Item) bool {
			return queued.Event.Incident != nil && queued.Event.Incident.Version >= incident.Version
		})
	}
	recent := t.queue[max(0, len(t.queue)-rememberedCrashes):]
	return slices.Contains(t.Crashes, item.Event.ID) ||
		slices.ContainsFunc(recent, func(queued Item) bool { return queued.Event.ID == item.Event.ID })
}

// settle takes the first item off the queue, whatever became of it.
func (t *tracker) settle(now time.Time) {
	item := t.queue[0]
	t.queue[0] = Item{}
	if t.queue = t.queue[1:]; len(t.queue) == 0 {
		t.queue = nil
	}
	if item.Seq != 0 && !t.hasPassed(item) {
		t.Seq, t.SeqAt = item.Seq, item.published
	}
	if t.unsaved == 0 {
		t.unsaved = item.Seq
	}
	incident := item.Event.Incident
	switch {
	case item.resend:
	case incident == nil:
		t.Crashes = append(t.Crashes[max(0, len(t.Crashes)+1-rememberedCrashes):], item.Event.ID)
		if !t.open() {
			t.ClosedAt = now
		}
	default:
		latest := item.Event
		t.Version, t.Latest, t.ClosedAt = incident.Version, &latest, time.Time{}
		t.Narrowed, t.Inferred, t.cut = item.narrowed, item.inferred, false
		if incident.Severity.Rank() < t.Baseline.Rank() {
			t.Baseline = incident.Severity
		}
		if item.resolves() {
			t.ClosedAt = now
		}
	}
}

// record returns what to store, without an ended incident's last event unless a resend or an outage's page may need it.
func (t *tracker) record() Page {
	needed := t.host != nil || t.Sent < t.Version && (t.announced() || !t.DiedAt.IsZero())
	if t.changed = false; t.Latest != nil && t.Latest.Type == event.TypeResolved && !needed {
		t.Latest, t.Handle, t.standing = nil, "", nil
	}
	page := t.Page
	if t.group != nil {
		for _, member := range t.group.sortedMembers() {
			page.Members = append(page.Members, Member{ID: member.ID})
		}
		return page
	}
	page.Members = []Member{t.Member}
	page.Members[0].Crashes = slices.Clone(t.Crashes)
	return page
}

// over reports whether only a repeat can refer to the tracker any more, once the stream is done up to that sequence.
func (t *tracker) over(done uint64, now time.Time) bool {
	return t.idle() && t.refused == nil && !t.owed() && (t.fold == nil || t.fold.open == 0) &&
		t.Seq <= done && !t.ClosedAt.IsZero() && now.Sub(t.DiedAt) > ledger.KeepDeadLetters
}

// alarms is a heap of the trackers that wait for a time.
type alarms []*tracker

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].wakeAt.Before(a[j].wakeAt) }

func (a alarms) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].wakeIndex, a[j].wakeIndex = i, j
}

func (a *alarms) Push(x any) {
	t, _ := x.(*tracker)
	t.wakeIndex = len(*a)
	*a = append(*a, t)
}

func (a *alarms) Pop() any {
	last := len(*a) - 1
	t := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	return t
}
