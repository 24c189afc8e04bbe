package allinone

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/record"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
)

// After a downgrade, going on without one of these entries would announce incidents again or reuse an epoch.
func TestNewerBucketEntriesAreRefusedUntouched(t *testing.T) {
	fixture := fixtures(t, "embedded")[0]
	newer := []byte{0xff, '{', '}'}
	for bucket, prefix := range map[string]string{"TOLD": "webhook.", "CURSORS": "webhook.", "CLUSTERS": "default"} {
		t.Run(bucket, func(t *testing.T) {
			t.Parallel()
			data := unpack(t, fixture)
			eachEntry(t, data, bucket, prefix, func(kv jetstream.KeyValue, key string) {
				_, err := kv.Put(t.Context(), key, newer)
				must(t, err)
			})
			config := fixtureConfig(t, filepath.Join(fixture, afterFile), data, "", func(e event.Event) int {
				t.Errorf("the webhook got %s", e.ID)
				return http.StatusOK
			})
			var said journal
			ctx, stop := context.WithCancel(t.Context())
			ended := make(chan struct{})
			defer func() { stop(); <-ended }()
			go func() {
				defer close(ended)
				if err := Run(ctx, config, slog.New(slog.NewTextHandler(&said, nil))); err != nil {
					said.add(err.Error())
				}
			}()
			servertest.Eventually(t, func() error {
				if len(said.with(record.ErrNewerFormat.Error())) == 0 {
					return errors.New("no word of the newer format in:\n" + strings.Join(said.with(""), ""))
				}
				return nil
			})
			stop()
			<-ended
			eachEntry(t, data, bucket, prefix, func(kv jetstream.KeyValue, key string) {
				entry, err := kv.Get(t.Context(), key)
				if must(t, err); !bytes.Equal(entry.Value(), newer) {
					t.Errorf("%s was overwritten with %q", key, entry.Value())
				}
			})
		})
	}
}

func eachEntry(t *testing.T, data, bucket, prefix string, visit func(jetstream.KeyValue, string)) {
	t.Helper()
	visited := 0
	withNATS(t, data, func(ctx context.Context, js jetstream.JetStream) {
		kv, err := js.KeyValue(ctx, bucket)
		must(t, err)
		keys, err := kv.ListKeys(ctx)
		must(t, err)
		for key := range keys.Keys() {
			if strings.HasPrefix(key, prefix) {
				visit(kv, key)
				visited++
			}
		}
	})
	if visited == 0 {
		t.Fatalf("%s has no key that starts with %s", bucket, prefix)
	}
}
