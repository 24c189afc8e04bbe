package gate

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// Verdict is how one workload's rollout ended.
type Verdict string

// The verdicts.
const (
	Passed     Verdict = "passed"
	Failed     Verdict = "failed"
	Paused     Verdict = "paused"
	Superseded Verdict = "superseded"
	TimedOut   Verdict = "timedOut"
	// Unfinished is for a workload that was still under way when another ended the wait.
	Unfinished Verdict = "unfinished"
)

func (v Verdict) bad() bool { return v != Passed && v != Unfinished }

func (v Verdict) inWords() string {
	if v == TimedOut {
		return "timed out"
	}
	return string(v)
}

// Report is the gate's answer.
type Report struct {
	Passed bool `json:"passed"`
	// Seconds is how long it watched.
	Seconds   float64  `json:"seconds"`
	Workloads []Result `json:"workloads"`
}

// Result is the verdict on one workload.
type Result struct {
	Namespace string    `json:"namespace"`
	Workload  event.Ref `json:"workload"`
	Verdict   Verdict   `json:"verdict"`
	// Reason is the ground for the verdict, in a sentence. All that follows is the engine's account of a failure, as in scan.
	Reason    string           `json:"reason"`
	Cause     event.Cause      `json:"cause,omitempty"`
	Summary   string           `json:"summary,omitempty"`
	Pod       string           `json:"pod,omitempty"`
	Container string           `json:"container,omitempty"`
	Diagnosis *event.Diagnosis `json:"diagnosis,omitempty"`
	Hint      string           `json:"hint,omitempty"`
	LogLine   string           `json:"logLine,omitempty"`
	Log       string           `json:"log,omitempty"`
	Change    *event.Change    `json:"change,omitempty"`
	Commands  []string         `json:"commands,omitempty"`
}

func nameOf(namespace string, ref event.Ref) string {
	return ref.Kind + " " + namespace + "/" + ref.Name
}

func (r *Result) name() string { return nameOf(r.Namespace, r.Workload) }

// details words a failure for every medium. Each line starts with a word or mark of ours, never with text from a pod.
func (r *Result) details() string {
	var lines strings.Builder
	add := func(label, value string) {
		if value = text.Line(value); value != "" {
			fmt.Fprintf(&lines, "%-8s %s\n", label+":", value)
		}
	}
	if r.Cause != "" {
		add("What", string(r.Cause)+": "+r.Summary)
	}
	if d := r.Diagnosis; d != nil {
		add("Why", string(d.Reason)+": "+d.Summary)
	} else {
		add("Hint", r.Hint)
	}
	add("Log", r.LogLine)
	commands := r.Commands
	if c := r.Change; c != nil {
		add("Change", "revision "+c.PreviousRevision+" → "+c.Revision)
		for _, field := range c.Fields {
			if field.Container == "" {
				add("Change", field.String())
			} else {
				add("Change", field.String()+" ("+field.Container+")")
			}
		}
		add("Undo", cmp.Or(c.Undo, c.Advice))
		commands = slices.DeleteFunc(slices.Clone(commands), func(command string) bool { return command == c.Undo })
	}
	for _, command := range commands {
		add("Next", command)
	}
	if r.Log != "" {
		add("Tail", "the end of the log of container "+r.Container)
		for line := range strings.Lines(text.Block(r.Log)) {
			lines.WriteString("| " + strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return lines.String()
}

// Print writes the report, with its failures last, where the reader of a CI log looks first.
func (r *Report) Print(w io.Writer, format render.Format) error {
	// A runner reads a terminal too, as under docker run -t. People's output is made inert by the piece, so that it keeps its colours.
	out := w
	if format == render.JSON || format == render.YAML {
		out = inert{w, format == render.JSON}
	}
	return render.Print(out, format, r, func(p *render.Printer) {
		for _, bad := range []bool{false, true} {
			for _, result := range r.Workloads {
				if result.Verdict.bad() != bad {
					continue
				}
				colour := render.Red
				switch result.Verdict {
				case Passed:
					colour = render.Green
				case Unfinished:
					colour = render.Yellow
				default:
				}
				p.Line(render.Cell{Text: result.Verdict.inWords(), Colour: colour}, render.Cell{Text: result.name() + ":", Colour: render.Bold}, render.Cell{Text: Inert(text.Line(result.Reason))})
				p.Block(Inert(result.details()))
			}
		}
	})
}
