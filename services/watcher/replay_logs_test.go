package watcher

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/bus/bustest"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

func podAt(second int, change, state string) string {
	return fmt.Sprintf(`{"at":"2026-01-01T00:00:%02dZ","type":%q,"object":{"kind":"Pod","metadata":{"namespace":"shop","name":"web","uid":"u"},`+
		`"spec":{"nodeName":"n","containers":[{"name":"app","env":[{"name":"DB_PASSWORD","value":"hushed"}]}]},`+
		`"status":{"phase":"Running","containerStatuses":[{"name":"app","containerID":"c://1","state":%s}]}}}`+"\n", second, change, state)
}

func logAt(second int, id string) string {
	return fmt.Sprintf(`{"at":"2026-01-01T00:00:%02dZ","type":"LOG","object":{"containerID":%q,"text":"refused hushed\n"}}`+"\n", second, id)
}

const endedRun = `{"terminated":{"exitCode":1,"containerID":"c://1"}}`

func TestALogLineAnswersItsRunsRequest(t *testing.T) {
	running, crash := podAt(0, "ADDED", `{"running":{}}`), podAt(10, "MODIFIED", endedRun)
	off := policy.Default()
	off.Logs.Enabled = false
	for name, c := range map[string]struct {
		recording string
		policy    *policy.Policy
		want      []string
	}{
		"in time":           {running + crash + logAt(13, "c://1"), policy.Default(), []string{"10 promised", "13 refused [REDACTED]"}},
		"after logWait":     {running + crash + logAt(14, "c://1"), policy.Default(), []string{"14 refused [REDACTED]"}},
		"before the status": {running + logAt(9, "c://1") + crash, policy.Default(), []string{"10 promised", "10 refused [REDACTED]"}},
		"down at the start": {podAt(0, "ADDED", endedRun) + logAt(1, "c://1"), policy.Default(), []string{"0 promised", "1 refused [REDACTED]"}},
		"of another run":    {running + crash + logAt(11, "c://0"), policy.Default(), nil},
		"with logs off":     {running + crash + logAt(11, "c://1"), off, nil},
	} {
		var got []string
		err := Replay(strings.NewReader(c.recording), "in", "c", c.policy, func(s *snapshot.Snapshot) error {
			if s.Log != nil {
				got = append(got, fmt.Sprint(s.At.Second(), " ", s.Log.Text))
			} else if s.Pod != nil && s.Pod.Containers[0].Ended != nil && s.Pod.Containers[0].Ended.LogPending {
				got = append(got, fmt.Sprint(s.At.Second(), " promised"))
			}
			return nil
		})
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q: %v", name, got, c.want, err)
		}
	}
}

func TestAPlayedRecordingGivesItsLogs(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "recording")
	if err := os.WriteFile(path, []byte(podAt(0, "ADDED", `{"running":{}}`)+podAt(10, "MODIFIED", endedRun)+logAt(11, "c://1")), 0o600); err != nil {
		t.Fatal(err)
	}
	b := bustest.New(t, 1)
	start(t, b, Config{Play: path, PlaySpeed: 1000})
	stream := &reader{t: t, bus: b}
	if log := stream.until("the log", func(s *snapshot.Snapshot) bool { return s.Log != nil }).Log; log.Text != "refused [REDACTED]" {
		t.Errorf("%+v", log)
	}
}
