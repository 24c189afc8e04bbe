package kubecache

import (
	"cmp"
	"hash/maphash"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/redact/podspec"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// Together these limits keep any snapshot below the 1 MiB of a NATS message. Text is cut after it is redacted,
// so that a cut cannot hide a secret's shape.
const (
	maxMessage = 4096
	maxLines   = 80
	// maxContainerMessages is shared out among the containers of a pod.
	maxContainerMessages = 64 << 10
	// maxUnmasked is how much of an Event's message is redacted.
	maxUnmasked = 4 * maxMessage
	maxField    = 256
	maxImage    = 512
	// maxNames bounds a list of finalizers or readiness gates.
	maxNames = 16
)

// filter redacts and cuts the text of one object.
type filter struct {
	*rules
	pool *pool
	seed maphash.Seed
	// secrets holds the object's own credentials, and knowing is the policy's redactor with them, once it is needed.
	secrets      redact.Secrets
	knowing      *redact.Redactor
	messageLimit int
	// account is the service account of the pod spec that the filter is for.
	account string
}

func (c *Compactor) filter(secrets redact.Secrets) *filter {
	return &filter{rules: c.rules.Load(), pool: c.pool, seed: c.seed, secrets: secrets, messageLimit: maxMessage}
}

// filterFor is for a pod, or for an owner with that template.
func (c *Compactor) filterFor(namespace string, spec *corev1.PodSpec) *filter {
	find := func() redact.Secrets { return podspec.Secrets(namespace, spec) }
	f := c.filter(remembered(c.pool, &c.pool.secrets, podspec.Hash(c.seed, namespace, spec), find))
	f.account = cmp.Or(spec.ServiceAccountName, "default")
	return f
}

func (f *filter) redacted(s string) string {
	if s == "" {
		return ""
	}
	if f.knowing == nil {
		f.knowing = f.redactor.Knowing(f.secrets)
	}
	return f.knowing.Message(text.Block(s))
}

func (f *filter) message(s string) string { return text.Cut(f.redacted(s), f.messageLimit) }

// lastWords keeps the end of a termination message, which may be a log.
func (f *filter) lastWords(s string) string {
	return text.Tail(f.redacted(s), maxLines, f.messageLimit)
}

// field is for short text that many pods share.
func (f *filter) field(s string) string {
	redacted := func() string { return short(text.Line(f.redacted(s))) }
	if len(s) > maxField {
		return redacted()
	}
	return remembered(f.pool, &f.pool.fields, unredacted{f.rules, f.secrets, s}, redacted)
}

// reason leaves a word as it is, since the classifier's rules match on it. Some kubelets put free text even in a reason.
func (f *filter) reason(s string) string {
	if isWord(s) {
		return s
	}
	return f.field(s)
}

func isWord(s string) bool {
	return len(s) <= maxField && !strings.ContainsFunc(s, func(r rune) bool { return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') })
}

// short bounds a name or an id. The API server checks the length of few of them, and nothing checks a file's.
func short[S ~string](s S) string { return text.Cut(string(s), maxField) }

func first[T any](list []T, n int) []T { return list[:min(len(list), n)] }
