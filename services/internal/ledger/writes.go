package ledger

// Writes is how often a bucket had been written at some moment. Its zero value means that this is not known.
type Writes struct {
	count uint64
	known bool
}

// NoneSince reports whether it is sure that no write was accepted between an earlier moment and this one.
func (w Writes) NoneSince(earlier Writes) bool { return w.known && w == earlier }

// Writes asks no server. It knows the answer only where NATS is in this process.
func (l *Ledger) Writes() (silences, acks Writes) {
	return l.silences.writesSoFar(), l.acks.bucket.writesSoFar()
}

func (b *Bucket[T]) writesSoFar() Writes { return Writes{b.writes.Load(), b.countsAll} }
