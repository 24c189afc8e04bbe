package kubecache

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/instant"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	ownComponent   = "crashfeed"
	combinedPrefix = "(combined from similar events): "
)

var progressReasons = []string{"Pulling", "Pulled", "SuccessfulAttachVolume"}

func (c *Compactor) event(e *corev1.Event) Object {
	about := &e.InvolvedObject
	if e.Source.Component == ownComponent || e.ReportingController == ownComponent ||
		strings.HasPrefix(about.FieldPath, "spec.ephemeralContainers") {
		return nil
	}
	message := strings.TrimPrefix(e.Message, combinedPrefix)
	warning := e.Type == corev1.EventTypeWarning
	wanted := warning || e.Reason == "Killing" || ruled(c.rules.Load().Policy, about.Kind, e.Reason, message)
	if !wanted && (about.Kind != KindPod || !slices.Contains(progressReasons, e.Reason)) {
		return nil
	}
	f := c.filter("")
	o := &eventObject{progress: !wanted, unmasked: text.Cut(text.Block(message), maxUnmasked), meta: meta{
		key: Key{Kind: KindEvent, Namespace: c.pool.str(short(cmp.Or(e.Namespace, metav1.NamespaceDefault))), Name: e.Name},
		uid: string(e.UID), rv: resourceVersion(e.ResourceVersion),
	}}
	if e.Name == "" {
		o.key.Name = strings.Join([]string{about.Name, about.FieldPath, e.Reason, e.FirstTimestamp.String()}, ".")
	}
	o.bare = snapshot.Event{
		UID: text.Cut(cmp.Or(o.uid, o.key.Namespace+"/"+o.key.Name), maxMessage), Namespace: c.pool.str(short(about.Namespace)),
		Object: event.Ref{
			APIVersion: c.pool.str(short(about.APIVersion)), Kind: c.pool.str(short(about.Kind)), Name: short(about.Name), UID: short(about.UID),
		},
		Container: c.pool.str(short(containerOf(about.FieldPath))),
		Warning:   warning, Reason: c.pool.str(f.reason(e.Reason)), Message: f.message(o.unmasked), Count: max(1, int(e.Count)),
	}
	switch {
	case about.Kind == KindNode:
		o.bare.Namespace = ""
	case about.Namespace == "" && (about.Kind == KindPod || builtin(o.bare.Object)):
		o.bare.Namespace = o.key.Namespace
	}
	o.bare.First = cmp.Or(moment(e.FirstTimestamp), moment(metav1.Time(e.EventTime)), moment(e.LastTimestamp), moment(e.CreationTimestamp))
	o.bare.Last = instant.Latest(o.bare.First, moment(e.LastTimestamp))
	if e.Series != nil {
		o.bare.Series = true
		o.bare.Count = max(o.bare.Count, int(e.Series.Count))
		o.bare.Last = instant.Latest(o.bare.Last, moment(metav1.Time(e.Series.LastObservedTime)))
	}
	return o
}

func ruled(p *policy.Policy, kind, reason, message string) bool {
	for i := range p.Rules {
		rule := &p.Rules[i]
		if rule.Match.Matches(kind, reason, message) || rule.Until != nil && rule.Until.Matches(kind, reason, message) {
			return true
		}
	}
	return false
}

// containerOf reads a field path such as "spec.containers{app}".
func containerOf(fieldPath string) string {
	_, name, _ := strings.Cut(fieldPath, "{")
	return strings.TrimSuffix(name, "}")
}
