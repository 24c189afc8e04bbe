package await

// Wake leaves a signal for whoever receives from c, unless one waits there already. It never blocks.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Changes wakes all who wait for something to change. The lock that guards that thing must guard this too.
// The zero value is ready for use, and costs nothing while nobody waits.
type Changes struct{ next chan struct{} }

// Next returns a channel that is closed at the next Announce.
func (c *Changes) Next() <-chan struct{} {
	if c.next == nil {
		c.next = make(chan struct{})
	}
	return c.next
}

// Announce wakes those who have called Next.
func (c *Changes) Announce() {
	if c.next != nil {
		close(c.next)
		c.next = nil
	}
}
