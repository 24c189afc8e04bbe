package snapshot

import (
	"cmp"
	"maps"
	"slices"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// nameBytes is more than the name of any object has. An owner reference can hold a longer one.
const nameBytes = 256

// Below diagnosisItems the facts that only diagnoses read go whole, since a part of them could mislead.
const diagnosisItems = 64

// Shrink returns an encoded snapshot with as little taken out as makes it fit the limit. It keeps the position, which
// object it is, and the containers that fail. If even that is too large, it returns that all the same.
func Shrink(data []byte, limit int) []byte {
	// Decoding makes a copy that shares nothing with the builder.
	s, err := Decode(data)
	for items := 1024; err == nil && items > 0 && len(data) > limit; items /= 2 {
		budget{items: items, bytes: 64 * items}.trim(s)
		data, err = Encode(s)
	}
	return data
}

// About names the snapshot's object for a log line.
func (s *Snapshot) About() string {
	switch {
	case s.Pod != nil:
		return "Pod " + s.Pod.Namespace + "/" + s.Pod.Name
	case s.Workload != nil:
		return text.Cut(s.Workload.Workload.Kind+" "+s.Workload.Namespace+"/"+s.Workload.Workload.Name, nameBytes)
	case s.Node != nil:
		return "Node " + s.Node.Name
	case s.Event != nil:
		return "an Event in " + s.Event.Namespace
	case s.Log != nil:
		return "a log in " + s.Log.Namespace
	}
	return "a list's end or a tick"
}

// budget is how many items a list may keep, and how many bytes a text.
type budget struct{ items, bytes int }

func (b budget) trim(s *Snapshot) {
	switch {
	case s.Pod != nil:
		b.pod(s.Pod)
	case s.Workload != nil:
		b.workload(s.Workload)
	case s.Node != nil:
		b.labels(s.Node.Labels)
		b.conditions(&s.Node.Ready)
		b.texts(&s.Node.BootID)
		s.Node.Workloads = first(s.Node.Workloads, b.items)
	case s.Event != nil:
		b.chain(&s.Event.Chain)
		cutRef(&s.Event.Object)
		b.texts(&s.Event.Reason, &s.Event.Message, &s.Event.Container)
	case s.Log != nil:
		s.Log.Text, s.Log.Dependency = text.Tail(s.Log.Text, b.items, b.bytes), nil
	case s.Tick != nil:
		b.texts(&s.Tick.Problem)
	case s.Synced != nil:
		b.synced(s.Synced)
	}
}

func (b budget) pod(p *Pod) {
	b.chain(&p.Chain)
	b.texts(&p.Reason, &p.Message, &p.Node.BootID)
	b.conditions(&p.Ready, p.Unscheduled, p.Disruption)
	p.Finalizers, p.ClosedGates = first(p.Finalizers, b.items), first(p.ClosedGates, b.items)
	p.VolumeImages = first(p.VolumeImages, b.items)
	if len(p.Inventory) > b.bytes {
		p.Inventory = nil
	}
	if b.items < diagnosisItems {
		p.Scheduling, p.Supply, p.Node.Fault, p.ConfigChanges = nil, nil, nil, nil
	}
	p.Containers = worst(p.Containers, b.items)
	for i := range p.Containers {
		c := &p.Containers[i]
		b.texts(&c.Image, &c.ResizeKey, &c.MemoryLimit, &c.Liveness, &c.Readiness, &c.Startup)
		c.Ports, c.ClaimMounts = first(c.Ports, b.items), first(c.ClaimMounts, b.items)
		if c.Waiting != nil {
			b.texts(&c.Waiting.Reason, &c.Waiting.Message)
		}
		for _, end := range []*End{c.Ended, c.Previous} {
			if end != nil {
				b.texts(&end.Reason, &end.Message)
				end.Dependency = nil
			}
		}
	}
}

// worst keeps the n containers that are in most trouble, in their order.
func worst(containers []Container, n int) []Container {
	if len(containers) <= n {
		return containers
	}
	ranked := slices.SortedStableFunc(slices.Values(containers), func(a, b Container) int { return b.trouble() - a.trouble() })
	kept := make(map[string]bool, n)
	for _, c := range ranked[:n] {
		kept[c.Name] = true
	}
	return first(slices.DeleteFunc(containers, func(c Container) bool { return !kept[c.Name] }), n)
}

func (c *Container) trouble() (points int) {
	if c.Ended != nil && c.Ended.ExitCode != 0 || c.Previous != nil {
		points += 4
	}
	if c.Waiting != nil && c.Waiting.Message != "" {
		points += 2
	}
	if !c.Ready {
		points++
	}
	return points
}

func (b budget) workload(w *Workload) {
	b.chain(&w.Chain)
	b.conditions(w.CreateFailure, w.PastDeadline)
	w.FailureRules = first(w.FailureRules, b.items)
	if b.items < diagnosisItems {
		w.Admission, w.Services, w.NoService = nil, nil, nil
	}
	if w.FailedRun != nil {
		b.texts(&w.FailedRun.Reason, &w.FailedRun.Message)
	}
	w.Revisions = first(w.Revisions, b.items)
	for i := range w.Revisions {
		r := &w.Revisions[i]
		r.ToCurrent = first(r.ToCurrent, b.items)
		for j := range r.ToCurrent {
			b.texts(&r.ToCurrent[j].Field, &r.ToCurrent[j].From, &r.ToCurrent[j].To)
		}
	}
}

// synced errs on the side of not having looked, so that nothing is taken for deleted that was only out of sight.
func (b budget) synced(s *Synced) {
	s.Unseen = first(s.Unseen, b.items)
	if len(s.Unlisted) > b.items {
		for i := range s.Unlisted {
			s.Unlisted[i].Namespace = ""
		}
		slices.SortFunc(s.Unlisted, func(a, b Unlisted) int { return cmp.Compare(a.Kind, b.Kind) })
		s.Unlisted = slices.Compact(s.Unlisted)
	}
	if b.items == 1 {
		// A part of them would end the incidents of the rest.
		s.Namespaces = nil
	}
}

func (b budget) chain(c *Chain) {
	cutRef(&c.Workload)
	c.Owners = first(c.Owners, b.items)
	for i := range c.Owners {
		cutRef(&c.Owners[i])
	}
	b.labels(c.Labels)
}

// labels drops the longest, and cuts none: people route by the short ones, and a cut value could match another route.
func (b budget) labels(labels map[string]string) {
	left := b.bytes
	for _, key := range slices.SortedFunc(maps.Keys(labels), func(x, y string) int {
		return cmp.Or(len(x)+len(labels[x])-len(y)-len(labels[y]), cmp.Compare(x, y))
	}) {
		if left -= len(key) + len(labels[key]); left < 0 {
			delete(labels, key)
		}
	}
}

func (b budget) conditions(conditions ...*Condition) {
	for _, c := range conditions {
		if c != nil {
			b.texts(&c.Reason, &c.Message)
		}
	}
}

func (b budget) texts(texts ...*string) {
	for _, t := range texts {
		*t = text.Cut(*t, b.bytes)
	}
}

func cutRef(ref *event.Ref) {
	budget{bytes: nameBytes}.texts(&ref.APIVersion, &ref.Kind, &ref.Name, &ref.UID)
}

func first[T any](list []T, n int) []T { return list[:min(len(list), n)] }
