package objects

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// document is one object as JSON. Its bytes are only good until the next one is read.
type document struct {
	metav1.TypeMeta
	// line is where it starts. The JSON has the file's line breaks, unless it was made from YAML.
	line       int
	json       []byte
	watchEvent bool
	// mayBeCut is set where nothing shows that the file did not go on: in the last object of YAML.
	mayBeCut bool
	// endOfList marks no object, but the end of a list of objects of this kind.
	endOfList bool
}

// typed returns nil for a Secret.
func (d document) typed() (runtime.Object, error) {
	gvk := d.GroupVersionKind()
	known := kubecache.KindNamed(d.Kind)
	switch {
	case d.Kind == "":
		return nil, faultAt(d.line, errors.New("an object has no kind: the file is cut off, or is not from "+dumpCommand))
	case d.Kind == "Event" && gvk.Group == eventsv1.GroupName:
		var event eventsv1.Event
		if err := d.unmarshal(&event); err != nil {
			return nil, err
		}
		return CoreEvent(&event), nil
	case d.Kind == "Secret":
		return nil, nil
	case d.Kind == "Table" && gvk.Group == metav1.GroupName:
		return nil, faultAt(d.line, errors.New("this is a table, which lacks the details; run "+dumpCommand))
	case d.Kind == "Status" && gvk.Group == "":
		var status metav1.Status
		_ = d.unmarshal(&status) // it is refused either way
		return nil, faultAt(d.line, fmt.Errorf("this is the API server's refusal, not an object: %s", status.Message))
	case known == nil || d.APIVersion != "" && gvk.Group != known.Group:
		if err := d.checkUnknownKind(); err != nil {
			return nil, err
		}
		object := &metav1.PartialObjectMetadata{}
		err := d.unmarshal(object)
		object.TypeMeta = d.TypeMeta
		return object, err
	}
	object := known.New()
	if err := d.unmarshal(object); err != nil {
		return nil, err
	}
	object.GetObjectKind().SetGroupVersionKind(known.GroupVersionKind)
	return object, d.checkWhole(object)
}

func (d document) checkWhole(object kubecache.APIObject) error {
	switch o := object.(type) {
	case *corev1.Event:
		return nil
	case *corev1.Pod:
		if n := max(len(o.Spec.InitContainers)+len(o.Spec.Containers), len(o.Status.InitContainerStatuses)+len(o.Status.ContainerStatuses)); n > maxContainers {
			return faultAt(d.line, fmt.Errorf("pod %s has %d containers; the limit is %d", path.Join(o.Namespace, o.Name), n, maxContainers))
		}
		// Every pod has a phase, and kubectl prints it after all that says how the pod is doing.
		if d.mayBeCut && o.Status.Phase == "" {
			return faultAt(d.line, errors.New("the last pod has no status.phase: the file is cut off, or is a manifest"))
		}
	}
	if object.GetName() == "" {
		return faultAt(d.line, fmt.Errorf("a %s has no metadata.name", d.Kind))
	}
	return nil
}

// decoding reads times with the space that Python's YAML library puts in them, too.
var decoding = json.JoinOptions(lenient, json.WithUnmarshalers(json.JoinUnmarshalers(
	json.UnmarshalFunc(func(value []byte, t *metav1.Time) error { return parseTime(value, &t.Time) }),
	json.UnmarshalFunc(func(value []byte, t *metav1.MicroTime) error { return parseTime(value, &t.Time) }),
)))

func parseTime(value []byte, into *time.Time) error {
	if string(value) == "null" {
		return nil
	}
	written := strings.Trim(string(value), `"`)
	t, err := time.Parse(time.RFC3339, strings.Replace(written, " ", "T", 1))
	if err != nil {
		return fmt.Errorf("%q is not a time such as 2026-01-15T10:30:00Z", written)
	}
	*into = t.Local()
	return nil
}

func (d document) unmarshal(into any) error {
	err := json.Unmarshal(d.json, into, decoding)
	if err == nil {
		return nil
	}
	wrong, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return faultAt(d.line, err)
	}
	field := strings.TrimSpace(d.Kind + " " + strings.Join(slices.Collect(wrong.JSONPointer.Tokens()), "."))
	if err = wrong.Err; err == nil || errors.Is(err, strconv.ErrSyntax) {
		found := cmp.Or(map[jsontext.Kind]string{'{': "object", '[': "array", '0': string(wrong.JSONValue)}[wrong.JSONKind], wrong.JSONKind.String())
		err = fmt.Errorf("found %s, want %s", found, wrong.GoType)
	}
	return faultAt(d.line+countLines(d.json[:min(int(wrong.ByteOffset), len(d.json))]), fmt.Errorf("%s: %w", field, err))
}

// CoreEvent returns the same Event as the core API serves it.
func CoreEvent(e *eventsv1.Event) *corev1.Event {
	core := &corev1.Event{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Event"}, ObjectMeta: e.ObjectMeta,
		InvolvedObject: e.Regarding, Related: e.Related, Type: e.Type, Reason: e.Reason, Action: e.Action, Message: e.Note,
		Source: e.DeprecatedSource, ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance,
		EventTime: e.EventTime, FirstTimestamp: e.DeprecatedFirstTimestamp, LastTimestamp: e.DeprecatedLastTimestamp, Count: e.DeprecatedCount,
	}
	if e.Series != nil {
		core.Series = &corev1.EventSeries{Count: e.Series.Count, LastObservedTime: e.Series.LastObservedTime}
	}
	return core
}
