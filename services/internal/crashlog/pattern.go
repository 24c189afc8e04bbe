package crashlog

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// pattern is a regular expression that first looks for the plain text which a match must have. Each line of a log meets many
// of them before a crash is reported, nearly all in vain, and package regexp takes many times as long to say so.
type pattern struct {
	*regexp.Regexp
	mayMatch func(string) bool
}

func mustCompile(expression string) *pattern {
	compiled := regexp.MustCompile(expression)
	parsed, _ := syntax.Parse(expression, syntax.Perl) // It has just been compiled.
	p := &pattern{compiled, neededText(parsed)}
	if p.mayMatch == nil {
		p.mayMatch = func(string) bool { return true }
	}
	return p
}

func (p *pattern) MatchString(s string) bool { return p.mayMatch(s) && p.Regexp.MatchString(s) }

func (p *pattern) FindStringSubmatch(s string) []string {
	if !p.mayMatch(s) {
		return nil
	}
	return p.Regexp.FindStringSubmatch(s)
}

func (p *pattern) ReplaceAllLiteralString(s, replacement string) string {
	if !p.mayMatch(s) {
		return s
	}
	return p.Regexp.ReplaceAllLiteralString(s, replacement)
}

// neededText returns a test that passes all in which the expression has a match, or nil if it needs no particular text.
func neededText(re *syntax.Regexp) func(string) bool {
	var tests []func(string) bool
	for _, sub := range re.Sub {
		if test := neededText(sub); test != nil {
			tests = append(tests, test)
		}
	}
	switch op := re.Op; {
	case op == syntax.OpLiteral && re.Flags&syntax.FoldCase == 0:
		literal := string(re.Rune)
		return func(s string) bool { return strings.Contains(s, literal) }
	case len(tests) == 0, op == syntax.OpStar, op == syntax.OpQuest, op == syntax.OpRepeat && re.Min == 0,
		op == syntax.OpAlternate && len(tests) < len(re.Sub):
		return nil
	case len(tests) == 1:
		return tests[0]
	case op == syntax.OpAlternate:
		return func(s string) bool {
			return slices.ContainsFunc(tests, func(test func(string) bool) bool { return test(s) })
		}
	}
	return func(s string) bool {
		return !slices.ContainsFunc(tests, func(test func(string) bool) bool { return !test(s) })
	}
}
