package record

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/crashfeed/crashfeed/services/internal/pack"
)

// ErrNewerFormat marks a record that a later release wrote.
var ErrNewerFormat = errors.New("record has a newer format")

// Kind is one kind of stored record, such as a silence. Each has its own version, so that one can change without the others.
// A test must pin its field names with recordtest.Pin.
type Kind[T any] struct {
	Name string
	// Version is the format that Encode writes. Raise it when the release before would misread that.
	Version byte
	// Packed chooses package pack over JSON, for what is written so often that speed matters more than being legible.
	Packed bool
	// Migrate reads the versions before this one. Without it they are read as this one is.
	Migrate func(data []byte) (*T, error)
}

// packed follows the version where no JSON does.
const packed = 0

// Encode returns a value as it is stored: the version in one byte, then the fields.
func (k Kind[T]) Encode(value *T) ([]byte, error) {
	if k.Packed {
		return pack.Encode(value, k.Version, packed)
	}
	return k.Append(nil, value)
}

// Append adds to out what Encode returns.
func (k Kind[T]) Append(out []byte, value *T) ([]byte, error) {
	if k.Packed {
		return pack.Append(append(out, k.Version, packed), value)
	}
	body, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", k.Name, err)
	}
	return append(append(out, k.Version), body...), nil
}

// Decode reads what Encode wrote, in this release or an earlier one.
func (k Kind[T]) Decode(data []byte) (value *T, err error) {
	switch {
	case len(data) == 0 || data[0] == 0:
		return nil, fmt.Errorf("%s has no format version", k.Name)
	case data[0] > k.Version:
		return nil, fmt.Errorf("%w: %s %d, and this release reads %d", ErrNewerFormat, k.Name, data[0], k.Version)
	case data[0] < k.Version && k.Migrate != nil:
		return k.Migrate(data)
	case len(data) > 1 && data[1] == packed:
		value, err = pack.Decode[T](data[2:])
	default:
		value = new(T)
		err = json.Unmarshal(data[1:], value)
	}
	if err != nil {
		return nil, fmt.Errorf("decode %s: %w", k.Name, err)
	}
	return value, nil
}
