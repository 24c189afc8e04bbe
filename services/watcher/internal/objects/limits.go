package objects

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// A dump may hold any number of objects. These limits bound what each costs, and what lies between two.
const (
	maxObjectBytes = 4 << 20
	maxDepth       = 100
	// maxValues is there because a value of two bytes can decode to several hundred.
	maxValues     = 200_000
	maxContainers = 1000
	// maxGapBytes is the most text from one object's end to the next one's, indentation included.
	maxGapBytes = 16 << 20
	// maxGapLines is the most blank lines, prompts, comments and empty documents in a row.
	maxGapLines = 10_000
	// maxInflation is how many times its size a gzip file may grow to. Dumps grow 10 to 200 times, and a run of one byte 1,000 times.
	maxInflation = 500
	// maxAliasGrowth is the same for the aliases in an item of YAML.
	maxAliasGrowth = 100
	maxAnchorBytes = 16 << 20
	// maxYAMLKeys is there because the library compares each key of a mapping with every other.
	maxYAMLKeys = 5000
)

var (
	errTooLarge      = errors.New("an object is larger than 4 MiB")
	errTooDeep       = fmt.Errorf("nested more than %d deep", maxDepth)
	errTooManyValues = fmt.Errorf("an object has more than %d values", maxValues)
	errLongGap       = errors.New("16 MiB of text without the end of a Kubernetes object")
	errManyLines     = fmt.Errorf("%d lines without a Kubernetes object", maxGapLines)
)

// ErrInflates ends the reading of gzip data that is out of all proportion.
var ErrInflates = fmt.Errorf("the gzip data grows to more than %d times its size, which no dump does", maxInflation)

// input counts the bytes that are read through it, and keeps its first error, which bufio would report only once.
type input struct {
	io.Reader
	bytes int64
	err   error
	// limit, if set, is asked before each read.
	limit func(bytes int64) error
}

func (in *input) Read(p []byte) (n int, err error) {
	if in.err == nil && in.limit != nil {
		in.err = in.limit(in.bytes)
	}
	if in.err == nil {
		n, in.err = in.Reader.Read(p)
		in.bytes += int64(n)
	}
	return n, in.err
}

// Gunzip returns r as it is, or inflated if it is gzip data. That ends once it is out of all proportion to its input.
func Gunzip(r io.Reader) (io.Reader, error) {
	file := &input{Reader: r}
	raw := bufio.NewReader(file)
	if magic, _ := raw.Peek(2); string(magic) != "\x1f\x8b" {
		return raw, nil
	}
	inflated, err := gzip.NewReader(raw)
	return &input{Reader: inflated, limit: func(bytes int64) error {
		if bytes > maxObjectBytes+maxInflation*(file.bytes-int64(raw.Buffered())) {
			return ErrInflates
		}
		return nil
	}}, err
}

func limitGap(bytes int64) error {
	if bytes > maxGapBytes {
		return errLongGap
	}
	return nil
}

// checkSize takes valid JSON. Indentation does not count.
func checkSize(object []byte) error {
	if len(object) < 2*maxValues && bytes.Count(object, []byte("{"))+bytes.Count(object, []byte("[")) <= maxDepth {
		return nil
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(object), lenient)
	for values := 0; ; {
		token, err := decoder.ReadToken()
		if err != nil {
			break
		}
		in, position := decoder.StackIndex(decoder.StackDepth())
		if isName := in == '{' && position%2 == 1; !isName && token.Kind() != '{' && token.Kind() != '[' {
			values++
		}
		if values > maxValues {
			return errTooManyValues
		}
		if decoder.StackDepth() > maxDepth {
			return errTooDeep
		}
	}
	if len(object) > maxObjectBytes {
		if compact := jsontext.Value(bytes.Clone(object)); compact.Compact() != nil || len(compact) > maxObjectBytes {
			return errTooLarge
		}
	}
	return nil
}
