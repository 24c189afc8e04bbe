package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

// usage is what a process has used so far. Memory is resident, in MiB, and includes the program's own pages.
type usage struct {
	cpu       time.Duration
	rss, peak float64
	// files is the part of rss that files back, which is mostly the program itself.
	files float64
}

func usageOf(t testing.TB, p *harness.Process) (u usage) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
	harness.Must(t, err)
	for name, into := range map[string]*float64{"VmRSS:": &u.rss, "VmHWM:": &u.peak, "RssFile:": &u.files} {
		_, rest, _ := strings.Cut(string(status), name)
		_, err := fmt.Sscan(rest, into)
		harness.Must(t, err)
		*into /= 1024
	}
	// These count nanoseconds, where /proc/PID/stat counts hundredths of a second. Go's threads last as long as their process.
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Pid()))
	harness.Must(t, err)
	for _, thread := range threads {
		var ran time.Duration
		if text, err := os.ReadFile(thread); err == nil {
			_, err = fmt.Sscan(string(text), &ran)
			harness.Must(t, err)
		}
		u.cpu += ran
	}
	return u
}

// coreShare watches a process for a while, and returns the percentage of one core that it used.
func coreShare(t testing.TB, p *harness.Process, window time.Duration) float64 {
	t.Helper()
	before, began := usageOf(t, p), time.Now()
	time.Sleep(window)
	return 100 * float64(usageOf(t, p).cpu-before.cpu) / float64(time.Since(began))
}

// awaitRest waits for two seconds in which the process uses under 2% of a core.
func awaitRest(t testing.TB, p *harness.Process) usage {
	t.Helper()
	p.Await("to come to rest", func() error {
		if share := coreShare(t, p, 2*time.Second); share >= 2 {
			return fmt.Errorf("it uses %.0f%% of a core", share)
		}
		return nil
	})
	return usageOf(t, p)
}

// settled waits until a process that has come to rest has let go of its caches too.
func settled(t testing.TB, p *harness.Process) usage {
	t.Helper()
	time.Sleep(15 * time.Second)
	return usageOf(t, p)
}

// poll is for waits that are timed, which harness.Await would make up to a quarter of a second longer.
func poll(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(harness.Patience); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
