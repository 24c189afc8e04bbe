package recorder

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/internal/platform"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// A text field is recorded only if its name is in one of these lists. Any other, such as one that a later
// Kubernetes adds, becomes a serial number. Enumerations have types of their own, and are kept.
var (
	keptFields = strings.Fields(`APIGroup APIVersion Kind Name Namespace ResourceVersion Finalizers Type FieldPath Component ReportingController
		Image ContainerID StrVal NodeName NominatedNodeName ServiceAccountName SchedulerName PriorityClassName StorageClassName
		ClaimName SecretName ContainerName Resource Key Values TopologyKey HostIP PodIP Address BootID KubeletVersion ClusterIP ClusterIPs
		UpdateRevision CurrentRevision Schedule TimeZone MountPath VolumeName Provisioner`)
	redactedFields = strings.Fields(`Message Reason Host Service ExternalName`)
	labelFields    = strings.Fields(`Labels MatchLabels NodeSelector Selector`)
	droppedFields  = strings.Fields(`ManagedFields Images`)
)

const (
	// maxAliases bounds the table of values. Past it a value seen before may get a new number.
	maxAliases = 1 << 18
	// An object of more than maxBytes is recorded with its lists cut to fewItems, so that a replay does not refuse it.
	maxBytes = 1 << 20
	fewItems = 8
)

// scrubber turns objects into what a recording may hold. It is safe for concurrent use.
type scrubber struct {
	policy *policy.Policy
	seed   maphash.Seed

	mu      sync.Mutex
	aliases map[uint64]int
	issued  int
}

func newScrubber(p *policy.Policy) *scrubber {
	return &scrubber{policy: p, seed: maphash.MakeSeed(), aliases: map[uint64]int{}}
}

// encode masks the given credentials too.
func (s *scrubber) encode(object runtime.Object, namespace string, secrets redact.Secrets) (json.RawMessage, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		object = kubecache.FewerContainers(pod)
	}
	plain := s.policy.Redactor()
	w := walk{scrubber: s, plain: plain, knowing: plain.Knowing(secrets), logs: s.policy.Logs.Allowed(namespace), items: maxBytes}
	data, err := w.encode(object)
	if len(data) > maxBytes {
		w.items = fewItems
		return w.encode(object)
	}
	return data, err
}

// alias numbers a value, which shows a replay that it changed and nothing about what it was.
func (s *scrubber) alias(place, value string) string {
	if value == "" {
		return ""
	}
	hash := maphash.String(s.seed, place+"="+value)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.aliases[hash] == 0 {
		if len(s.aliases) >= maxAliases {
			clear(s.aliases)
		}
		s.issued++
		s.aliases[hash] = s.issued
	}
	return fmt.Sprintf("[REDACTED %d]", s.aliases[hash])
}

// walk scrubs one object.
type walk struct {
	*scrubber
	plain, knowing *redact.Redactor
	// logs says whether a termination message, which may be a log, is recorded.
	logs bool
	// items is how much of a list is kept.
	items int
}

func (w *walk) encode(object runtime.Object) (json.RawMessage, error) {
	object = object.DeepCopyObject()
	w.value(reflect.ValueOf(object), "")
	return json.Marshal(object)
}

func (w *walk) value(v reflect.Value, field string) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			w.value(v.Elem(), field)
		}
	case reflect.Struct:
		w.structure(v)
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			v.SetZero()
		}
		limit := w.items
		if strings.Contains(field, "Container") {
			limit = kubecache.MaxContainers
		}
		v.SetLen(min(v.Len(), limit))
		if field == "Command" || field == "Args" {
			w.arguments(v.Interface().([]string))
			return
		}
		for i := range v.Len() {
			w.value(v.Index(i), field)
		}
	case reflect.Map:
		if texts, ok := reflect.TypeAssert[map[string]string](v); ok {
			w.texts(texts, field)
		} else if v.Type() != reflect.TypeFor[corev1.ResourceList]() {
			v.SetZero()
		}
	case reflect.String:
		switch {
		case v.Type() != reflect.TypeFor[string]() || slices.Contains(keptFields, field):
		case slices.Contains(redactedFields, field):
			v.SetString(w.knowing.Message(text.Block(v.String())))
		default:
			v.SetString(w.alias(field, v.String()))
		}
	default:
	}
}

