package service

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"
)

const (
	logQueueLines = 1024
	logPatience   = time.Second
)

// logQueue keeps a log that nothing reads from stopping the program. A reader that is only slow gets every line.
// One that takes none for a second misses the lines that find the queue full.
type logQueue struct {
	lines   chan logLine
	blocked atomic.Bool
}

type logLine struct {
	text []byte
	// written, if set, is closed once all before it is written.
	written chan struct{}
}

func newLogQueue(w io.Writer) *logQueue {
	q := &logQueue{lines: make(chan logLine, logQueueLines)}
	go func() {
		for line := range q.lines {
			if line.written != nil {
				close(line.written)
				continue
			}
			_, _ = w.Write(line.text) // There is nowhere to report a log that fails.
			q.blocked.Store(false)
		}
	}()
	return q
}

func (q *logQueue) Write(text []byte) (int, error) {
	q.add(logLine{text: bytes.Clone(text)})
	return len(text), nil
}

func (q *logQueue) add(line logLine) {
	select {
	case q.lines <- line:
		return
	default:
	}
	if q.blocked.Load() {
		return
	}
	select {
	case q.lines <- line:
	case <-time.After(logPatience):
		q.blocked.Store(true)
	}
}

// flush waits briefly for what is queued to be written.
func (q *logQueue) flush() {
	written := make(chan struct{})
	q.add(logLine{written: written})
	select {
	case <-written:
	case <-time.After(logPatience):
	}
}
