//go:build e2e

package sink

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

func startAlertmanager(t *testing.T) string {
	dir := t.TempDir()
	config := filepath.Join(dir, "config.yaml")
	if err := os.WriteFile(config, []byte("route: {receiver: none}\nreceivers: [{name: none}]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := free.Addr().String()
	_ = free.Close()
	server := exec.CommandContext(t.Context(), "prometheus-alertmanager",
		"--config.file="+config, "--storage.path="+dir, "--web.listen-address="+address, "--cluster.listen-address=", "--log.level=warn")
	server.Stderr = t.Output()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	base := "http://" + address
	awaitAlerts(t, base, "an answer", func([]alert) bool { return true })
	return base
}

func awaitAlerts(t *testing.T, base, what string, holds func([]alert) bool) {
	t.Helper()
	var firing []alert
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		response, err := http.Get(base + "/api/v2/alerts")
		if err != nil {
			continue
		}
		firing = nil
		err = json.NewDecoder(response.Body).Decode(&firing)
		_ = response.Body.Close()
		if err == nil && holds(firing) {
			return
		}
	}
	t.Fatalf("waited for %s; firing: %+v", what, firing)
}

func TestRealAlertmanager(t *testing.T) {
	replicas := []string{startAlertmanager(t), startAlertmanager(t)}
	sender := senderOf(t, "type: alertmanager, urls: ['%s', '%s'], links: [{name: Logs, url: 'https://example.com/?q={{.Path}}'}]", replicas[0], replicas[1])
	await := func(what string, holds func([]alert) bool) {
		for _, base := range replicas {
			awaitAlerts(t, base, what, holds)
		}
	}
	opened, resolved := sample()

	send(t, sender, Notice{Event: opened})
	send(t, sender, Notice{Event: opened})
	await("one alert", func(firing []alert) bool { return len(firing) == 1 && firing[0].Labels["workload"] == "sample" })

	send(t, sender, Notice{Event: worsened(opened)})
	await("the same alert, worse", func(firing []alert) bool { return len(firing) == 1 && firing[0].Annotations["severity"] == "critical" })

	send(t, sender, Notice{Event: resolved})
	await("no alert", func(firing []alert) bool { return len(firing) == 0 })

	for _, n := range unruly() {
		send(t, sender, n)
	}
}
