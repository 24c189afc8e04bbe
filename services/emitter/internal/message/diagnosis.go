package message

import "github.com/crashfeed/crashfeed/pkg/event"

// DiagnosisLine words the diagnosis of that workload's failure, and is empty if there is none.
func DiagnosisLine(about event.About, d *event.Diagnosis) string {
	if d == nil {
		return ""
	}
	return sentence(joinSet(": ", verdict(about, d), d.Summary))
}

// verdict is the reason, with the culprit unless that is the workload itself.
func verdict(about event.About, d *event.Diagnosis) string {
	switch {
	case d == nil:
		return ""
	case d.Culprit == event.Culprit{Kind: about.Workload.Kind, Namespace: about.Namespace, Name: about.Workload.Name}, d.Culprit.Kind == "":
		return string(d.Reason)
	}
	return string(d.Reason) + " (" + d.Culprit.String() + ")"
}

func reasonOf(in *event.Incident) string {
	if in.Diagnosis == nil {
		return ""
	}
	return string(in.Diagnosis.Reason)
}
