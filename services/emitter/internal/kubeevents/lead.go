package kubeevents

import (
	"hash/maphash"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/emitter/internal/message"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// maxLeadBytes leaves room for the message that follows.
const maxLeadBytes = maxMessageBytes / 2

// leads holds an incident's diagnoses as Events word them, one for each set of labels that its pods have.
type leads []labelledLead

type labelledLead struct {
	// labels is a hash, which is far smaller than a map.
	labels uint64
	lead   string
}

var labelSeed = maphash.MakeSeed()

func hashLabels(labels map[string]string) (sum uint64) {
	for key, value := range labels {
		sum += maphash.Comparable(labelSeed, [2]string{key, value})
	}
	return sum
}

func partsOf(in *event.Incident) []event.Part {
	if len(in.Parts) > 0 {
		return in.Parts
	}
	return []event.Part{{Labels: in.Labels, Failures: in.Failures, Evidence: in.Evidence, Diagnosis: in.Diagnosis}}
}

// leadOf takes nothing from a log: more people may read Events than logs.
func leadOf(about event.About, part event.Part) string {
	return text.Cut(text.Line(message.DiagnosisLine(about, part.Diagnosis.WithoutLogs())), maxLeadBytes)
}

func leadsOf(in *event.Incident) (all leads) {
	for _, part := range partsOf(in) {
		all = append(all, labelledLead{hashLabels(part.Labels), leadOf(in.About, part)})
	}
	return all
}

// of returns the lead for pods with those labels, or nil if it is not known.
func (all leads) of(labels map[string]string) *string {
	wanted := hashLabels(labels)
	for _, known := range all {
		if known.labels == wanted {
			return &known.lead
		}
	}
	return nil
}

// led returns the whole text of an Event.
func led(lead, rest string) string {
	if lead == "" {
		return rest
	}
	return fitted(lead + " " + rest)
}
