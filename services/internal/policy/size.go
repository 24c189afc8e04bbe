package policy

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"

	"go.yaml.in/yaml/v3"
)

// These limits count with aliases expanded.
const (
	maxValues = 100_000
	maxDepth  = 32
	maxText   = 4 << 20

	maxPatternBytes = 4096
	// maxPatternSize is for all patterns together. The time to compile them, and to try them on each log and Event, grows with it.
	maxPatternSize = 50_000
)

// size measures a policy before anything is made from it.
type size struct{ values, text, patterns int }

// add counts a node and all below it. The key is that of the nearest mapping.
func (s *size) add(node *yaml.Node, key string, depth int) error {
	target := resolve(node)
	s.values, s.text = s.values+1, s.text+len(target.Value)
	switch {
	case s.values > maxValues:
		return locate(node, "", fmt.Errorf("more than %d values, with aliases expanded", maxValues))
	case depth > maxDepth:
		return locate(node, "", fmt.Errorf("nested more than %d deep, with aliases expanded", maxDepth))
	case s.text > maxText:
		return locate(node, "", errors.New("more than 4 MiB of text, with aliases expanded"))
	case target.Kind == yaml.ScalarNode && (key == "redact" || key == "message"):
		return locate(node, key, s.addPattern(target.Value))
	}
	for i, child := range target.Content {
		switch {
		case target.Kind != yaml.MappingNode:
		case i%2 == 0:
			key = ""
		default:
			key = resolve(target.Content[i-1]).Value
		}
		if err := s.add(child, key, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// To ignore case, the parser visits each character of a range. For one that spans much of Unicode, that takes milliseconds.
var (
	ignoresCase = regexp.MustCompile(`\(\?[msU]*i`)
	wideRange   = regexp.MustCompile(`-(?:\\x\{[[:xdigit:]]{4,}|[^\x00-\x{7ff}])`)
)

const wideRangeSize = 1000

func (s *size) addPattern(pattern string) error {
	if len(pattern) > maxPatternBytes {
		return fmt.Errorf("the pattern is longer than %d bytes", maxPatternBytes)
	}
	written := len(pattern)
	if ignoresCase.MatchString(pattern) {
		written += wideRangeSize * len(wideRange.FindAllStringIndex(pattern, -1))
	}
	if s.patterns+written <= maxPatternSize {
		// A mistake in it is reported when it is compiled.
		if parsed, err := syntax.Parse(pattern, syntax.Perl); err == nil {
			written = max(written, writtenOut(parsed))
		}
	}
	if s.patterns += written; s.patterns > maxPatternSize {
		return fmt.Errorf("the patterns up to here come to more than %d characters, with counts such as {100} written out", maxPatternSize)
	}
	return nil
}

// writtenOut is about the number of steps that a pattern compiles to.
func writtenOut(pattern *syntax.Regexp) int {
	steps := 1
	switch pattern.Op {
	case syntax.OpLiteral:
		steps = len(pattern.Rune)
	case syntax.OpCharClass:
		// A class such as \pL is hundreds of ranges.
		steps += len(pattern.Rune) / 64
	case syntax.OpRepeat:
		return max(pattern.Min, pattern.Max, 1) * writtenOut(pattern.Sub[0])
	default:
	}
	for _, part := range pattern.Sub {
		steps += writtenOut(part)
	}
	return steps
}
