package crashlog

import (
	"strings"
)

// varying matches what differs between two occurrences of one message: pod names, ids, addresses, dates and numbers.
var varying = mustCompile(`[a-z0-9-]+-[bcdfghjklmnpqrstvwxz2456789]{5}\b` +
	`|(?i:\b\w*(?:_id|-id|\bid|uid|(?-i:I[Dd]))"?[=:] ?"?[\w-]+)` +
	`|\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b|\b[0-9a-f]{7,}\b|\[[0-9a-f:]+\]` +
	`|[\w.-]+:\d{2,5}\b|[\w.+-]+@[\w.-]+|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b` +
	`|\w*\d[\w.µ]*`)

var (
	placeholders = mustCompile(`(?:-|::)?#(?:[ :.,/+-]*#)*`)
	quotedValue  = mustCompile(`"[^"]*"|\B'[^']*'`)
)

// generalize keeps of a message what is the same each time.
func generalize(message string) string {
	message = strings.Join(strings.Fields(message[:min(len(message), 4*maxLine)]), " ")
	return placeholders.ReplaceAllLiteralString(varying.ReplaceAllLiteralString(message, "#"), "#")
}

// gist is generalize for a message whose frames are known, where quoted text is most likely the input that set the bug off.
func gist(message string, frames []string) string {
	if len(frames) > 0 {
		message = quotedValue.ReplaceAllLiteralString(message, "#")
	}
	return generalize(message)
}
