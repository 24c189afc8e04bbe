package message

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	separator    = " · "
	maxCommands  = 3
	maxListed    = 10
	maxLineBytes = 1000

	maxOtherParts     = 3
	maxPartLabelBytes = 200
)

// Line renders an event as one line that is safe on a terminal.
func Line(e event.Event) string {
	var line string
	switch {
	case e.Crash != nil:
		line = headline(e.Crash.About, "pod "+e.Crash.Pod) + ": " + e.Crash.Summary
	case e.Incident == nil:
	case e.Type == event.TypeResolved:
		line = resolvedTitle(e.Incident)
	default:
		line = openTitle(e.Incident) + ": " + e.Incident.Summary
		if isDownAgain(e.Incident) {
			line = openTitle(e.Incident) + ": " + downAgainLine(e.Incident) + " " + e.Incident.Summary
		}
	}
	return text.Cut(fmt.Sprintf("%-8s %s", e.Type.Kind(), text.Line(line)), maxLineBytes)
}

// builtIn words the news without a sink's templates.
func builtIn(news News) Message {
	e, remindAt := news.Event, news.RemindAt
	switch {
	case news.Outage != nil:
		return outageMessage(news)
	case e.Crash != nil:
		return crashMessage(e.Crash)
	case e.Type == event.TypeResolved:
		return resolvedMessage(e.Incident)
	}
	m := openMessage(e.Incident)
	switch {
	case e.Incident.Recurring && !news.Escalates:
		m.Title = "Keeps coming back: " + m.Title
	case !remindAt.IsZero():
		m.Title = "Still failing" + after(e.Incident.Began(), remindAt) + ": " + m.Title
	case news.First:
	case news.Escalates && isDownAgain(e.Incident):
		m.Title = "Down again: " + m.Title
	case news.Escalates && e.Type == event.TypeUpdated:
		m.Title = "Still failing, and worse: " + m.Title
	case e.Type == event.TypeUpdated && !e.Incident.RecoveringSince.IsZero():
		m.Title = "Recovering: " + m.Title
	case e.Type == event.TypeUpdated:
		// Where there are no threads, it would read as a second incident.
		m.Title = "Still failing: " + m.Title
	}
	return m
}

func isDownAgain(in *event.Incident) bool { return in.DownAgain > 0 && in.Pods.Ready == 0 }

func downAgainLine(in *event.Incident) string {
	switch {
	case isDownAgain(in):
		return "It has no ready pod again."
	case in.DownAgain > 0:
		return fmt.Sprintf("It has been left with no ready pod again %s during this incident.", count(in.DownAgain, "time", "times"))
	}
	return ""
}

func subject(a event.About) string {
	if a.Workload.Kind == "Node" && a.Namespace == "" {
		return "node " + a.Workload.Name
	}
	return a.Path()
}

func headline(a event.About, details ...string) string {
	return joinSet(separator, append([]string{subject(a) + " " + string(a.Cause), a.Cluster}, details...)...)
}

// Topic is a message with only a title, which names an incident in words that hold until after its end.
func Topic(in *event.Incident) Message {
	return Message{Title: text.Cut(text.Line(headline(in.About)), maxTitleBytes)}
}

func openTitle(in *event.Incident) string {
	about := in.About
	about.Cause = in.LatestCause()
	return headline(about, extent(in), string(in.Severity), reasonOf(in))
}

func extent(in *event.Incident) string {
	switch {
	case len(in.Affected) > 0:
		return count(len(in.Affected), "workload", "workloads")
	case in.Pods.Total > 0 && in.Namespace != "":
		return fmt.Sprintf("%d/%d ready", in.Pods.Ready, in.Pods.Total)
	}
	return ""
}

