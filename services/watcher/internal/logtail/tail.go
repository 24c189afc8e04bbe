package logtail

import (
	"bytes"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/text"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// maxKept is how much of a log's end is redacted.
const maxKept = 128 << 10

// removed starts what a kubelet sends, with status 200, for a container that is gone.
const removed = "unable to retrieve container logs for "

// Redacted returns what may leave the watcher of a run's log, wherever that was read.
func Redacted(p *policy.Policy, request kubecache.LogRequest, log string) string {
	return text.Tail(p.Redactor().Knowing(request.Secrets).Text(text.Block(log)), p.Logs.Lines, p.Logs.Bytes)
}

// Buffer keeps the end of a log that is written to it.
type Buffer struct{ data []byte }

func (b *Buffer) Write(p []byte) (int, error) {
	if b.data = append(b.data, p...); len(b.data) > 2*maxKept {
		b.data = append(b.data[:0], b.data[len(b.data)-maxKept-1:]...)
	}
	return len(p), nil
}

// String leaves out a first line that was cut, since the redactor may need its start.
// It is empty if the kubelet had no log to give.
func (b *Buffer) String() string {
	kept := b.data
	if len(kept) > maxKept {
		_, kept, _ = bytes.Cut(kept[len(kept)-maxKept-1:], []byte("\n"))
	}
	if bytes.HasPrefix(kept, []byte(removed)) {
		return ""
	}
	return string(kept)
}
