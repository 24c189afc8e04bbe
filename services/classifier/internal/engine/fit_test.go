package engine_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/classifier/internal/engine"
	"github.com/crashfeed/crashfeed/services/classifier/internal/fit"
	"github.com/crashfeed/crashfeed/services/classifier/internal/story"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

func wantBounded(t *testing.T, ev event.Event) {
	t.Helper()
	if size := len(must(ev.MarshalJSON())(t)); size > fit.MaxBytes {
		t.Errorf("the %s event takes %d bytes", ev.Type.Kind(), size)
	}
}

func TestAWorkloadWithHugeLabelsKeepsItsRoutingAndItsLog(t *testing.T) {
	t.Parallel()
	s := story.New()
	w := s.Workload("Deployment", "web", 1)
	w.Labels = map[string]string{"team": "shop"}
	for i := range 800 {
		w.Labels[fmt.Sprint("app.kubernetes.io/", i)] = strings.Repeat("<", 256)
	}
	w.Pod("web-a").Start().ExitLogged(1).Log("the log")
	e := engine.New(policy.Default(), engine.Options{})
	events := append(run(e, s.Snapshots), e.OpenIncidents()...)
	for _, ev := range events {
		wantBounded(t, ev)
		if ev.About().Labels["team"] != "shop" || ev.Incident != nil && ev.Incident.Evidence.Log != "the log" {
			t.Errorf("the %s event has lost its team or its log", ev.Type.Kind())
		}
	}
	if len(events) != 3 {
		t.Errorf("got\n%s", transcript(events))
	}
	if small := fit.Event(events[1], 1200); len(must(small.MarshalJSON())(t)) > 1200 || small.ID != events[1].ID {
		t.Errorf("for a small server: %s", must(small.MarshalJSON())(t))
	}
}

// inflate gives every text and list in a value that size, so that a field which Fit overlooks shows.
func inflate(v reflect.Value, text string, items int) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		inflate(v.Elem(), text, items)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), items, items))
		for i := range items {
			inflate(v.Index(i), fmt.Sprint(i, text), max(items/40, 1))
		}
	case reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{text: text}))
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				inflate(v.Field(i), text, items)
			}
		}
	default:
	}
}

func TestAnyEventCanBeMadeToFit(t *testing.T) {
	t.Parallel()
	for _, size := range []struct{ text, items int }{{50_000, 1}, {100, 200}} {
		crash := event.Event{ID: "c", Type: event.TypeCrash, Crash: &event.Crash{}}
		incident := event.Event{ID: "i", Type: event.TypeUpdated, Incident: &event.Incident{}}
		inflate(reflect.ValueOf(crash.Crash).Elem(), strings.Repeat("<", size.text), size.items)
		inflate(reflect.ValueOf(incident.Incident).Elem(), strings.Repeat("<", size.text), size.items)
		lone := incident
		lone.Incident = new(*incident.Incident)
		lone.Incident.Parts = nil
		for _, ev := range []event.Event{crash, incident, lone} {
			before := string(must(ev.MarshalJSON())(t))
			wantBounded(t, fit.Event(ev, fit.MaxBytes))
			if string(must(ev.MarshalJSON())(t)) != before {
				t.Errorf("Fit changed the %s event that it was given", ev.Type.Kind())
			}
		}
	}
}
