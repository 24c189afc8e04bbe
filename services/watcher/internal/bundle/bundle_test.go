package bundle

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/logtail"
)

// notes is a Receiver that writes down what it is given.
type notes []string

func (n *notes) add(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

func (n *notes) Object(o runtime.Object) {
	n.add("%s %s", o.GetObjectKind().GroupVersionKind().Kind, o.(metav1.Object).GetName())
}
func (n *notes) Complete(kind, namespace string) { n.add("every %s in %q", kind, namespace) }
func (*notes) WantsLogs(_, pod string) bool      { return pod != "well" }
func (n *notes) Log(l logtail.Log) {
	n.add("log %s/%s/%s previous=%t: %s", l.Namespace, l.Pod, l.Container, l.Previous, strings.TrimSpace(l.Text))
}

type files map[string]string

func (f files) tar() string {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		_ = w.WriteHeader(&tar.Header{Name: name, Size: int64(len(f[name])), Mode: 0o600})
		_, _ = io.WriteString(w, f[name])
	}
	_ = w.WriteHeader(&tar.Header{Name: "link.json", Typeflag: tar.TypeSymlink, Linkname: "nowhere"})
	_ = w.Close()
	return b.String()
}

func (f files) zip() string {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(f))) {
		member, _ := w.Create(name)
		_, _ = io.WriteString(member, f[name])
	}
	_ = w.Close()
	return b.String()
}

func (f files) directory(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range f {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func gzipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, s)
	_ = w.Close()
	return b.String()
}

const (
	barePod = `{"metadata":{"namespace":"shop","name":"web"},"status":{"phase":"Running"}}`
	yamlPod = "apiVersion: v1\nkind: Pod\nmetadata: {namespace: shop, name: web}\nstatus: {phase: Running}\n"
	section = "==== START logs for container app of pod shop/web ====\nbye\n==== END logs for container app of pod shop/web ====\n"
)

func listOf(kind, items string) string {
	return fmt.Sprintf(`{"kind":"%sList","metadata":{},"items":[%s]}`+"\n", kind, items)
}

