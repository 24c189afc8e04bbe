// Package recordtest keeps a rename in the code from dropping what users have stored.
package recordtest

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/pack/packtest"
	"github.com/crashfeed/crashfeed/services/internal/record"
)

var pin = flag.Bool("pin", false, "add new stored fields to testdata/stored")

// Pin compares a kind's stored names and their types with the file testdata/stored/NAME.vVERSION.txt, which has a line for each.
// The flag -pin adds the lines of new fields, and nothing removes one. A field that is no longer read keeps its line, after "retired ",
// so that its name is never given another meaning. Any other change needs a new version, with a new file and a migration.
func Pin[T any](t *testing.T, kind record.Kind[T]) {
	t.Helper()
	file := filepath.Join("testdata", "stored", fmt.Sprintf("%s.v%d.txt", strings.ReplaceAll(kind.Name, " ", "-"), kind.Version))
	content, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	problems, unpinned := compare(names(reflect.TypeFor[T](), "", kind.Packed), string(content))
	for _, problem := range problems {
		t.Errorf("%s: %s", file, problem)
	}
	if kind.Packed && len(problems) == 0 {
		packtest.RoundTrip(t, packtest.Full[T](), kind.Encode, kind.Decode)
	}
	added := strings.Join(unpinned, "\n") + "\n"
	switch {
	case len(unpinned) == 0:
	case !*pin:
		t.Errorf("%s lacks these new fields, which go test -pin adds:\n%s", file, added)
	default:
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, append(content, added...), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

func compare(stored []string, pinned string) (problems, unpinned []string) {
	lines := strings.FieldsFunc(pinned, func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range stored {
		path, _, _ := strings.Cut(line, " ")
		switch {
		case strings.HasSuffix(path, unnamed):
			problems = append(problems, path+" goes by its name in Go: give it a json tag, or a pack tag if it is embedded")
		case slices.ContainsFunc(lines, func(old string) bool { return strings.HasPrefix(old, "retired "+path+" ") }):
			problems = append(problems, path+" is retired, and stored records may still hold its old meaning")
		case !slices.Contains(lines, line):
			unpinned = append(unpinned, line)
		}
	}
	for _, line := range lines {
		if !strings.HasPrefix(line, "retired ") && !slices.Contains(stored, line) {
			problems = append(problems, fmt.Sprintf("%q is no longer read, so users would lose what they have stored under it", line))
		}
	}
	return problems, unpinned
}

const unnamed = "(unnamed)"

// names returns "path type" for each value below t. JSON lifts an embedded struct's fields, and pack keeps them under one name.
func names(t reflect.Type, path string, packed bool) (lines []string) {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return []string{path + " time"}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return []string{path + " bytes"}
	case kind == reflect.Pointer && packed:
		return names(t.Elem(), path+"*", packed)
	case kind == reflect.Pointer:
		return names(t.Elem(), path, packed)
	case kind == reflect.Slice:
		return names(t.Elem(), path+"[]", packed)
	case kind == reflect.Map:
		return names(t.Elem(), path+"{}", packed)
	case kind != reflect.Struct:
		return []string{path + " " + strings.TrimRight(kind.String(), "0123456789")}
	case !packed && reflect.PointerTo(t).Implements(reflect.TypeFor[interface{ UnmarshalJSON([]byte) error }]()):
		return []string{path + " json"}
	}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if packed {
			name = cmp.Or(f.Tag.Get("pack"), name)
		}
		switch {
		case name == "-" || !f.IsExported() && !f.Anonymous:
		case name == "" && f.Anonymous && !packed:
			lines = append(lines, names(f.Type, path, packed)...)
		case name == "":
			lines = append(lines, path+"."+f.Name+unnamed)
		default:
			lines = append(lines, names(f.Type, path+"."+name, packed)...)
		}
	}
	if len(lines) == 0 {
		return []string{path + " empty"}
	}
	return lines
}
