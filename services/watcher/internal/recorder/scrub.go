package recorder

import (
	"fmt"
	"hash/maphash"
	"maps"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/redact"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// maxAliases bounds the table of env values. Past it a value seen before may get a new number.
const maxAliases = 1 << 18

// scrubber works on an object's JSON tree by field name, so that it finds a pod template wherever one is nested.
type scrubber struct {
	policy   *policy.Policy
	redactor *redact.Redactor
	seed     maphash.Seed

	mu      sync.Mutex
	aliases map[uint64]int
	issued  int
}

func newScrubber(p *policy.Policy) *scrubber {
	return &scrubber{policy: p, redactor: p.Redactor(), seed: maphash.MakeSeed(), aliases: map[uint64]int{}}
}

func (s *scrubber) object(fields map[string]any) {
	for name, value := range fields {
		switch value := value.(type) {
		case string:
			if name == "message" || name == "reason" || name == "path" || name == "repository" {
				fields[name] = s.text(value)
			}
		case []any:
			if name == "managedFields" || name == "images" {
				delete(fields, name)
			} else {
				s.list(name, value)
			}
		case map[string]any:
			s.nested(name, value)
		}
	}
}

func (s *scrubber) text(value string) string { return s.redactor.Text(text.Block(value)) }

func (s *scrubber) nested(name string, fields map[string]any) {
	switch name {
	case "annotations":
		maps.DeleteFunc(fields, func(key string, _ any) bool { return !s.keepsAnnotation(key) })
		fallthrough
	case "labels", "matchLabels":
		for key, value := range fields {
			fields[key] = s.text(fmt.Sprint(value))
		}
	case "volumeAttributes", "options":
		for key := range fields {
			fields[key] = redact.Mask
		}
	default:
		s.object(fields)
	}
}

// keepsAnnotation admits only those that a replay reads. Tools keep whole manifests in others.
func (s *scrubber) keepsAnnotation(key string) bool {
	switch key {
	case corev1.LastAppliedConfigAnnotation:
		return false
	case corev1.MirrorPodAnnotationKey, batchv1.JobCompletionIndexAnnotation, appsv1.DeprecatedTemplateGeneration, policy.IgnoreAnnotation:
		return true
	}
	return strings.HasPrefix(key, "deployment.kubernetes.io/") || s.policy.Carries(key)
}

func (s *scrubber) list(name string, items []any) {
	if name == "command" || name == "args" {
		words := make([]string, len(items))
		for i, item := range items {
			words[i] = fmt.Sprint(item)
		}
		for i, word := range s.redactor.Args(words) {
			items[i] = word
		}
		return
	}
	for _, item := range items {
		fields, ok := item.(map[string]any)
		if !ok {
			continue
		}
		switch value, has := fields["value"]; {
		case has && name == "env":
			fields["value"] = s.alias(fmt.Sprint(fields["name"], "=", value))
		case has && name == "httpHeaders":
			fields["value"] = redact.Mask
		}
		s.object(fields)
	}
}

// alias numbers a variable's values, which shows a replay that one changed and nothing about what it was.
func (s *scrubber) alias(variable string) string {
	hash := maphash.String(s.seed, variable)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.aliases[hash] == 0 {
		if len(s.aliases) >= maxAliases {
			clear(s.aliases)
		}
		s.issued++
		s.aliases[hash] = s.issued
	}
	return fmt.Sprintf("[REDACTED %d]", s.aliases[hash])
}
