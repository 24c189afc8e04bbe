package kubecache

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// claimFacts describes one of a pod's claims.
func (b *Builder) claimFacts(p *pod, name string) snapshot.Claim {
	claim, presence := find[*claimObject](b, p, Key{KindClaim, p.space.name, name})
	facts := snapshot.Claim{Name: name, Presence: presence}
	if claim == nil {
		return facts
	}
	facts.Phase, facts.Volume, facts.Deleting = claim.phase, claim.volume, claim.deleting
	request := claim.request
	if request == nil {
		return facts
	}
	facts.Class, facts.WantsDefault = request.class, request.wantsDefault
	for _, e := range p.space.events[subject{KindClaim, name}] {
		if e.bare.Warning && sameUID(e.bare.Object.UID, claim.uid) && !e.bare.Last.Before(facts.Warned) {
			facts.Warning, facts.Warned = b.compactor.filter(p.secrets).message(e.unmasked), e.bare.Last
		}
	}
	var class *classObject
	class, facts.ClassPresence = b.classOf(p, request)
	// A provisioner makes a new volume, so those that exist say nothing. A class that cannot be seen may have one.
	provisioned := class != nil && class.provisions || request.class != "" && facts.ClassPresence == snapshot.Unknown
	if !provisioned || claim.volume != "" {
		facts.Nearest, facts.Differences = b.nearestVolume(p, claim)
	}
	return facts
}

func (b *Builder) classOf(p *pod, request *claimRequest) (*classObject, snapshot.Presence) {
	switch {
	case request.class != "":
		return find[*classObject](b, p, Key{KindClass, "", request.class})
	case !request.wantsDefault:
		return nil, snapshot.Unknown
	}
	classes, complete := b.findAll(p, KindClass, "")
	for _, o := range inOrder(classes) {
		if class := o.(*classObject); class.isDefault {
			return class, snapshot.Exists
		}
	}
	return nil, absence(complete)
}

// volumeChecks is the tests of Kubernetes' volume binder. Its own code says only whether all of them pass.
// The weight is how unlikely it is that a volume which fails the test was meant for the claim.
var volumeChecks = []struct {
	field  string
	weight int
	fails  func(*volumeMatch) bool
	values func(*volumeMatch) (wanted, found string)
}{
	{"storageClassName", 5,
		func(m *volumeMatch) bool { return !m.reserved() && m.request.class != m.volume.class },
		func(m *volumeMatch) (string, string) { return m.request.class, m.volume.class }},
	{"selector", 4,
		func(m *volumeMatch) bool { return !m.reserved() && !m.selector.Matches(labels.Set(m.volume.labels)) },
		func(m *volumeMatch) (string, string) {
			return m.selector.String(), labels.Set(m.volume.labels).String()
		}},
	{"claimRef", 3,
		func(m *volumeMatch) bool { return m.volume.holder.key != Key{} && !m.reserved() },
		func(m *volumeMatch) (string, string) {
			return "", m.volume.holder.key.Namespace + "/" + m.volume.holder.key.Name
		}},
	{"capacity", 2,
		func(m *volumeMatch) bool { return m.volume.bytes < m.request.bytes },
		func(m *volumeMatch) (string, string) { return size(m.request.bytes), size(m.volume.bytes) }},
	{"accessModes", 2,
		func(m *volumeMatch) bool {
			offered := strings.Split(m.volume.access, ",")
			return m.request.access != "" && slices.ContainsFunc(strings.Split(m.request.access, ","), func(mode string) bool { return !slices.Contains(offered, mode) })
		},
		func(m *volumeMatch) (string, string) { return m.request.access, m.volume.access }},
	{"volumeMode", 2,
		func(m *volumeMatch) bool { return m.request.mode != m.volume.mode },
		func(m *volumeMatch) (string, string) { return m.request.mode, m.volume.mode }},
}

// volumeMatch is a Pending claim beside one volume.
type volumeMatch struct {
	*claimObject
	selector labels.Selector
	volume   *volumeObject
}

// reserved is false for a volume that an earlier claim of the same name has left behind.
func (m *volumeMatch) reserved() bool {
	return m.volume.holder.key == m.key && sameUID(m.volume.holder.uid, m.uid)
}

func size(bytes int64) string { return resource.NewQuantity(bytes, resource.BinarySI).String() }

func (b *Builder) nearestVolume(p *pod, claim *claimObject) (string, []snapshot.Difference) {
	m := volumeMatch{claimObject: claim, selector: labels.Everything()}
	volumes, _ := b.findAll(p, KindVolume, "")
	switch {
	case claim.volume != "":
		// A claim that names its volume gets no other, and its selector is not applied.
		named, ok := volumes[claim.volume]
		if !ok {
			return "", nil
		}
		volumes = map[string]Object{claim.volume: named}
	case claim.request.selector != nil:
		var err error
		if m.selector, err = metav1.LabelSelectorAsSelector(claim.request.selector); err != nil {
			return "", nil
		}
	}
	var nearest *volumeObject
	least := 0
	for _, o := range volumes {
		if m.volume = o.(*volumeObject); m.volume.deleting {
			continue
		}
		distance := 0
		for _, check := range volumeChecks {
			distance += check.weight * count(check.fails(&m))
		}
		if nearest == nil || distance < least || distance == least && m.volume.key.Name < nearest.key.Name {
			nearest, least = m.volume, distance
		}
	}
	if m.volume = nearest; nearest == nil {
		return "", nil
	}
	var differences []snapshot.Difference
	f := b.compactor.filter("")
	for _, check := range volumeChecks {
		if check.fails(&m) {
			wanted, found := check.values(&m)
			differences = append(differences, snapshot.Difference{Field: check.field, Wanted: f.label(wanted), Found: f.label(found)})
		}
	}
	return nearest.key.Name, differences
}
