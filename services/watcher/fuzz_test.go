package watcher

import (
	"bytes"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// travels fails for a snapshot that the classifier would refuse.
func travels(t *testing.T) func(*snapshot.Snapshot) error {
	return func(s *snapshot.Snapshot) error {
		data, err := snapshot.Encode(s)
		if err == nil && !s.At.IsZero() {
			_, err = snapshot.Decode(data)
		}
		if err != nil {
			t.Errorf("%v: %+v", err, s)
		}
		return nil
	}
}

func FuzzReplay(f *testing.F) {
	f.Add(podLine("2026-01-01T00:00:00Z", "ADDED", `{"running":{}}`) + podLine("2026-01-01T00:00:06Z", "MODIFIED", `{"terminated":{"exitCode":1}}`) +
		`{"type":"ADDED","object":{"kind":"Event","type":"Warning","message":"m","involvedObject":{"kind":"Pod","namespace":"n","name":"p"}}}` + "\n" +
		`{"type":"ADDED","object":{"kind":"Job","metadata":{"name":"j","ownerReferences":[{"kind":"CronJob","name":"c"}]}}}` + "\n" +
		podLine("2026-01-01T00:00:09Z", "DELETED", `{}`))
	f.Fuzz(func(t *testing.T, recording string) {
		if err := Replay(strings.NewReader(recording), "in", "c", policy.Default(), travels(t)); err != nil && !strings.HasPrefix(err.Error(), "in:") {
			t.Errorf("the error names no place: %v", err)
		}
	})
}

func FuzzScan(f *testing.F) {
	f.Add([]byte(`{"kind":"Pod","metadata":{"name":"a","ownerReferences":[{"kind":"ReplicaSet","name":"web-5d8f7c9b4"}]},` +
		`"spec":{"nodeName":"n","containers":[{"name":"app","args":["--auth","x","-a","y"],"env":[{"name":"PW","value":"a://b:c@d"}],` +
		`"livenessProbe":{"exec":{"command":["mysql","-px"]}}}]},"status":{"phase":"Failed","message":"x"}}`))
	f.Fuzz(func(t *testing.T, dump []byte) {
		if scan, err := ScanFiles([]Input{{Name: "in", Reader: bytes.NewReader(dump)}}, "c", policy.Default()); err == nil {
			_ = scan.List(scan.Taken(), travels(t))
		}
	})
}
