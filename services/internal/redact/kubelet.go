package redact

// kubeletQuotes are where kubelets and runtimes repeat the command or the query of a probe or a hook.
var kubeletQuotes = newShapeTable(
	newShape(`(?s)Exec lifecycle hook \(\[(?P<secret>.*?)(?:\]\) for Container "|\z)`, "lifecycle hook ("),
	newShape(`(?i)HTTP lifecycle hook \([^?\s]*\?(?P<secret>.*?)\) for Container "`, "lifecycle hook ("),
	newShape(`(?s)failed - error: command '(?P<secret>.*?)(?:' (?:exited with|timed out)|\z)`, "failed - error: command '"),
	newShape(`\bcommand '(?P<secret>.*?)' (?:exited with|timed out)`, "' exited with", "' timed out"),
	newShape(`\bcommand "(?P<secret>(?:[^"\\]|\\.)*)" timed out`, `" timed out`),
	newShape(`\bGet "https?://[^"?\s]*\?(?P<secret>[^"]*)`, `get "http`),
)

// Message is Text for what Kubernetes says of an object, which may quote the whole command of a probe or a hook.
func (r *Redactor) Message(s string) string {
	if !isJSON(s) {
		s = mask(s, kubeletQuotes.find(s, lowerASCII(s)))
	}
	return r.Text(s)
}