func openMessage(in *event.Incident) Message {
	m := Message{Title: openTitle(in), Severity: cmp.Or(in.Severity, event.Warning), Log: logLine(in.Evidence)}
	change := in.Evidence.Change
	m.Lines = []string{DiagnosisLine(in.About, in.Diagnosis), downAgainLine(in), why(in), in.Evidence.Hint, changeLine(change, in.Began()), circumstances(in)}
	m.Lines = append(m.Lines, otherParts(in)...)
	m.Lines = append(m.Lines, in.Evidence.AnnotationProblems...)
	if len(in.Affected) > 0 {
		m.Lines = append(m.Lines, "Workloads on it: "+list(in.Affected)+".")
	}
	m.Commands = slices.Clone(in.Evidence.Commands)
	if change != nil && change.OnlyNewRevisionFailing && change.Undo != "" && !slices.Contains(m.Commands, change.Undo) {
		m.Commands = slices.Insert(m.Commands, 0, change.Undo)
	}
	m.Commands = m.Commands[:min(len(m.Commands), maxCommands)]
	return m
}

func why(in *event.Incident) string {
	if in.MissedRestarts > 0 {
		// Nobody knows when those were.
		return joinSet(" ", sentence(in.Summary), allCrashes(in, "so far"))
	}
	if in.CrashCount < 2 || in.OpenedAt.IsZero() {
		return sentence(in.Summary)
	}
	// What is found on a first look, or after a gap, crashed before its incident opened.
	since := in.OpenedAt
	for _, f := range in.Failures {
		if f.Crashed && !f.At.IsZero() && f.At.Before(since) {
			since = f.At
		}
	}
	return joinSet(" ", sentence(in.Summary), allCrashes(in, "since "+since.UTC().Format("Jan 2 15:04 MST")))
}

func allCrashes(in *event.Incident, when string) string {
	s := count(in.AllCrashes(), "crash", "crashes") + " " + when
	if in.MissedRestarts > 0 {
		s += fmt.Sprintf(", %d of them unseen", in.MissedRestarts)
	}
	return s + "."
}

func circumstances(in *event.Incident) string {
	var parts, others []string
	for _, cause := range in.Causes {
		if cause != in.LatestCause() {
			others = append(others, string(cause))
		}
	}
	if len(others) > 0 {
		parts = append(parts, "Also seen: "+list(others)+".")
	}
	if in.CausedBy != nil {
		parts = append(parts, fmt.Sprintf("Caused by the loss of node %s.", in.CausedBy.Name))
	}
	if in.Recurring {
		parts = append(parts, "It keeps coming back, so this incident stays open until that has stopped.")
	} else if in.Flaps > 0 {
		parts = append(parts, fmt.Sprintf("Flapping: %d incidents in a row.", in.Flaps+1))
	}
	if in.Preexisting {
		parts = append(parts, "It was already failing when crashfeed first looked.")
	}
	return strings.Join(parts, " ")
}

// otherParts tells of the pods that have other labels than the leading ones and fail in another way.
func otherParts(in *event.Incident) []string {
	var lines []string
	for _, part := range in.Parts {
		if part.Summary == in.Summary && verdict(in.About, part.Diagnosis) == verdict(in.About, in.Diagnosis) {
			continue
		}
		var own []string
		for _, key := range slices.Sorted(maps.Keys(part.Labels)) {
			if _, shared := in.Labels[key]; !shared {
				own = append(own, key+"="+part.Labels[key])
			}
		}
		which := text.Cut(cmp.Or(list(own), "other labels"), maxPartLabelBytes)
		lines = append(lines, "Pods with "+which+": "+joinSet(" ", DiagnosisLine(in.About, part.Diagnosis), sentence(part.Summary)))
	}
	if rest := len(lines) - maxOtherParts; rest > 0 {
		lines = append(lines[:maxOtherParts], fmt.Sprintf("And pods with %d more sets of labels.", rest))
	}
	return lines
}

