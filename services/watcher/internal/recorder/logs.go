package recorder

import (
	"encoding/json"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/objects"
)

// follower runs a builder over what is recorded, so that it asks for the very logs that a replay will ask for.
// Its snapshots go nowhere. A nil follower does nothing.
type follower struct {
	compactor *kubecache.Compactor
	builder   *kubecache.Builder
}

func (*follower) Send(*snapshot.Snapshot) {}
func (*follower) Ended(string, time.Time) {}

func (f *follower) compact(object runtime.Object) kubecache.Object {
	if f == nil {
		return nil
	}
	return f.compactor.Compact(object)
}

func (f *follower) take(object kubecache.Object, deleted bool) {
	if f != nil {
		f.builder.Take(time.Now(), object, deleted)
	}
}

func (f *follower) listed() {
	if f != nil {
		f.builder.SetOutput(f)
		f.builder.List(0, 1, true).Step(time.Now(), math.MaxInt)
	}
}

// AskForLogs has fetch called for each log that a watcher would want, as kubecache.Options.FetchLog is. It comes before all other use.
func (r *Recorder) AskForLogs(fetch func(kubecache.LogRequest) bool) {
	compactor := kubecache.NewCompactor(r.scrubber.policy, false)
	r.follower = &follower{compactor, kubecache.New(compactor, kubecache.Options{FetchLog: fetch})}
}

// Locate is kubecache.Builder's, for a request that AskForLogs made.
func (r *Recorder) Locate(request kubecache.LogRequest) (previous, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.follower.builder.Locate(request)
}

// Log records the answer to such a request, unless that is empty. The text must be redacted.
func (r *Recorder) Log(request kubecache.LogRequest, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now().UTC()
	if r.follower.builder.Log(now, request, ""); text == "" {
		return
	}
	// A struct of strings always encodes.
	object, _ := json.Marshal(objects.Log{
		Namespace: request.Namespace, Pod: request.Pod, PodUID: request.PodUID, Container: request.Container, ContainerID: request.ContainerID, Text: text,
	})
	r.queue = append(r.queue, line{At: now, Type: objects.LogLine, Object: object})
}
