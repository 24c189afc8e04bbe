package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Version is the format that Encode writes.
const Version = 1

// ErrNewerFormat marks a snapshot that a later release wrote.
var ErrNewerFormat = errors.New("snapshot has a newer format")

type versioned struct {
	Version int `json:"v"`
	*Snapshot
}

// Encode returns the snapshot as it travels on the bus.
func Encode(s *Snapshot) ([]byte, error) {
	return json.Marshal(versioned{Version, s})
}

// Decode reads what Encode wrote, and refuses what the engine could not place.
func Decode(data []byte) (*Snapshot, error) {
	v := versioned{Snapshot: new(Snapshot)}
	err := json.Unmarshal(data, &v)
	switch {
	case v.Version > Version:
		return nil, fmt.Errorf("%w: %d, and this release reads %d", ErrNewerFormat, v.Version, Version)
	case err != nil:
		return nil, fmt.Errorf("decode snapshot: %w", err)
	case v.Version < 1:
		return nil, errors.New("snapshot has no format version")
	}
	if err := v.check(); err != nil {
		return nil, err
	}
	return v.Snapshot, nil
}

func (s *Snapshot) check() error {
	bodies := 0
	for _, set := range []bool{
		s.Pod != nil, s.Workload != nil, s.Node != nil, s.Event != nil, s.Log != nil,
		s.Tick != nil, s.Synced != nil, s.Silent != nil, s.Forget != nil,
	} {
		if set {
			bodies++
		}
	}
	switch {
	case bodies != 1:
		return fmt.Errorf("snapshot has %d bodies, want 1", bodies)
	case s.Cluster == "":
		return errors.New("snapshot names no cluster")
	case s.Forget != nil:
		return nil
	case s.Source == "":
		return errors.New("snapshot names no source")
	case s.Silent == nil && (s.N == 0 || s.At.IsZero()):
		return errors.New("snapshot has no position or no time")
	case s.Pod != nil && s.Pod.UID == "":
		return errors.New("pod snapshot has no uid")
	}
	return nil
}