var samples = map[string]struct {
	files files
	taken Taken
	want  notes
}{
	"troubleshoot": {
		files{
			"support-bundle-2026-01-15T10_30_00/analysis.json":                                            `[{"name":"check"}]`,
			"support-bundle-2026-01-15T10_30_00/cluster-resources/pods/shop.json":                         "[" + barePod + "]",
			"support-bundle-2026-01-15T10_30_00/cluster-resources/pods-errors.json":                       "{}",
			"support-bundle-2026-01-15T10_30_00/cluster-resources/jobs/shop.json":                         listOf("Job", ""),
			"support-bundle-2026-01-15T10_30_00/cluster-resources/nodes.json":                             "null",
			"support-bundle-2026-01-15T10_30_00/cluster-resources/image-pull-secrets/shop/a.json":         "{",
			"support-bundle-2026-01-15T10_30_00/cluster-resources/pods/logs/shop/web/app.log":             "hello",
			"support-bundle-2026-01-15T10_30_00/cluster-resources/pods/logs/shop/web/app-previous.log":    "bye",
			"support-bundle-2026-01-15T10_30_00/cluster-resources/pods/logs/shop/web/app-logs-errors.log": "failed",
			"support-bundle-2026-01-15T10_30_00/cluster-resources/pods/logs/shop/well/app.log":            "fine",
			"support-bundle-2026-01-15T10_30_00/secrets/shop/db.json":                                     `{"value":"hush"}`,
		},
		Taken{time.Date(2026, 1, 15, 10, 30, 0, 0, time.UTC), true},
		notes{"Pod web", `every Job in "shop"`, `every Pod in "shop"`, "log shop/web/app previous=false: hello", "log shop/web/app previous=true: bye"},
	},
	"must-gather": {
		files{
			"must-gather/timestamp": "2026-01-15 11:30:00.5 +0100 CET m=+0.1\n2026-01-15 11:39:00 +0100 CET m=+540\n",
			"must-gather/image/cluster-scoped-resources/core/nodes/a.yaml":            "kind: Node\nmetadata: {name: a}\n",
			"must-gather/image/namespaces/shop/shop.yaml":                             "kind: Namespace\nmetadata: {name: shop}\n",
			"must-gather/image/namespaces/shop/core/secrets.yaml":                     "{",
			"must-gather/image/namespaces/shop/apps/daemonsets.yaml":                  "---\napiVersion: apps/v1\nitems: null\nkind: DaemonSetList\n",
			"must-gather/image/namespaces/shop/batch.example.com/jobs.yaml":           "apiVersion: batch.example.com/v1\nitems: []\nkind: JobList\n",
			"must-gather/image/namespaces/shop/pods/web/web.yaml":                     yamlPod,
			"must-gather/image/namespaces/shop/pods/web/app/app/logs/previous.log":    "2026-01-15T10:29:00.000000001Z bye\n",
			"must-gather/image/namespaces/shop/pods/web/app/app/logs/rotated/0.log.1": "old",
		},
		Taken{At: time.Date(2026, 1, 15, 10, 30, 0, 5e8, time.UTC)},
		notes{"Namespace shop", "Node a", "Pod web", `every DaemonSet in "shop"`, "log shop/web/app previous=true: bye"},
	},
	"Insights": {
		files{
			"insights-2026-01-15-103000/config/node/a.json":                                                          `{"metadata":{"name":"a"}}`,
			"insights-2026-01-15-103000/config/pod/shop/web.json":                                                    barePod,
			"insights-2026-01-15-103000/config/pod/shop/logs/web/app_previous.log":                                   "bye",
			"insights-2026-01-15-103000/conditional/namespaces/shop/pods/web/containers/app/logs/last-100-lines.log": "hello",
			"insights-2026-01-15-103000/events/shop.json":                                                            `{"items":[{"namespace":"shop","reason":"BackOff","message":"m"}]}`,
		},
		Taken{At: time.Date(2026, 1, 15, 10, 30, 0, 0, time.UTC)},
		notes{"Node a", "Pod web", "log shop/web/app previous=false: hello", "log shop/web/app previous=true: bye"},
	},
	"cluster-info as a directory": {
		files{"out/shop/pods.json": listOf("Pod", barePod), "out/shop/daemonsets.json": listOf("DaemonSet", ""), "out/shop/web/logs.txt": section, "out/._a.json": "\x00"},
		Taken{},
		notes{"Pod web", `every DaemonSet in "shop"`, `every Pod in "shop"`, "log shop/web/app previous=false: bye"},
	},
	"loose files": {
		files{"saved/pods.json.gz": gzipped(listOf("Pod", barePod)), "notes.txt": "it broke", "README.md": "{"},
		Taken{},
		notes{"Pod web"},
	},
}

func TestEveryLayoutInEveryPacking(t *testing.T) {
	for name, sample := range samples {
		tarball := gzipped(sample.files.tar())
		onDisk, err := os.Open(filepath.Join(files{"a.zip": sample.files.zip()}.directory(t), "a.zip"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = onDisk.Close() })
		for packing, r := range map[string]io.Reader{
			"directory": nil, "tar": strings.NewReader(sample.files.tar()), "tar.gz": strings.NewReader(tarball),
			"piped zip": strings.NewReader(sample.files.zip()), "zip": onDisk, "nested": strings.NewReader(files{"a.tgz": tarball}.zip()),
		} {
			var got notes
			var summary Summary
			if r == nil {
				summary, err = ReadDirectory(sample.files.directory(t), &got)
			} else {
				summary, err = Read("in", r, &got)
			}
			slices.Sort(got)
			if diff := cmp.Diff(sample.want, got); err != nil || diff != "" || summary.Damaged != nil || !cmp.Equal(summary.Taken, sample.taken) {
				t.Errorf("%s as %s: %+v, %v\n%s", name, packing, summary, err, diff)
			}
		}
	}
}

