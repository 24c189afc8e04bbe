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

// Beside these, the file has a bucket of records for each partition and table.
var (
	metaBucket       = []byte("meta")
	versionKey       = []byte("version")
	checksumKey      = []byte("checksum")
	checkpointBucket = []byte("checkpoints")
	outboxBucket     = []byte("outboxes")
)

func (id tableID) records() []byte { return fmt.Appendf(nil, "%d/%s", id.partition, id.table) }

// boltRecord is the length of the packed index entries in four bytes, those, and the value.
type boltRecord []byte

func newBoltRecord(w *Write) boltRecord {
	if w.Value == nil {
		return nil
	}
	index := slices.Clone(w.Index)
	slices.Sort(index)
	index = slices.Compact(index)
	size := indexBytes(index)
	record := binary.BigEndian.AppendUint32(make([]byte, 0, 4+size+len(w.Value)), uint32(size))
	return append(appendIndex(record, index), w.Value...)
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

// prepare makes a new file ready for use, and gives one of the first release its checksum.
func prepare(tx *bbolt.Tx, sum checksum) error {
	meta, err := tx.CreateBucketIfNotExists(metaBucket)
	if err != nil {
		return err
	}
	return errors.Join(meta.Put(versionKey, []byte(strconv.Itoa(formatVersion))), meta.Put(checksumKey, sum.encode()))
}

func readHeads(tx *bbolt.Tx) (map[int]Head, error) {
	heads, checkpoints := map[int]Head{}, tx.Bucket(checkpointBucket)
	if checkpoints == nil {
		return heads, nil
	}
	return heads, checkpoints.ForEach(func(key, checkpoint []byte) error {
		partition, err := strconv.Atoi(string(key))
		if err == nil {
			heads[partition], err = decodeHead(checkpoint, tx.Bucket(outboxBucket).Get(key))
		}
		return err
	})
}

func (l *layer) write(tx *bbolt.Tx) error {
	meta := tx.Bucket(metaBucket)
	sum := checksum(binary.BigEndian.Uint64(meta.Get(checksumKey)))
	checkpoints, outboxes := map[string][]byte{}, map[string][]byte{}
	for partition, head := range l.heads {
		key := strconv.Itoa(partition)
		checkpoints[key], outboxes[key] = head.Checkpoint.encode(), head.Outbox
	}
	if err := errors.Join(writeBucket(tx, checkpointBucket, checkpoints, &sum), writeBucket(tx, outboxBucket, outboxes, &sum)); err != nil {
		return err
	}
	for id, changes := range l.tables {
		if err := writeBucket(tx, id.records(), changes, &sum); err != nil {
			return err
		}
	}
	return meta.Put(checksumKey, sum.encode())
}

// writeBucket deletes the keys whose value is nil. It inserts in order: bbolt splits pages only at commit,
// so any other order takes quadratic time.
func writeBucket[V ~[]byte](tx *bbolt.Tx, name []byte, changes map[string]V, sum *checksum) error {
	bucket, err := tx.CreateBucketIfNotExists(name)
	if err != nil {
		return err
	}
	for _, text := range slices.Sorted(maps.Keys(changes)) {
		key, value := []byte(text), []byte(changes[text])
		old := bucket.Get(key)
		if (old == nil) == (value == nil) && bytes.Equal(old, value) {
			continue
		}
		if old != nil {
			sum.toggle(name, key, old)
		}
		if value == nil {
			err = bucket.Delete(key)
		} else {
			sum.toggle(name, key, value)
			err = bucket.Put(key, value)
		}
		if err != nil {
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
	members := make([][]string, len(ranges))
	trim := func(i int) {
		if slices.Sort(members[i]); ranges[i].Reverse {
			slices.Reverse(members[i])
		}
		if limit := ranges[i].Limit; limit > 0 {
			members[i] = members[i][:min(limit, len(members[i]))]
		}
	}
	// last is, once a range has its limit, the member past which none is needed.
	last := make([]string, len(ranges))
	err := b.walk(table, ranges, func(i int, member []byte) {
		if last[i] != "" && (string(member) > last[i]) != ranges[i].Reverse {
			return
		}
		if members[i] = append(members[i], string(member)); len(members[i]) == 2*ranges[i].Limit {
			trim(i)
			last[i] = members[i][len(members[i])-1]
		}
	})
	entries := make([][]Entry, len(ranges))
	for i := range ranges {
		trim(i)
		for _, member := range members[i] {
			entries[i] = append(entries[i], entryOf(member))
		}
	}
	return entries, err
}

// Visit implements Reader.
func (b *Bolt) Visit(_ context.Context, table Table, ranges []Range, each func(partition int, e Entry)) error {
	return b.walk(table, ranges, func(i int, member []byte) { each(ranges[i].Partition, entryOf(string(member))) })
}

// Count implements Reader.
func (b *Bolt) Count(_ context.Context, table Table, ranges []Range) ([]int, error) {
	counts := make([]int, len(ranges))
	return counts, b.walk(table, ranges, func(i int, _ []byte) { counts[i]++ })
}

// walk visits the members of each range, in no order, in one pass over the records of its partition.
// The file has no index of its own: a resync would rewrite all its pages at once, and the memory for that
// matters more in a single process than the few milliseconds that a pass over 10,000 pods takes.
func (b *Bolt) walk(table Table, ranges []Range, visit func(i int, member []byte)) error {
	type span struct {
		i         int
		low, high string
	}
	spans := map[int][]span{}
	for i, r := range ranges {
		low, high := r.bounds()
		spans[r.Partition] = append(spans[r.Partition], span{i, low, high})
	}
	return b.viewTable(table, func(tx *bbolt.Tx) error {
		var member []byte
		for partition, wanted := range spans {
			records := tx.Bucket(tableID{partition, table}.records())
			if records == nil {
				continue
			}
			cursor := records.Cursor()
			for key, record := cursor.First(); key != nil; key, record = cursor.Next() {
				packed, _ := boltRecord(record).split()
				for entry := range unpackIndex(packed) {
					member = append(append(append(member[:0], entry...), 0), key...)
					for _, s := range wanted {
						if string(member) >= s.low && (s.high == "" || string(member) < s.high) {
							visit(s.i, member)
						}
					}
				}
			}
		}
		return nil
	})
}
