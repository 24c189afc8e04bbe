package api_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/api"
)

type schema struct {
	Ref        string `json:"$ref"`
	AllOf      []schema
	Required   []string
	Properties map[string]schema
	Items      *schema
	Enum       []string
}

type parameter struct {
	Ref      string `json:"$ref"`
	Name, In string
	Schema   schema
}

type operation struct {
	Parameters []parameter
	Responses  map[string]struct {
		Content map[string]struct{ Schema schema }
	}
}

type specification struct {
	Paths      map[string]map[string]operation
	Components struct {
		Parameters map[string]parameter
		Schemas    map[string]schema
	}

	file     []byte
	router   *http.ServeMux
	compiled map[string]*jsonschema.Schema
}

const schemas = "#/components/schemas/"

var loadOpenAPI = sync.OnceValues(func() (*specification, error) {
	file, err := os.ReadFile("internal/server/openapi.yaml")
	if err != nil {
		return nil, err
	}
	data, err := yaml.YAMLToJSONStrict(file)
	if err != nil {
		return nil, err
	}
	spec := &specification{file: file, router: http.NewServeMux(), compiled: map[string]*jsonschema.Schema{}}
	if err := json.Unmarshal(data, spec); err != nil {
		return nil, err
	}
	for path := range spec.Paths {
		spec.router.Handle("/api/v1"+path, http.NotFoundHandler())
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	if err := compiler.AddResource("urn:openapi", document); err != nil {
		return nil, err
	}
	for name := range spec.Components.Schemas {
		if spec.compiled[schemas+name], err = compiler.Compile("urn:openapi" + schemas + name); err != nil {
			return nil, err
		}
	}
	return spec, nil
})

func openAPI(t *testing.T) *specification {
	t.Helper()
	spec, err := loadOpenAPI()
	check(t, err)
	return spec
}

func checkAgainstOpenAPI(t *testing.T, response *http.Response, body []byte) {
	t.Helper()
	spec, request := openAPI(t), response.Request
	if !strings.HasPrefix(request.URL.Path, "/api/") {
		return
	}
	ref := schemas + "Error"
	if response.StatusCode < http.StatusBadRequest {
		_, pattern := spec.router.Handler(request)
		documented, ok := spec.Paths[strings.TrimPrefix(pattern, "/api/v1")][strings.ToLower(request.Method)].Responses[strconv.Itoa(response.StatusCode)]
		content, typed := documented.Content[response.Header.Get("Content-Type")]
		if !ok || typed != (len(body) > 0) {
			t.Fatalf("%s %s: status %d with type %q is not documented", request.Method, request.URL, response.StatusCode, response.Header.Get("Content-Type"))
		}
		if ref = content.Schema.Ref; ref == "" {
			return
		}
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	if err == nil {
		err = spec.compiled[ref].Validate(value)
	}
	if err != nil {
		t.Errorf("%s %s: %v\n%s", request.Method, request.URL, err, body)
	}
}

// A route's refusal of an unknown parameter lists those that it takes.
func TestOpenAPIListsEachRoutesMethodsAndParameters(t *testing.T) {
	t.Parallel()
	spec, r := openAPI(t), newWorld(t).start(api.Config{})
	equal(t, "the served file", r.do("GET openapi.yaml", "").body, string(spec.file))
	for path, operations := range spec.Paths {
		target := strings.ReplaceAll(path[1:], "{id}", "x")
		allowed := strings.Split(strings.ToLower(r.do("PUT "+target, "").header.Get("Allow")), ", ")
		equal(t, "methods of "+path, slices.Sorted(slices.Values(allowed)), slices.Sorted(maps.Keys(operations)))
		for method, op := range operations {
			var names []string
			for _, p := range op.Parameters {
				if name, ok := strings.CutPrefix(p.Ref, "#/components/parameters/"); ok {
					p = spec.Components.Parameters[name]
				}
				if p.In == "query" {
					names = append(names, p.Name)
				}
				for _, value := range p.Schema.Enum {
					equal(t, path+" with "+value, r.do("GET "+target+"?"+url.Values{p.Name: {value}}.Encode(), "").status, http.StatusOK)
				}
			}
			refusal := decode[client.Error](t, r.do(strings.ToUpper(method)+" "+target+"?colour=red", ""), http.StatusBadRequest)
			_, takes, _ := strings.Cut(refusal.Message, "takes ")
			equal(t, method+" "+path, strings.TrimSuffix(takes, "none"), strings.Join(slices.Sorted(slices.Values(names)), ", "))
		}
	}
}

func TestOpenAPIDescribesEveryField(t *testing.T) {
	t.Parallel()
	spec := openAPI(t)
	var properties func(schema) map[string]schema
	properties = func(s schema) map[string]schema {
		if s.Ref != "" {
			return properties(spec.Components.Schemas[strings.TrimPrefix(s.Ref, schemas)])
		}
		all := map[string]schema{}
		for _, part := range s.AllOf {
			maps.Copy(all, properties(part))
		}
		maps.Copy(all, s.Properties)
		return all
	}
	var compare func(reflect.Type, schema)
	compare = func(typ reflect.Type, s schema) {
		switch {
		case typ.Kind() == reflect.Pointer:
			compare(typ.Elem(), s)
		case typ.Kind() == reflect.Slice && s.Items != nil:
			compare(typ.Elem(), *s.Items)
		case typ.Kind() == reflect.Struct && !typ.Implements(reflect.TypeFor[json.Marshaler]()):
			documented := properties(s)
			var names []string
			for _, field := range reflect.VisibleFields(typ) {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
					names = append(names, name)
					compare(field.Type, documented[name])
				}
			}
			equal(t, "documented fields of "+typ.String(), slices.Sorted(maps.Keys(documented)), slices.Sorted(slices.Values(names)))
		}
	}
	for name, typ := range map[string]reflect.Type{
		"IncidentList": reflect.TypeFor[client.List[client.Incident]](), "IncidentDetail": reflect.TypeFor[client.IncidentDetail](),
		"OutageList": reflect.TypeFor[client.List[client.Outage]](),
		"CrashList":  reflect.TypeFor[client.List[client.Crash]](), "Stats": reflect.TypeFor[client.Stats](),
		"PodList": reflect.TypeFor[client.List[client.Pod]](), "ClaimList": reflect.TypeFor[client.List[client.Claim]](),
		"SilenceList": reflect.TypeFor[client.List[client.Silence]](), "SilenceRequest": reflect.TypeFor[client.SilenceRequest](),
		"DeadLetterList": reflect.TypeFor[client.List[client.DeadLetter]](), "Why": reflect.TypeFor[client.Why](),
		"Status": reflect.TypeFor[client.Status](), "Error": reflect.TypeFor[client.Error](),
		"Report":       reflect.TypeFor[client.Report](),
		"AckRequest":   reflect.TypeFor[client.AckRequest](),
		"ResendResult": reflect.TypeFor[client.ResendResult](), "Instance": reflect.TypeFor[client.Instance](),
	} {
		compare(typ, schema{Ref: schemas + name})
	}
}