func TestOnlyAClusterInfoStreamProvesItsListsWhole(t *testing.T) {
	var stream string
	for kind := range strings.FieldsSeq(strings.TrimSuffix(namespaceLists, "Pod")) {
		stream += listOf(kind, "")
	}
	for before, whole := range map[string]bool{listOf("Node", "") + stream: true, listOf("Deployment", ""): false} {
		var got notes
		_, err := Read("in", strings.NewReader(before+listOf("Pod", barePod)+section), &got)
		if err != nil || slices.Contains(got, `every Deployment in "shop"`) != whole {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestEveryWatchedKindIsFoundUnderItsNames(t *testing.T) {
	for _, kind := range kubecache.Kinds {
		for _, path := range []string{"cluster-resources/" + kind.Resource + "/shop.json", "namespaces/shop/" + groupDirectory(kind) + "/" + kind.Resource + ".yaml"} {
			if at, _ := placeOf(path); (at.kind == kind) == kind.OnlyChanges {
				t.Errorf("%s: %+v", path, at)
			}
		}
	}
}

func TestADamagedFileIsNamedAndTheRestIsRead(t *testing.T) {
	bundle := files{
		"cluster-resources/jobs/shop.json": listOf("Job", "")[:30], "cluster-resources/pods/shop.json": listOf("Pod", barePod),
		"cluster-resources/pods-errors.json": `{"billing":"forbidden"}`, "cluster-resources/pods/empty.json": "",
		"cluster-resources/replicasets/shop.json": strings.Repeat(" ", 2000),
	}.tar()
	var got notes
	summary, err := Read("in", strings.NewReader(bundle[:len(bundle)-2500]), &got)
	if want := (notes{"Pod web", `every Pod in "shop"`}); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, want := range []string{
		"in/cluster-resources/jobs/shop.json:1: the file is cut off", "in: the archive is damaged or cut off",
		"pods-errors.json: the collector could not list every pod", "pods/empty.json:1: no Kubernetes objects",
	} {
		if !strings.Contains(fmt.Sprint(summary.Damaged), want) {
			t.Errorf("%q is not in %v", want, summary.Damaged)
		}
	}
}

func TestWhatIsRefused(t *testing.T) {
	pods := files{"pods.json": listOf("Pod", barePod)}
	deep := pods.tar()
	for range maxNesting {
		deep = files{"a.tar": deep}.tar()
	}
	zeros := files{"cluster-resources/pods/logs/shop/web/app.log": strings.Repeat("\x00", 24<<20)}
	for want, input := range map[string]string{
		"nested more than 3 deep":     deep,
		"the gzip data grows":         gzipped(zeros.tar()),
		"1000 times its size":         files{"a.zip": zeros.zip()}.zip(),
		"holds no Kubernetes objects": files{"notes.txt": "hello"}.zip(),
		"in/a.json:1: ":               files{"a.json": "{"}.tar(),
		"unpack it first":             "\xfd7zXZ\x00\x00",
		"damaged or cut off":          pods.zip()[:100],
	} {
		if _, err := Read("in", strings.NewReader(input), &notes{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	w := &walk{name: "in", to: &notes{}, entries: maxEntries}
	if _, err := w.unpack("in", strings.NewReader(pods.tar()), nil); !isLimit(err) {
		t.Errorf("one file too many: %v", err)
	}
}

func checkErrors(t *testing.T, input string) {
	summary, err := Read("in", strings.NewReader(input), &notes{})
	for _, err := range append(summary.Damaged, err) {
		if err != nil && (!strings.HasPrefix(err.Error(), "in") || strings.ContainsAny(err.Error(), "\n\x1b")) {
			t.Errorf("not one line that names the place: %q", err)
		}
	}
}

func FuzzArchive(f *testing.F) {
	small := files{"cluster-resources/pods/shop.json": listOf("Pod", barePod), "a.tgz": gzipped(files{"logs.txt": section}.tar())}
	f.Add(small.tar())
	f.Add(small.zip())
	f.Fuzz(checkErrors)
}

// FuzzMember gets past the checksums that stop most of FuzzArchive's inputs.
func FuzzMember(f *testing.F) {
	for _, sample := range samples {
		for name, content := range sample.files {
			f.Add(name, content)
		}
	}
	f.Fuzz(func(t *testing.T, name, content string) { checkErrors(t, files{name: content}.tar()) })
}
