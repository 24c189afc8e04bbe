package gate

import (
	"fmt"
	"html"
	"io"
	"regexp"
	"strings"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

var (
	// anywhere matches the commands that a CI runner finds in any place of a line: GitHub's ##[error], Azure's ##vso[...] and TeamCity's.
	anywhere = regexp.MustCompile(`#(#\w*\[)`)
	// leading matches GitHub's ::error::, which only counts at the start of a line.
	leading = regexp.MustCompile(`(?m)^([\s\p{Z}]*:):`)
)

// Inert returns s with a space put into whatever a CI runner would take for a command.
func Inert(s string) string {
	return leading.ReplaceAllString(anywhere.ReplaceAllString(s, "# $1"), "$1 :")
}

// inert applies Inert to each write, which must be of whole lines. In JSON it escapes a character, and so changes no value.
type inert struct {
	io.Writer
	json bool
}

func (w inert) Write(data []byte) (int, error) {
	safe := Inert(string(data))
	if w.json {
		safe = anywhere.ReplaceAllString(string(data), `\u0023$1`)
	}
	if _, err := io.WriteString(w.Writer, safe); err != nil {
		return 0, err
	}
	return len(data), nil
}

// GitHub drops a job summary of more than 1 MiB, and cuts an annotation.
const (
	maxSummary    = 512 << 10
	maxDetails    = 32 << 10
	maxAnnotation = 4000
)

var (
	commandData     = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	commandProperty = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
)

// Annotation returns the workflow command that shows an error on a GitHub Actions run.
func Annotation(title, message string) string {
	message = text.Cut(Inert(strings.TrimSpace(text.Block(message))), maxAnnotation)
	return "::error title=" + commandProperty.Replace(Inert(text.Line(title))) + "::" + commandData.Replace(message) + "\n"
}

// Annotations returns one for each workload that did not pass. The tail is left to the log and the summary.
func (r *Report) Annotations() string {
	var all strings.Builder
	for _, result := range r.Workloads {
		if result.Log = ""; result.Verdict.bad() {
			all.WriteString(Annotation(result.name()+" "+result.Verdict.inWords(), result.Reason+"\n"+result.details()))
		}
	}
	return all.String()
}

// Summary returns the report as a GitHub job summary. All that comes from the cluster is escaped inside <pre>, where Markdown is not read.
func (r *Report) Summary() string {
	outcome := "failed"
	if r.Passed {
		outcome = "passed"
	}
	var page strings.Builder
	fmt.Fprintf(&page, "### crashfeed gate %s after %.0f s\n\n", outcome, r.Seconds)
	for _, bad := range []bool{true, false} {
		for _, result := range r.Workloads {
			if page.Len() > maxSummary {
				return page.String() + "The rest is in the log.\n\n"
			}
			if result.Verdict.bad() == bad {
				page.WriteString(preformatted(text.Line(result.Verdict.inWords()+" "+result.name()+": "+result.Reason) + "\n" + result.details()))
			}
		}
	}
	return page.String()
}

// ErrorSummary is the job summary of a gate that could not look.
func ErrorSummary(err error) string {
	return "### crashfeed gate has no verdict\n\n" + preformatted(text.Block(err.Error()))
}

func preformatted(s string) string {
	return "<pre>" + html.EscapeString(text.Cut(strings.TrimSpace(s), maxDetails)) + "</pre>\n\n"
}
