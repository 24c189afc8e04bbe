package bus

import "sync/atomic"

// Writes returns the counter of a bucket's writes, which whoever writes to it must raise afterwards. It is whole only if
// the server is in this process, where no other program writes: a reader can then tell without a request that nothing has changed.
func (b *Bus) Writes(bucket string) (counter *atomic.Uint64, whole bool) {
	stored, _ := b.writes.LoadOrStore(bucket, new(atomic.Uint64))
	counter, _ = stored.(*atomic.Uint64)
	return counter, b.server != nil
}
