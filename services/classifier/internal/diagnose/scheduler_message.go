package diagnose

import (
	"regexp"
	"strconv"
	"strings"
)

// filter is one of the scheduler's tests. They are in the order in which it applies them, and a node is reported under the first that it fails.
type filter int

const (
	byCordon filter = iota
	byTaint
	byLabels
	// A node that fails one of the rest has passed those above, so the pod was meant for it.
	byHostPort
	byResource
	// byVolume is the exception: the pod's volume is somewhere else.
	byVolume
	bySpread
	byPodAffinity
	byOther
)

// objection is one item of the scheduler's message, such as "3 Insufficient cpu".
type objection struct {
	filter filter
	nodes  int
	// about is the resource, the taint's key or the field, where the scheduler names one.
	about string
}

var objectionWords = []struct {
	words  *regexp.Regexp
	filter filter
	about  string
}{
	{regexp.MustCompile(`were unschedulable`), byCordon, ""},
	{regexp.MustCompile(`had (?:untolerated )?taint(?: \{([^:}]*))?`), byTaint, "$1"},
	{regexp.MustCompile(`match (?:Pod's )?node (?:affinity|selector)|satisfy plugin\(s\) \[NodeAffinity]`), byLabels, ""},
	{regexp.MustCompile(`free ports`), byHostPort, ""},
	{regexp.MustCompile(`^Insufficient (\S+)`), byResource, "$1"},
	{regexp.MustCompile(`^Too many pods`), byResource, "pods"},
	{regexp.MustCompile(`exceed max volume count`), byResource, "attachable-volumes"},
	{regexp.MustCompile(`volume node affinity|PersistentVolume's node affinity|no available volume zone`), byVolume, ""},
	{regexp.MustCompile(`topology spread constraints`), bySpread, "topologySpreadConstraints"},
	{regexp.MustCompile(`existing pods anti-affinity`), byPodAffinity, "existingPods"},
	{regexp.MustCompile(`pod anti-affinity rules`), byPodAffinity, "podAntiAffinity"},
	{regexp.MustCompile(`pod affinity`), byPodAffinity, "podAffinity"},
}

var objectionItem = regexp.MustCompile(`^(\d{1,9}) (.*)`)

// schedulerSaid returns why the scheduler has refused the pod, if it has and the pod still waits for a node.
func (in *Input) schedulerSaid() string {
	if p := in.Pod; p != nil && p.Unscheduled != nil && p.Node.Name == "" && p.Unscheduled.Reason != "SchedulingGated" {
		return p.Unscheduled.Message
	}
	return ""
}

// parseObjections reads "0/4 nodes are available: 1 node(s) were unschedulable, 3 Insufficient cpu. preemption: ...".
func parseObjections(message string) (all []objection) {
	_, list, _ := strings.Cut(message, " are available: ")
	list, _, _ = strings.Cut(list+" ", ". ")
	for item := range strings.SplitSeq(list, ", ") {
		m := objectionItem.FindStringSubmatch(strings.TrimSpace(item))
		if m == nil {
			continue
		}
		o := objection{filter: byOther}
		o.nodes, _ = strconv.Atoi(m[1])
		for _, known := range objectionWords {
			if at := known.words.FindStringSubmatchIndex(m[2]); at != nil {
				o.filter, o.about = known.filter, string(known.words.ExpandString(nil, known.about, m[2], at))
				break
			}
		}
		all = append(all, o)
	}
	return all
}
