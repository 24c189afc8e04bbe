package cmd_test

import (
	"cmp"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const manual = "../../docs/configuration.md"

var update = flag.Bool("update", false, "rewrite the tables of variables in docs/configuration.md")

// headings names the tables, by the folder under services that declares their variables.
var headings = [][2]string{
	{"internal/service", "Every service"}, {"internal/bus", "NATS"}, {"internal/store", "Redis"}, {"watcher", "Watcher"},
	{"classifier", "Classifier"}, {"emitter", "Emitter"}, {"api", "API"}, {"", "Other"},
}

// variableTables reads the source, since some settings are declared in packages that no test can import.
func variableTables(t *testing.T) string {
	services, tags := os.DirFS(".."), regexp.MustCompile("`[^`\n]*envconfig:\"[^`\n]*`")
	rows := map[string]map[string]string{}
	for _, heading := range headings {
		rows[heading[1]] = map[string]string{}
	}
	err := fs.WalkDir(services, ".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(services, file)
		folder := strings.TrimPrefix(file, "cmd/crashfeed-")
		heading := headings[slices.IndexFunc(headings, func(h [2]string) bool { return strings.HasPrefix(folder, h[0]) })][1]
		for _, literal := range tags.FindAllString(string(source), -1) {
			tag := reflect.StructTag(strings.Trim(literal, "`"))
			name, fallback := tag.Get("envconfig"), tag.Get("default")
			if tag.Get("desc") == "" {
				t.Errorf("%s: CRASHFEED_%s has no desc", file, name)
			}
			if fallback != "" {
				fallback = "`" + fallback + "` "
			}
			row := fmt.Sprintf("| `CRASHFEED_%s` | %s| %s |\n", name, fallback, strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`).Replace(tag.Get("desc")))
			rows[heading][name] = cmp.Or(rows[heading][name], row)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	var tables strings.Builder
	for _, heading := range headings {
		if table := slices.Sorted(maps.Values(rows[heading[1]])); len(table) > 0 {
			fmt.Fprintf(&tables, "\n### %s\n\n| Variable | Default | Meaning |\n|---|---|---|\n%s", heading[1], strings.Join(table, ""))
		}
	}
	return tables.String()
}

func TestManualListsEveryVariable(t *testing.T) {
	content, err := os.ReadFile(manual)
	if err != nil {
		t.Fatal(err)
	}
	policy, variables, _ := strings.Cut(string(content), "\n## Variables\n")
	introduction, _, _ := strings.Cut(variables, "\n### ")
	want := policy + "\n## Variables\n" + introduction + variableTables(t)
	if *update {
		if err := os.WriteFile(manual, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if string(content) != want {
		t.Error("docs/configuration.md does not list the variables as the code declares them; run go test ./services/cmd -update")
	}
}
