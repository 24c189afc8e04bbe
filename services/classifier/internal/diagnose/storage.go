package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

var (
	absentClaim    = regexp.MustCompile(`persistentvolumeclaim "([\w.-]+)" (not found|is being deleted)`)
	ephemeralClaim = regexp.MustCompile(`to create the persistentvolumeclaim "([\w.-]+)"`)
	absentClass    = regexp.MustCompile(`storageclass\.storage\.k8s\.io "([\w.-]+)" not found`)
	failedVolume   = regexp.MustCompile(`(AttachVolume\.\w+ failed|Multi-Attach error|MountVolume\.(?:WaitForAttach|MountDevice) failed) for volume "([^"]+)"[ :]*(.*)`)
)

func (in *Input) claim(name string) event.Culprit { return in.object("PersistentVolumeClaim", name) }

// supply is empty where the watcher sees nothing of what the pod needs.
func (in *Input) supply() *snapshot.Supply {
	if in.Pod == nil || in.Pod.Supply == nil {
		return &snapshot.Supply{}
	}
	return in.Pod.Supply
}

// claimMissing needs the scheduler's word, since a pod can reach the watcher a moment before its claim.
func claimMissing(in *Input) *Result {
	said := in.schedulerSaid()
	m, ephemeral := absentClaim.FindStringSubmatch(said), false
	if m == nil {
		if m, ephemeral = ephemeralClaim.FindStringSubmatch(said), true; m == nil {
			return nil
		}
	}
	claim, supply := in.claim(m[1]), in.supply()
	if slices.ContainsFunc(supply.Claims, func(c snapshot.Claim) bool { return c.Name == m[1] && c.Presence == snapshot.Exists && !c.Deleting }) {
		return nil
	}
	if !ephemeral && m[2] != "not found" {
		return found(event.ClaimMissing, claim, "", claim.String()+" is being deleted. Remove the pods that still use it, then create it again.", on(claim, "describe"))
	}
	var quota string
	var resources, figures []string
	for _, limit := range supply.Quotas {
		if full(limit) && cmp.Or(quota, limit.Name) == limit.Name {
			quota, resources = limit.Name, append(resources, limit.Resource)
			figures = append(figures, fmt.Sprintf("%s of %s %s", limit.Used, limit.Hard, limit.Resource))
		}
	}
	switch {
	case quota != "":
		return overQuota(in, quota, strings.Join(resources, ", "), "The pod's claim "+m[1]+" cannot be created with "+strings.Join(figures, " and ")+" in use.")
	case ephemeral:
		return nil
	}
	return found(event.ClaimMissing, claim, "", claim.String()+" does not exist. Create it, or correct claimName.", kubectl(in.Namespace, "get", "persistentvolumeclaims"))
}

// claimUnbound speaks only if the scheduler waits for a claim. One that is bound late is Pending for whatever else stops its pod.
func claimUnbound(in *Input) *Result {
	if !containsAny(in.schedulerSaid(), "unbound immediate PersistentVolumeClaims", "didn't find available persistent volumes") {
		return nil
	}
	for _, c := range in.supply().Claims {
		if c.Phase != "Pending" || c.Nearest != "" && len(c.Differences) == 0 {
			continue
		}
		if r := cmp.Or(classMissing(in, &c), volumeMismatch(in, &c), defaultClassMissing(in, &c)); r != nil {
			return r
		}
	}
	return nil
}

var showClasses = kubectl("", "get", "storageclasses")

func classMissing(in *Input, c *snapshot.Claim) *Result {
	reported := absentClass.FindStringSubmatch(c.Warning)
	missing := c.ClassPresence == snapshot.Missing || c.ClassPresence == snapshot.Unknown && reported != nil && reported[1] == c.Class
	// Volumes that are made by hand may share a class name that no object has. Then it is the volume that matters.
	byHand := c.Volume != "" || c.Nearest != "" && c.Differences[0].Field != "storageClassName"
	if c.Class == "" || !missing || byHand {
		return nil
	}
	return found(event.StorageClassMissing, in.claim(c.Name), c.Class,
		"Claim "+c.Name+" asks for storage class "+c.Class+", which does not exist. Create the class, or create the claim again with another.", showClasses)
}

func defaultClassMissing(in *Input, c *snapshot.Claim) *Result {
	if !c.WantsDefault || c.ClassPresence != snapshot.Missing || c.Volume != "" {
		return nil
	}
	return found(event.StorageClassMissing, in.claim(c.Name), "",
		"Claim "+c.Name+" names no storage class, and the cluster has no default. Make one the default, or create the claim again with a class.", showClasses)
}

var differenceWords = map[string]string{
	"storageClassName": "has class %[2]q, and the claim asks for %[1]q",
	"selector":         "has the labels %[2]q, and the claim selects %[1]q",
	"claimRef":         "belongs to claim %[2]s%[1]s",
	"capacity":         "holds %[2]s, and the claim asks for %[1]s",
	"accessModes":      "allows %[2]s, and the claim asks for %[1]s",
	"volumeMode":       "has the mode %[2]s, and the claim asks for %[1]s",
}

func volumeMismatch(in *Input, c *snapshot.Claim) *Result {
	if len(c.Differences) == 0 {
		return nil
	}
	// A volume of another class, label or claim that also differs in something else is just some other volume.
	if len(c.Differences) > 1 && c.Volume == "" && slices.Contains([]string{"storageClassName", "selector", "claimRef"}, c.Differences[0].Field) {
		return nil
	}
	var fields, clauses []string
	for _, d := range c.Differences {
		if words, known := differenceWords[d.Field]; known {
			fields, clauses = append(fields, d.Field), append(clauses, fmt.Sprintf(words, d.Wanted, d.Found))
		}
	}
	advice := "Add a volume that fits, or create the claim again to match."
	if slices.Contains(fields, "claimRef") {
		advice = "Add a volume, or clear this one's claimRef if its data may be reused."
	}
	return found(event.VolumeMismatch, in.claim(c.Name), strings.Join(fields, ", "),
		"No volume fits claim "+c.Name+". The nearest, "+c.Nearest+", "+strings.Join(clauses, "; it ")+". "+advice,
		kubectl("", "describe", "persistentvolume/"+c.Nearest), on(in.claim(c.Name), "describe"))
}

func volumeAttachFailed(in *Input) *Result {
	if in.Cause != event.MountFailed {
		return nil
	}
	// The kubelet's own timeout follows a failed attach, and says less.
	for _, w := range []*Warning{in.warning("FailedAttachVolume"), in.warning("FailedMount"), {Message: in.Message}} {
		if w == nil {
			continue
		}
		m := failedVolume.FindStringSubmatch(w.Message)
		if m == nil {
			continue
		}
		// A newer failure of another volume shows that the kubelet got past this one.
		if newest := in.warning("FailedMount"); newest != nil && newest.Last.After(w.Last) && strings.Contains(newest.Message, "SetUp failed") {
			return nil
		}
		claims := in.supply().Claims
		i := slices.IndexFunc(claims, func(c snapshot.Claim) bool { return c.Volume == m[2] })
		if i < 0 {
			return nil
		}
		advice := "Check its storage driver"
		if strings.HasPrefix(m[1], "Multi-Attach") {
			advice = "Another node still holds it, so stop the pod that uses it there"
		}
		claim := in.claim(claims[i].Name)
		return found(event.VolumeAttachFailed, claim, "", "The volume of claim "+claim.Name+" cannot be attached to node "+in.Pod.Node.Name+". "+advice+"."+prefixed(" The error: ", m[3]),
			on(claim, "describe"), kubectl("", "get", "volumeattachments"))
	}
	return nil
}
