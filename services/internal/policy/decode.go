package policy

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/crashfeed/crashfeed/pkg/event"
)

// A type in the policy takes part in decoding through these methods, on its pointer.
type (
	// defaulter runs before the value is decoded, and checker after.
	defaulter interface{ setDefaults() }
	checker   interface{ check() error }
	// abbreviated is a mapping that may be written as one word.
	abbreviated interface{ shorthand(value string) error }
)

// decode fills v from a YAML node. Unlike the library's decoder, it knows the line and the path of every mistake.
func decode(node *yaml.Node, v reflect.Value, path string) error {
	node = resolve(node)
	if node.ShortTag() == "!!null" {
		// A section whose entries are all commented out counts as absent. Any other key with no value is a mistake.
		if kind := v.Kind(); !strings.HasSuffix(path, "]") && !isLeaf(v) &&
			(kind == reflect.Struct || kind == reflect.Slice || kind == reflect.Map || kind == reflect.Pointer) {
			return nil
		}
		return locate(node, path, errors.New("has no value (text that starts with # needs quotes)"))
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	target := v.Addr().Interface()
	if t, ok := target.(defaulter); ok {
		t.setDefaults()
	}
	if err := fill(node, v, path); err != nil {
		return err
	}
	if t, ok := target.(checker); ok {
		return locate(node, path, t.check())
	}
	return nil
}

func isLeaf(v reflect.Value) bool {
	switch v.Addr().Interface().(type) {
	case yaml.Unmarshaler, encoding.TextUnmarshaler:
		return true
	}
	return false
}

func fill(node *yaml.Node, v reflect.Value, path string) error {
	target := v.Addr().Interface()
	if t, ok := target.(yaml.Unmarshaler); ok {
		return locate(node, path, t.UnmarshalYAML(node))
	}
	if t, ok := target.(abbreviated); ok && node.Kind == yaml.ScalarNode {
		return locate(node, path, t.shorthand(node.Value))
	}
	switch kind := v.Kind(); {
	case isLeaf(v):
	case kind == reflect.Struct || kind == reflect.Map:
		return fillMapping(node, v, path)
	case kind == reflect.Slice:
		return fillList(node, v, path)
	}
	if node.Kind != yaml.ScalarNode {
		return locate(node, path, errors.New("must be a single value (text that starts with { or [ needs quotes)"))
	}
	return locate(node, path, fillScalar(node, v))
}

func fillScalar(node *yaml.Node, v reflect.Value) error {
	value := node.Value
	if tag := node.Tag; strings.HasPrefix(tag, "!") && !strings.HasPrefix(tag, "!!") {
		return errors.New("text that starts with ! needs quotes")
	}
	switch t := v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return t.UnmarshalText([]byte(value))
	case *time.Duration:
		var err error
		if *t, err = time.ParseDuration(value); err != nil {
			return fmt.Errorf("%q is not a duration such as 90s, 5m or 24h", value)
		}
	case *event.Severity:
		if *t = event.Severity(value); t.Rank() == 0 {
			return fmt.Errorf("%q is not info, warning or critical", value)
		}
	case *bool:
		return (*Switch)(t).UnmarshalText([]byte(value))
	default:
		switch {
		case v.Kind() == reflect.String:
			v.SetString(value)
		case v.CanFloat():
			if yaml.Unmarshal([]byte(value), t) != nil || math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0) {
				return fmt.Errorf("%q is not a number", value)
			}
		case strings.Trim(value, "-0123456789") != "" || value == "" || yaml.Unmarshal([]byte(value), t) != nil:
			return fmt.Errorf("%q is not a whole number", value)
		}
	}
	if v.CanInt() && v.Int() < 0 || v.CanFloat() && v.Float() < 0 {
		return fmt.Errorf("%s is negative", value)
	}
	return nil
}

func fillList(node *yaml.Node, v reflect.Value, path string) error {
	items := node.Content
	switch node.Kind {
	case yaml.ScalarNode:
		items = []*yaml.Node{node}
	case yaml.MappingNode:
		return locate(node, path, errors.New(`must be a list: start each entry with "- "`))
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := decode(item, v.Index(i), indexed(path, i)); err != nil {
			return err
		}
	}
	return nil
}

func fillMapping(node *yaml.Node, v reflect.Value, path string) error {
	entries, err := entriesOf(node, path)
	if err != nil {
		return err
	}
	if v.Kind() == reflect.Map {
		v.Set(reflect.MakeMap(v.Type()))
		for _, e := range entries {
			value := reflect.New(v.Type().Elem()).Elem()
			if err := decode(e.value, value, keyed(path, e.key.Value)); err != nil {
				return err
			}
			v.SetMapIndex(reflect.ValueOf(e.key.Value).Convert(v.Type().Key()), value)
		}
		return nil
	}
	fields := fieldsOf(v.Type())
	for _, e := range entries {
		field, ok := fields[e.key.Value]
		if !ok {
			return locate(e.key, path, fmt.Errorf("unknown key %q%s", e.key.Value, nearest(e.key.Value, slices.Sorted(maps.Keys(fields)))))
		}
		if err := decode(e.value, v.FieldByIndex(field.Index), keyed(path, e.key.Value)); err != nil {
			return err
		}
	}
	return nil
}

// fieldsOf returns a struct's fields by their keys.
func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for field := range t.Fields() {
		switch key, option, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case option == "inline":
			for key, inner := range fieldsOf(field.Type) {
				inner.Index = slices.Concat(field.Index, inner.Index)
				fields[key] = inner
			}
		case key != "" && key != "-":
			fields[key] = field
		}
	}
	return fields
}

type entry struct{ key, value *yaml.Node }

// entriesOf returns a mapping's own entries, then those that it merges in with <<.
func entriesOf(node *yaml.Node, path string) ([]entry, error) {
	if node.Kind != yaml.MappingNode {
		return nil, locate(node, path, errors.New(`must be a mapping of "key: value" entries`))
	}
	var entries []entry
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		if line, ok := lines[key.Value]; ok {
			return nil, locate(key, path, fmt.Errorf("key %q is already on line %d", key.Value, line))
		}
		lines[key.Value] = key.Line
		switch {
		case key.ShortTag() != "!!merge":
			entries = append(entries, entry{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	for _, source := range merged {
		inherited, err := entriesOf(resolve(source), path)
		if err != nil {
			return nil, err
		}
		for _, e := range inherited {
			if _, ok := lines[e.key.Value]; !ok {
				lines[e.key.Value], entries = e.key.Line, append(entries, e)
			}
		}
	}
	return entries, nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
