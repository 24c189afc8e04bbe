package logtail

import (
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// Log is the end of what the kubelet answered for a container, in a bundle or to a scan. It is not yet redacted.
type Log struct {
	Namespace, Pod, Container string
	// Previous is what the request for it said, as in kubectl logs --previous.
	Previous bool
	Text     string
	// LastLineAt is zero unless the kubelet put a time before each line.
	LastLineAt time.Time
}

// IsOf reports whether this is the log of that run of its container. A collector lists the pods first, and by the time that
// it asks for a log the container may have started again, so the log's own time decides where it has one.
func (l Log) IsOf(run kubecache.Run) bool {
	if l.Container != run.Container {
		return false
	}
	if l.LastLineAt.IsZero() || run.StartedAt.Unix() <= 0 {
		return l.Previous == run.Previous || !l.Previous && run.Newest
	}
	// A status cuts its times to the second.
	return !l.LastLineAt.Before(run.StartedAt) && (run.FinishedAt.IsZero() || l.LastLineAt.Before(run.FinishedAt.Add(2*time.Second)))
}

// WithText returns the log with the kubelet's answer in it.
func (l Log) WithText(answer string) Log {
	l.Text, l.LastLineAt = withoutTimes(answer)
	return l
}

// kubeletTime is how kubectl logs --timestamps starts a line.
const kubeletTime = "2006-01-02T15:04:05.000000000Z07:00"

// withoutTimes returns a log as its program wrote it.
func withoutTimes(log string) (string, time.Time) {
	var bare strings.Builder
	var last time.Time
	for line := range strings.Lines(log) {
		stamp, rest, _ := strings.Cut(line, " ")
		t, err := time.Parse(kubeletTime, stamp)
		if err != nil && last.IsZero() {
			return log, last
		} else if err != nil {
			rest, t = line, last
		}
		bare.WriteString(rest)
		last = t
	}
	return bare.String(), last
}
