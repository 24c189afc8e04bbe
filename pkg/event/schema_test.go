package event

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

type definition struct {
	Required   []string
	Properties map[string]json.RawMessage
	Examples   []string
	Defs       map[string]definition `json:"$defs"`
}

func TestSchemaHasExactlyTheFieldsOfTheTypes(t *testing.T) {
	var root definition
	if err := json.Unmarshal(Schema(), &root); err != nil {
		t.Fatal(err)
	}
	var compare func(reflect.Type, definition)
	descend := func(typ reflect.Type) {
		for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		if name := typ.Name(); typ.Kind() == reflect.Struct && name != "Time" {
			compare(typ, root.Defs[strings.ToLower(name[:1])+name[1:]])
		}
	}
	compare = func(typ reflect.Type, def definition) {
		var keys, required []string
		for field := range typ.Fields() {
			descend(field.Type)
			if field.Anonymous {
				continue
			}
			key, option, _ := strings.Cut(field.Tag.Get("json"), ",")
			if keys = append(keys, key); option == "" {
				required = append(required, key)
			}
			if def.Properties[key] == nil {
				t.Errorf("the schema lacks %s.%s", typ.Name(), key)
			}
		}
		if len(def.Properties) > len(keys) || !slices.Equal(def.Required, required) {
			t.Errorf("the schema of %s must have only %v, and require %v", typ.Name(), keys, required)
		}
	}
	compare(reflect.TypeFor[envelope[Crash]](), root)
	descend(reflect.TypeFor[Incident]())
	if got := root.Defs["cause"].Examples; fmt.Sprint(got) != fmt.Sprint(Causes()) {
		t.Errorf("the schema lists the causes %v", got)
	}
	if got := root.Defs["reason"].Examples; fmt.Sprint(got) != fmt.Sprint(Reasons()) {
		t.Errorf("the schema lists the reasons %v", got)
	}
}

func TestSchemaJudgesEvents(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(Schema()))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	if err := compiler.AddResource("schema.json", document); err != nil {
		t.Fatal(err)
	}
	compiled := compiler.MustCompile("schema.json")
	validate := func(s string) error {
		instance, err := jsonschema.UnmarshalJSON(strings.NewReader(s))
		if err != nil {
			t.Fatal(err)
		}
		return compiled.Validate(instance)
	}
	for _, e := range samples() {
		if err := validate(encoded(t, e)); err != nil {
			t.Errorf("event %s: %v", e.ID, err)
		}
	}
	const incident = `{"specversion":"1.0","id":"a","source":"/crashfeed/prod","type":%q,"datacontenttype":"application/json","data":{
		"cluster":"prod","workload":{"apiVersion":"v1","kind":"Pod","name":"a"},"cause":"LaterCause","causes":["LaterCause"],"summary":"",
		"id":"a","version":2,"state":"resolved","resolution":"superseded","severity":"info","crashCount":0,"flaps":0,"preexisting":false,
		"pods":{"failing":0,"ready":0,"total":0},"evidence":{},"diagnosis":{"reason":"LaterReason","culprit":{"kind":"Later"}},"later":1}}`
	for _, later := range []string{
		fmt.Sprintf(incident, TypeResolved),
		`{"specversion":"1.0","id":"a","source":"/crashfeed/prod","type":"crashfeed.later.v1","datacontenttype":"application/json","data":{"a":1}}`,
	} {
		if err := validate(later); err != nil {
			t.Errorf("an event of a later release: %v", err)
		}
	}
	if validate(fmt.Sprintf(incident, ContentType)) == nil {
		t.Error("the content type is valid as an event's type")
	}
	for good, bad := range map[string]string{
		`"cluster":`: `"klaster":`, `"exitCode":7`: `"exitCode":"7"`, `"critical"`: `"grave"`, string(TypeCrash): string(TypeOpened),
		`"startedAt":"2026`: `"startedAt":"x`,
	} {
		if validate(strings.Replace(encoded(t, samples()[0]), good, bad, 1)) == nil {
			t.Errorf("a crash with %s is valid", bad)
		}
	}
}
