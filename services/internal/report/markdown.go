package report

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// Markdown writes the whole report, with its tables as GitHub has them.
func Markdown(r client.Report, zone *time.Location) []byte {
	d := LayOut(r, zone)
	var out bytes.Buffer
	fmt.Fprintf(&out, "# %s\n\n%s\n\n", d.Title, strings.Join(d.Remarks, " "))
	for _, fact := range d.Totals {
		fmt.Fprintf(&out, "- **%s:** %s\n", fact.Name, fact.Value)
	}
	for _, t := range d.Tables {
		fmt.Fprintf(&out, "\n## %s\n\n", escapeMarkdown(t.Title))
		writeRow(&out, t.Columns)
		out.WriteString(strings.Repeat("|---", len(t.Columns)) + "|\n")
		for _, row := range t.Rows {
			writeRow(&out, row)
		}
	}
	return out.Bytes()
}

func writeRow(out *bytes.Buffer, cells []string) {
	for _, cell := range cells {
		out.WriteString("| " + escapeMarkdown(cell) + " ")
	}
	out.WriteString("|\n")
}

// escapeMarkdown keeps text from becoming markup, HTML, a link or a mention.
func escapeMarkdown(s string) string {
	var out strings.Builder
	for _, r := range text.Line(s) {
		switch {
		case r == '<':
			out.WriteString("&lt;") // Not every renderer lets a backslash escape it.
		case r == '>':
			out.WriteString("&gt;")
		case r == '@', r == '#':
			// Mentions and references are looked for once the escapes are gone, so a word joiner has to break them up.
			out.WriteString(string(r) + "&#8288;")
		case strings.ContainsRune("\\`*_{}[]()!|~&$:.", r):
			out.WriteString(`\` + string(r))
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}