func changeLine(c *event.Change, began time.Time) string {
	if c == nil {
		return ""
	}
	line := "Changed in revision " + c.Revision
	if !c.At.IsZero() && !began.Before(c.At) {
		line = fmt.Sprintf("Began %s after revision %s", span(began.Sub(c.At)), c.Revision)
	}
	manyContainers := slices.ContainsFunc(c.Fields, func(f event.FieldChange) bool { return f.Container != c.Fields[0].Container })
	fields := make([]string, len(c.Fields))
	for i, f := range c.Fields {
		fields[i] = f.String()
		if manyContainers && f.Container != "" {
			fields[i] += " (" + f.Container + ")"
		}
	}
	line = joinSet(": ", line, list(fields)) + "."
	if c.OnlyNewRevisionFailing && c.PreviousRevision != "" {
		line += fmt.Sprintf(" Revision %s ran well.", c.PreviousRevision)
	}
	return joinSet(" ", line, c.Advice)
}

func logLine(e event.Evidence) string {
	tail := strings.TrimSpace(e.Log)
	return cmp.Or(e.LogLine, tail[strings.LastIndexByte(tail, '\n')+1:])
}

func resolvedTitle(in *event.Incident) string {
	how := string(cmp.Or(in.Resolution, "resolved"))
	if in.Resolution == event.Unwatched {
		how = "no longer watched"
	}
	outcome := subject(in.About) + " " + how + after(in.Began(), in.ResolvedAt)
	ready := ""
	if in.Resolution == event.Recovered && len(in.Affected) == 0 && in.Pods.Ready > 0 {
		ready = extent(in)
	}
	return joinSet(separator, outcome, in.Cluster, ready, "was "+string(in.LatestCause()))
}

var resolutionLines = map[event.Resolution]string{
	event.Deleted:   "It did not recover: it was removed or scaled to zero.",
	event.Expired:   "It did not recover: it stayed dead until its incident expired.",
	event.Ignored:   "It may still be failing: an ignore rule or annotation now covers it.",
	event.Unwatched: "It may still be failing: crashfeed has stopped watching it.",
}

func resolvedMessage(in *event.Incident) Message {
	was := sentence(in.Summary)
	if in.Diagnosis != nil {
		was = joinSet(" ", "The reason was "+verdict(in.About, in.Diagnosis)+".", was)
	}
	if in.CrashCount > 0 {
		was = joinSet(" ", was, allCrashes(in, "in all"))
	}
	return Message{Title: resolvedTitle(in), Recovered: in.Resolution == event.Recovered, Lines: []string{resolutionLines[in.Resolution], was}}
}

func crashMessage(c *event.Crash) Message {
	facts := []string{"container " + c.Container}
	if c.ExitCode != nil {
		facts = append(facts, fmt.Sprintf("exit code %d", *c.ExitCode))
	}
	facts = append(facts, c.Signal, count(c.RestartCount, "restart", "restarts"))
	if c.MissedRestarts > 0 {
		facts = append(facts, fmt.Sprintf("%d unseen", c.MissedRestarts))
	}
	if c.Node != "" {
		facts = append(facts, "node "+c.Node)
	}
	return Message{
		Title: headline(c.About, "pod "+c.Pod+" crashed"), Severity: cmp.Or(c.Severity, event.Warning),
		Lines: []string{sentence(c.Summary), joinSet(separator, append(facts, c.Image)...)}, Log: c.LogLine,
	}
}

// joinSet joins the parts that are not empty.
func joinSet(with string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), with)
}

func sentence(s string) string {
	if s == "" || strings.ContainsAny(s[len(s)-1:], ".!?") {
		return s
	}
	return s + "."
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

func list(items []string) string {
	if len(items) <= maxListed {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], ", "), len(items)-maxListed)
}

func after(from, to time.Time) string {
	if from.IsZero() || to.Before(from) {
		return ""
	}
	return " after " + span(to.Sub(from))
}

func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return strings.TrimSuffix(fmt.Sprintf("%dh %dm", d/time.Hour, d%time.Hour/time.Minute), " 0m")
	}
	return fmt.Sprintf("%dd", d/day)
}
