package objects

import (
	"bufio"
	"bytes"
	"errors"
	"regexp"

	"github.com/crashfeed/crashfeed/services/watcher/internal/logtail"
)

// kubectl cluster-info dump prints each container's current log between two marks, or else why it has none.
var (
	logStart  = regexp.MustCompile(`^==== START (logs for container (\S+) of pod (\S+)/(\S+) ====)\s*$`)
	logFailed = regexp.MustCompile(`^(?:Request log|Create log request) error: `)
)

// readLog reads up to the mark that closes start, which is a match of logStart.
func (s *stream) readLog(start []string) error {
	end := []byte("==== END " + start[1])
	var tail logtail.Buffer
	for {
		part, err := s.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			err = nil
		}
		s.line += countLines(part)
		s.sawObject()
		// A log that lacks a final line break has the mark on its last line.
		if last, ended := bytes.CutSuffix(bytes.TrimRight(part, " \t\r\n"), end); ended {
			_, _ = tail.Write(last)
			break
		}
		if err != nil {
			return s.failed(err)
		}
		_, _ = tail.Write(part)
	}
	if log := tail.String(); s.Log != nil && !logFailed.MatchString(log) {
		s.Log(Log{Namespace: start[3], Pod: start[4], Container: start[2], Text: log})
	}
	return nil
}
