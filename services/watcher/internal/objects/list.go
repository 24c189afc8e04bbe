package objects

import (
	"bytes"
	"compress/flate"
	"encoding/gob"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// maxHeldBytes bounds, compressed, the items that wait for their list's kind.
	maxHeldBytes = 256 << 20
	// maxHeldTiny leaves room for a custom resource that has items of its own.
	maxHeldTiny = 10_000
)

// list passes on the items of a list. Those of a PodList and its like have no kind of their own, and when
// keys are sorted the list's comes after them.
type list struct {
	metav1.TypeMeta
	emit func(document) error

	held       int
	store      bytes.Buffer
	compressor *flate.Writer
	encoder    *gob.Encoder
}

type heldItem struct {
	Line int
	JSON []byte
}

func (l *list) add(item document) error {
	switch {
	case item.Kind != "" || item.watchEvent || item.endOfList:
		return l.emit(item)
	case l.Kind != "" && l.APIVersion != "":
		return l.emitAsListed(item)
	case l.held >= maxHeldTiny && len(item.json) < len(`{"metadata":{"name":"a"}}`):
		// No kind would make it an object, so it is refused now and not after millions more.
		return l.emit(item)
	case l.store.Len() > maxHeldBytes:
		return faultAt(item.line, errors.New(`too many items without a kind; put the list's "kind" and "apiVersion" before its "items"`))
	case l.held == 0:
		l.compressor, _ = flate.NewWriter(&l.store, flate.BestSpeed) // fails only on a wrong level
		l.encoder = gob.NewEncoder(l.compressor)
	}
	l.held++
	return l.encoder.Encode(heldItem{item.line, item.json})
}

func (l *list) emitAsListed(item document) error {
	item.APIVersion, item.Kind = l.APIVersion, strings.TrimSuffix(l.Kind, "List")
	return l.emit(item)
}

// finish emits what was held, now that the whole list has been read, and then the list's end.
func (l *list) finish(meta metav1.TypeMeta) error {
	l.TypeMeta = meta
	if err := l.emitHeld(); err != nil {
		return err
	}
	return l.emitAsListed(document{endOfList: true})
}

func (l *list) emitHeld() error {
	if l.held == 0 {
		return nil
	}
	if err := l.compressor.Close(); err != nil {
		return err
	}
	decoder := gob.NewDecoder(flate.NewReader(&l.store))
	var item heldItem
	for range l.held {
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		if err := l.emitAsListed(document{line: item.Line, json: item.JSON}); err != nil {
			return err
		}
	}
	return nil
}
