package apiwatch

import (
	"bytes"
	"reflect"
	goruntime "runtime"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/internal/kube"
)

func protobufOf(codecs runtime.NegotiatedSerializer) runtime.SerializerInfo {
	info, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	return info
}

func frameOf(t *testing.T, object runtime.Object) []byte {
	t.Helper()
	envelope, err := runtime.Encode(protobufOf(kube.Codecs).Serializer, object)
	if err != nil {
		t.Fatal(err)
	}
	frame, err := (&metav1.WatchEvent{Type: "ADDED", Object: runtime.RawExtension{Raw: envelope}}).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return frame
}

// decodeFrame does what client-go does with each frame of a watch.
func decodeFrame(codecs runtime.NegotiatedSerializer, frame []byte) (string, runtime.Object, error) {
	var event metav1.WatchEvent
	if _, _, err := protobufOf(codecs).StreamSerializer.Decode(frame, nil, &event); err != nil {
		return "", nil, err
	}
	object, err := runtime.Decode(codecs.DecoderToVersion(protobufOf(codecs).Serializer, nil), event.Object.Raw)
	return event.Type, object, err
}

func TestDecodingInPlaceGivesWhatClientGoGives(t *testing.T) {
	meta := metav1.ObjectMeta{Name: "web", ManagedFields: []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(`{"f:template":{}}`)}}}
	codecs := newCodecs()
	for _, object := range []runtime.Object{
		&corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: meta},
		&corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, BinaryData: map[string][]byte{"key": {1, 2}}},
		&appsv1.ControllerRevision{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ControllerRevision"}, Data: runtime.RawExtension{Raw: []byte("{}")}},
		&metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Code: 410},
		&corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v9", Kind: "Unheard"}},
	} {
		whole := frameOf(t, object)
		for size := range len(whole) + 1 {
			frame := slices.Clone(whole[:size])
			wantType, want, wantErr := decodeFrame(kube.Codecs.WithoutConversion(), frame)
			gotType, got, err := decodeFrame(codecs, frame)
			clear(frame) // The stream uses its buffer again.
			if gotType != wantType || (err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want) {
				t.Fatalf("%d of %d bytes of a %T: got %v, %v; want %v, %v", size, len(whole), object, got, err, want, wantErr)
			}
		}
	}
}

func TestDecodingInPlaceCopiesAnObjectOnce(t *testing.T) {
	const size = 64 << 10
	codecs := newCodecs()
	frame := frameOf(t, &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, BinaryData: map[string][]byte{"key": bytes.Repeat([]byte("x"), size)},
	})
	var before, after goruntime.MemStats
	goruntime.ReadMemStats(&before)
	_, _, err := decodeFrame(codecs, frame)
	goruntime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || allocated >= 2*size {
		t.Errorf("an object of %d bytes took %d: %v", size, allocated, err)
	}
}
