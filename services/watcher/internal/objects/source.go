package objects

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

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
	// gap is nil for the JSON that is made from YAML.
	gap *gapLimit
}

// sawObject starts a new gap.
func (s *source) sawObject() {
	if s.gap != nil {
		s.gap.bytes = 0
	}
}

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

// errorKeeper repeats a read error, which bufio reports once and a look ahead would swallow.
type errorKeeper struct {
	io.Reader
	err error
}

func (k *errorKeeper) Read(p []byte) (n int, err error) {
	if k.err == nil {
		n, k.err = k.Reader.Read(p)
	}
	return n, k.err
}

func open(r io.Reader) (*source, error) {
	file := &counter{Reader: r}
	raw := bufio.NewReaderSize(&errorKeeper{Reader: file}, 64<<10)
	r = raw
	if magic, _ := raw.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(raw)
		if err != nil {
			return nil, (&source{line: 1}).failed(err)
		}
		r = &inflationLimit{counter{Reader: unzipped}, file, raw}
	}
	gap := &gapLimit{counter{Reader: text.NewReader(r)}}
	return &source{bufio.NewReaderSize(&errorKeeper{Reader: gap}, 64<<10), 1, gap}, nil
}

// read emits every object in the input. Its messages suggest command as the way to make such input.
func read(name string, r io.Reader, command string, emit func(document) error) error {
	src, err := open(r)
	if err == nil {
		err = (&stream{source: src, command: command}).readAll(emit)
	}
	if f, ok := errors.AsType[*fault](err); ok {
		return fmt.Errorf("%s:%d: %s", name, f.line, text.Cut(text.Line(f.Error()), 400))
	}
	return err
}

// stream is a run of JSON and YAML documents, with what a terminal printed around them.
type stream struct {
	*source
	command   string
	documents int
	// skipped counts the lines of prose above the data, and complaint is kubectl's first error among them.
	skipped   int
	complaint error
}

const (
	maxSkipped = 20
	lookAhead  = 256
)

var (
	jsonStart = regexp.MustCompile(`^\s*(?:\[\s*)?(?:\{\s*(?:["}]|$)|\]|$)`)
	yamlStart = regexp.MustCompile(`^[ \t]*(?:["']?[a-z]\w*["']? ?:(?:\s|$)|-\s|\{\s*\w+:|--- +[^\s#])`)
	separator = regexp.MustCompile(`^\s*(?:(?:---|\.\.\.)\s*)?(?:#.*)?$|^%YAML |^No resources found`)
	table     = regexp.MustCompile(`^\s*(?:NAMESPACE|NAME|LAST SEEN)\s+[A-Z]|^(?:pod|deployment\.apps)/\S+$`)
	described = regexp.MustCompile(`^\s*Name:\s`)
	refusal   = regexp.MustCompile(`^(?:[Ee]rror\b|Unable to connect|The connection to the server)`)
)

func (s *stream) readAll(emit func(document) error) error {
	objects, gapLines := 0, 0
	counted := func(doc document) error {
		objects, gapLines = objects+1, 0
		return emit(doc)
	}
	asJSON, asYAML := jsonReader{source: s.source}, newYAMLReader(s.source, counted)
	for {
		ahead, err := s.Peek(lookAhead)
		first, _, _ := bytes.Cut(ahead, []byte("\n"))
		switch gapLines++; {
		case gapLines > maxGapLines:
			return faultAt(s.line, errManyLines)
		case len(ahead) == 0 && !errors.Is(err, io.EOF):
			return s.failed(err)
		case len(ahead) == 0 && objects == 0 && s.complaint != nil:
			return s.complaint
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
			err = asJSON.readValue(counted, 0)
		case yamlStart.Match(ahead) && !refusal.Match(first) && !text.Pasted(string(first)), string(bytes.TrimSpace(first)) == "{":
			s.documents++
			err = asYAML.readDocument()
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
	case strings.Contains(line, "\x00"):
		return faultAt(at, errors.New("not text in UTF-8, or in UTF-16 with a byte order mark"))
	case refusal.MatchString(line):
		if s.complaint == nil {
			s.complaint = faultAt(at, errors.New("no objects, as kubectl failed: "+line))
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
