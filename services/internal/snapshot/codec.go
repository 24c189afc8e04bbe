package snapshot

import (
	"errors"
	"fmt"

	"github.com/crashfeed/crashfeed/services/internal/pack"
)

// Version is the format that Encode writes.
const Version = 1

// magic starts every snapshot, of any version. No UTF-8 text starts with it.
const magic = 0xc1

// ErrNewerFormat marks a snapshot that a later release wrote.
var ErrNewerFormat = errors.New("snapshot has a newer format")

// Encode returns the snapshot as it travels on the bus.
func Encode(s *Snapshot) ([]byte, error) { return pack.Encode(s, magic, Version) }

// Decode reads what Encode wrote, and refuses what the engine could not place.
func Decode(data []byte) (*Snapshot, error) {
	switch {
	case len(data) < 2 || data[0] != magic || data[1] == 0:
		return nil, errors.New("snapshot has no format version")
	case data[1] > Version:
		return nil, fmt.Errorf("%w: %d, and this release reads %d", ErrNewerFormat, data[1], Version)
	}
	s, err := pack.Decode[Snapshot](data[2:])
	if err != nil {
		return nil, fmt.Errorf("decode snapshot: %w", err)
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Snapshot) check() error {
	bodies := 0
	for _, set := range []bool{
		s.Pod != nil, s.Workload != nil, s.Node != nil, s.Event != nil, s.Log != nil,
		s.Tick != nil, s.Synced != nil, s.Silent != nil, s.Unsynced != nil, s.Forget != nil,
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
	case s.Silent == nil && s.Unsynced == nil && (s.N == 0 || s.At.IsZero()):
		return errors.New("snapshot has no position or no time")
	case s.Pod != nil && s.Pod.UID == "":
		return errors.New("pod snapshot has no uid")
	}
	return nil
}
