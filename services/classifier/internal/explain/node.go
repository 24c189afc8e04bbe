package explain

import (
	"github.com/crashfeed/crashfeed/services/classifier/internal/detect"
	"github.com/crashfeed/crashfeed/services/classifier/internal/incident"
)

var nodeStates = map[incident.Symptom]string{
	incident.NodeNotReady:     "is not ready",
	incident.NodeNeverReady:   "has not become ready since it joined",
	incident.NodeUnreachable:  "stopped reporting",
	incident.NodeDeleted:      "was deleted with pods still on it",
	incident.NodeInferredDown: "is lost, by the status of its pods",
	incident.NodeRebooted:     "restarted, which ended its containers",
	incident.NodeInterrupted:  "or its container runtime restarted, which ended containers",
}

func nodeLost(f *detect.Finding) (summary, hint string) {
	switch name := f.Facts.Node; f.Facts.Symptom {
	case incident.ContainerEnded:
		return ofContainer(f, "was ended by a restart or loss of node "+name), ""
	case incident.PodStuck:
		return "The pod has not come back since node " + name + " restarted.", ""
	case incident.PodsStranded:
		return "No pod has been ready since node " + name + " was lost.", ""
	default:
		return "Node " + name + " " + nodeStates[f.Facts.Symptom] + ".", f.Facts.Message
	}
}
