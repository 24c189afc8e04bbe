//go:build chaos

package failpoint

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
)

// hitsLeft is read before main starts, so that a misspelt count fails the test that set it.
var hitsLeft = parse(os.Getenv("CRASHFEED_FAILPOINTS"))

func parse(list string) map[string]*atomic.Int64 {
	points := map[string]*atomic.Int64{}
	for point := range strings.SplitSeq(list, ",") {
		name, count, counted := strings.Cut(strings.TrimSpace(point), ":")
		n, err := strconv.ParseInt(count, 10, 64)
		if !counted {
			n = 1
		} else if err != nil || n < 1 {
			panic(fmt.Sprintf("CRASHFEED_FAILPOINTS: want name or name:n, got %q", point))
		}
		points[name] = new(atomic.Int64)
		points[name].Store(n)
	}
	return points
}

// Hit kills the process at the hit that CRASHFEED_FAILPOINTS names.
func Hit(name string) {
	if left := hitsLeft[name]; left == nil || left.Add(-1) > 0 {
		return
	}
	fmt.Fprintln(os.Stderr, "failpoint", name)
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = self.Kill()
	}
	if err != nil {
		panic(err)
	}
	select {} // The signal is on its way, and nothing past this place may run.
}

// On reports whether CRASHFEED_FAILPOINTS names the fault.
func On(name string) bool { return hitsLeft[name] != nil }
