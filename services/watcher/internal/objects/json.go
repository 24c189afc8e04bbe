package objects

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient accepts what Kubernetes' own decoder does.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// jsonReader cuts JSON into objects, holding one at a time.
type jsonReader struct {
	*source
	decoder jsontext.Decoder
	// lent is how many bytes the decoder was last given. They stay in the source, since what follows a value may not be JSON.
	lent int
	// spare is the last object's buffer, for the next to use.
	spare []byte
}

// Read is for the decoder.
func (r *jsonReader) Read(p []byte) (int, error) {
	_, _ = r.Discard(r.lent) // they are buffered
	r.lent = 0
	if _, err := r.Peek(1); err != nil {
		return 0, err
	}
	window, _ := r.Peek(min(len(p), r.Buffered()))
	r.lent, r.line = copy(p, window), r.line+countLines(window)
	return r.lent, nil
}

func countLines(b []byte) int { return bytes.Count(b, []byte("\n")) }

// here is the line that the decoder has come to.
func (r *jsonReader) here() int { return r.line - countLines(r.decoder.UnreadBuffer()) }

// readDocument reads one value, and leaves the source just behind it.
func (r *jsonReader) readDocument(emit func(document) error) error {
	r.decoder.Reset(r, lenient)
	if err := r.readValue(emit); err != nil {
		return err
	}
	_, err := r.Discard(r.lent - len(r.decoder.UnreadBuffer()))
	r.lent, r.line = 0, r.here()
	return err
}

// readValue reads an object or an array of them.
func (r *jsonReader) readValue(emit func(document) error) error {
	switch token, err := r.decoder.ReadToken(); {
	case err != nil:
		return r.failed(err)
	case r.decoder.StackDepth() > maxDepth:
		return faultAt(r.here(), errTooDeep)
	case token.Kind() == '{':
		return r.readObject(emit)
	case token.Kind() == '[':
		return r.until(']', func() error { return r.readValue(emit) })
	default:
		return faultAt(r.here(), fmt.Errorf("found a %v where an object should start", token.Kind()))
	}
}

func (r *jsonReader) until(closer jsontext.Kind, readEntry func() error) error {
	for r.decoder.PeekKind() != closer {
		if err := readEntry(); err != nil {
			return err
		}
	}
	_, err := r.decoder.ReadToken()
	return err
}

// readObject emits an object, or if it has items, each of those.
func (r *jsonReader) readObject(emit func(document) error) error {
	doc := document{line: r.here(), json: append(r.spare[:0], '{')}
	r.spare = nil
	var items *list
	copiedTo := doc.line
	err := r.until('}', func() error {
		value, err := r.decoder.ReadValue()
		if err != nil {
			return r.failed(err)
		}
		key := string(value)
		if next := r.decoder.PeekKind(); key == `"items"` && (next == '[' || next == 'n') && items == nil && mayBeList(doc.Kind) {
			if items = (&list{TypeMeta: doc.TypeMeta, emit: emit}); next == '[' {
				return r.readValue(items.add)
			}
		}
		if value, err = r.decoder.ReadValue(); err != nil {
			return r.failed(err)
		}
		// The copy keeps the file's line breaks, for errors to name the right line.
		if end := r.here(); items == nil {
			doc.json = append(doc.json, strings.Repeat("\n", end-countLines(value)-copiedTo)...)
			copiedTo = end
		}
		doc.json = append(append(append(append(doc.json, key...), ':'), value...), ',')
		doc.note(key, value)
		return nil
	})
	if err != nil {
		return err
	}
	doc.json = append(bytes.TrimSuffix(doc.json, []byte(",")), '}')
	r.spare = doc.json
	// The items of a custom resource that is no list are its own business.
	switch {
	case items != nil && mayBeList(doc.Kind):
		return items.finish(doc.TypeMeta)
	case doc.Kind == "List":
		return nil
	}
	r.sawObject()
	if err := checkSize(doc.json); err != nil {
		return faultAt(doc.line, err)
	}
	return emit(doc)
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

// failed places the decoder's error.
func (r *jsonReader) failed(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return r.source.failed(r.input.err)
	}
	unread := r.decoder.UnreadBuffer()
	passed := min(max(int(syntax.ByteOffset-r.decoder.InputOffset()), 0), len(unread))
	return faultAt(r.here()+countLines(unread[:passed]), fmt.Errorf("not valid JSON: %w", syntax.Err))
}
