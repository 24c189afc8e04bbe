package policy

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestManualAgreesWithThePolicy(t *testing.T) {
	content, err := os.ReadFile("../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	page, _, _ := strings.Cut(string(content), "\n## Variables")
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page, -1) {
		parsed(t, example[1])
	}
	for _, glob := range defaultLabels {
		if !strings.Contains(page, "`"+glob+"`") {
			t.Errorf("the label %s is not in the manual", glob)
		}
	}
	defaults := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\S+)` \\| (?:`(\\S+)` )?\\|").FindAllStringSubmatch(page, -1) {
		defaults[row[1]] = row[2]
	}
	var walk func(path string, v reflect.Value)
	walk = func(path string, v reflect.Value) {
		stated, listed := defaults[path]
		delete(defaults, path)
		if v.Kind() == reflect.Slice && path != "sinks" {
			if item := reflect.New(v.Type().Elem()).Elem(); item.Kind() == reflect.Struct && !isLeaf(item) {
				path, v = path+"[]", item
			}
		}
		if v.Kind() == reflect.Struct && !isLeaf(v) {
			for key, field := range fieldsOf(v.Type()) {
				walk(keyed(path, key), v.FieldByIndex(field.Index))
			}
			return
		}
		documented := reflect.New(v.Type()).Elem()
		if !listed || stated != "" && fillScalar(&yaml.Node{Value: stated}, documented) != nil ||
			!reflect.DeepEqual(documented.Interface(), v.Interface()) {
			t.Errorf("the manual needs a row for %s with the default %v", path, v)
		}
	}
	walk("", reflect.ValueOf(Default()).Elem())
	for key := range defaults {
		t.Errorf("the manual has %s, which is no key", key)
	}
}
