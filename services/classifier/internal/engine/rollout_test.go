package engine_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// app is a workload whose first revision has run well for an hour.
type app struct {
	*story.Workload
	s   *story.Story
	old *story.Pod
}

func deployed(s *story.Story, apiVersion, kind string) *app {
	a := &app{Workload: s.Owner(apiVersion, kind, "web"), s: s}
	a.Desired = 1
	a.Create()
	a.rollTo("r1")
	a.old = a.Pod("web-1", story.Revision("r1")).Start()
	pass(s, time.Hour)
	return a
}

// rollTo makes a revision the current one. The options shape how each earlier one differs from it.
func (a *app) rollTo(hash string, options ...func(*snapshot.Revision)) {
	number := int64(1)
	if len(a.Revisions) > 0 {
		number += a.Revisions[0].Number
	}
	earlier := slices.DeleteFunc(slices.Clone(a.Revisions), func(r snapshot.Revision) bool { return r.Hash == hash })
	for i := range earlier {
		earlier[i].ToCurrent = []event.FieldChange{{Container: "app", Field: "image", From: earlier[i].Hash, To: hash}}
		for _, option := range options {
			option(&earlier[i])
		}
	}
	a.Revisions = slices.Insert(earlier, 0, snapshot.Revision{Hash: hash, Number: number, At: a.s.Now})
	a.Manager.WrittenAt = a.s.Now
	a.Update()
}

// breakWith rolls out a revision whose pod crashes.
func (a *app) breakWith(hash string, options ...func(*snapshot.Revision)) *story.Pod {
	a.rollTo(hash, options...)
	p := a.Pod("web-"+hash, story.Revision(hash)).StartUnready().Crash()
	a.s.Wait(30 * second)
	return p
}

// mending is an event's commands that change something, or else its advice.
func mending(inc *event.Incident) string {
	change := inc.Evidence.Change
	if change == nil {
		return "no change"
	}
	commands := slices.DeleteFunc(slices.Clone(inc.Evidence.Commands), func(c string) bool {
		return strings.Contains(c, " logs ") || strings.Contains(c, " describe ") || strings.Contains(c, " get ")
	})
	advice, _, _ := strings.Cut(change.Advice, ":")
	return strings.TrimSpace(fmt.Sprint(change.Revision, ": ", strings.TrimSpace(advice+" "+strings.Join(commands, "; "))))
}

func TestARollbackIsOfferedInTheFormThatWorks(t *testing.T) {
	t.Parallel()
	const undo = "2: kubectl -n shop rollout undo deployment/web --to-revision=1"
	helm := func(writer snapshot.Tool) snapshot.Manager {
		return snapshot.Manager{Tool: snapshot.Helm, Release: "site", ReleaseNamespace: "shop", Writer: writer}
	}
	checksum := func(r *snapshot.Revision) { r.OtherChecksum = true }
	for name, c := range map[string]struct {
		apiVersion, kind string
		manager          snapshot.Manager
		differs          []func(*snapshot.Revision)
		want             string
	}{
		"Deployment":                       {want: undo},
		"DaemonSet":                        {kind: "DaemonSet", want: "2: kubectl -n shop rollout undo daemonset/web --to-revision=1"},
		"StatefulSet":                      {kind: "StatefulSet", want: "2: kubectl -n shop rollout undo statefulset/web --to-revision=1; kubectl -n shop delete pod web-r2"},
		"Argo Rollout":                     {apiVersion: "argoproj.io/v1alpha1", kind: "Rollout", want: "2: kubectl argo rollouts undo web -n shop --to-revision=1"},
		"Helm upgrade":                     {manager: helm(snapshot.Helm), want: "2: helm rollback site -n shop"},
		"Helm, known by its checksum":      {manager: helm(""), differs: []func(*snapshot.Revision){checksum}, want: "2: helm rollback site -n shop"},
		"Helm, then set image":             {manager: helm(snapshot.Kubectl), want: undo},
		"Argo CD":                          {manager: snapshot.Manager{Tool: snapshot.ArgoCD}, want: "2: Revert the change in Git"},
		"Flux":                             {manager: snapshot.Manager{Tool: snapshot.Flux}, want: "2: Revert the change in Git"},
		"a restart, which changes nothing": {differs: []func(*snapshot.Revision){func(r *snapshot.Revision) { r.ToCurrent = nil }}, want: "2:"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := story.New()
			a := deployed(s, cmp.Or(c.apiVersion, "apps/v1"), cmp.Or(c.kind, "Deployment"))
			a.Manager = c.manager
			a.breakWith("r2", c.differs...)
			wantEach(t, told(t, s), mending, c.want)
		})
	}
}

