// Package instant picks between two times, either of which may be unset.
package instant

import "time"

// Earliest passes over a zero time, which stands for never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Latest is zero only if both are.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
