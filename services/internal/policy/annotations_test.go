package policy

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func annotation(key, value, on string) snapshot.Annotation {
	return snapshot.Annotation{Key: "crashfeed.io/" + key, Value: value, On: on}
}

func TestEachThresholdIsTunableOrFixed(t *testing.T) {
	for key, field := range fieldsOf(reflect.TypeFor[Thresholds]()) {
		value := "7"
		if field.Type == reflect.TypeFor[time.Duration]() {
			value = "7s"
		}
		tuning := Default().Tune([]snapshot.Annotation{annotation("threshold."+key, value, "Pod")})
		want := Default().Thresholds
		if !slices.Contains(fixedThresholds, key) {
			want = parsed(t, "thresholds: {"+key+": "+value+"}").Thresholds
		}
		if tuning.Thresholds != want || (tuning.Sets(key) == nil) != slices.Contains(fixedThresholds, key) {
			t.Errorf("%s: got %+v and %v", key, tuning.Thresholds, tuning.Complaints())
		}
	}
}

func TestABadAnnotationChangesNothing(t *testing.T) {
	p, forbids := Default(), parsed(t, "annotations: {ignore: off, ignoreCauses: off, thresholds: off}")
	for _, c := range []struct {
		policy           *Policy
		key, value, want string
	}{
		{p, "ignore", "ture", `"ture" is neither true nor false`},
		{p, "ignore-cause", "OOMKilled", `did you mean "crashfeed.io/ignore-causes"`},
		{p, "ignore-causes", "MonitorBlind", "about crashfeed itself"},
		{p, "ignore-causes", "\x1b[2J" + strings.Repeat("x", 400), `"\x1b[2Jxxx`},
		{p, "threshold.recoverAftr", "5m", `did you mean "recoverAfter"`},
		{p, "threshold.recoverAfter", "5", `"5" is not a duration`},
		{p, "threshold.recoverAfter", "-1s", "from 0s to 720h"},
		{p, "threshold.recoverAfter", "721h", "from 0s to 720h"},
		{p, "threshold.exitLoopCount", "0", "from 1 to 1000"},
		{p, "threshold.blindAfter", "1h", "only the policy"},
		{forbids, "ignore", "true", "annotations.ignore is off"},
		{forbids, "ignore-causes", "OOMKilled", "annotations.ignoreCauses is off"},
		{forbids, "threshold.recoverAfter", "5m", "annotations.thresholds is off"},
	} {
		a := annotation(c.key, c.value, "Pod")
		tuning := c.policy.Tune([]snapshot.Annotation{a})
		got := strings.Join(tuning.Complaints(), "|")
		if !Tunes(a.Key) || !strings.Contains(got, c.want) || !strings.Contains(got, "has no effect") || len(got) > 256 {
			t.Errorf("%s: got %q, want %q", c.key, got, c.want)
		}
		if tuning.Thresholds != p.Thresholds || tuning.Ignores(event.OOMKilled) != nil || c.policy.OptsOut(a) {
			t.Errorf("%s=%q has an effect", c.key, c.value)
		}
	}
}

func TestCausesAddUpAndTheNearestGoodThresholdWins(t *testing.T) {
	p := parsed(t, "rules: [{cause: RoleCheckFailed, match: {reason: checkRole}}]")
	list := []snapshot.Annotation{
		annotation("threshold.stuckAfter", "soon", "Pod"), annotation("ignore-causes", "oomkilled,Typo,\nRoleCheckFailed", "Pod"),
		annotation("threshold.stuckAfter", "9m", "Deployment"),
		annotation("threshold.stuckAfter", "1h", "Namespace"), annotation("ignore-causes", "Evicted", "Namespace"),
	}
	tuning := p.Tune(list)
	if tuning.Thresholds.StuckAfter != 9*time.Minute || tuning.Sets("stuckAfter").On != "Deployment" || tuning.Delay("stuckAfter") != 8*time.Minute {
		t.Errorf("stuckAfter is %s", tuning.Thresholds.StuckAfter)
	}
	for cause, want := range map[event.Cause]bool{event.OOMKilled: true, "RoleCheckFailed": true, event.Evicted: true, event.AbnormalExit: false} {
		if got := tuning.Ignores(cause) != nil; got != want {
			t.Errorf("%s ignored: %t", cause, got)
		}
	}
	if got := tuning.Complaints(); len(got) != 2 || !strings.Contains(got[1], `applies only in part: "Typo"`) {
		t.Errorf("complaints: %q", got)
	}
	if got := p.WithoutWaits().Tune(list).Thresholds.StuckAfter; got != 0 {
		t.Errorf("scan --all waits %s", got)
	}
}
