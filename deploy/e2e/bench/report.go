// Package bench measures crashfeed's programs from outside, each figure beside its baseline from the same run.
// It reads /proc, so it needs Linux. Run it with make bench.
package bench

import (
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
	"time"
)

const mebibyte = 1 << 20

// report is a table of figures. A missed target is a result, and fails nothing.
type report struct{ rows []string }

// target is the range in which a figure should lie. The zero value stands for none.
type target struct {
	text      string
	low, high float64
}

func atMost(limit float64) target  { return target{fmt.Sprint("<= ", limit), math.Inf(-1), limit} }
func atLeast(limit float64) target { return target{fmt.Sprint(">= ", limit), limit, math.Inf(1)} }

func (t target) judge(figure float64) string {
	switch {
	case t.text == "":
		return "\t"
	case t.low <= figure && figure <= t.high:
		return t.text + "\tmet"
	}
	return t.text + "\tMISSED"
}

func (r *report) section(format string, args ...any) {
	r.rows = append(r.rows, "", fmt.Sprintf(format, args...), "\tfigure\tbaseline\tratio\ttarget\t")
}

func (r *report) figure(name string, value float64, unit string, want target) {
	r.rows = append(r.rows, fmt.Sprintf("  %s\t%s %s\t\t\t%s", name, number(value), unit, want.judge(value)))
}

// memory judges a process's RSS.
func (r *report) memory(name string, used usage, want target) {
	r.figure(name, used.rss, "MiB ("+number(used.files)+" of files)", want)
}

// ratio judges the value over its baseline.
func (r *report) ratio(name string, value, baseline float64, unit string, want target) {
	ratio := value / baseline
	r.rows = append(r.rows, fmt.Sprintf("  %s\t%s %s\t%s %s\t%.2f\t%s", name, number(value), unit, number(baseline), unit, ratio, want.judge(ratio)))
}

func (r *report) write(to io.Writer) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	for _, row := range r.rows {
		_, _ = fmt.Fprintln(table, row) // Flush reports it.
	}
	return table.Flush()
}

func number(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

// quantile returns the least of the durations that at least that share of them do not exceed.
func quantile(durations []time.Duration, share float64) time.Duration {
	return slices.Sorted(slices.Values(durations))[int(math.Ceil(share*float64(len(durations))))-1]
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func microsecondsEach(d time.Duration, count int) float64 {
	return float64(d) / float64(time.Microsecond) / float64(count)
}
