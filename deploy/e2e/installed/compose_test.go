//go:build installed

package installed

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

var engine = flag.String("engine", "", "Docker context of an engine to build and run on")

// demoLength is more than the bundled recording takes to play.
const demoLength = 35 * time.Second

// project is a Compose project of the test's own, on ports that the engine picks.
type project struct {
	t               *testing.T
	docker, compose tool
	// fetch runs wget on the engine's host, where the ports are published, wherever that is.
	fetch tool
	api   string
}

func TestCompose(t *testing.T) {
	if *engine == "" {
		t.Fatal("name the engine with -engine")
	}
	p := &project{t: t, docker: tool{t: t, argv: []string{"docker", "--context", *engine}, env: []string{"CRASHFEED_PORT=0", "CRASHFEED_NATS_PORT=0"}}}
	p.compose = p.docker.with("compose", "--project-name", uniqueName(), "--file", "docker-compose.yaml")
	t.Cleanup(func() {
		if t.Failed() {
			p.compose.show("ps", "--all")
			p.compose.show("logs", "--tail=30")
		}
		p.compose.show("down", "--volumes", "--rmi=local")
	})

	step(t, "up")
	p.up()
	played := time.Now().Add(demoLength)
	if page := p.fetch.must(p.api + "/"); !strings.Contains(page, "<title>") {
		t.Errorf("the web page is %q", page)
	}
	time.Sleep(time.Until(played))
	before := p.settledHistory()
	if len(before) == 0 {
		t.Fatal("the demo gave no incident")
	}
	if outages := ask[client.List[client.Outage]](p, "outages").Items; len(outages) != 1 || outages[0].Root.Name != "db" || len(outages[0].Members) != 5 {
		t.Errorf("the demo gave the outages %+v, want the database's", outages)
	}
	t.Logf("the demo gave %d incidents and crashes", len(before))

	step(t, "scale")
	p.up("--scale", "classifier=3", "--scale", "emitter=2")
	if n := len(strings.Fields(p.compose.must("ps", "--quiet", "--status=running", "classifier", "emitter"))); n != 5 {
		t.Errorf("%d classifiers and emitters run, want 5", n)
	}
	p.awaitShares()
	p.wantHistory(before)

	step(t, "down and up")
	p.compose.must("down")
	p.up()
	p.wantHistory(before)
}

func (p *project) up(flags ...string) {
	p.t.Helper()
	p.compose.must(append([]string{"up", "--detach", "--wait"}, flags...)...)
	for service, port := range map[string]string{"nats": "4222", "api": "8080"} {
		address := p.compose.must("port", service, port)
		if !strings.HasPrefix(address, "127.0.0.1:") {
			p.t.Errorf("%s is published on %s", service, address)
		}
		if service == "api" {
			p.api = "http://" + address
		}
	}
	image := p.docker.must("inspect", "--format={{.Image}}", p.compose.must("ps", "--quiet", "nats"))
	p.fetch = p.docker.with("run", "--rm", "--network=host", "--entrypoint=wget", image, "-q", "-O", "-")
}

// awaitShares waits until the classifiers have divided the partitions.
func (p *project) awaitShares() {
	p.t.Helper()
	classifiers := strings.Fields(p.compose.must("ps", "--quiet", "classifier"))
	addresses := p.docker.must(append([]string{"inspect", "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"}, classifiers...)...)
	await(p.t, "even shares", func() error {
		var shares []string
		for _, address := range strings.Fields(addresses) {
			metrics := p.compose.must("exec", "-T", "nats", "wget", "-q", "-O", "-", "http://"+address+":8080/metrics")
			_, rest, _ := strings.Cut(metrics, "\ncrashfeed_classifier_partitions_owned ")
			share, _, _ := strings.Cut(rest, "\n")
			shares = append(shares, share)
		}
		if slices.Sort(shares); !slices.Equal(shares, []string{"5", "5", "6"}) {
			return fmt.Errorf("the classifiers own %q", shares)
		}
		return nil
	})
}

func ask[T any](p *project, route string) (answer T) {
	p.t.Helper()
	if err := json.Unmarshal([]byte(p.fetch.must(p.api+"/api/v1/"+route)), &answer); err != nil {
		p.t.Fatalf("%s: %v", route, err)
	}
	return answer
}

// settledHistory names every incident and crash, once the pipeline is well.
func (p *project) settledHistory() (history []string) {
	p.t.Helper()
	await(p.t, "the pipeline to be well", func() error {
		if status := ask[client.Status](p, "status"); status.Health != client.Healthy {
			return fmt.Errorf("%s: %v", status.Health, status.Problems)
		}
		return nil
	})
	for _, incident := range ask[client.List[event.Incident]](p, "incidents?limit=1000").Items {
		history = append(history, fmt.Sprint("incident ", incident.Path(), " ", incident.ID))
	}
	for _, crash := range ask[client.List[client.Crash]](p, "crashes?limit=1000").Items {
		history = append(history, fmt.Sprint("crash ", crash.Pod, " ", crash.ContainerID))
	}
	slices.Sort(history)
	return history
}

func (p *project) wantHistory(want []string) {
	p.t.Helper()
	if got := p.settledHistory(); !slices.Equal(got, want) {
		p.t.Errorf("the history was\n%s\nand is now\n%s", strings.Join(want, "\n"), strings.Join(got, "\n"))
	}
}
