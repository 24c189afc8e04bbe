package allinone

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/embedded"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

var newFixture = flag.String("new-fixture", "", "make a fixture of today's formats, named after this release")

// The files of a fixture.
const (
	dataFile    = "data.zip"
	answersFile = "answers.json"
	// afterFile is the recording that made it, with what happened during the upgrade.
	afterFile = "after.jsonl"
)

const fixturePartitions = 2

// todaysFormats numbers the records' formats together: from 1, and one more for each later version of any kind.
func todaysFormats(t *testing.T) string {
	t.Helper()
	records, later := 1, regexp.MustCompile(`/testdata/stored/.*\.v([2-9]|\d\d+)\.txt$`)
	must(t, filepath.WalkDir("../../../..", func(path string, _ fs.DirEntry, err error) error {
		if later.MatchString(filepath.ToSlash(path)) && !strings.HasPrefix(filepath.Base(path), "snapshot.") {
			records++
		}
		return err
	}))
	return fmt.Sprintf("-record%d-snapshot%d", records, snapshot.Version)
}

// fixtures returns those of one kind of store. Today's formats must be among them.
func fixtures(t *testing.T, kind string) []string {
	t.Helper()
	all, err := filepath.Glob(filepath.Join("testdata", kind, "*-record*"))
	must(t, err)
	if !slices.ContainsFunc(all, func(dir string) bool { return strings.HasSuffix(dir, todaysFormats(t)) }) {
		t.Fatalf("testdata/%s has no fixture of today's formats: see docs/testing.md", kind)
	}
	return all
}

func addFixtureIfAsked(t *testing.T, kind string, generate func(dir string)) {
	t.Helper()
	if *newFixture == "" {
		return
	}
	dir, made := filepath.Join("testdata", kind, *newFixture+todaysFormats(t)), t.TempDir()
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("%s exists, and a fixture is never made again", dir)
	}
	if generate(made); !t.Failed() {
		must(t, os.CopyFS(dir, os.DirFS(made)))
	}
}

// story has the cart crash and recover, and the checkout stay down. If it goes on, that crashes once more and heals.
func story(t *testing.T, goesOn bool) []byte {
	t.Helper()
	var out bytes.Buffer
	s := newScript(t, &out)
	_, carts := s.deployment("shop", "cart", 1)
	_, checkouts := s.deployment("payments", "checkout", 1)
	cart, checkout := s.pod("shop", "cart-0", carts), s.pod("payments", "checkout-0", checkouts)
	s.pod("tools", "debug", nil)
	s.wait(time.Minute)
	s.crash(cart)
	s.crash(checkout)
	s.warn(checkout, "BackOff")
	s.wait(20 * time.Second)
	s.restart(cart)
	s.wait(5 * time.Minute)
	if goesOn {
		s.restart(checkout)
		s.wait(10 * time.Second)
		s.crash(checkout)
		s.wait(20 * time.Second)
		s.restart(checkout)
	}
	// The player moves a recording by its end, so both must end together.
	s.wait(scriptStart.Add(8 * time.Minute).Sub(s.now))
	return out.Bytes()
}

func fixtureConfig(t *testing.T, recording, data, redisURL string, hear func(event.Event) int) *Config {
	t.Helper()
	config := playing(t, recording, hear)
	config.Watcher.PlaySpeed, config.NATS.Partitions = 60, fixturePartitions
	config.Embedded.DataDir, config.Redis.URL = data, redisURL
	return config
}

// makeFixture plays the story to a webhook that refuses the recovery, which leaves a dead letter.
func makeFixture(t *testing.T, dir, redisURL string) {
	t.Helper()
	save := func(name string, content []byte) { must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600)) }
	save(afterFile, story(t, true))
	data, before := t.TempDir(), servertest.WriteFile(t, "before.jsonl", story(t, false))
	r := start(t, Run, fixtureConfig(t, before, data, redisURL, func(e event.Event) int {
		if e.Type == event.TypeResolved {
			return http.StatusBadRequest
		}
		return http.StatusOK
	}))
	r.awaitReady(t)
	_, err := r.AddSilence(t.Context(), client.SilenceRequest{
		Match: client.Matcher{Namespaces: []string{"tools"}}, Author: "on-call", Comment: "experiments", Duration: "1s",
	})
	must(t, err)
	var said answers
	servertest.Eventually(t, func() error {
		status, err := r.Status(t.Context())
		if err != nil || len(status.Sources) != 1 || time.Since(status.Sources[0].AliveAt) > 10*time.Second {
			return errors.Join(err, errors.New("the recording has not ended"))
		}
		if said, err = ask(t.Context(), r); err != nil {
			return err
		}
		return said.tellTheStory()
	})
	r.stop()
	text, err := json.MarshalIndent(said, "", " ")
	must(t, err)
	save(answersFile, append(text, '\n'))

	keepForEver(t, data)
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	must(t, errors.Join(archive.AddFS(os.DirFS(data)), archive.Close()))
	save(dataFile, packed.Bytes())
}

// keepForEver lifts every limit of age, or NATS would empty the fixture as it opens it.
func keepForEver(t *testing.T, data string) {
	t.Helper()
	withStreams(t, data, func(js jetstream.JetStream, stream *jetstream.StreamInfo) {
		stream.Config.MaxAge = 0
		_, err := js.UpdateStream(t.Context(), stream.Config)
		must(t, err)
	})
}

func withStreams(t *testing.T, data string, visit func(jetstream.JetStream, *jetstream.StreamInfo)) {
	t.Helper()
	withNATS(t, data, func(ctx context.Context, js jetstream.JetStream) {
		streams := js.ListStreams(ctx)
		for stream := range streams.Info() {
			visit(js, stream)
		}
		must(t, streams.Err())
	})
}

func withNATS(t *testing.T, data string, use func(context.Context, jetstream.JetStream)) {
	t.Helper()
	server, err := embedded.Start(embedded.Options{Dir: filepath.Join(data, "nats")})
	must(t, err)
	defer server.Close()
	b, err := bus.Connect(t.Context(), bus.Config{Partitions: fixturePartitions}, bus.Options{Server: server})
	must(t, err)
	defer b.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	use(ctx, b.JS)
}

func unpack(t *testing.T, fixture string) (data string) {
	t.Helper()
	archive, err := zip.OpenReader(filepath.Join(fixture, dataFile))
	must(t, err)
	defer archive.Close()
	data = t.TempDir()
	must(t, os.CopyFS(data, archive))
	return data
}
