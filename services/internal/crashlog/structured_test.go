package crashlog

import (
	"regexp"
	"testing"

	"pgregory.net/rapid"
)

func TestCutPairFollowsTheGrammarOfLogfmt(t *testing.T) {
	grammar := regexp.MustCompile(`^([\w.@-]+)=("(?:[^"\\]|\\.)*"|\S*)(?: +|$)`)
	piece := rapid.SampledFrom([]string{"a", "é", "_.@-", "/", "=", `"`, `"`, `\`, " ", " ", "\t", "\r", "\xff"})
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			line := rapid.SampledFrom([]string{"", "k=", `k="`}).Draw(t, "start")
			for _, p := range rapid.SliceOfN(piece, 0, 8).Draw(t, "pieces") {
				line += p
			}
			want := grammar.FindStringSubmatch(line)
			if key, value, rest, ok := cutPair(line); ok != (want != nil) || ok && (key != want[1] || value != want[2] || rest != line[len(want[0]):]) {
				t.Fatalf("%q gives %q, %q, %q, %t; want %q", line, key, value, rest, ok, want)
			}
		}
	})
}

func TestAReaderCannotChangeWhatTheNextGets(t *testing.T) {
	const log = "listening on :8080\n"
	Read(log).Listening[0] = 1
	if got := Read(log).Listening; len(got) != 1 || got[0] != 8080 {
		t.Errorf("got %v, want 8080", got)
	}
}
