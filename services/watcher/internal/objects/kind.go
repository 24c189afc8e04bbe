package objects

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crashfeed/crashfeed/services/internal/text"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// checkUnknownKind refuses a kind or a group that no API server can have written. The object may be a failing pod,
// so it must not pass for a custom resource, of which only the metadata is read.
func (d document) checkUnknownKind() error {
	group := d.GroupVersionKind().Group
	if group != "" && len(validation.IsDNS1123Subdomain(group)) > 0 {
		return faultAt(d.line, fmt.Errorf("apiVersion: %.100q is not a group and version such as apps/v1", d.APIVersion))
	}
	// Another group may have a kind of its own that differs from one of these only in case.
	var builtIn []string
	for _, known := range kubecache.Kinds {
		if d.APIVersion == "" || group == known.Group {
			builtIn = append(builtIn, known.Kind, known.Kind+"List")
		}
	}
	if group == "" {
		builtIn = append(builtIn, "List")
	}
	garbled := len(validation.IsDNS1035Label(strings.ToLower(d.Kind))) > 0
	for _, kind := range builtIn {
		garbled = garbled || kind != d.Kind && strings.EqualFold(kind, d.Kind)
	}
	if !garbled {
		return nil
	}
	err := fmt.Errorf("kind: %.100q is not a Kubernetes kind", d.Kind)
	if meant := text.Similar(d.Kind, builtIn); meant != "" {
		err = fmt.Errorf("%w (did you mean %q?)", err, meant)
	}
	return faultAt(d.line, err)
}
