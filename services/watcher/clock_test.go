package watcher

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

func TestWhichClockIsTrusted(t *testing.T) {
	const mute = time.Duration(-1)
	// Each is an offset from the true time. A server that is mute does not say what time it is.
	type reading struct{ machine, server, want time.Duration }
	for name, readings := range map[string][]reading{
		"only a proxy's Date is wrong":     {{0, 0, 0}},
		"and the server cannot be asked":   {{0, mute, 0}},
		"the machine is a little ahead":    {{5 * time.Second, 0, 5 * time.Second}},
		"it is far ahead, and then mended": {{time.Hour, 0, 0}, {time.Hour, mute, 0}, {0, 0, 0}},
		"it is far behind":                 {{-time.Hour, 0, 0}},
		"it is set forward":                {{0, 0, 0}, {time.Hour, 0, 0}},
		"it is set back":                   {{0, 0, 0}, {-time.Hour, 0, 0}},
		"it has slept":                     {{0, 0, 0}, {8 * time.Hour, 8 * time.Hour, 8 * time.Hour}},
		"it wakes with no network":         {{0, 0, 0}, {8 * time.Hour, mute, 8 * time.Hour}},
		"the server's is mended":           {{0, time.Hour, time.Hour}, {0, 0, 0}},
	} {
		offset := readings[0].machine
		clock := newClock(func() time.Time { return time.Now().Add(offset) })
		for i, r := range readings {
			offset, clock.asked = r.machine, time.Time{}
			clock.doubted.Store(i == 0)
			by, _ := clock.correction(func() (time.Time, error) {
				if r.server == mute {
					return time.Time{}, errors.New("no answer")
				}
				return time.Now().Add(r.server), nil
			})
			clock.step(by)
			if got := time.Until(clock.now()); (got - r.want).Abs() > leastStep {
				t.Errorf("%s, reading %d: it is %s off, want %s", name, i, got, r.want)
			}
		}
	}
}

func TestAProxysDateDatesNothing(t *testing.T) {
	api, b, stream := shop(t)
	api.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Date", time.Now().Add(8*time.Hour).UTC().Format(http.TimeFormat))
		return false
	})
	start(t, b, Config{Kube: api.Config}, solo)
	if at := stream.synced().At; at.After(time.Now().Add(time.Hour)) {
		t.Errorf("dated %s", at)
	}
}

func TestAStepOfTheClockIsAnnouncedBeforeItIsUsed(t *testing.T) {
	api, b, stream := shop(t)
	start(t, b, Config{Kube: api.Config}, solo)
	stream.synced()
	api.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		ahead := time.Now().Add(time.Hour).UTC()
		w.Header().Set("Date", ahead.Format(http.TimeFormat))
		if r.Method == http.MethodPost {
			_, _ = w.Write([]byte(`{"metadata":{"creationTimestamp":"` + ahead.Format(time.RFC3339) + `"}}`))
		}
		return r.Method == http.MethodPost
	})
	api.Cut()
	first := stream.until("a snapshot by the new clock", func(s *snapshot.Snapshot) bool { return time.Until(s.At) > time.Minute })
	if first.Tick == nil || first.Tick.Stepped.Round(time.Minute) != time.Hour {
		t.Errorf("it is %+v, with the tick %+v", first, first.Tick)
	}
	api.Put(apitest.Pod("later", ""))
	if at := stream.pod("later").At; at.Before(first.At) {
		t.Errorf("the next is dated %s", at)
	}
}
