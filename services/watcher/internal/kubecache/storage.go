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
	claim, presence := find[claimObject](b, p, Key{KindClaim, p.space.name, name})
	facts := snapshot.Claim{Name: name, Presence: presence}
	if claim == nil {
		return facts
	}
	facts.Phase, facts.Volume, facts.Deleting = claim.Phase, claim.Volume, claim.Deleting
	request := claim.Request
	if request == nil {
		return facts
	}
	facts.Class, facts.WantsDefault = request.Class, request.WantsDefault
	for _, e := range p.space.events[subject{KindClaim, name}] {
		if e.bare.Warning && sameUID(e.bare.Object.UID, claim.UID) && !e.bare.Last.Before(facts.Warned) {
			facts.Warning, facts.Warned = b.compactor.filter(p.secrets).message(e.unmasked), e.bare.Last
		}
	}
	var class *classObject
	class, facts.ClassPresence = b.classOf(p, request)
	// A provisioner makes a new volume, so those that exist say nothing. A class that cannot be seen may have one.
	provisioned := class != nil && class.Provisions || request.Class != "" && facts.ClassPresence == snapshot.Unknown
	if !provisioned || claim.Volume != "" {
		facts.Nearest, facts.Differences = b.nearestVolume(p, claim)
	}
	return facts
}

func (b *Builder) classOf(p *pod, request *claimRequest) (*classObject, snapshot.Presence) {
	switch {
	case request.Class != "":
		return find[classObject](b, p, Key{KindClass, "", request.Class})
	case !request.WantsDefault:
		return nil, snapshot.Unknown
	}
	classes, complete := findAll[classObject](b, p, KindClass, "")
	for _, class := range classes.inOrder() {
		if class.IsDefault {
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
		func(m *volumeMatch) bool { return !m.reserved() && m.Request.Class != m.volume.Class },
		func(m *volumeMatch) (string, string) { return m.Request.Class, m.volume.Class }},
	{"selector", 4,
		func(m *volumeMatch) bool { return !m.reserved() && !m.selector.Matches(labels.Set(m.volume.Labels)) },
		func(m *volumeMatch) (string, string) {
			return m.selector.String(), labels.Set(m.volume.Labels).String()
		}},
	{"claimRef", 3,
		func(m *volumeMatch) bool { return m.volume.Holder != "" && !m.reserved() },
		func(m *volumeMatch) (string, string) {
			return "", m.volume.Holder
		}},
	{"capacity", 2,
		func(m *volumeMatch) bool { return m.volume.Bytes < m.Request.Bytes },
		func(m *volumeMatch) (string, string) { return size(m.Request.Bytes), size(m.volume.Bytes) }},
	{"accessModes", 2,
		func(m *volumeMatch) bool {
			offered := strings.Split(m.volume.Access, ",")
			return m.Request.Access != "" && slices.ContainsFunc(strings.Split(m.Request.Access, ","), func(mode string) bool { return !slices.Contains(offered, mode) })
		},
		func(m *volumeMatch) (string, string) { return m.Request.Access, m.volume.Access }},
	{"volumeMode", 2,
		func(m *volumeMatch) bool { return m.Request.Mode != m.volume.Mode },
		func(m *volumeMatch) (string, string) { return m.Request.Mode, m.volume.Mode }},
}

// volumeMatch is a Pending claim beside one volume.
type volumeMatch struct {
	*claimObject
	selector labels.Selector
	volume   *volumeObject
}

// reserved is false for a volume that an earlier claim of the same name has left behind.
func (m *volumeMatch) reserved() bool {
	return m.volume.Holder == m.key.Namespace+"/"+m.key.Name && sameUID(m.volume.HolderUID, m.UID)
}

func size(bytes int64) string { return resource.NewQuantity(bytes, resource.BinarySI).String() }

func (b *Builder) nearestVolume(p *pod, claim *claimObject) (string, []snapshot.Difference) {
	m := volumeMatch{claimObject: claim, selector: labels.Everything()}
	all, _ := findAll[volumeObject](b, p, KindVolume, "")
	var volumes []*volumeObject
	switch {
	case claim.Volume != "":
		// A claim that names its volume gets no other, and its selector is not applied.
		volumes = without([]*volumeObject{all.get(claim.Volume)}, nil)
	case len(all.packed) > 0:
		if b.volumes == nil {
			b.volumes = all.inOrder()
		}
		if volumes = b.volumes; claim.Request.Selector != nil {
			var err error
			if m.selector, err = metav1.LabelSelectorAsSelector(claim.Request.Selector); err != nil {
				return "", nil
			}
		}
	}
	var nearest *volumeObject
	least := 0
	for _, m.volume = range volumes {
		if m.volume.Deleting {
			continue
		}
		distance := 0
		for _, check := range volumeChecks {
			distance += check.weight * count(check.fails(&m))
		}
		if nearest == nil || distance < least {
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
