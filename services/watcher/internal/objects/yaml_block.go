package objects

import (
	"bytes"
	"encoding/json"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// blockToJSON converts the block style that kubectl prints, several times faster than the YAML library. At
// anything else it reports false and leaves the piece to the library, with which a fuzz test compares it.
func blockToJSON(out, source []byte) ([]byte, bool) {
	unusual := func(r rune) bool {
		return r < ' ' && r != '\n' || r > '~' && !unicode.IsPrint(r) || r == unicode.ReplacementChar
	}
	if bytes.ContainsFunc(source, unusual) {
		return out, false
	}
	p := blockParser{out: out, rest: source}
	p.advance()
	ok := p.indent == 0 && p.collection(0) && p.indent < 0
	return p.out, ok
}

type blockParser struct {
	out, rest []byte
	// text is the current line after its indentation. indent is -1 at the end.
	text   []byte
	indent int
}

func (p *blockParser) advance() {
	if len(p.rest) == 0 {
		p.text, p.indent = nil, -1
		return
	}
	p.text, p.rest, _ = bytes.Cut(p.rest, []byte("\n"))
	p.indent = indentOf(p.text)
	p.text = p.text[p.indent:]
}

func (p *blockParser) collection(depth int) bool {
	switch {
	case depth >= maxDepth:
		return false
	case isEntry(p.text):
		return p.sequence(depth)
	}
	return p.mapping(depth)
}

func (p *blockParser) sequence(depth int) bool {
	p.out = append(p.out, '[')
	indent := p.indent
	for p.indent == indent && isEntry(p.text) {
		if len(p.text) < 3 || p.text[2] == ' ' {
			return false
		}
		p.text, p.indent = p.text[2:], indent+2
		if _, _, isKey := cutKey(p.text); isKey || isEntry(p.text) {
			if !p.collection(depth + 1) {
				return false
			}
		} else if !p.scalar(p.text, indent) {
			return false
		}
		p.out = append(p.out, ',')
	}
	p.out = closeWith(p.out, ']')
	return p.indent <= indent
}

func (p *blockParser) mapping(depth int) bool {
	p.out = append(p.out, '{')
	indent := p.indent
	for p.indent == indent {
		key, value, ok := cutKey(p.text)
		if !ok {
			return false
		}
		p.out = append(appendString(p.out, key), ':')
		if len(value) > 0 {
			ok = p.scalar(value, indent)
		} else if p.advance(); p.indent > indent || p.indent == indent && isEntry(p.text) {
			ok = p.collection(depth + 1)
		} else {
			p.out = append(p.out, "null"...)
		}
		if !ok {
			return false
		}
		p.out = append(p.out, ',')
	}
	p.out = closeWith(p.out, '}')
	return p.indent < indent
}

// maxKey is well below the length at which YAML stops taking text for a key.
const maxKey = 512

func cutKey(line []byte) (key, value []byte, ok bool) {
	end := bytes.IndexByte(line, ' ')
	if end < 0 {
		end = len(line)
	}
	if end < 2 || end > maxKey || line[end-1] != ':' || !startsPlain(line) {
		return nil, nil, false
	}
	return line[:end-1], bytes.Trim(line[end:], " "), true
}

func startsPlain(s []byte) bool {
	c := s[0]
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '.' <= c && c <= '9' || c == '_' || c == '$' || c == '(' ||
		c == '-' && len(s) > 1 && s[1] != ' '
}

// scalar writes the value that starts with first and goes on over the lines indented beyond parent.
func (p *blockParser) scalar(first []byte, parent int) bool {
	if string(first) == "|" || string(first) == "|-" {
		return p.literal(len(first) == 1, parent)
	}
	value := bytes.TrimRight(first, " ")
	for p.advance(); p.indent > parent; p.advance() {
		if len(p.text) == 0 || value[len(value)-1] == '\\' || p.text[0] == '#' {
			return false
		}
		if &value[0] == &first[0] {
			value = bytes.Clone(value)
		}
		value = append(append(value, ' '), bytes.TrimRight(p.text, " ")...)
	}
	switch last := len(value) - 1; {
	case string(value) == "{}" || string(value) == "[]":
		p.out = append(p.out, value...)
	case value[0] == '"' && !bytes.Contains(value, []byte(`\`)):
		p.out = append(p.out, value...)
		return json.Valid(value)
	case value[0] == '\'' && last > 0 && value[last] == '\'':
		inner := value[1:last]
		p.out = appendString(p.out, bytes.ReplaceAll(inner, []byte("''"), []byte("'")))
		return bytes.Count(inner, []byte("'")) == 2*bytes.Count(inner, []byte("''"))
	case !startsPlain(value) || value[last] == ':' || bytes.Contains(value, []byte(": ")) || bytes.Contains(value, []byte(" #")):
		return false
	default:
		p.out = appendPlain(p.out, value)
	}
	return true
}

func appendPlain(out, value []byte) []byte {
	switch {
	case value[0] >= 'A' && len(value) > len("false"):
		return appendString(out, value)
	case string(value) == "true" || string(value) == "false" || string(value) == "null" || string(value) == "0",
		value[0] != '0' && len(value) < 18 && len(bytes.Trim(value, "0123456789")) == 0:
		return append(out, value...)
	}
	return appendScalar(out, &yaml.Node{Kind: yaml.ScalarNode, Value: string(value)})
}

func (p *blockParser) literal(finalBreak bool, parent int) bool {
	p.advance()
	margin := p.indent
	if margin <= parent || len(p.text) == 0 {
		return false
	}
	var value []byte
	for ; p.indent >= margin || p.indent >= 0 && len(p.text) == 0; p.advance() {
		for range p.indent - margin {
			value = append(value, ' ')
		}
		value = append(append(value, p.text...), '\n')
	}
	if value = bytes.TrimRight(value, "\n"); finalBreak {
		value = append(value, '\n')
	}
	p.out = appendString(p.out, value)
	return true
}
