// Package record holds the views that the classifier stores for the api, and the codec of every stored record.
package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/pack"
)

// Version is the format that Encode writes.
const Version = 1

// ErrNewerFormat marks a record that a later release wrote.
var ErrNewerFormat = errors.New("record has a newer format")

// Source is one source as one partition sees it. It is stored in store.Sources under "cluster/source".
type Source struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	// Now is the stream time, and Alive when the source's watches last proved alive.
	Now   time.Time `json:"now,omitzero"`
	Alive time.Time `json:"alive,omitzero"`
	// Synced is false between a gap and the next full list, when timers stand still.
	Synced bool `json:"synced"`
	// Blind is true while a MonitorBlind incident is open, in the one partition that reports it.
	Blind  bool     `json:"blind,omitempty"`
	Unseen []string `json:"unseen,omitempty"`
	// Problem is the watcher's reason for having no working watch, if it gave one.
	Problem string `json:"problem,omitempty"`
}

// Verdicts says what the engine lately made of one workload, silence included. It is stored in store.Verdicts
// with the index entry VerdictsPrefix + its key; a workload to which nothing has happened has none.
// (An open incident, with its current counts, is an event.Incident in store.Incidents under its id.)
type Verdicts struct {
	Cluster   string    `json:"cluster"`
	Namespace string    `json:"namespace,omitempty"`
	Workload  event.Ref `json:"workload"`
	// Recent holds the latest decisions, oldest first.
	Recent []Verdict `json:"recent"`
}

// Verdict is one thing seen and the rule that judged it. Cause is empty when it was no failure, or none yet.
type Verdict struct {
	At        time.Time   `json:"at"`
	Pod       string      `json:"pod,omitempty"`
	Container string      `json:"container,omitempty"`
	Seen      string      `json:"seen"`
	Rule      string      `json:"rule"`
	Cause     event.Cause `json:"cause,omitempty"`
}

// VerdictsPrefix starts the index entries of the workloads with that name, in any cluster and of any kind.
func VerdictsPrefix(namespace, workload string) string { return namespace + "/" + workload + "/" }

// Encode returns a value as it is stored: the format version in one byte, then JSON.
func Encode[T any](value *T) ([]byte, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encode record: %w", err)
	}
	return append([]byte{Version}, body...), nil
}

// packed follows the version where no JSON does.
const packed = 0

// Pack is Encode for what is written so often that speed matters more than being legible.
func Pack[T any](value *T) ([]byte, error) { return pack.Encode(value, Version, packed) }

// Decode reads what Encode or Pack wrote.
func Decode[T any](data []byte) (*T, error) {
	switch {
	case len(data) == 0 || data[0] == 0:
		return nil, errors.New("record has no format version")
	case data[0] > Version:
		return nil, fmt.Errorf("%w: %d, and this release reads %d", ErrNewerFormat, data[0], Version)
	}
	var value *T
	var err error
	if len(data) > 1 && data[1] == packed {
		value, err = pack.Decode[T](data[2:])
	} else {
		value = new(T)
		err = json.Unmarshal(data[1:], value)
	}
	if err != nil {
		return nil, fmt.Errorf("decode record: %w", err)
	}
	return value, nil
}
