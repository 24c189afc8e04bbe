package worker

import (
	"context"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// reopenInherited has the engine announce the incidents that the first release opened under an id that was already resolved.
// It reads the stream only until the records have been saved in today's format.
func (w *worker) reopenInherited(ctx context.Context, last lastEvent) error {
	resolved := map[string]bool{}
	for _, id := range w.engine.Inherited() {
		resolved[id] = false
	}
	if len(resolved) == 0 || last.Serial == 0 || last.Serial > w.progress.Serial {
		return nil // A store that is behind the stream is rebuilt from it.
	}
	err := w.readEvents(ctx, 0, last.position, func(_ origin, ev event.Event) {
		if _, inherited := resolved[ev.IncidentID()]; inherited && ev.Type == event.TypeResolved {
			resolved[ev.IncidentID()] = true
		}
	})
	if err == nil {
		w.engine.Reopen(resolved)
	}
	return err
}
