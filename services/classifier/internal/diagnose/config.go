package diagnose

import (
	"regexp"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// The kubelet's words for a variable or volume whose source is missing.
var (
	missingObject = regexp.MustCompile(`\b(secret|configmap)s? "([\w.-]+)" not found`)
	missingKey    = regexp.MustCompile(`couldn't find key ([\w.-]+) in (Secret|ConfigMap) [\w-]+/([\w.-]+)`)
	missingItem   = regexp.MustCompile(`volume "([\w-]+)" ?: .*references non-existent (secret|config) key: ([\w.-]*)`)
)

func configMissing(in *Input) *Result {
	said := in.Message
	if w := in.warning("FailedMount"); in.Cause == event.MountFailed && w != nil {
		said = w.Message
	} else if in.Cause != event.ConfigInvalid {
		return nil
	}
	kindOf := func(word string) (event.Reason, string) {
		if strings.EqualFold(word, "secret") {
			return event.SecretMissing, "Secret"
		}
		return event.ConfigMapMissing, "ConfigMap"
	}
	if m := missingObject.FindStringSubmatch(said); m != nil {
		reason, kind := kindOf(m[1])
		culprit := in.object(kind, m[2])
		return found(reason, culprit, "", culprit.String()+" does not exist. Create it, or correct its name in the pod's spec.",
			kubectl(in.Namespace, "get", strings.ToLower(kind)+"s"))
	}
	if m := missingKey.FindStringSubmatch(said); m != nil {
		reason, kind := kindOf(m[2])
		culprit := in.object(kind, m[3])
		return found(reason, culprit, m[1], culprit.String()+" has no key "+m[1]+". Add it, or correct the key in the pod's spec.", on(culprit, "describe"))
	}
	if m := missingItem.FindStringSubmatch(said); m != nil {
		// The kubelet names the volume, and not the object behind it.
		reason, kind := kindOf(m[2])
		return found(reason, in.object(kind, ""), m[3], "The "+kind+" behind volume "+m[1]+" lacks a key that the volume lists. Add it, or correct the volume's items.")
	}
	return nil
}
