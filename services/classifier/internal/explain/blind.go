package explain

import (
	"fmt"
	"strings"

	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

func monitorBlind(f *detect.Finding) (summary, hint string) {
	seen := &f.Facts
	where := "cluster " + seen.Cluster
	if len(seen.Namespaces) > 0 {
		where = "namespace " + text.Cut(strings.Join(seen.Namespaces, ", "), state.MaxMessage) + " of " + where
	}
	switch seen.Symptom {
	case incident.WatcherSilent:
		hint = "Nothing has come from the watcher: it is down, or it cannot reach NATS. If it is retired, run: crashfeed cluster forget " + seen.Cluster
		if seen.SharesCluster {
			hint += " --source " + seen.Name
		}
	case incident.WatchBroken:
		hint = "The watcher runs, but it has no working watch on the API server, or its snapshots are being lost."
	case incident.PodsUnlisted:
		hint = "The watcher runs, but it cannot list the pods there."
	default:
		hint = "The watcher runs, but it cannot list the cluster."
	}
	if seen.Message != "" {
		hint += " " + sentence("It says", seen.Message)
	}
	return fmt.Sprintf("crashfeed has not seen %s since %s, so crashes there go unreported.", where, seen.Since.UTC().Format("15:04 UTC")), hint
}
