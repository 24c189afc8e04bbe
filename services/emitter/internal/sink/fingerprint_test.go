package sink

import (
	"path/filepath"
	"testing"
)

func TestFingerprintFollowsWhatIsSentAndNotTheRouting(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	writeFile(t, file, "one")
	const url = "url: 'http://127.0.0.1/'"
	seen := map[string]string{}
	for _, keys := range []string{
		"type: webhook, url: 'http://127.0.0.1/${file:" + file + "}'",
		"type: webhook, headers: {A: a, B: '${file:" + file + "}'}, logs: off, " + url,
		"type: webhook, caFile: '" + file + "', " + url,
		"type: alertmanager, labels: {a: b, c: d}, urls: ['http://127.0.0.1/${file:" + file + "}']",
		"type: slack, token: '${file:" + file + "}', channel: a",
		"type: slack, token: '${file:" + file + "}', channel: b",
		"type: slack, token: '${file:" + file + "}', channel: b, channelFrom: team",
	} {
		for _, secret := range []string{"one", "two"} {
			writeFile(t, file, secret)
			got := Fingerprint(configOf(t, keys))
			if other, taken := seen[got]; taken {
				t.Errorf("%s has the fingerprint of %s", keys, other)
			}
			seen[got] = keys
			if routed := Fingerprint(configOf(t, keys+", for: 5m, rate: 1/s, match: {minSeverity: critical}")); routed != got {
				t.Errorf("%s: routing changed %s to %s", keys, got, routed)
			}
		}
	}
}
