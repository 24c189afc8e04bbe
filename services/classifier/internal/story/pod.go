package story

import (
	"fmt"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// Pod is a pod. Its methods act on one container, App, and send the pod.
type Pod struct {
	snapshot.Pod
	App *snapshot.Container

	story *Story
	owner *Workload
	node  *Node
	runs  int
	// annotations holds its own.
	annotations []snapshot.Annotation
}

// Option shapes a pod before it is created.
type Option func(*Pod)

// On puts the pod on a node.
func On(n *Node) Option { return func(p *Pod) { p.node = n } }

// RunOnce sets restartPolicy Never.
func RunOnce(p *Pod) { p.RestartPolicy = "Never" }

// Probed gives the container a liveness probe.
func Probed(p *Pod) { p.Containers[0].Liveness = "GET :8080/healthz" }

// Index makes it a StatefulSet's pod.
func Index(i int) Option { return func(p *Pod) { p.InstanceIndex = &i } }

// Label gives the pod a label of its own.
func Label(key, value string) Option {
	return func(p *Pod) {
		if p.Labels == nil {
			p.Labels = map[string]string{}
		}
		p.Labels[key] = value
	}
}

// Revision sets its template's hash.
func Revision(hash string) Option { return func(p *Pod) { p.Revision = hash } }

// With puts another container before the app.
func With(name string, role snapshot.Role) Option {
	return func(p *Pod) {
		p.Containers = slices.Insert(p.Containers, 0, snapshot.Container{Name: name, Role: role, Image: name + ":1"})
	}
}

// BarePod creates a pod with no owner.
func (s *Story) BarePod(name string, options ...Option) *Pod {
	return s.Owner("v1", "Pod", name).Pod(name, options...)
}

// Pod creates a pod that has not started.
func (w *Workload) Pod(name string, options ...Option) *Pod {
	s := w.story
	p := &Pod{story: s, owner: w, Pod: snapshot.Pod{
		Namespace: w.Namespace, Name: name, UID: s.uid(), Created: s.Now, Chain: w.Chain, RestartPolicy: "Always", Phase: "Pending",
		Node: snapshot.PodNode{Name: "node-0"}, Ready: snapshot.Condition{Since: s.Now},
		Containers: []snapshot.Container{{Name: "app", Image: "app:1", MemoryLimit: "256Mi"}},
	}}
	p.Labels = nil
	for _, option := range options {
		option(p)
	}
	s.pods = append(s.pods, p)
	return p.In("app").Update()
}

// In chooses the container that the methods act on.
func (p *Pod) In(name string) *Pod {
	p.App = &p.Containers[slices.IndexFunc(p.Containers, func(c snapshot.Container) bool { return c.Name == name })]
	return p
}

func (p *Pod) facts() *snapshot.Pod {
	facts := p.Pod
	facts.Containers, facts.Chain = slices.Clone(p.Containers), p.chain()
	if n := p.node; n != nil {
		down := !n.Ready.True || !slices.Contains(p.story.nodes, n)
		facts.Node = snapshot.PodNode{Name: n.Name, Known: true, Down: down, Leaving: n.Leaving, BootID: n.BootID}
		if n.Joining {
			facts.Node.Fault = &snapshot.NodeFault{Ready: n.Ready, Joining: true}
		}
		if p.story.lacks("Node") {
			if facts.Node = (snapshot.PodNode{Name: n.Name}); down && facts.Ready.True {
				facts.Ready = snapshot.Condition{Since: n.Ready.Since}
			}
		}
	}
	return &facts
}

// Update sends the pod as it stands.
func (p *Pod) Update() *Pod {
	p.ContainersReady = !slices.ContainsFunc(p.Containers, func(c snapshot.Container) bool { return c.Role != snapshot.Init && !c.Ready })
	if ready := p.ContainersReady && len(p.ClosedGates) == 0; ready != p.Ready.True {
		p.Ready = snapshot.Condition{True: ready, Since: p.story.Now}
	}
	p.story.version++
	p.ResourceVersion = p.story.version
	p.story.Send(snapshot.Snapshot{Pod: p.facts()})
	return p
}

// Unseen makes changes that the API server shows only as their result.
func (p *Pod) Unseen(changes func()) *Pod {
	was := p.story.Unwatched
	p.story.Unwatched = true
	changes()
	p.story.Unwatched = was
	return p.Update()
}

// Start runs the container, ready at once.
func (p *Pod) Start() *Pod { return p.start(true) }

// StartUnready runs the container, not ready.
func (p *Pod) StartUnready() *Pod { return p.start(false) }

func (p *Pod) start(ready bool) *Pod {
	c := p.App
	if c.ID != "" {
		c.RestartCount++
	}
	if c.Ended != nil {
		c.Previous = c.Ended
	}
	p.runs++
	c.ID, c.Running, c.Ready, c.StartedAt, c.Waiting, c.Ended = fmt.Sprint("containerd://", p.UID, "-", p.runs), true, ready, p.story.Now, nil, nil
	p.Phase, p.SandboxReady = "Running", true
	return p.Update()
}

// SetReady sets the container's readiness.
func (p *Pod) SetReady(ready bool) *Pod {
	p.App.Ready = ready
	return p.Update()
}

// Exit ends the container's run.
func (p *Pod) Exit(code int, reason string) *Pod { return p.end(code, reason, false) }

// ExitLogged ends the run, and promises its log.
func (p *Pod) ExitLogged(code int) *Pod { return p.end(code, "Error", true) }

func (p *Pod) end(code int, reason string, logPending bool) *Pod {
	c := p.App
	c.Ended = &snapshot.End{ID: c.ID, ExitCode: code, Reason: reason, StartedAt: c.StartedAt, FinishedAt: p.story.Now, LogPending: logPending}
	c.Running, c.Ready, c.StartedAt = false, false, time.Time{}
	return p.Update()
}

// Log sends the log of the container's last run.
func (p *Pod) Log(text string) {
	p.story.Send(snapshot.Snapshot{Log: &snapshot.Log{Namespace: p.Namespace, PodUID: p.UID, Container: p.App.Name, ContainerID: p.App.ID, Text: text}})
}

// WaitFor makes the container wait.
func (p *Pod) WaitFor(reason, message string) *Pod {
	c := p.App
	if c.Ended != nil {
		c.Previous, c.Ended = c.Ended, nil
	}
	c.Waiting = &snapshot.Waiting{Reason: reason, Message: message}
	return p.Update()
}

// Crash exits with code 1 and backs off.
func (p *Pod) Crash() *Pod { return p.Exit(1, "Error").WaitFor("CrashLoopBackOff", "") }

// Finish gives the pod a final phase.
func (p *Pod) Finish(phase, reason, message string) *Pod {
	p.Phase, p.Reason, p.Message = phase, reason, message
	return p.Update()
}

// AskToGo sets the deletion timestamp.
func (p *Pod) AskToGo() *Pod {
	p.DeleteGrace = 30 * time.Second
	p.DeleteBy = p.story.Now.Add(p.DeleteGrace)
	return p.Update()
}

// Delete is an ordinary deletion of a pod whose process ignores SIGTERM.
func (p *Pod) Delete() {
	p.AskToGo()
	if p.App.Running {
		p.Killing("Stopping container app").Exit(137, "Error")
	}
	p.Vanish()
}

// Vanish removes the object.
func (p *Pod) Vanish() {
	p.story.pods = slices.DeleteFunc(p.story.pods, func(other *Pod) bool { return other == p })
	p.story.Send(snapshot.Snapshot{Deleted: true, Pod: p.facts()})
}

// Killing reports a Killing Event.
func (p *Pod) Killing(message string) *Pod { return p.Report(false, "Killing", message) }

// Warn reports a Warning.
func (p *Pod) Warn(reason, message string) *Pod { return p.Report(true, reason, message) }

// Report reports an Event on the container.
func (p *Pod) Report(warning bool, reason, message string) *Pod {
	p.story.report(snapshot.Event{
		Namespace: p.Namespace, Object: event.Ref{APIVersion: "v1", Kind: "Pod", Name: p.Name, UID: p.UID}, Chain: p.chain(),
		Node: p.Node.Name, Container: p.App.Name, Warning: warning, Reason: reason, Message: message,
	})
	return p
}
