package route

import (
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/sink"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

var (
	// PageKind is what the bucket TOLD holds.
	PageKind   = record.Kind[Page]{Name: "told", Version: 2, Migrate: pageOfOne}
	toldV1Kind = record.Kind[toldV1]{Name: "told", Version: 1}
)

// toldV1 is what the first release stored for one incident at one sink.
type toldV1 struct {
	Key          string         `json:"key"`
	Partition    int            `json:"partition"`
	Seq          uint64         `json:"seq"`
	Stream       time.Time      `json:"stream"`
	Version      int            `json:"version"`
	Sent         int            `json:"sent"`
	Dead         int            `json:"dead"`
	Unsure       bool           `json:"unsure"`
	Crashes      []string       `json:"crashes"`
	Latest       *event.Event   `json:"latest"`
	Since        time.Time      `json:"since"`
	Baseline     event.Severity `json:"baseline"`
	Channel      string         `json:"channel"`
	Handle       sink.Handle    `json:"handle"`
	SentAt       time.Time      `json:"sentAt"`
	FailingSince time.Time      `json:"failingSince"`
	DiedAt       time.Time      `json:"diedAt"`
	ClosedAt     time.Time      `json:"closedAt"`
}

// pageOfOne keeps the key, so the page's next write replaces the old record.
func pageOfOne(data []byte) (*Page, error) {
	old, err := toldV1Kind.Decode(data)
	if err != nil {
		return nil, err
	}
	return &Page{
		Key: old.Key, Partition: old.Partition, Channel: old.Channel, Handle: old.Handle, SentAt: old.SentAt, FailingSince: old.FailingSince,
		Members: []Member{{
			ID: old.Key, Seq: old.Seq, Stream: old.Stream, Version: old.Version, Sent: old.Sent, Dead: old.Dead, Unsure: old.Unsure,
			Crashes: old.Crashes, Latest: old.Latest, Since: old.Since, Baseline: old.Baseline, DiedAt: old.DiedAt, ClosedAt: old.ClosedAt,
		}},
	}, nil
}
