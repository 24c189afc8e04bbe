package snapshot

import "slices"

// Annotation is one by which a team tunes its workload, as it was written. The policy says what it means.
type Annotation struct {
	Key   string `json:"key"`
	Value string `json:"value,omitempty"`
	// On is the kind of the object that has it.
	On string `json:"on"`
	// TooLong is true if its value was left out for that reason.
	TooLong bool `json:"tooLong,omitempty"`
}

// Annotations is a read-only list, of the nearest object's first. It is nil if there are none, which is usual and then costs one word.
type Annotations struct {
	List []Annotation `json:"list"`
}

// NewAnnotations returns nil for an empty list.
func NewAnnotations(list []Annotation) *Annotations {
	if len(list) == 0 {
		return nil
	}
	return &Annotations{list}
}

// All returns the list.
func (a *Annotations) All() []Annotation {
	if a == nil {
		return nil
	}
	return a.List
}

// Where returns those that satisfy a test.
func (a *Annotations) Where(keep func(Annotation) bool) *Annotations {
	drop := func(one Annotation) bool { return !keep(one) }
	if !slices.ContainsFunc(a.All(), drop) {
		return a
	}
	return NewAnnotations(slices.DeleteFunc(slices.Clone(a.List), drop))
}

// Equal compares the lists.
func (a *Annotations) Equal(other *Annotations) bool {
	return a == other || slices.Equal(a.All(), other.All())
}
