// Package render writes a command's results in kubectl's formats. Whatever text it is given reaches a terminal as text.
package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

// Format is the value of --output.
type Format string

// The formats.
const (
	Table Format = "table"
	Wide  Format = "wide"
	JSON  Format = "json"
	YAML  Format = "yaml"
)

var formats = []string{string(Table), string(Wide), string(JSON), string(YAML)}

// Flag adds -o to a command.
func Flag(cmd *cobra.Command) *Format {
	format := Table
	cmd.Flags().VarP(&format, "output", "o", "one of "+strings.Join(formats, ", "))
	Complete(cmd, "output", formats...)
	return &format
}

// Complete has the shell offer a flag's values. It panics if the command has no such flag.
func Complete[S ~string](cmd *cobra.Command, flag string, values ...S) {
	var words []string
	for _, value := range values {
		words = append(words, string(value))
	}
	if err := cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)); err != nil {
		panic(err)
	}
}

func (f *Format) String() string { return string(*f) }

// Type names the value in --help.
func (*Format) Type() string { return "format" }

// Set implements pflag.Value.
func (f *Format) Set(value string) error {
	if !slices.Contains(formats, value) {
		return fmt.Errorf("want one of %s", strings.Join(formats, ", "))
	}
	*f = Format(value)
	return nil
}

// Colour is a terminal's code for one. The zero value leaves text as it is.
type Colour string

// The colours.
const (
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
	Bold   Colour = "1"
)

// Printer lays out text for a person. It gathers what it is given, and Print writes that at once.
type Printer struct {
	// Wide is true for -o wide.
	Wide   bool
	colour bool
	buffer bytes.Buffer
}

// Print writes value as JSON or YAML, or else what forPeople lays out.
func Print[T any](w io.Writer, format Format, value T, forPeople func(*Printer)) error {
	if format == Table || format == Wide {
		p := Printer{Wide: format == Wide, colour: wantsColour(w)}
		forPeople(&p)
		_, err := p.buffer.WriteTo(w)
		return err
	}
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	encoded = append(escapeInvisible(encoded), '\n')
	if format == YAML {
		if encoded, err = yaml.JSONToYAML(encoded); err != nil {
			return err
		}
		encoded = escapeInvisible(encoded) // The YAML encoder puts the direction marks back.
	}
	_, err = w.Write(encoded)
	return err
}

// PrintNext is Print for one value of many: a line of JSON, or a YAML document.
func PrintNext[T any](w io.Writer, format Format, value T, forPeople func(*Printer)) error {
	switch format {
	case JSON:
		encoded, err := json.Marshal(value)
		if err == nil {
			_, err = w.Write(append(escapeInvisible(encoded), '\n'))
		}
		return err
	case YAML:
		if _, err := io.WriteString(w, "---\n"); err != nil {
			return err
		}
	case Table, Wide:
	}
	return Print(w, format, value, forPeople)
}

// escapeInvisible covers the control characters that JSON allows in a string but a terminal would obey.
func escapeInvisible(encoded []byte) []byte {
	escaped := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r > '~' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}

// IsTerminal reports whether w is one that obeys control sequences.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" //nolint:gosec // A descriptor fits.
}

// TerminalSize is that of standard error, or the usual one if it has none.
func TerminalSize() (width, height int) {
	width, height, _ = term.GetSize(int(os.Stderr.Fd())) //nolint:gosec // A descriptor fits.
	return cmp.Or(max(width, 0), 80), cmp.Or(max(height, 0), 24)
}

func wantsColour(w io.Writer) bool { return IsTerminal(w) && os.Getenv("NO_COLOR") == "" }

func (p *Printer) paint(s string, colour Colour) {
	if p.colour && colour != "" {
		s = "\x1b[" + string(colour) + "m" + s + "\x1b[0m"
	}
	p.buffer.WriteString(s)
}

// Line writes cells on one line, a space apart.
func (p *Printer) Line(cells ...Cell) {
	for i, cell := range cells {
		if i > 0 {
			p.buffer.WriteByte(' ')
		}
		p.paint(text.Line(cell.Text), cell.Colour)
	}
	p.buffer.WriteByte('\n')
}

// Heading starts a section.
func (p *Printer) Heading(title string) {
	if p.buffer.Len() > 0 {
		p.buffer.WriteByte('\n')
	}
	p.Line(Cell{title, Bold})
}

// Block writes text of several lines, each indented so that none can pass for ours.
func (p *Printer) Block(s string) {
	for line := range strings.Lines(text.Block(s)) {
		p.buffer.WriteString(indent + strings.TrimSuffix(line, "\n") + "\n")
	}
}

// Age is kubectl's AGE column.
func Age(t time.Time) string {
	if t.IsZero() {
		return "<unknown>"
	}
	return duration.HumanDuration(max(time.Since(t), 0))
}

// Time is t to the second, in the local zone.
func Time(t time.Time) string { return t.Local().Format(time.DateTime) }

// OrNone is kubectl's word for an empty column.
func OrNone(s string) string { return cmp.Or(s, "<none>") }
