package rollout

import (
	"encoding/json"
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/kube"
)

func TestArgoRollouts(t *testing.T) {
	const (
		canary = `"strategy": {"canary": {"steps": [{"setWeight": 20}, {"pause": {"duration": 60}}, {"pause": {}}]}}`
		atStep = `"phase": "Paused", "pauseConditions": [{"reason": "CanaryPauseStep"}], "currentStepIndex": `
		atSwap = `"phase": "Paused", "pauseConditions": [{"reason": "BlueGreenPause"}]`
	)
	for _, c := range []struct{ spec, status, want string }{
		{canary, `"phase": "Healthy"`, "done"},
		{canary, `"phase": "Healthy", "observedGeneration": "1"`, "unobserved"},
		{canary, `"phase": "Progressing"`, "waiting"},
		{canary, `"phase": "Degraded", "message": "RolloutAborted"`, "failed"},
		{canary, atStep + "1", "waiting"},
		{canary, atStep + "2", "paused"},
		{canary, atStep + "9", "waiting"},
		{canary, `"phase": "Paused", "pauseConditions": [{"reason": "InconclusiveAnalysisRun"}]`, "paused"},
		{`"paused": true`, `"phase": "Paused"`, "paused"},
		{`"strategy": {"blueGreen": {"autoPromotionSeconds": 30}}`, atSwap, "waiting"},
		{`"strategy": {"blueGreen": {"autoPromotionEnabled": false}}`, atSwap, "paused"},
	} {
		var r kube.Rollout
		if err := json.Unmarshal([]byte(`{"metadata": {"generation": 2}, "spec": {`+c.spec+`}, "status": {"observedGeneration": "2", `+c.status+`}}`), &r); err != nil {
			t.Fatal(err)
		}
		got := "waiting"
		switch s := Of(r.DeepCopyObject()); {
		case !s.Observed:
			got = "unobserved"
		case s.Done:
			got = "done"
		case s.Failure != "":
			got = "failed"
		case s.Paused != "":
			got = "paused"
		}
		if got != c.want {
			t.Errorf("%s with %s: want %s, got %s", c.spec, c.status, c.want, got)
		}
	}
}
