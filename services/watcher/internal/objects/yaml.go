package objects

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

// yamlReader cuts a YAML document into its items by their indentation, since parsers hold a whole document
// in memory, at many times its size.
type yamlReader struct {
	*source
	emit      func(document) error
	converter yamlConverter
	// converted reads the JSON that each piece becomes.
	converted jsonReader
	lineBuf   []byte
	yamlState
}

// yamlState is what is known of the current document.
type yamlState struct {
	// head is the document without its items.
	head, item piece
	keys       map[string]bool
	items      *list
	inItems    bool
	// margin is the indentation of the document, and dash that of its items; -1 until seen.
	margin, dash int
}

// piece is lines of YAML, and where the first of them is.
type piece struct {
	line int
	yaml []byte
}

func (p *piece) add(at int, line []byte) error {
	if len(p.yaml) == 0 {
		p.line = at
	}
	if p.yaml = append(append(p.yaml, line...), '\n'); len(p.yaml) > maxObjectBytes {
		return faultAt(p.line, errTooLarge)
	}
	return nil
}

func newYAMLReader(src *source, emit func(document) error) *yamlReader {
	return &yamlReader{source: src, emit: emit, converted: jsonReader{source: &source{Reader: bufio.NewReader(nil), input: &input{}}}}
}

var (
	topKey      = regexp.MustCompile(`^["']?(apiVersion|kind|metadata|items|type|object)["']? ?:(?:\s|$)`)
	blockItems  = regexp.MustCompile(`^["']?items["']? ?:\s*(?:#.*)?$`)
	documentEnd = regexp.MustCompile(`^(?:(?:---|\.\.\.)(?:\s|$)|\x{FEFF}|\{|==== START )`)
)

func (r *yamlReader) readDocument() error {
	r.yamlState = yamlState{keys: map[string]bool{}, margin: -1, dash: -1}
	r.converter.anchors, r.converter.anchorBytes = map[string][]byte{}, 0
	for first := true; first || !r.atBoundary(); first = false {
		at := r.line
		line, err := r.readLine(r.lineBuf[:0])
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		// The library would read the first of those documents, and drop the rest.
		if bytes.Contains(line, []byte("\r---")) {
			return faultAt(at, errors.New("the lines end with a carriage return alone; save the file with LF or CRLF"))
		}
		if r.lineBuf = line; first {
			r.margin = indentOf(line)
		}
		if err := r.addLine(at, dedent(line, r.margin)); err != nil {
			return err
		}
	}
	return r.finish()
}

// atBoundary reports whether the next line starts another document. A key that comes again does, as when
// the output of two commands was appended to one file.
func (r *yamlReader) atBoundary() bool {
	ahead, _ := r.Peek(r.margin + 16)
	if ahead = dedent(ahead, r.margin); len(ahead) == 0 || ahead[0] <= ' ' || ahead[0] == '#' {
		return false
	}
	key := topKey.FindSubmatch(ahead)
	return documentEnd.Match(ahead) || key != nil && r.keys[string(key[1])]
}

func (r *yamlReader) addLine(at int, line []byte) error {
	indent := indentOf(line)
	switch {
	case indent == len(line) || line[indent] == '#':
	case isEntry(line[indent:]) && (r.inItems && (r.dash < 0 || r.dash == indent) || len(r.head.yaml) == 0 && r.items == nil):
		if r.items == nil {
			r.items, r.inItems = &list{emit: r.emit}, true
		}
		r.dash = indent
		if err := r.flushItem(false); err != nil {
			return err
		}
	case indent > 0 && (!r.inItems || r.dash >= 0):
		if r.inItems && indent < r.dash {
			return faultAt(at, errors.New("not valid YAML: the line is indented less than its item"))
		}
	case text.Pasted(string(line)):
		line = nil
	default:
		return r.addTopLine(at, line)
	}
	if r.inItems {
		return r.item.add(at, dedent(line, r.dash))
	}
	return r.head.add(at, line)
}

func (r *yamlReader) addTopLine(at int, line []byte) error {
	if err := r.flushItem(false); err != nil {
		return err
	}
	r.inItems = false
	if key := topKey.FindSubmatch(line); key != nil {
		r.keys[string(key[1])] = true
	}
	if r.items == nil && blockItems.Match(line) {
		meta, err := r.headMeta()
		if err != nil {
			return err
		}
		if mayBeList(meta.Kind) {
			r.items, r.inItems = &list{TypeMeta: meta, emit: r.emit}, true
		}
	}
	return r.head.add(at, line)
}

func (r *yamlReader) headMeta() (meta metav1.TypeMeta, err error) {
	doc := document{line: r.head.line}
	if doc.json, err = r.converter.toJSON(r.head); err == nil {
		err = doc.unmarshal(&meta)
	}
	return meta, err
}

func (r *yamlReader) flushItem(last bool) error {
	item := r.item
	if r.item.yaml = item.yaml[:0]; len(item.yaml) == 0 || item.isBlank() {
		return nil
	}
	return r.emitPiece(item, last, r.items.add)
}

func (p piece) isBlank() bool {
	for line := range bytes.Lines(p.yaml) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' {
			return false
		}
	}
	return true
}

func (r *yamlReader) emitPiece(p piece, last bool, emit func(document) error) error {
	converted, err := r.converter.toJSON(p)
	if err != nil {
		return err
	}
	r.converted.Reset(bytes.NewReader(converted))
	r.converted.line = p.line
	return r.converted.readDocument(func(doc document) error {
		r.sawObject()
		doc.mayBeCut = last
		return emit(doc)
	})
}

func (r *yamlReader) finish() error {
	_, err := r.Peek(1)
	last := err != nil
	if r.items == nil {
		return r.emitPiece(r.head, last, r.emit)
	}
	meta, err := r.headMeta()
	if err != nil {
		return err
	}
	// kubectl prints the kind of a list after its items.
	if len(r.head.yaml) > 0 && (meta.Kind == "" && r.keys["apiVersion"] || !mayBeList(meta.Kind) && !r.keys["metadata"]) {
		return faultAt(r.line-1, errors.New(`the file is cut off here: the list does not end with "kind: List"`))
	}
	if err := r.flushItem(last); err != nil {
		return err
	}
	if !mayBeList(meta.Kind) {
		return r.emitPiece(r.head, last, r.emit)
	}
	return r.items.finish(meta)
}

func indentOf(line []byte) int {
	n := 0
	for n < len(line) && line[n] == ' ' {
		n++
	}
	return n
}

func dedent(line []byte, by int) []byte {
	if by <= 0 {
		return line
	}
	return line[min(by, indentOf(line)):]
}

// isEntry reports whether text starts with the dash of a sequence.
func isEntry(s []byte) bool { return len(s) > 0 && s[0] == '-' && (len(s) == 1 || s[1] == ' ') }
