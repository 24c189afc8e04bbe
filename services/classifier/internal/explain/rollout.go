package explain

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// describeRollout says how a blamed rollout differs from the last good revision, and how to undo it.

func Change(w *state.Workload, r detect.Rollout) *event.Change {
	change := &event.Change{
		Revision: revisionName(r.Current), PreviousRevision: revisionName(r.Good), At: r.Current.At,
		Fields: r.Good.ToCurrent, OnlyNewRevisionFailing: true,
	}
	undo := fmt.Sprintf("kubectl -n %s rollout undo %s", text.ShellWord(w.Namespace), text.ShellWord(strings.ToLower(w.Ref.Kind)+"/"+w.Ref.Name))
	switch {
	case r.Good.Number > 0:
		change.Undo = fmt.Sprintf("%s --to-revision=%d", undo, r.Good.Number)
	case r.Adjacent:
		change.Undo = undo
	}
	return change
}

func revisionName(r *snapshot.Revision) string {
	if r.Number > 0 {
		return strconv.FormatInt(r.Number, 10)
	}
	return r.Hash
}
