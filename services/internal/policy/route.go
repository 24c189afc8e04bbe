package policy

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/crashfeed/crashfeed/pkg/event"
)

var defaultLabels = Globs{
	"team", "owner", "tenant", "service", "app", "component", "tier", "env", "environment", "app.kubernetes.io/*", "crashfeed.io/*",
}

// lastApplied holds a whole manifest, env values included, so no glob may bring it along.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Carries reports whether events carry the label or annotation with that key.
func (p *Policy) Carries(key string) bool {
	return key != lastApplied && (defaultLabels.Match(key) || p.Labels.Match(key) || slices.Contains(p.routedBy, key))
}

// checkRoutes holds the sinks' routes against the rest of the policy, and notes the labels that they read.
func (p *Policy) checkRoutes() error {
	var causes []string
	for _, cause := range event.Causes() {
		causes = append(causes, string(cause))
	}
	for _, rule := range p.Rules {
		causes = append(causes, string(rule.Cause))
	}
	for i := range p.Sinks {
		sink, path := &p.Sinks[i], indexed("sinks", i)
		if key := sink.ChannelFrom; key != "" {
			if len(content.IsLabelKey(key)) > 0 {
				return errAt(path+".channelFrom", "%q is not the key of a label or an annotation, such as crashfeed.io/slack-channel", key)
			}
			p.routedBy = append(p.routedBy, key)
		}
		if err := p.checkRoute(&sink.Match, path+".match", causes); err != nil {
			return err
		}
		if err := p.checkRoute(sink.Exclude, path+".exclude", causes); err != nil {
			return err
		}
	}
	return nil
}

func (p *Policy) checkRoute(m *Match, path string, causes []string) error {
	if m == nil {
		return nil
	}
	for i, cause := range m.Causes {
		if !slices.Contains(causes, string(cause)) {
			return errAt(indexed(path+".causes", i), "%q is neither built in nor a rule's cause%s", cause, nearest(string(cause), causes))
		}
	}
	requirements, err := labels.ParseToRequirements(m.Labels)
	if err != nil {
		return errAt(path+".labels", "%w", err)
	}
	for i := range requirements {
		p.routedBy = append(p.routedBy, requirements[i].Key())
	}
	return nil
}
