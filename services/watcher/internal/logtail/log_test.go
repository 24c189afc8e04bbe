package logtail

import (
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

func TestALogIsMatchedToItsRun(t *testing.T) {
	at := func(minute int) time.Time { return time.Date(2026, 1, 15, 10, minute, 0, 0, time.UTC) }
	run := func(previous, newest bool, started, finished time.Time) kubecache.Run {
		return kubecache.Run{LogRequest: kubecache.LogRequest{Container: "app", Previous: previous}, Newest: newest, StartedAt: started, FinishedAt: finished}
	}
	ended, backingOff, overtaken := run(false, true, at(1), at(2)), run(true, true, at(1), at(2)), run(true, false, at(1), at(2))
	running := run(false, true, at(3), time.Time{})
	current, previous := Log{Container: "app"}, Log{Container: "app", Previous: true}
	const during, after = "2026-01-15T10:02:00.900000000Z bye\n", "2026-01-15T10:03:30.000000000Z hello\n"
	for name, c := range map[string]struct {
		log  Log
		run  kubecache.Run
		want bool
	}{
		"just ended, current":           {current, ended, true},
		"just ended, previous":          {previous, ended, false},
		"backing off, current":          {current, backingOff, true},
		"backing off, previous":         {previous, backingOff, true},
		"running again, current":        {current, overtaken, false},
		"running again, previous":       {previous, overtaken, true},
		"the run that goes on":          {current, running, true},
		"not the run that goes on":      {previous, running, false},
		"another container":             {Log{Container: "proxy"}, ended, false},
		"restarted meanwhile, current":  {current.WithText(after), ended, false},
		"restarted meanwhile, previous": {previous.WithText(during), ended, true},
		"from before the run":           {current.WithText(during), running, false},
	} {
		if got := c.log.IsOf(c.run); got != c.want {
			t.Errorf("%s: %t", name, got)
		}
	}
}
