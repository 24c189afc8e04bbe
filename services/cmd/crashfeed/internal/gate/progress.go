package gate

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// quietLimit is the longest that a log goes without a line. Some CI systems end a job that is silent.
const quietLimit = time.Minute

// stateWell is the state of a workload that only waits for the others.
const stateWell = "well"

// Progress is how things stand while the gate waits.
type Progress struct {
	Elapsed time.Duration
	// Problem is set while the API server is away. Workloads is then as it last was.
	Problem   string
	Workloads []WorkloadProgress
}

// WorkloadProgress is one workload's part of that.
type WorkloadProgress struct {
	Name, State string
	// Left is what remains of the soak.
	Left time.Duration
	// Cause and Trouble say what is wrong that may yet mend.
	Cause   event.Cause
	Trouble string
}

func (p WorkloadProgress) line() string {
	line := p.Name + ": " + p.State
	if p.Cause != "" {
		line += ". " + string(p.Cause) + ": " + p.Trouble
	}
	return text.Line(line)
}

func (p Progress) problemLine() string { return "Waiting for the API server: " + text.Line(p.Problem) }

func (p Progress) clock() string {
	return fmt.Sprintf("%d:%02d", int(p.Elapsed.Minutes()), int(p.Elapsed.Seconds())%60)
}

// Display shows progress. A failure to write is not worth losing the verdict for.
type Display interface {
	Show(Progress)
	// Close makes room for the report.
	Close()
}

// NewLog returns a Display that writes a line for each change.
func NewLog(w io.Writer) Display { return &logDisplay{w: inert{Writer: w}, shown: map[string]string{}} }

type logDisplay struct {
	w io.Writer
	// shown holds what was last said of each workload, less the words that can change while nothing else does.
	shown map[string]string
	away  bool
	wrote time.Duration
}

func (d *logDisplay) Show(p Progress) {
	remind := p.Elapsed-d.wrote >= quietLimit
	write := func(line string) {
		d.wrote = p.Elapsed
		_, _ = fmt.Fprintln(d.w, p.clock(), line)
	}
	wasAway := d.away
	switch d.away = p.Problem != ""; {
	case d.away && (!wasAway || remind):
		write(p.problemLine())
		return
	case d.away:
		return
	case wasAway:
		write("The API server is back.")
	}
	for _, w := range p.Workloads {
		if state := w.State + "/" + string(w.Cause); state != d.shown[w.Name] || remind && w.State != stateWell {
			d.shown[w.Name] = state
			write(w.line())
		}
	}
}

func (*logDisplay) Close() {}

// NewLive returns a Display that redraws its lines in place, on a terminal whose size it asks for each time.
func NewLive(w io.Writer, size func() (width, height int)) Display {
	return &liveDisplay{w: w, size: size}
}

type liveDisplay struct {
	w     io.Writer
	size  func() (width, height int)
	drawn string
}

func (d *liveDisplay) Show(p Progress) {
	lines := []string{"Waiting, " + p.clock()}
	if p.Problem != "" {
		lines[0] = p.clock() + " " + p.problemLine()
	}
	for _, w := range p.Workloads {
		line := w.line()
		if w.Left > 0 {
			line += fmt.Sprintf(" (%s left)", w.Left.Round(time.Second))
		}
		if w.Name != "" {
			lines = append(lines, line)
		}
	}
	// A line that wraps, or scrolls off the top, could not be drawn over.
	width, height := d.size()
	if room := max(height-1, 2); len(lines) > room {
		lines = append(lines[:room-1], fmt.Sprintf("and %d more", len(lines)-room+1))
	}
	for i := range lines {
		lines[i] = text.CutRunes(Inert(lines[i]), width-1)
	}
	d.draw(strings.Join(lines, "\n") + "\n")
}

func (d *liveDisplay) Close() { d.draw("") }

func (d *liveDisplay) draw(next string) {
	if next != d.drawn {
		const upAndErase = "\x1b[A\x1b[2K"
		_, _ = io.WriteString(d.w, strings.Repeat(upAndErase, strings.Count(d.drawn, "\n"))+next)
		d.drawn = next
	}
}
