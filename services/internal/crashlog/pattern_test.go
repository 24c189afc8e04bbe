package crashlog

import (
	"strings"
	"testing"
)

func TestAPatternRulesOutOnlyWhatLacksItsText(t *testing.T) {
	for _, tc := range []struct{ expression, matches, ruledOut string }{
		{`^panic: \w+`, "panic: x", "panic"},
		{`(a|bc)+d`, "bcd", "bc"},
		{`fail(?:ed|ure) to`, "failure to", "fails to"},
		{`(?:one)?two(?:three)*`, "two", "onethree"},
		{`(?:one){0,2}(?:two){1,2}`, "two", "one"},
		{`(?:one|\d)two`, "1two", "one"},
		{`(?:one|)two`, "two", "one"},
		{`(?i:usage):`, "USAGE:", "usage"},
		{`[Ee]rror`, "error", "err"},
	} {
		if p := mustCompile(tc.expression); !p.MatchString(tc.matches) || p.mayMatch(tc.ruledOut) {
			t.Errorf("%s: want %q to match and %q to be ruled out", tc.expression, tc.matches, tc.ruledOut)
		}
	}
}

func TestPatternsMatchAsTheirExpressionsDo(t *testing.T) {
	for _, e := range examples(t) {
		for line := range strings.SplitSeq(e.log+strings.ToLower(e.log), "\n") {
			for _, p := range []*pattern{stamp, otherFrame, clientSession, errorWords, lifeSign, farewell, outcome, atFrame} {
				if !p.mayMatch(line) && p.Regexp.MatchString(line) {
					t.Fatalf("%s rules out %q, which it matches", p, line)
				}
			}
		}
	}
}
