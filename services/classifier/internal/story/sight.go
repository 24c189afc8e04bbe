package story

import (
	"maps"
	"slices"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Revoke takes away the watcher's right to list those kinds, and gives back every other. A list follows.
func (s *Story) Revoke(kinds ...string) {
	s.Unlisted = kinds
	s.List()
}

func (s *Story) lacks(kind string) bool { return slices.Contains(s.Unlisted, kind) }

func (s *Story) synced(from uint64) *snapshot.Synced {
	synced := &snapshot.Synced{From: from, Namespaces: s.Namespaces, Context: s.Context}
	for _, kind := range s.Unlisted {
		synced.Unlisted = append(synced.Unlisted, snapshot.Unlisted{Kind: kind})
	}
	return synced
}

// seen leaves of a snapshot what the watcher can see with its rights and namespaces. It is false if that is nothing.
func (s *Story) seen(snap *snapshot.Snapshot) bool {
	watches := func(namespace string) bool { return len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, namespace) }
	switch {
	case snap.Pod != nil:
		return watches(snap.Pod.Namespace) && !s.lacks("Pod")
	case snap.Log != nil:
		return watches(snap.Log.Namespace) && !s.lacks("Pod")
	case snap.Event != nil:
		return watches(snap.Event.Namespace) && !s.lacks("Event")
	case snap.Node != nil && s.lacks("Node"):
		n := snap.Node
		snap.Node = &snapshot.Node{Name: n.Name, Pods: n.Pods, NodePods: n.NodePods, Workloads: n.Workloads, Interrupted: n.Interrupted}
		if !n.Ready.True {
			snap.Node.Stranded, snap.Node.StrandedSince = n.Pods, n.Ready.Since
		}
		return snap.Node.Stranded > 0 || !n.Interrupted.IsZero() || s.troubled[n.Name]
	case snap.Workload != nil:
		return watches(snap.Workload.Namespace) && s.seenWorkload(snap.Workload)
	}
	return true
}

// seenWorkload knows a Deployment by its ReplicaSets too.
func (s *Story) seenWorkload(w *snapshot.Workload) bool {
	switch kind := w.Workload.Kind; {
	case kind == "CronJob" && s.lacks("Job"):
		w.FailedRun, w.Running = nil, nil
	case kind == "Deployment" && s.lacks(kind) && !s.lacks("ReplicaSet"):
		w.Labels, w.Ignored, w.Annotations, w.PastDeadline = nil, "", nil, nil
		return true
	}
	return !s.lacks(w.Workload.Kind)
}

// chain joins the pod's own labels with those of its workload, if that can be seen.
func (p *Pod) chain() snapshot.Chain {
	chain := p.Chain
	chain.Labels, chain.Annotations = nil, snapshot.NewAnnotations(p.annotations)
	if !p.story.lacks(chain.Workload.Kind) {
		chain.Labels = maps.Clone(p.owner.Labels)
		chain.Annotations = snapshot.NewAnnotations(slices.Concat(p.annotations, p.owner.Annotations.All()))
	}
	if chain.Labels == nil {
		chain.Labels = maps.Clone(p.Labels)
	} else {
		maps.Copy(chain.Labels, p.Labels)
	}
	return chain
}
