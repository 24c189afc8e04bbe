package objects

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

// fault is what is wrong with the input, and where.
type fault struct {
	line int
	error
}

func faultAt(line int, err error) error { return &fault{line, err} }

// source is text that knows which line comes next.
type source struct {
	*bufio.Reader
	line int
	// input counts the bytes since the last object.
	input *input
}

func (s *source) sawObject() { s.input.bytes = 0 }

// failed places a read error. Running out of input is one wherever failed is called.
func (s *source) failed(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file is cut off here")
	}
	return faultAt(s.line, err)
}

// readLine appends the next line to buf, without its line break. At the end it returns io.EOF.
func (s *source) readLine(buf []byte) ([]byte, error) {
	for {
		part, err := s.ReadSlice('\n')
		buf = append(buf, part...)
		switch {
		case len(buf) > maxObjectBytes:
			return nil, faultAt(s.line, errTooLarge)
		case errors.Is(err, bufio.ErrBufferFull):
		case err == nil || errors.Is(err, io.EOF) && len(buf) > 0:
			s.line++
			return bytes.TrimRight(buf, "\r\n"), nil
		case errors.Is(err, io.EOF):
			return nil, io.EOF
		default:
			return nil, s.failed(err)
		}
	}
}

// readers keeps a bundle of thousands of files from allocating a buffer for each.
var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 64<<10) }}

// read emits every document in the input.
func (s *stream) read(name string, r io.Reader, emit func(document) error) error {
	r, err := Gunzip(r)
	s.source = &source{Reader: readers.Get().(*bufio.Reader), line: 1, input: &input{Reader: text.NewReader(r), limit: limitGap}}
	defer readers.Put(s.Reader)
	if s.Reset(s.input); err != nil {
		err = s.failed(err)
	} else {
		err = s.readAll(emit)
	}
	if f, ok := errors.AsType[*fault](err); ok {
		return fmt.Errorf("%s:%d: %s", name, f.line, text.Cut(text.Line(f.Error()), 400))
	}
	return err
}

// stream is a run of JSON and YAML documents, with what a terminal printed around them.
type stream struct {
	*source
	Dump
	// command is what messages suggest as the way to make such input.
	command string
	// empty, if set, is the error for input that holds not even prose.
	empty     error
	documents int
	// skipped counts the lines of prose above the data, and kubectlError is kubectl's first error among them.
	skipped      int
	kubectlError error
}

const (
	maxSkipped = 20
	lookAhead  = 256
)

var (
	jsonStart = regexp.MustCompile(`^\s*(?:\[\s*)?(?:\{\s*(?:["}]|$)|\]|$)`)
	yamlStart = regexp.MustCompile(`^[ \t]*(?:["']?[a-z]\w*["']? ?:(?:\s|$)|-\s|\{\s*\w+:|--- +[^\s#])`)
	separator = regexp.MustCompile(`^\s*(?:(?:---|\.\.\.)\s*)?(?:#.*)?$|^%YAML |^No resources found|^Cluster info dumped to `)
	table     = regexp.MustCompile(`^\s*(?:NAMESPACE|NAME|LAST SEEN)\s+[A-Z]|^(?:pod|deployment\.apps)/\S+$`)
	described = regexp.MustCompile(`^\s*Name:\s`)
	refusal   = regexp.MustCompile(`^(?:[Ee]rror\b|Unable to connect|The connection to the server)`)
)

func (s *stream) readAll(emit func(document) error) error {
	objects, gapLines := 0, 0
	counted := func(doc document) error {
		if !doc.endOfList {
			objects, gapLines = objects+1, 0
		}
		return emit(doc)
	}
	asJSON, asYAML := &jsonReader{source: s.source}, newYAMLReader(s.source, counted)
	for {
		ahead, err := s.Peek(lookAhead)
		first, _, _ := bytes.Cut(ahead, []byte("\n"))
		switch gapLines++; {
		case gapLines > maxGapLines:
			return faultAt(s.line, errManyLines)
		case len(ahead) == 0 && !errors.Is(err, io.EOF):
			return s.failed(err)
		case len(ahead) == 0 && objects == 0 && s.kubectlError != nil:
			return s.kubectlError
		case len(ahead) == 0 && s.documents+s.skipped == 0 && s.empty != nil:
			return s.empty
		case len(ahead) == 0 && s.documents == 0:
			return faultAt(1, errors.New("no Kubernetes objects: the input is empty, or not from "+s.command))
		case len(ahead) == 0:
			return nil
		case bytes.HasPrefix(ahead, []byte("\uFEFF")):
			// Files that were joined keep their marks.
			_, err = s.Discard(len("\uFEFF"))
		case len(first) == lookAhead && len(bytes.TrimSpace(first)) == 0:
			gapLines--
			err = s.skipBlanks()
		case len(bytes.TrimSpace(first)) > 0 && jsonStart.Match(ahead):
			s.documents++
			err = asJSON.readDocument(counted)
		case yamlStart.Match(ahead) && !refusal.Match(first) && !text.Pasted(string(first)), string(bytes.TrimSpace(first)) == "{":
			s.documents++
			err = asYAML.readDocument()
		case bytes.HasPrefix(ahead, []byte("==== START logs ")):
			s.documents, gapLines = s.documents+1, 0
			err = s.skipLine()
		default:
			err = s.skipLine()
		}
		if err != nil {
			return err
		}
	}
}

// skipBlanks passes over a run of them that is too long to look past.
func (s *stream) skipBlanks() error {
	window, _ := s.Peek(s.Buffered())
	_, err := s.Discard(max(lookAhead, len(window)-len(bytes.TrimLeft(window, " \t\r"))))
	return err
}

func (s *stream) skipLine() error {
	at := s.line
	raw, err := s.readLine(nil)
	line := string(raw)
	switch {
	case err != nil || separator.MatchString(line):
		return err
	case logStart.MatchString(line):
		return s.readLog(logStart.FindStringSubmatch(line))
	case strings.Contains(line, "\x00"):
		return faultAt(at, errors.New("not text in UTF-8, or in UTF-16 with a byte order mark"))
	case refusal.MatchString(line):
		if s.kubectlError == nil {
			s.kubectlError = faultAt(at, errors.New("no objects, as kubectl failed: "+line))
		}
	case text.Pasted(line):
	case table.MatchString(line):
		return faultAt(at, errors.New("this is kubectl's table, which lacks the details; run "+s.command))
	case described.MatchString(line):
		return faultAt(at, errors.New("this is the output of kubectl describe; run "+s.command))
	case s.documents > 0 || s.skipped == maxSkipped || strings.ContainsAny(line, "{}"):
		return faultAt(at, fmt.Errorf("%q starts no JSON or YAML object; the input should come from %s", text.CutRunes(line, 40), s.command))
	default:
		s.skipped++
	}
	return nil
}
