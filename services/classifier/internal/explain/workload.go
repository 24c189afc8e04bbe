package explain

import (
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
)

func createFailed(f *detect.Finding) (summary, hint string) {
	if f.Facts.Reason == "" {
		return f.Facts.Kind + " " + f.Facts.Name + " has not created the pods that it wants.", "We saw no word from its controller on why."
	}
	return f.Facts.Kind + " " + f.Facts.Name + " cannot create pods.", sentence("The controller says", f.Facts.Message)
}

func warningPersisted(f *detect.Finding) (summary, hint string) {
	seen := &f.Facts
	if seen.Symptom == incident.PodStuck {
		return sentence("The pod is not ready and keeps reporting a Warning", seen.Reason+": "+seen.Message), ""
	}
	return sentence(seen.Kind+" "+seen.Name+" is not ready and keeps reporting "+seen.Reason, seen.Message), ""
}
