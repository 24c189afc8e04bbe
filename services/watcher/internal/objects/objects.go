// Package objects streams Kubernetes objects out of saved kubectl output and out of recordings.
//
// Kinds that the watcher knows arrive as their Go types, every Event as core/v1, and the rest as
// PartialObjectMetadata. Each has its kind set, and belongs to the callback.
package objects

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crashfeed/crashfeed/services/internal/instant"
)

const (
	dumpCommand  = "kubectl get pods,events,nodes,deploy,rs,sts,ds,jobs,cronjobs -A -o json"
	watchCommand = "crashfeed record, or kubectl get pods -A -w -o json --output-watch-events"
)

// Dump says what to do with the contents of a dump. Only Object must be set.
type Dump struct {
	// Kind is taken for an object that names none, as in some bundles.
	Kind   string
	Object func(runtime.Object) error
	// ListEnd follows the items of a list of one kind, such as a PodList, even if it has none.
	ListEnd func(kind string)
	// Log is given the end of each log in the output of kubectl cluster-info dump, not yet redacted and without ids.
	Log func(Log)
}

// Read visits each object in the output of kubectl get -o json or -o yaml, and passes over Secrets undecoded. Errors start
// with name and a line, except those of Object. Objects before a fault have been visited by then.
func (d Dump) Read(name string, r io.Reader) error {
	return (&stream{Dump: d, command: dumpCommand}).read(name, r, func(doc document) error {
		switch {
		case doc.endOfList:
			if d.ListEnd != nil && doc.Kind != "" {
				d.ListEnd(doc.Kind)
			}
			return nil
		case doc.Kind == "" && doc.watchEvent:
			return faultAt(doc.line, errors.New("this is a recording of a watch; give it to crashfeed replay"))
		}
		doc.Kind = cmp.Or(doc.Kind, d.Kind)
		object, err := doc.typed()
		if err != nil || object == nil {
			return err
		}
		return d.Object(object)
	})
}

// Change is one line of a recording.
type Change struct {
	// At never decreases within a recording.
	At time.Time
	// Ahead is how far At lies after the line's own time, because the recording's clock has been set back.
	Ahead time.Duration
	Type  watch.EventType
	// Object is nil for a bookmark, a log and a Secret.
	Object runtime.Object
	Log    *Log
}

// LogLine is the type of a line that holds a Log.
const LogLine watch.EventType = "LOG"

// Log is the end of the log of one run of a container.
type Log struct {
	Namespace   string `json:"namespace"`
	Pod         string `json:"pod"`
	PodUID      string `json:"podUID"`
	Container   string `json:"container"`
	ContainerID string `json:"containerID"`
	Text        string `json:"text"`
}

// ReadRecording visits each watch event, and drops those of type ERROR. An event with no time of its own gets
// the newest timestamp so far.
func ReadRecording(name string, r io.Reader, visit func(Change) error) error {
	var clock clock
	return (&stream{command: watchCommand}).read(name, r, func(doc document) error {
		if doc.endOfList {
			return nil
		}
		change, err := doc.change()
		if err != nil || change.Type == watch.Error {
			return err
		}
		if change.At.IsZero() && change.Object != nil {
			clock.now = instant.Latest(clock.now, Newest(change.Object).Add(clock.ahead))
		} else if !change.At.IsZero() {
			clock.follow(change.At)
		}
		change.At, change.Ahead = clock.now, clock.ahead
		return visit(change)
	})
}

func (d document) change() (Change, error) {
	var line struct {
		At     metav1.Time     `json:"at"`
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
	if d.Kind != "" || !d.watchEvent {
		return Change{}, faultAt(d.line, fmt.Errorf("not a watch event; record with %s, or give a dump to crashfeed scan -f", watchCommand))
	}
	if err := d.unmarshal(&line); err != nil {
		return Change{}, err
	}
	change := Change{At: line.At.Time, Type: line.Type}
	var err error
	switch line.Type {
	case watch.Bookmark, watch.Error:
		return change, nil
	case LogLine:
		if json.Unmarshal(line.Object, &change.Log, lenient) != nil || change.Log == nil || change.Log.ContainerID == "" {
			return change, faultAt(d.line, errors.New("a LOG line needs an object with containerID and text"))
		}
		return change, nil
	case watch.Added, watch.Modified, watch.Deleted:
	default:
		return change, faultAt(d.line, fmt.Errorf("type: %q is not ADDED, MODIFIED, DELETED, LOG, BOOKMARK or ERROR", line.Type))
	}
	inner := document{line: d.line, json: line.Object}
	if json.Unmarshal(line.Object, &inner.TypeMeta, lenient) != nil {
		return change, faultAt(d.line, errors.New("the watch event has no object"))
	}
	change.Object, err = inner.typed()
	return change, err
}
