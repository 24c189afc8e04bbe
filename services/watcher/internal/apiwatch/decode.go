package apiwatch

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crashfeed/crashfeed/services/internal/kube"
)

// In protobuf, a watch event holds an envelope, and that the object. client-go copies the bytes out of each, which is a fifth
// of the garbage of a full list. These decoders read them in place, and leave anything unusual to client-go's own.

type inPlaceCodecs struct {
	runtime.NegotiatedSerializer
	types []runtime.SerializerInfo
}

func (c inPlaceCodecs) SupportedMediaTypes() []runtime.SerializerInfo { return c.types }

func newCodecs() inPlaceCodecs {
	types := slices.Clone(kube.Codecs.SupportedMediaTypes())
	for i, info := range types {
		if info.MediaType == runtime.ContentTypeProtobuf {
			stream := *info.StreamSerializer
			stream.Serializer = eventDecoder{stream.Serializer}
			types[i].Serializer, types[i].StreamSerializer = envelopeDecoder{info.Serializer}, &stream
		}
	}
	return inPlaceCodecs{kube.Codecs.WithoutConversion(), types}
}

// eventDecoder's result points into the stream's buffer. client-go decodes the object in it before it reads on.
type eventDecoder struct{ runtime.Serializer }

func (d eventDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	change, object := firstTwoFields(data)
	envelope, _ := firstTwoFields(object)
	event, isEvent := into.(*metav1.WatchEvent)
	if !isEvent || envelope == nil {
		return d.Serializer.Decode(data, defaults, into)
	}
	event.Type, event.Object.Raw = string(change), envelope
	return event, defaults, nil
}

type envelopeDecoder struct{ runtime.Serializer }

func (d envelopeDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if envelope, is := bytes.CutPrefix(data, []byte("k8s\x00")); is && into == nil {
		typeMeta, content := firstTwoFields(envelope)
		version, name := firstTwoFields(typeMeta)
		kind := schema.FromAPIVersionAndKind(string(version), string(name))
		object, _ := kube.Scheme.New(kind) // It is nil for an unknown kind.
		if message, ok := object.(interface{ Unmarshal([]byte) error }); ok && message.Unmarshal(content) == nil {
			return object, &kind, nil
		}
	}
	return d.Serializer.Decode(data, defaults, into)
}

// firstTwoFields returns fields 1 and 2 of a message. Both are nil if it is damaged, or has a field that is not bytes.
func firstTwoFields(message []byte) (first, second []byte) {
	for len(message) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(message)
		if tagSize < 0 || kind != protowire.BytesType {
			return nil, nil
		}
		value, size := protowire.ConsumeBytes(message[tagSize:])
		switch {
		case size < 0:
			return nil, nil
		case number == 1:
			first = value
		case number == 2:
			second = value
		}
		message = message[tagSize+size:]
	}
	return first, second
}
