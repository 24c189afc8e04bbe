package policy

import (
	"strings"
	"testing"
)

func TestAPolicyThatWouldCostTooMuchIsRefused(t *testing.T) {
	const tooMuch = "the patterns up to here come to more than 50000 characters"
	for source, want := range map[string]string{
		"redact:\n" + strings.Repeat("- '[a-z]{1000}'\n", 1500):                            "p:52: redact: " + tooMuch,
		"redact:\n- &p 'a{1000}'\n" + strings.Repeat("- *p\n", 1500):                       "p:52: redact: " + tooMuch,
		"rules:\n" + strings.Repeat("- {cause: A, match: {message: '(ab){500}'}}\n", 1500): "message: " + tooMuch,
		"redact: (?i)" + strings.Repeat(`[B-\x{1E942}]`, 300):                              "p:1: redact: " + tooMuch,
		"redact: " + strings.Repeat("a", maxPatternBytes+1):                                "p:1: redact: the pattern is longer than 4096 bytes",
		"labels:\n- &a " + strings.Repeat("a", 1<<19) + strings.Repeat("\n- *a", 1000):     "p:9: more than 4 MiB of text",
	} {
		if _, err := Parse("p", []byte(source)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %q", source, err, want)
		}
	}
	if p := parsed(t, "redact:\n"+strings.Repeat(`- '\bacme_[A-Za-z0-9]{32,64}'`+"\n", 500)); len(p.Redact) != 500 {
		t.Errorf("%d ordinary patterns of 500", len(p.Redact))
	}
}
