package objects

import (
	"bufio"
	"errors"
	"fmt"
	"io"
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
)

var (
	errTooLarge      = errors.New("an object is larger than 4 MiB")
	errTooDeep       = fmt.Errorf("nested more than %d deep", maxDepth)
	errTooManyValues = fmt.Errorf("an object has more than %d values", maxValues)
	errLongGap       = errors.New("16 MiB of text without a Kubernetes object")
	errManyLines     = fmt.Errorf("%d lines without a Kubernetes object", maxGapLines)
	errInflates      = fmt.Errorf("the gzip data grows to more than %d times its size, which no dump does", maxInflation)
)

// counter counts the bytes that are read through it.
type counter struct {
	io.Reader
	bytes int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes += int64(n)
	return n, err
}

// inflationLimit ends the output of gzip once that is out of all proportion to its input.
type inflationLimit struct {
	out counter
	// The input that gzip has used is what was read from the file, less what waits in the buffer.
	file   *counter
	buffer *bufio.Reader
}

func (l *inflationLimit) Read(p []byte) (int, error) {
	if l.out.bytes > maxObjectBytes+maxInflation*(l.file.bytes-int64(l.buffer.Buffered())) {
		return 0, errInflates
	}
	return l.out.Read(p)
}

// gapLimit ends an input that goes on without an object. Whoever finds one sets bytes to zero.
type gapLimit struct{ counter }

func (g *gapLimit) Read(p []byte) (int, error) {
	if g.bytes > maxGapBytes {
		return 0, errLongGap
	}
	return g.counter.Read(p)
}

// tooManyValues counts the commas outside the strings of JSON.
func tooManyValues(json []byte) bool {
	if len(json) < 2*maxValues {
		return false
	}
	values, quoted := 0, false
	for i := 0; i < len(json); i++ {
		switch c := json[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			values++
		}
	}
	return values > maxValues
}