func TestBlameForARollout(t *testing.T) {
	t.Parallel()
	const undo = "kubectl -n shop rollout undo deployment/web --to-revision=1"
	missingSecret := func(a *app, options ...func(*snapshot.Revision)) {
		a.rollTo("r2", options...)
		a.Pod("web-r2", story.Revision("r2")).WaitFor("CreateContainerConfigError", `secret "login" not found`)
		a.s.Wait(2 * minute)
	}
	failAfter := func(a *app, d time.Duration, oldStays bool) *story.Pod {
		a.rollTo("r2")
		p := a.Pod("web-r2", story.Revision("r2")).Start()
		if !oldStays {
			a.old.Delete()
		}
		pass(a.s, d)
		return p
	}
	for name, c := range map[string]struct {
		kind string
		tell func(*app)
		want []string
	}{
		"it fails after five minutes": {tell: func(a *app) { failAfter(a, 5*minute, false).Crash() }, want: []string{"2: " + undo}},
		"it fails hours later":        {tell: func(a *app) { failAfter(a, 3*time.Hour, false).Crash() }, want: []string{"2:"}},
		"a canary fails hours later":  {tell: func(a *app) { failAfter(a, 3*time.Hour, true).Crash() }, want: []string{"2: " + undo}},
		"a young pod is evicted": {tell: func(a *app) {
			failAfter(a, minute, false).Finish("Failed", "Evicted", "The node was low on resource: memory.")
		}, want: []string{"2:"}},
		"the last revision was failing already": {tell: func(a *app) {
			a.old.Crash()
			a.breakWith("r2")
			a.Delete()
		}, want: []string{"no change", "2:"}},
		"a Secret that both name is missing": {tell: func(a *app) { missingSecret(a) }, want: []string{"2:"}},
		"a Secret that it first named is missing": {tell: func(a *app) {
			missingSecret(a, func(r *snapshot.Revision) { r.Unnamed = []string{"Secret/login"} })
		}, want: []string{"2: " + undo}},
		"its database refuses": {tell: func(a *app) {
			failAfter(a, minute, false).ExitLogged(1).Log("fatal: dial tcp 10.1.2.3:5432: connect: connection refused")
		}, want: []string{"2:"}},
		"it looks for its database in its own pod": {tell: func(a *app) {
			failAfter(a, minute, false).ExitLogged(1).Log("fatal: dial tcp 127.0.0.1:5432: connect: connection refused")
		}, want: []string{"2: " + undo}},
		"the rollout is paused": {tell: func(a *app) {
			a.Paused = true
			a.breakWith("r2")
		}, want: []string{"2: The rollout is paused, and a rollback does nothing until it is resumed. Resume it, and go back to revision 1."}},
		"a diagnosis that points elsewhere comes late": {tell: func(a *app) {
			p := failAfter(a, minute, false).ExitLogged(1)
			a.s.Wait(10 * second)
			p.Log("fatal: dial tcp 10.1.2.3:5432: connect: connection refused")
			p.StartUnready().ExitLogged(1).Log("fatal: dial tcp 10.1.2.3:5432: connect: connection refused")
		}, want: []string{"2: " + undo, "2: Going back to revision 1 would not help after all."}},
		"old pods fail too": {tell: func(a *app) {
			a.breakWith("r2")
			a.old.Crash()
		}, want: []string{"2: " + undo, "2: Going back to revision 1 would not help after all."}},
		"two bad revisions": {tell: func(a *app) {
			a.breakWith("r2")
			a.breakWith("r3")
		}, want: []string{"2: " + undo, "2: Revision 2 has been replaced, so there is nothing to roll back.", "3: " + undo}},
		"a revision that was never ready is no way back": {tell: func(a *app) {
			a.rollTo("r2")
			a.Pod("web-r2", story.Revision("r2")).Delete()
			a.breakWith("r3")
		}, want: []string{"3: " + undo}},
		"two bad Helm upgrades": {tell: func(a *app) {
			a.Manager = snapshot.Manager{Tool: snapshot.Helm, Release: "site", Writer: snapshot.Helm}
			a.breakWith("r2")
			a.breakWith("r3")
		}, want: []string{
			"2: helm rollback site -n shop", "2: Revision 2 has been replaced, so there is nothing to roll back.",
			`3: The release before this one may be bad too. Pick the last good one from "helm history site -n shop", and roll back to its number.`,
		}},
		"a StatefulSet is rolled back": {kind: "StatefulSet", tell: func(a *app) {
			a.old.Delete()
			bad := a.breakWith("r2")
			a.rollTo("r1")
			a.s.Wait(minute)
			bad.Delete()
			a.Pod("web-r2", story.Revision("r1")).Start()
			a.s.Wait(3 * minute)
		}, want: []string{
			"2: kubectl -n shop rollout undo statefulset/web --to-revision=1; kubectl -n shop delete pod web-r2",
			"2: Revision 2 has been replaced, so there is nothing to roll back. kubectl -n shop delete pod web-r2", "2:",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := story.New()
			c.tell(deployed(s, "apps/v1", cmp.Or(c.kind, "Deployment")))
			wantEach(t, told(t, s), mending, c.want...)
		})
	}
}

func TestARevisionFromBeforeWeLookedIsJudgedByItsPod(t *testing.T) {
	t.Parallel()
	for restarts, want := range map[int]string{1: "2:", 36: "2: kubectl -n shop rollout undo deployment/web --to-revision=1"} {
		s := story.Unseen()
		a := deployed(s, "apps/v1", "Deployment")
		a.rollTo("r2")
		a.old.Delete()
		p := a.Pod("web-r2", story.Revision("r2")).Start()
		pass(s, 3*time.Hour)
		p.Crash().Start()
		p.App.RestartCount = restarts
		p.Crash()
		s.Restart()
		s.Wait(10 * second)
		wantEach(t, told(t, s), mending, want)
	}
}

func TestHelmAndArgoCommandsNameTheirContext(t *testing.T) {
	t.Parallel()
	s := story.Unseen()
	s.Context = "prod"
	s.Restart()
	a := deployed(s, "argoproj.io/v1alpha1", "Rollout")
	a.breakWith("r2")
	a.Manager = snapshot.Manager{Tool: snapshot.Helm, Release: "site", Writer: snapshot.Helm}
	a.Update()
	wantEach(t, told(t, s), mending, "2: kubectl argo rollouts undo --context prod web -n shop --to-revision=1", "2: helm rollback --kube-context prod site -n shop")
}