func (w *walk) structure(v reflect.Value) {
	switch part := v.Addr().Interface().(type) {
	case *runtime.RawExtension:
		patch := revisionPatch(part)
		w.value(reflect.ValueOf(patch), "")
		// What was decoded from JSON encodes.
		part.Raw, _ = json.Marshal(patch)
		part.Object = nil
		return
	case *corev1.EnvVar:
		part.Value = w.alias(part.Name, part.Value)
		w.value(reflect.ValueOf(part.ValueFrom), "")
		return
	case *corev1.ConfigMap:
		w.value(reflect.ValueOf(&part.ObjectMeta), "")
		for key, value := range part.Data {
			part.Data[key] = w.alias(key, value)
		}
		for key, value := range part.BinaryData {
			part.BinaryData[key] = []byte(w.alias(key, string(value)))
		}
		return
	case *corev1.HTTPGetAction:
		path, query, found := strings.Cut(part.Path, "?")
		if path = w.knowing.Message(text.Block(path)); found {
			path += "?" + w.alias("query", query)
		}
		defer func() { part.Path = path }()
		part.Path = ""
	case *metav1.ObjectMeta:
		writers := templateWriters(part.ManagedFields)
		defer func() { part.ManagedFields = writers }()
	case *corev1.Taint, *corev1.Toleration:
		// These hold nothing but a label's key and value.
		return
	case *corev1.ContainerStateTerminated:
		if end := (snapshot.End{Reason: part.Reason}); !w.logs && !end.NeverRan() {
			part.Message = ""
		}
	case *metav1.Time, *metav1.MicroTime:
		return
	}
	for field, value := range v.Fields() {
		switch {
		case !field.IsExported():
		case slices.Contains(droppedFields, field.Name):
			value.SetZero()
		default:
			w.value(value, field.Name)
		}
	}
}

func (w *walk) arguments(line []string) {
	for i, argument := range redact.Arguments(line) {
		line[i] = argument.Shown + w.alias(argument.Flag, argument.Value)
	}
}

func (w *walk) texts(texts map[string]string, field string) {
	switch {
	case field == "Annotations":
		maps.DeleteFunc(texts, func(key, _ string) bool { return !isRead(key) && !w.policy.Carries(key) && !kubecache.IsChecksum(key) })
	case !slices.Contains(labelFields, field):
		clear(texts)
	}
	for key, value := range texts {
		if field == "Annotations" && kubecache.IsChecksum(key) {
			texts[key] = w.alias(key, value) // A weak secret can be found from its checksum.
			continue
		}
		redactor := w.plain
		if field == "Annotations" && !isRead(key) && !w.policy.RoutesBy(key) {
			redactor = w.knowing
		}
		texts[key] = redactor.Text(text.Block(value))
	}
}

// templateWriters keeps of managedFields only who wrote to the pod template, and when. That tells a Helm upgrade from a change by hand.
func templateWriters(entries []metav1.ManagedFieldsEntry) (writers []metav1.ManagedFieldsEntry) {
	for i := range entries {
		if entry := &entries[i]; kubecache.WritesTemplate(entry) && len(writers) < fewItems {
			fields := &metav1.FieldsV1{Raw: []byte(`{"f:spec":{"f:template":{}}}`)}
			writers = append(writers, metav1.ManagedFieldsEntry{Manager: text.Line(entry.Manager), Time: entry.Time, FieldsV1: fields})
		}
	}
	return writers
}

// isRead reports whether a replay reads the annotation under any policy. Tools keep whole manifests in others.
func isRead(key string) bool {
	return kubecache.IsManagerMark(key) || slices.Contains([]string{
		corev1.MirrorPodAnnotationKey, batchv1.JobCompletionIndexAnnotation, appsv1.DeprecatedTemplateGeneration,
		policy.MaxRuntimeAnnotation,
		corev1.BetaStorageClassAnnotation, kubecache.DefaultClassAnnotation,
	}, key) || platform.ReadsAnnotation(key) || policy.Tunes(key)
}

// patch is the data of a StatefulSet's or a DaemonSet's ControllerRevision.
type patch struct {
	Spec struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

func revisionPatch(data *runtime.RawExtension) *patch {
	var p patch
	if json.Unmarshal(data.Raw, &p) != nil {
		return &patch{}
	}
	return &p
}
