package text

import "unique"

// Shared returns s in memory that it shares with equal texts that have come here since the last garbage collection.
// A log passes through each sink's lane within moments, and each may keep it while its incident is open.
func Shared(s string) string { return unique.Make(s).Value() }
