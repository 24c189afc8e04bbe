package inventory

import (
	"errors"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

const (
	// compressed starts a record that is an S2 block of podKind's encoding. It stands where a format version does, above that of
	// release 0.1, whose records are not compressed.
	compressed = 2
	// maxRecordBytes is well above any snapshot. It keeps a damaged length from taking the memory.
	maxRecordBytes = 8 << 20
)

// commonText is what the records of any cluster repeat. It is part of the stored format, and must never change.
const commonText = `apps/v1 batch/v1 Deployment StatefulSet DaemonSet CronJob default kube-system ` +
	`.compute.internal .amazonaws.com/ .azurecr.io/ -docker.pkg.dev/ registry.k8s.io/ docker.io/library/ ghcr.io/ quay.io/ @sha256: ` +
	`["Completed 0 ["CrashLoopBackOff ["ContainerCreating 0 ["Pending 0 ` +
	`,batch.kubernetes.io%2Fcontroller-uid=,batch.kubernetes.io%2Fjob-name=,controller-revision-hash=,pod-template-generation=` +
	`,apps.kubernetes.io%2Fpod-index=,statefulset.kubernetes.io%2Fpod-name=,helm.sh%2Fchart=,app.kubernetes.io%2Fmanaged-by=Helm` +
	`,app.kubernetes.io%2Fcomponent=,app.kubernetes.io%2Finstance=,app.kubernetes.io%2Fpart-of=,app.kubernetes.io%2Fversion=` +
	`["Running 0 app.kubernetes.io%2Fname=,pod-template-hash= ",{"r":"2/2","n":" ",{"r":"1/1","n":"10.","p":"10.","t":"20","a":{"` +
	`","c":[{"n":"","o":"init","i":"","o":"sidecar","i":"","p":[{"port":80,"protocol":"TCP"},{"name":"metrics","port":` +
	`","p":[{"name":"http","port":8080,"protocol":"TCP"}],"q":{"cpu":"100m","memory":"Mi"},"l":{"cpu":"Mi"},"l":{"memory":"` +
	`"ephemeral-storage":"Mi"},"r":true},{"n":"Mi"},"r":true,"x":Mi"},"r":true}]}]`

var dictionary = sync.OnceValue(func() *s2.Dict { return s2.MakeDict([]byte(commonText), nil) })

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// encode returns the record as it is stored.
func (s *stored) encode() []byte {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	record, _ := podKind.Append((*buffer)[:0], s) // Only a type can fail, and not this one.
	*buffer = slices.Grow(record, s2.MaxEncodedLen(len(record)))
	room := (*buffer)[len(record):cap(*buffer)]
	return slices.Concat([]byte{compressed}, dictionary().Encode(room, record))
}

// expand returns a record of any other version as it is.
func expand(value []byte) ([]byte, error) {
	if len(value) == 0 || value[0] != compressed {
		return value, nil
	}
	if size, err := s2.DecodedLen(value[1:]); err != nil || size > maxRecordBytes {
		return nil, errors.New("a record is damaged")
	}
	return dictionary().Decode(nil, value[1:])
}
