// Package report words a report once, for the terminal, Markdown and CSV, in the api and the command line alike.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/crashfeed/crashfeed/pkg/client"
)

const (
	none   = "<none>"
	minute = "2006-01-02 15:04 MST"
)

// Document is a report laid out for people. Its text comes from clusters, so whoever writes it must escape it.
type Document struct {
	Title string
	// Remarks says where the data begins, and what the report lacks.
	Remarks []string
	Totals  []Fact
	// Tables holds those that have rows.
	Tables []Table
}

// Fact is a named value.
type Fact struct{ Name, Value string }

// Table has a cell in each row for each of its columns.
type Table struct {
	Title   string
	Columns []string
	Rows    [][]string
}

// LayOut gives its times in that zone.
func LayOut(r client.Report, zone *time.Location) Document {
	total := r.Total
	d := Document{
		Title:   fmt.Sprintf("Incidents opened from %s to %s", r.Since.In(zone).Format(minute), r.Until.In(zone).Format(minute)),
		Remarks: Remarks(r, zone),
		Totals: []Fact{
			{"Incidents", fmt.Sprintf("%d (%d critical, %d still open)", total.Incidents, total.Critical, total.Open)},
			{"Crashes", strconv.Itoa(total.Crashes)},
			{"Time to acknowledge", spread(total.TimeToAcknowledge, total.Acknowledged, "acknowledged")},
			{"Time to recover", spread(total.TimeToRecover, total.Recovered, "recovered")},
			{"Pages saved by grouping", strconv.Itoa(total.PagesSaved)},
		},
		Tables: []Table{groupTable("By "+string(r.By), r.By, r.Groups)},
	}
	if r.By != client.ByWorkload {
		d.Tables = append(d.Tables, groupTable("Noisiest workloads", client.ByWorkload, r.Noisiest))
	}
	d.Tables = slices.DeleteFunc(append(d.Tables, bugTable(r.Recurring, zone)), func(t Table) bool { return len(t.Rows) == 0 })
	return d
}

// Remarks says where the data begins, and what the report lacks.
func Remarks(r client.Report, zone *time.Location) []string {
	remarks := []string{"History begins at " + r.Begins.In(zone).Format(minute) + "."}
	if r.Begins.After(r.Since) {
		remarks[0] += " Earlier incidents may be missing."
	}
	if r.CatchingUp {
		remarks = append(remarks, "Some events have yet to be summarized, so the figures may be too low.")
	}
	if r.OmittedGroups > 0 {
		remarks = append(remarks, fmt.Sprintf("Showing %d of %d groups. The totals count them all.", len(r.Groups), len(r.Groups)+r.OmittedGroups))
	}
	return remarks
}

// Duration is written as kubectl writes an age.
func Duration(seconds int) string {
	return duration.HumanDuration(time.Duration(seconds) * time.Second)
}

func spread(d *client.Durations, count int, verb string) string {
	if d == nil {
		return "none " + verb
	}
	return fmt.Sprintf("median %s, mean %s, 90%% within %s (%d %s)", Duration(d.MedianSeconds), Duration(d.MeanSeconds), Duration(d.P90Seconds), count, verb)
}

func median(d *client.Durations) string {
	if d == nil {
		return "-"
	}
	return Duration(d.MedianSeconds)
}

func groupTable(title string, by client.ReportBy, groups []client.ReportGroup) Table {
	t := Table{Title: title, Columns: []string{
		strings.ToUpper(string(by[:min(len(by), 1)])) + string(by[min(len(by), 1):]),
		"Incidents", "Critical", "Open", "Crashes", "Acked", "Median to ack", "Median to recover", "Pages saved",
	}}
	manyClusters := slices.ContainsFunc(groups, func(g client.ReportGroup) bool { return workloadOf(g).Cluster != workloadOf(groups[0]).Cluster })
	for _, g := range groups {
		name := cmp.Or(g.Name, none)
		if g.Workload != nil {
			name = workloadName(*g.Workload, manyClusters)
		}
		t.Rows = append(t.Rows, []string{
			name, strconv.Itoa(g.Incidents), strconv.Itoa(g.Critical), strconv.Itoa(g.Open), strconv.Itoa(g.Crashes),
			strconv.Itoa(g.Acknowledged), median(g.TimeToAcknowledge), median(g.TimeToRecover), strconv.Itoa(g.PagesSaved),
		})
	}
	return t
}

// workloadOf is zero for a group that is none.
func workloadOf(g client.ReportGroup) client.WorkloadName {
	return *cmp.Or(g.Workload, &client.WorkloadName{})
}

func workloadName(w client.WorkloadName, withCluster bool) string {
	if withCluster {
		return w.Kind + " " + w.Path() + " in " + w.Cluster
	}
	return w.Kind + " " + w.Path()
}

func bugTable(bugs []client.RecurringBug, zone *time.Location) Table {
	t := Table{Title: "Recurring fingerprints", Columns: []string{"Fingerprint", "Incidents", "Workloads", "First seen", "Last seen", "Last in", "Why"}}
	manyClusters := slices.ContainsFunc(bugs, func(b client.RecurringBug) bool { return b.Last.Workload.Cluster != bugs[0].Last.Workload.Cluster })
	for _, b := range bugs {
		t.Rows = append(t.Rows, []string{
			b.Fingerprint, strconv.Itoa(b.Incidents), strconv.Itoa(b.Workloads),
			b.FirstSeen.In(zone).Format(time.DateOnly), b.Last.OpenedAt.In(zone).Format(time.DateOnly),
			workloadName(b.Last.Workload, manyClusters), cmp.Or(string(b.Last.Reason), string(b.Last.Cause)),
		})
	}
	return t
}
