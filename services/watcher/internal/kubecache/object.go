package kubecache

import (
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Key names an object.
type Key struct{ Kind, Namespace, Name string }

// Object is the compact form of a Kubernetes object. It is read-only.
type Object interface {
	Key() Key
	identity() *meta
	// enter adds, replaces or deletes it in a builder, which sends what that changes.
	enter(b *Builder, deleted bool)
}

// meta is what is kept of any object's metadata.
type meta struct {
	key Key
	uid string
	rv  uint64
	// parent is the controller, else the first owner.
	parent *event.Ref
	marks
	// secrets holds the credentials in a pod's spec, or in an owner's template.
	secrets redact.Secrets
}

// marks is what ignore rules read, and what events pass on, of an object's labels and annotations.
type marks struct {
	labels, allowed labelSet
	tuning          packed[snapshot.Annotations]
}

func (m *meta) Key() Key        { return m.key }
func (m *meta) identity() *meta { return m }

// podObject has its marks and secrets in its traits, and not in its meta.
type podObject struct {
	meta
	// snapshotUID is made up for a hand-written pod, which has no uid.
	snapshotUID, nodeName string
	own                   packed[ownPod]
	traits                *traits
	demand                *demand
}

// traits is all that the pods of one template mostly have in common, and then share. It is read-only.
type traits struct {
	alike
	marks
	secrets    redact.Secrets
	configUses packed[[]configUse]
	claims     packed[[]string]
	// mirror is the UID under which the kubelet knows a static pod.
	mirror string
}

type ownerObject struct {
	meta
	ownerFacts
}

// keptOwner is an ownerObject without the names that its owner has anyway.
type keptOwner struct {
	rv     uint64
	parent *event.Ref
	marks
	secrets redact.Secrets
	ownerFacts
}

type ownerFacts struct {
	workload report
	revision *revision
	// podLabels holds those of its pod template, and reportsReady is true if its status counts a ready pod.
	podLabels    labelSet
	reportsReady bool
	// manual is true for a Job that was made by hand from a CronJob.
	manual bool
	// account is the service account of its pod template.
	account string
}

type nodeObject struct {
	meta
	bare      snapshot.Node
	addressed bool
	offer     offer
	// fault is nil while it is Ready. A builder keeps the same pointer until the fault is another.
	fault *snapshot.NodeFault
}

type namespaceObject struct {
	meta
	deleting bool
}

type eventObject struct {
	meta
	// bare lacks the chain.
	bare snapshot.Event
	// unmasked is the message as it came. The credentials to mask in it are known only once it meets its object.
	unmasked string
	// progress marks an Event that matters only after a Warning.
	progress bool
}

func (o *podObject) enter(b *Builder, deleted bool)       { b.takePod(o, deleted) }
func (o *ownerObject) enter(b *Builder, deleted bool)     { b.takeOwner(o, deleted) }
func (o *nodeObject) enter(b *Builder, deleted bool)      { b.takeNode(o, deleted) }
func (o *namespaceObject) enter(b *Builder, deleted bool) { b.takeNamespace(o, deleted) }
func (o *eventObject) enter(b *Builder, deleted bool)     { b.takeEvent(o, deleted) }

// builtinVersions holds the API version of each controller that Kubernetes ships.
var builtinVersions = map[string]string{
	KindReplicaSet: "apps/v1", KindDeployment: "apps/v1", KindStatefulSet: "apps/v1", KindDaemonSet: "apps/v1",
	KindControllerRevision: "apps/v1", KindJob: "batch/v1", KindCronJob: "batch/v1",
}

// builtin tells Kubernetes' own controllers from custom resources of the same kind, which exist.
func builtin(ref event.Ref) bool {
	_, known := builtinVersions[ref.Kind]
	return known && builtinGroup(ref)
}

func group(ref event.Ref) string {
	if group, _, ok := strings.Cut(ref.APIVersion, "/"); ok {
		return group
	}
	return ""
}

func resourceVersion(text string) uint64 {
	rv, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0
	}
	return rv
}

// moment drops the placeholders that runtimes write for a time that they do not know.
func moment(t metav1.Time) time.Time {
	if t.Unix() <= 0 {
		return time.Time{}
	}
	return t.UTC()
}

func optionalMoment(t *metav1.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return moment(*t)
}

// sameUID lets an unknown UID match any, as hand-written files and guessed owners need.
func sameUID(a, b string) bool { return a == b || a == "" || b == "" }

// builtinGroup relies on the rule that the group of a custom resource has a dot.
func builtinGroup(ref event.Ref) bool { return !strings.Contains(group(ref), ".") }
