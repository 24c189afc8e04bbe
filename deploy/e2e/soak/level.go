// Package soak runs the four services on a cluster that keeps changing and stays the same size, and checks that what they
// hold levels off. Run it with make soak.
package soak

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// gauge is something that must level off.
type gauge struct {
	name, unit string
	// slack is the growth that passes for noise, besides noiseShare.
	slack float64
}

const noiseShare = 0.05

// sample is every gauge at one moment.
type sample map[gauge]float64

// trend compares a gauge in the first third of the samples with the last. Each is taken at its lowest, where a heap has
// just been collected and no request is under way.
type trend struct {
	gauge
	early, late, allowed float64
}

func (t trend) grows() bool { return t.late > t.allowed }

// trends needs three samples. A gauge that a sample lacks, such as a bucket that is made later, counts as 0 there.
func trends(samples []sample) []trend {
	third := len(samples) / 3
	early, late := samples[:third], samples[len(samples)-third:]
	var all []trend
	for g := range maps.Keys(late[third-1]) {
		from := lowest(early, g)
		all = append(all, trend{g, from, lowest(late, g), from*(1+noiseShare) + g.slack})
	}
	slices.SortFunc(all, func(a, b trend) int { return strings.Compare(a.name, b.name) })
	return all
}

func lowest(samples []sample, g gauge) float64 {
	low := samples[0][g]
	for _, s := range samples {
		low = min(low, s[g])
	}
	return low
}

func writeTrends(to io.Writer, all []trend) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\tearly\tlate\tallowed\t\t") // Flush reports it.
	for _, t := range all {
		verdict := "level"
		if t.grows() {
			verdict = "GROWS"
		}
		_, _ = fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%.0f\t%s\t%s\n", t.name, t.early, t.late, t.allowed, t.unit, verdict)
	}
	return table.Flush()
}
