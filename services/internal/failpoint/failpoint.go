//go:build !chaos

// Package failpoint lets fault tests kill a program at an exact place. It does nothing unless the program
// is built with the tag chaos. Then CRASHFEED_FAILPOINTS lists "name:n" to die at the n-th Hit of that
// name, or a bare "name" to turn a fault On, separated by commas.
package failpoint

// Hit marks a place where a fault test may kill the process.
func Hit(string) {}

// On reports whether a fault test has turned the named fault on.
func On(string) bool { return false }
