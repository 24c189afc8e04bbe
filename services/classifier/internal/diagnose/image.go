package diagnose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// pullError is how containerd, CRI-O, Docker and the registries put one reason, in lower case.
type pullError struct {
	reason  event.Reason
	phrases []string
}

// pullErrors is in order. The kubelet tries each credential and lists every error, so one "not found" outweighs a refusal.
var pullErrors = []pullError{
	// The node's own store is damaged or full, or the kubelet holds the pull back.
	{"", []string{"no space left", "failed to extract layer", "content digest", "snapshot", "pull qps exceeded"}},
	{event.WrongArchitecture, []string{"no match for platform", "no matching manifest for", "no image found in manifest list", "no image found in image index"}},
	{event.RegistryRateLimited, []string{"toomanyrequests", "too many requests", "rate limit", "rate exceeded", "status code 429", "statuscode: 429"}},
	{event.ImageNotFound, []string{
		": not found", " not found: ", "code = notfound", "manifest unknown", "name unknown", "manifest_unknown", "name_unknown", "404 not found",
		"does not exist in the registry", "was deleted or has expired",
	}},
	{event.ImagePullDenied, []string{
		"unauthorized", "forbidden", "access denied", "denied:", "is denied", "authentication required", "no basic auth credentials", "insufficient_scope",
		"authorization failed", "invalid username/password", "statuscode: 401", "statuscode: 403",
	}},
	{event.RegistryUnreachable, []string{
		"dial tcp", "no such host", "i/o timeout", "tls handshake timeout", "x509: ", "server gave http response", "failed to do request", "connection reset by peer",
		"while waiting for connection", "pinging container registry", "500 internal server error", "502 bad gateway", "503 service", "504 gateway",
	}},
}

// pullNoise is what a pull error holds that could pass for its reason: names, addresses and the errors of mirrors.
var pullNoise = regexp.MustCompile(`\(mirrors also failed: .*\]\)|"[^"\s]*"|\w+://[^\s"]*[^\s":]`)

func pullFailure(message, image string) (event.Reason, bool) {
	message = pullNoise.ReplaceAllLiteralString(strings.ToLower(message), "")
	if strings.Contains(image, "/") {
		message = strings.ReplaceAll(message, strings.ToLower(image), "")
	}
	i := slices.IndexFunc(pullErrors, func(e pullError) bool { return containsAny(message, e.phrases...) })
	if i < 0 {
		return "", false
	}
	return pullErrors[i].reason, true
}

const dockerHub = "docker.io"

// splitImage returns the registry as the image writes it, and the rest.
func splitImage(image string) (registry, rest string) {
	first, rest, ok := strings.Cut(image, "/")
	if ok && (strings.ContainsAny(first, ".:") || first == "localhost") {
		return first, rest
	}
	return dockerHub, image
}

func imageNotPulled(in *Input) *Result {
	if in.Cause != event.ImagePullFailed || in.Container == nil {
		return nil
	}
	name := in.Pod.PulledImage(in.Container, in.Message)
	image, edit := event.Culprit{Kind: event.KindImage, Name: name}, in.edit()
	var reason event.Reason
	var said string
	var known bool
	if waiting := in.Container.Waiting; waiting != nil {
		switch waiting.Reason {
		case "InvalidImageName":
			return found(event.ImageNotFound, image, "", name+" is not a valid image name. Correct it.", edit...)
		case "ErrImageNeverPull":
			return found(event.ImageNotFound, image, "", name+" is not on the node, and imagePullPolicy is Never. Load it there, or let it be pulled.", edit...)
		}
		said = waiting.Message
		reason, known = pullFailure(said, name)
	}
	// In back-off the status may not say why. An Event may be about the image that the pod had before.
	if w := in.warning("Failed"); !known && w != nil && strings.Contains(w.Message, `"`+name+`"`) {
		said = w.Message
		reason, _ = pullFailure(said, name)
	}
	host, repository := splitImage(name)
	registry := event.Culprit{Kind: event.KindRegistry, Name: host}
	// Docker Hub refuses what does not exist, and all its official images are public.
	official := host == dockerHub && !strings.Contains(strings.TrimPrefix(repository, "library/"), "/")
	switch {
	case reason == event.ImageNotFound, reason == event.ImagePullDenied && official && strings.Contains(said, "repository does not exist"):
		return found(event.ImageNotFound, image, "", "The registry has no image "+name+". Correct its name or tag, or push it.", edit...)
	case reason == event.ImagePullDenied:
		advice := "Check the pod's imagePullSecrets, and the name: some registries also refuse an image that does not exist."
		if w := in.warning("FailedToRetrieveImagePullSecret"); w != nil {
			advice = "A Secret in the pod's imagePullSecrets cannot be found: create it, or correct its name."
		}
		return found(reason, image, "", "The registry refuses to hand out "+name+". "+advice,
			kubectl(in.Namespace, "get", "secrets", "--field-selector", "type=kubernetes.io/dockerconfigjson"))
	case reason == event.WrongArchitecture:
		return found(reason, image, "", name+" has no build for the node's platform. Build one, or select other nodes.", showArchitectures)
	case reason == event.RegistryRateLimited:
		return found(reason, registry, "", "Registry "+host+" limits the rate of pulls. Pull with credentials or through a mirror; the kubelet keeps trying.")
	case reason == event.RegistryUnreachable:
		return found(reason, registry, "", "The node cannot pull from registry "+host+": "+registryTrouble(said))
	}
	return nil
}

var showArchitectures = kubectl("", "get", "nodes", "-L", "kubernetes.io/arch")

func registryTrouble(message string) string {
	switch {
	case containsAny(message, "lookup "):
		return "its name does not resolve. Check the image's name and the node's DNS."
	case containsAny(message, "x509: "):
		return "the node does not accept its certificate. Renew that, or have the runtime trust its issuer."
	case containsAny(message, "server gave HTTP response"):
		return "it does not speak TLS. Give it a certificate, or list it as insecure in the runtime."
	}
	return "it does not answer, or answers with an error. Check the registry and the node's way to it."
}
