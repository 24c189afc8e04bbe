package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"strings"
)

// maxKeyBytes is the limit of a key, and of an index entry.
const maxKeyBytes = 8 << 10

const checkpointBytes = 24

// encode returns the empty string for the zero checkpoint, which is what an empty store holds.
func (c Checkpoint) encode() []byte {
	if c == (Checkpoint{}) {
		return []byte{}
	}
	data := binary.BigEndian.AppendUint64(make([]byte, 0, checkpointBytes), uint64(c.Stream))
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(data, c.Sequence), c.Commit)
}

func decodeHead(checkpoint, outbox []byte) (Head, error) {
	head := Head{Outbox: append([]byte(nil), outbox...)}
	switch len(checkpoint) {
	case 0:
	case checkpointBytes:
		read := binary.BigEndian.Uint64
		head.Checkpoint = Checkpoint{Stream: int64(read(checkpoint)), Sequence: read(checkpoint[8:]), Commit: read(checkpoint[16:])}
	default:
		return Head{}, errors.New("the stored checkpoint is damaged")
	}
	return head, nil
}

// replayMark is the checkpoint by which a batch that arrives twice is known, or nil if it has no random part.
func (b *Batch) replayMark() []byte {
	if b.Head.Checkpoint.Commit == 0 {
		return nil
	}
	return b.Head.Checkpoint.encode()
}

// check refuses what a back end would fail on halfway.
func (b *Batch) check() error {
	for i := range b.Writes {
		if err := b.Writes[i].Check(); err != nil {
			return err
		}
	}
	return nil
}

// Check says why a store would refuse the write, and with it the whole batch.
func (w *Write) Check() error {
	if w.Table == "" || w.Key == "" || len(w.Key) > maxKeyBytes {
		return fmt.Errorf("write to table %q: want a table, and a key of 1 to %d bytes", w.Table, maxKeyBytes)
	}
	if len(w.Index) > 0 && strings.Contains(w.Key, "\x00") {
		return fmt.Errorf("write to table %s: the key %q of an indexed record has a zero byte", w.Table, w.Key)
	}
	for _, index := range w.Index {
		if len(index) > maxKeyBytes {
			return fmt.Errorf("write to table %s: an index entry of %q is over %d bytes", w.Table, w.Key, maxKeyBytes)
		}
	}
	return nil
}

// appendIndex packs a record's index entries, each behind its length in two bytes.
func appendIndex(packed []byte, index []string) []byte {
	for _, entry := range index {
		packed = append(binary.BigEndian.AppendUint16(packed, uint16(len(entry))), entry...)
	}
	return packed
}

func indexBytes(index []string) int {
	size := 2 * len(index)
	for _, entry := range index {
		size += len(entry)
	}
	return size
}

func unpackIndex(packed []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := packed; len(rest) >= 2; {
			end := min(2+int(binary.BigEndian.Uint16(rest)), len(rest))
			if !yield(rest[2:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}
