package objects

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const manifestCommand = "kubectl apply -o yaml, helm template or kustomize build"

// ErrEmptyManifest is for one with nothing but blank lines, comments and separators.
var ErrEmptyManifest = errors.New("the manifest is empty")

// ReadManifest returns the metadata of a manifest's objects of some kinds. It decodes nothing else.
func ReadManifest(name string, r io.Reader, kinds []schema.GroupVersionKind) (found []metav1.PartialObjectMetadata, err error) {
	err = (&stream{command: manifestCommand, empty: fmt.Errorf("%s: %w", name, ErrEmptyManifest)}).read(name, r, func(doc document) error {
		wanted := slices.IndexFunc(kinds, func(kind schema.GroupVersionKind) bool {
			return strings.EqualFold(kind.Kind, doc.Kind) && (doc.APIVersion == "" || kind.Group == doc.GroupVersionKind().Group)
		})
		switch {
		case doc.endOfList:
			return nil
		case doc.Kind == "":
			return faultAt(doc.line, errors.New("an object has no kind: the file is cut off, or is no manifest for kubectl apply -f"))
		case wanted < 0:
			return nil
		}
		var object metav1.PartialObjectMetadata
		if err := doc.unmarshal(&object); err != nil {
			return err
		}
		if object.Name == "" {
			return faultAt(doc.line, fmt.Errorf("a %s has no metadata.name; with generateName, pass on the output of kubectl create -o json", doc.Kind))
		}
		object.SetGroupVersionKind(kinds[wanted])
		found = append(found, object)
		return nil
	})
	return found, err
}
