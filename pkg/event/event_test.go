package event

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var noon = time.Date(2026, 1, 15, 12, 0, 0, 0, time.UTC)

// filled returns a value in which every field, at every depth, is set.
func filled[T any]() *T {
	value := new(T)
	fill(reflect.ValueOf(value).Elem())
	return value
}

func fill(v reflect.Value) {
	for _, sample := range []any{noon, OOMKilled, PortInUse, Critical, Resolved, Recovered, "text", 7, true, map[string]string{"team": "shop"}} {
		if reflect.TypeOf(sample) == v.Type() {
			v.Set(reflect.ValueOf(sample))
			return
		}
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	default:
		for _, field := range v.Fields() {
			fill(field)
		}
	}
}

func samples() []Event {
	about := About{Cluster: "prod", Workload: Ref{APIVersion: "v1", Kind: "Node", Name: "node-1"}, Cause: NodeLost}
	return []Event{
		{ID: "a", Type: TypeCrash, Time: noon, Crash: filled[Crash]()},
		{ID: "b", Type: TypeResolved, Time: noon, Incident: filled[Incident]()},
		{ID: "c", Type: TypeCrash, Crash: &Crash{About: about, Severity: Info, ExitCode: new(0), InstanceIndex: new(0)}},
		{ID: "d", Type: TypeOpened, Incident: &Incident{About: about, State: Open, Severity: Critical, Causes: []Cause{NodeLost}}},
	}
}

func encoded(t *testing.T, e Event) string {
	t.Helper()
	b, err := json.Marshal(e)
	if err != nil {
		t.Fatal(err)
	}
	return string(b)
}

func TestEventsSurviveEncoding(t *testing.T) {
	for _, want := range samples() {
		var got Event
		withNewField := strings.Replace(encoded(t, want), `"data":{`, `"extension":1,"data":{"added":[],`, 1)
		if err := json.Unmarshal([]byte(withNewField), &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestEnvelope(t *testing.T) {
	got := encoded(t, samples()[3])
	want := `{"specversion":"1.0","id":"d","source":"/crashfeed/prod","type":"crashfeed.incident.opened.v1","subject":"node-1","datacontenttype":"application/json","data":{"cluster":"prod",`
	if !strings.HasPrefix(got, want) || strings.Contains(got, "0001-01-01") {
		t.Errorf("got %s", got)
	}
}

func TestBadEventsAreRefused(t *testing.T) {
	for _, e := range []Event{{Type: TypeCrash, Incident: &Incident{}}, {Type: TypeOpened, Crash: &Crash{}}} {
		if _, err := json.Marshal(e); err == nil {
			t.Errorf("encoded a %s with the wrong data", e.Type)
		}
	}
	for input, want := range map[string]string{
		`{"specversion":"0.3"}`: "specversion",
		`{"specversion":"1.0","type":"crashfeed.crash.v1","data":{}}`:            "no id",
		`{"specversion":"1.0","type":"crashfeed.crash.v1","id":"a","data":null}`: "no data",
	} {
		if err := json.Unmarshal([]byte(input), &Event{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", input, err, want)
		}
	}
	if err := json.Unmarshal([]byte(`{"specversion":"1.0","type":"crashfeed.crash.v2"}`), &Event{}); !errors.Is(err, ErrUnknownType) {
		t.Errorf("got %v for a newer type", err)
	}
}

func TestTheTypeDecidesWhatTheDataIsWhereverItStands(t *testing.T) {
	late, misleading := samples()[0], samples()[1]
	late.ID, misleading.ID = strings.Repeat("a", typeWithin), string(TypeCrash)
	for _, want := range []Event{late, misleading} {
		var got Event
		if err := json.Unmarshal([]byte(encoded(t, want)), &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}
