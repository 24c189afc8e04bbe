package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"go.etcd.io/bbolt"
)

// Beside these, the file has a bucket of records and one of index entries for each partition and table.
var (
	metaBucket       = []byte("meta")
	versionKey       = []byte("version")
	checkpointBucket = []byte("checkpoints")
	outboxBucket     = []byte("outboxes")
)

// fillPercent is higher than bbolt's own 0.5, since fewer pages mean less to rewrite and to map.
const fillPercent = 0.8

func (id tableID) records() []byte { return fmt.Appendf(nil, "%d/%s", id.partition, id.table) }
func (id tableID) index() []byte   { return append(id.records(), "/index"...) }

// boltRecord is the length of the packed index entries in four bytes, those, and the value.
type boltRecord []byte

func newBoltRecord(w *Write) boltRecord {
	if w.Value == nil {
		return nil
	}
	size := indexBytes(w.Index)
	record := binary.BigEndian.AppendUint32(make([]byte, 0, 4+size+len(w.Value)), uint32(size))
	return append(appendIndex(record, w.Index), w.Value...)
}

func (r boltRecord) split() (index, value []byte) {
	if len(r) < 4 {
		return nil, nil
	}
	end := min(4+int(binary.BigEndian.Uint32(r)), len(r))
	return r[4:end], r[end:]
}

func (r boltRecord) value() []byte {
	_, value := r.split()
	return value
}

func (b *Bolt) loadHeads(tx *bbolt.Tx) error {
	for _, name := range [][]byte{metaBucket, checkpointBucket, outboxBucket} {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	meta := tx.Bucket(metaBucket)
	if version, err := strconv.Atoi(string(meta.Get(versionKey))); err == nil && version > formatVersion {
		return newerFormat(version)
	}
	if err := meta.Put(versionKey, []byte(strconv.Itoa(formatVersion))); err != nil {
		return err
	}
	return tx.Bucket(checkpointBucket).ForEach(func(key, checkpoint []byte) error {
		partition, err := strconv.Atoi(string(key))
		if err == nil {
			b.heads[partition], err = decodeHead(checkpoint, tx.Bucket(outboxBucket).Get(key))
		}
		return err
	})
}

func (l *layer) write(tx *bbolt.Tx) error {
	for partition, head := range l.heads {
		key := []byte(strconv.Itoa(partition))
		err := errors.Join(tx.Bucket(checkpointBucket).Put(key, head.Checkpoint.encode()), tx.Bucket(outboxBucket).Put(key, head.Outbox))
		if err != nil {
			return err
		}
	}
	for id, changes := range l.tables {
		if err := writeTable(tx, id, changes); err != nil {
			return err
		}
	}
	return nil
}

// writeTable inserts in order: bbolt splits pages only at commit, so any other order takes quadratic time.
func writeTable(tx *bbolt.Tx, id tableID, changes map[string]boltRecord) error {
	records, err := tx.CreateBucketIfNotExists(id.records())
	if err != nil {
		return err
	}
	records.FillPercent = fillPercent
	var added, removed [][]byte
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		key, record := []byte(name), changes[name]
		before := boltRecord(records.Get(key))
		if bytes.Equal(before, record) {
			continue
		}
		had, _ := before.split()
		if has, _ := record.split(); !bytes.Equal(had, has) {
			added, removed = appendMissing(added, has, had, key), appendMissing(removed, had, has, key)
		}
		if record == nil {
			err = records.Delete(key)
		} else {
			err = records.Put(key, record)
		}
		if err != nil {
			return err
		}
	}
	return writeIndex(tx, id, added, removed)
}

// appendMissing appends the members for the entries of packed that other lacks.
func appendMissing(members [][]byte, packed, other, key []byte) [][]byte {
entries:
	for entry := range unpackIndex(packed) {
		for kept := range unpackIndex(other) {
			if bytes.Equal(entry, kept) {
				continue entries
			}
		}
		members = append(members, slices.Concat(entry, []byte{0}, key))
	}
	return members
}

func writeIndex(tx *bbolt.Tx, id tableID, added, removed [][]byte) error {
	if len(added)+len(removed) == 0 {
		return nil
	}
	index, err := tx.CreateBucketIfNotExists(id.index())
	if err != nil {
		return err
	}
	index.FillPercent = fillPercent
	for _, member := range removed {
		if err := index.Delete(member); err != nil {
			return err
		}
	}
	slices.SortFunc(added, bytes.Compare)
	for _, member := range added {
		if err := index.Put(member, []byte{}); err != nil {
			return err
		}
	}
	return nil
}

// Scan implements Writer. It holds no transaction while it visits, so visit may commit.
func (b *Bolt) Scan(ctx context.Context, partition int, table Table, visit func(key string, value []byte) error) error {
	for from := ""; ctx.Err() == nil; {
		var page []Write
		err := b.viewTable(table, func(tx *bbolt.Tx) error {
			if records := tx.Bucket(tableID{partition, table}.records()); records != nil {
				cursor := records.Cursor()
				for key, record := cursor.Seek([]byte(from)); key != nil && len(page) < scanPage; key, record = cursor.Next() {
					page = append(page, Write{Key: string(key), Value: slices.Clone(boltRecord(record).value())})
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		for _, record := range page {
			if err := visit(record.Key, record.Value); err != nil {
				return err
			}
			from = record.Key + "\x00"
		}
		if len(page) < scanPage {
			return nil
		}
	}
	return ctx.Err()
}

// Range implements Reader.
func (b *Bolt) Range(_ context.Context, table Table, ranges []Range) ([][]Entry, error) {
	entries := make([][]Entry, len(ranges))
	return entries, b.viewTable(table, func(tx *bbolt.Tx) error {
		for i, r := range ranges {
			walk(tx, table, r, func(member []byte) bool {
				entries[i] = append(entries[i], entryOf(string(member)))
				return len(entries[i]) != r.Limit
			})
		}
		return nil
	})
}

// Count implements Reader.
func (b *Bolt) Count(_ context.Context, table Table, ranges []Range) ([]int, error) {
	counts := make([]int, len(ranges))
	return counts, b.viewTable(table, func(tx *bbolt.Tx) error {
		for i, r := range ranges {
			walk(tx, table, r, func([]byte) bool {
				counts[i]++
				return true
			})
		}
		return nil
	})
}

func walk(tx *bbolt.Tx, table Table, r Range, visit func(member []byte) bool) {
	index := tx.Bucket(tableID{r.Partition, table}.index())
	if index == nil {
		return
	}
	low, high := r.bounds()
	cursor := index.Cursor()
	var member []byte
	step := cursor.Next
	if r.Reverse {
		step = cursor.Prev
		if beyond, _ := cursor.Seek([]byte(high)); high == "" || beyond == nil {
			member, _ = cursor.Last()
		} else {
			member, _ = cursor.Prev()
		}
	} else {
		member, _ = cursor.Seek([]byte(low))
	}
	for member != nil && string(member) >= low && (high == "" || string(member) < high) && visit(member) {
		member, _ = step()
	}
}
