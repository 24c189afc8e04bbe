package objects

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// jsonReader cuts JSON into objects, holding one at a time. It checks only the structure between them; the rest
// is left to encoding/json, whose own Decoder has no limit on size and counts no lines.
type jsonReader struct {
	*source
	// spare is the last object's buffer, for the next to use.
	spare []byte
}

// readValue reads an object or an array of them.
func (r *jsonReader) readValue(emit func(document) error, depth int) error {
	switch next, err := r.peekToken(); {
	case err != nil:
		return err
	case depth > maxDepth:
		return faultAt(r.line, errTooDeep)
	case next == '[':
		return r.readElements(']', func() error { return r.readValue(emit, depth+1) })
	case next == '{':
		return r.readObject(emit, depth)
	default:
		return faultAt(r.line, fmt.Errorf("found %q where an object should start", next))
	}
}

// readElements calls element at each entry between the bracket that comes next and its closer.
func (r *jsonReader) readElements(closer byte, element func() error) error {
	_, _ = r.Discard(1) // it has been peeked at
	for first := true; ; first = false {
		next, err := r.peekToken()
		switch {
		case err != nil:
			return err
		case next == closer:
			_, err = r.Discard(1)
			return err
		case !first:
			if err := r.expect(','); err != nil {
				return err
			}
		}
		if err := element(); err != nil {
			return err
		}
	}
}

// readObject emits an object, or if it has items, each of those.
func (r *jsonReader) readObject(emit func(document) error, depth int) error {
	doc := document{line: r.line, json: append(r.spare[:0], '{')}
	r.spare = nil
	var items *list
	copiedTo := r.line
	err := r.readElements('}', func() (err error) {
		if next, err := r.peekToken(); err != nil {
			return err
		} else if next != '"' {
			return faultAt(r.line, fmt.Errorf("not valid JSON: found %q where a key in quotes should start", next))
		}
		if len(doc.json) > 1 {
			doc.json = append(doc.json, ',')
		}
		for ; copiedTo < r.line && items == nil && len(doc.json) < maxObjectBytes; copiedTo++ {
			doc.json = append(doc.json, '\n')
		}
		key, err := r.copyKey(&doc)
		if err != nil {
			return err
		}
		next, err := r.peekToken()
		if err != nil {
			return err
		}
		if key == `"items"` && (next == '[' || next == 'n') && items == nil && mayBeList(doc.Kind) {
			items = &list{TypeMeta: doc.TypeMeta, emit: emit}
		}
		if key == `"items"` && next == '[' && items != nil {
			doc.json = append(doc.json, "[]"...)
			return r.readValue(items.add, depth+1)
		}
		start, from := len(doc.json), r.line
		if doc.json, err = r.copyValue(doc.json, doc.line); err != nil {
			return err
		}
		copiedTo += r.line - from
		doc.note(key, doc.json[start:])
		return nil
	})
	if err != nil {
		return err
	}
	doc.json = append(doc.json, '}')
	r.spare = doc.json
	// The items of a custom resource that is no list are its own business.
	if !mayBeList(doc.Kind) || items == nil && doc.Kind != "List" {
		r.sawObject()
		if tooManyValues(doc.json) {
			return faultAt(doc.line, errTooManyValues)
		}
		return emit(doc)
	}
	if err := doc.unmarshal(&metav1.TypeMeta{}); err != nil || items == nil {
		return err
	}
	return items.finish(doc.TypeMeta)
}

func mayBeList(kind string) bool { return kind == "" || strings.HasSuffix(kind, "List") }

// note keeps the members that say what an object is. One of the wrong type is reported when the object is decoded.
func (d *document) note(key string, value []byte) {
	switch key {
	case `"kind"`:
		_ = json.Unmarshal(value, &d.Kind)
	case `"apiVersion"`:
		_ = json.Unmarshal(value, &d.APIVersion)
	case `"object"`, `"at"`:
		d.watchEvent = true
	}
}

// copyKey returns the key with its quotes.
func (r *jsonReader) copyKey(doc *document) (key string, err error) {
	start := len(doc.json)
	if doc.json, err = r.copyValue(doc.json, doc.line); err != nil {
		return "", err
	}
	key = string(doc.json[start:])
	doc.json = append(doc.json, ':')
	return key, r.expect(':')
}

func (r *jsonReader) expect(token byte) error {
	next, err := r.peekToken()
	if err != nil {
		return err
	}
	if next != token {
		return faultAt(r.line, fmt.Errorf("not valid JSON: found %q where %q should be", next, token))
	}
	_, err = r.Discard(1)
	return err
}

// peekToken skips white space.
func (r *jsonReader) peekToken() (byte, error) {
	for {
		switch c, err := r.ReadByte(); {
		case err != nil:
			return 0, r.failed(err)
		case c == '\n':
			r.line++
		case c != ' ' && c != '\t' && c != '\r':
			return c, r.UnreadByte()
		}
	}
}

// copyValue appends the next value without its indentation, which is most of kubectl's output.
func (r *jsonReader) copyValue(out []byte, objectLine int) ([]byte, error) {
	var v valueScanner
	for !v.done {
		if _, err := r.Peek(1); err != nil {
			return nil, r.failed(err)
		}
		window, _ := r.Peek(r.Buffered())
		var used int
		out, used = v.scan(out, window)
		_, _ = r.Discard(used)
		r.line, v.lines = r.line+v.lines, 0
		switch {
		case v.err != nil:
			return nil, faultAt(r.line, v.err)
		case len(out) > maxObjectBytes:
			return nil, faultAt(objectLine, errTooLarge)
		}
	}
	return out, nil
}

// valueScanner finds the end of one JSON value, across reads.
type valueScanner struct {
	depth, lines                  int
	quoted, escaped, indent, done bool
	err                           error
}

func (v *valueScanner) scan(out, window []byte) (_ []byte, used int) {
	for i, c := range window {
		switch {
		case v.quoted && c == '\n':
			v.err = errors.New("not valid JSON: a string runs past the end of the line, which is cut off or was wrapped")
			return out, i
		case v.escaped:
			v.escaped = false
		case v.quoted:
			v.quoted, v.escaped = c != '"', c == '\\'
			v.done = !v.quoted && v.depth == 0
		case v.indent && c == ' ':
			continue
		case c == '"':
			v.quoted = true
		case c == '{' || c == '[':
			if v.depth++; v.depth > maxDepth {
				v.err = errTooDeep
				return out, i
			}
		case v.depth == 0 && (c == ',' || c == '}' || c == ']' || c <= ' '):
			v.done = true
			return out, i
		case c == '}' || c == ']':
			v.depth--
			v.done = v.depth == 0
		case c == '\n':
			v.lines++
		}
		v.indent = c == '\n'
		if out = append(out, c); v.done {
			return out, i + 1
		}
	}
	return out, len(window)
}
