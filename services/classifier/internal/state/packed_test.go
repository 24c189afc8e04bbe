package state

import (
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"
)

// unstored says, of each field that the encoding leaves out, why packing does not lose it.
var unstored = map[string][]string{
	"packedWorkload keeps it": {"Workload.Key", "Workload.Source", "Workload.Failing", "Workload.Retuned", "Workload.savedHash", "Incident.Inherited"},
	"unpack links it again":   {"Workload.Pods", "Workload.Counters", "Workload.Count", "Workload.inLine", "Pod.Workload"},
	"it is found when needed": {"Tuning.newest"},
	"it lasts for one step": {
		"Workload.Touched", "Failure.Revision", "Failure.PodCreated", "Failure.Events", "Failure.CausedBy", "Failure.Severity", "Failure.FirstSight",
	},
	"only what is never packed has it": {"Workload.Nodes", "Facts.Cluster", "Facts.Namespaces", "Facts.Since", "Facts.SharesCluster"},
}

func findUnstored(t reflect.Type, found map[string]bool) {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Map:
		findUnstored(t.Elem(), found)
	case kind == reflect.Struct && t != reflect.TypeFor[time.Time]():
		for f := range t.Fields() {
			if f.Tag.Get("json") == "-" || !f.IsExported() && !f.Anonymous {
				found[t.Name()+"."+f.Name] = true
			} else {
				findUnstored(f.Type, found)
			}
		}
	}
}

func TestPackingLosesNoField(t *testing.T) {
	found := map[string]bool{}
	findUnstored(reflect.TypeFor[family](), found)
	for _, fields := range unstored {
		for _, name := range fields {
			if !found[name] {
				t.Errorf("%s is stored or gone: take it out of unstored", name)
			}
			delete(found, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		t.Errorf("%s is lost whenever its workload is packed: store it, or keep it in packedWorkload and list it in unstored", name)
	}
}
