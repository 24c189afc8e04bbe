package engine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const (
	refusedLog  = "FATAL dial tcp 10.0.4.7:5432: connect: connection refused"
	portLog     = "listen tcp :8080: bind: address already in use"
	nameLog     = "FATAL dial tcp: lookup db on 10.96.0.10:53: no such host"
	unknownLog  = "FATAL the catalog is empty"
	missingTag  = `failed to resolve reference "app:1": app:1: not found`
	noDiagnosis = event.Reason("")
)

// crashWith has the container run for a while and crash once for each log.
func crashWith(s *story.Story, p *story.Pod, logs ...string) {
	for _, log := range logs {
		s.Wait(10 * second)
		p.ExitLogged(1).Log(log)
		p.WaitFor("CrashLoopBackOff", "")
		s.Wait(10 * second)
		p.StartUnready()
	}
}

func reasonOf(inc *event.Incident) event.Reason {
	if inc.Diagnosis == nil {
		return noDiagnosis
	}
	return inc.Diagnosis.Reason
}

func TestEachDiagnosisIsNewsOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		tell func(*story.Story, *story.Pod)
		want []event.Reason
	}{
		"the same again":     {func(s *story.Story, p *story.Pod) { crashWith(s, p, refusedLog, refusedLog) }, []event.Reason{event.DependencyUnreachable}},
		"a later log tells":  {func(s *story.Story, p *story.Pod) { crashWith(s, p, "", portLog) }, []event.Reason{noDiagnosis, event.PortInUse}},
		"a lost log is none": {func(s *story.Story, p *story.Pod) { crashWith(s, p, portLog, "") }, []event.Reason{event.PortInUse}},
		"contradicted":       {func(s *story.Story, p *story.Pod) { crashWith(s, p, portLog, unknownLog) }, []event.Reason{event.PortInUse, noDiagnosis}},
		"taking turns": {
			func(s *story.Story, p *story.Pod) { crashWith(s, p, portLog, refusedLog, portLog, refusedLog, portLog) },
			[]event.Reason{event.PortInUse, event.DependencyUnreachable},
		},
		"a late log": {func(s *story.Story, p *story.Pod) {
			p.ExitLogged(1)
			s.Wait(minute)
			p.Log(portLog)
		}, []event.Reason{noDiagnosis, event.PortInUse}},
		"other run lengths": {func(s *story.Story, p *story.Pod) {
			for _, lasts := range []time.Duration{10 * minute, 5 * second, 20 * second} {
				s.Wait(lasts)
				p.Exit(137, "OOMKilled").StartUnready()
			}
		}, []event.Reason{event.MemoryLimitReached}},
		"a late Event": {func(s *story.Story, p *story.Pod) {
			p.Vanish()
			q := s.Workload("Deployment", "api", 1).Pod("api-a").WaitFor("ImagePullBackOff", "Back-off pulling image")
			s.Wait(2 * minute)
			q.Warn("Failed", missingTag)
			s.Wait(30 * minute) // By now the Event is stale, and nothing has contradicted it.
		}, []event.Reason{noDiagnosis, event.ImageNotFound}},
		"pulled at last, and it crashes": {func(s *story.Story, p *story.Pod) {
			p.Vanish()
			q := s.Workload("Deployment", "api", 1).Pod("api-a").WaitFor("ErrImagePull", missingTag)
			s.Wait(2 * minute)
			q.StartUnready().Crash()
		}, []event.Reason{event.ImageNotFound, noDiagnosis}},
	} {
		s := story.New()
		_, p := web(s)
		c.tell(s, p)
		var got []event.Reason
		for _, ev := range incidents(t, s) {
			got = append(got, reasonOf(ev.Incident))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		wantSame(t, name+", restarted at every step", classify(s.Snapshots), runRestored(t, policy.Default(), s.Snapshots))
	}
}

func TestADiagnosisAndItsNextStepOutliveARebuild(t *testing.T) {
	t.Parallel()
	s := story.Unseen()
	s.Context = "prod"
	s.Restart()
	_, p := web(s)
	crashWith(s, p, nameLog)
	published, cut := classify(s.Snapshots), len(s.Snapshots)
	e := rebuilt(nil, published)
	const kubectl = "kubectl --context prod -n shop "
	look := []string{kubectl + "logs web-a -c app", kubectl + "describe pod web-a"}
	check := func(reason event.Reason, step string) {
		t.Helper()
		if inc := e.OpenIncidents()[0].Incident; reasonOf(inc) != reason || !slices.Equal(inc.Evidence.Commands, append([]string{kubectl + step}, look...)) {
			t.Errorf("got %+v and %q", inc.Diagnosis, inc.Evidence.Commands)
		}
	}
	check(event.NameNotResolved, "get services")
	s.Restart()
	crashWith(s, p, nameLog)
	if events := run(e, s.Snapshots[cut:]); slices.ContainsFunc(events, func(ev event.Event) bool { return ev.Incident != nil }) {
		t.Errorf("it was told again:\n%s", transcript(events))
	}
	cut = len(s.Snapshots)
	crashWith(s, p, portLog)
	run(e, s.Snapshots[cut:])
	check(event.PortInUse, "edit deployment/web")
}

func TestEachTenantHasItsOwnDiagnosis(t *testing.T) {
	t.Parallel()
	s := story.New()
	w := s.Workload("StatefulSet", "db", 2)
	acme, globex := w.Pod("db-0", story.Label("tenant", "acme")).Start(), w.Pod("db-1", story.Label("tenant", "globex")).Start()
	crashWith(s, acme, refusedLog)
	crashWith(s, globex, portLog)
	for tenant, want := range map[string]event.Reason{"acme": event.DependencyUnreachable, "globex": event.PortInUse} {
		seen := ofTenant(incidents(t, s), tenant)
		if len(seen) == 0 || slices.ContainsFunc(seen, func(ev event.Event) bool { return reasonOf(ev.Incident) != want }) {
			t.Errorf("%s sees\n%s", tenant, transcript(seen))
		}
	}
}
