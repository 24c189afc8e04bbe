package detect

import (
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
	"github.com/crashfeed/crashfeed/services/classifier/internal/state"
)

// WorkloadRules find the causes that no pod shows. They run in this order, and each sees the incident as the earlier ones left it.
var WorkloadRules = []func(Input, *state.Workload) Result{
	failedRun,
	cannotCreate,
	stranded,
	workloadWarnings,
	userRules,
	neverCreated,
	staysDown,
	rolloutStuck,
	scheduleMissed, // It keeps the record that runOverdue counts in.
	runOverdue,
}

func workloadFacts(w *state.Workload, reason, message string) incident.Facts {
	return incident.Facts{Symptom: incident.WorkloadStuck, Kind: w.Ref.Kind, Name: w.Ref.Name, Reason: reason, Message: message}
}
