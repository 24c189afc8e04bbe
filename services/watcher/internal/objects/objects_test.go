package objects

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

const (
	bareA    = `{"metadata":{"name":"a"},"status":{"phase":"Running"}}`
	bareB    = `{"metadata":{"name":"b"},"status":{"phase":"Failed"}}`
	podA     = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"},"status":{"phase":"Running"}}`
	podB     = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"b"},"status":{"phase":"Failed"}}`
	jsonList = "{\n  \"apiVersion\": \"v1\",\n  \"items\": [\n    " + podA + ",\n    " + podB + "\n  ],\n  \"kind\": \"List\"\n}\n"
	barePods = `{"apiVersion":"v1","items":[` + bareA + "," + bareB + `],"kind":"PodList"}`
)

func asYAML(json string) string {
	converted, err := yaml.JSONToYAML([]byte(json))
	if err != nil {
		panic(err)
	}
	return string(converted)
}

func zipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, s)
	_ = w.Close()
	return b.String()
}

func visitAll(r io.Reader, visit func(runtime.Object) error) error {
	return Dump{Object: visit}.Read("in", r)
}

func dump(r io.Reader) (objects []runtime.Object, err error) {
	err = visitAll(r, func(o runtime.Object) error {
		objects = append(objects, o)
		return nil
	})
	return objects, err
}

func mustDump(t *testing.T, input string) []runtime.Object {
	t.Helper()
	objects, err := dump(strings.NewReader(input))
	if err != nil {
		t.Fatalf("%v in %.200q", err, input)
	}
	return objects
}

var shapesOfTwoPods = map[string]string{
	"list":               jsonList,
	"kind last":          barePods,
	"kind first":         `{"kind":"PodList","apiVersion":"v1","items":[` + bareA + "," + bareB + `]}`,
	"lines":              podA + "\n" + podB,
	"array":              "[" + podA + "," + podB + "]",
	"nested lists":       `{"kind":"List","items":[` + barePods + `]}`,
	"joined":             podA + "\n\uFEFF" + podB,
	"yaml list":          asYAML(jsonList),
	"yaml kind last":     asYAML(barePods),
	"yaml array":         asYAML("[" + podA + "," + podB + "]"),
	"yaml documents":     "# two pods\n---\n" + asYAML(podA) + "---\n---\n" + asYAML(podB) + "...\n",
	"yaml appended":      asYAML(podA) + "$ kubectl get po b -o yaml\n" + asYAML(podB),
	"yaml then json":     asYAML(podA) + "---\n" + podB,
	"yaml with a margin": "    " + strings.ReplaceAll(asYAML(jsonList), "\n", "\n    "),
	"yaml flow":          "---\n{\n  kind: \"List\",\n  items: [" + podA + ", " + podB + ",],\n}\n",
	"yaml with anchors": "kind: List\nitems:\n  # first\n  - &pod\n    kind: Pod\n    metadata: {name: a}\n    status: {phase: Running}\n\n" +
		"  - <<: *pod\n    metadata: {name: b}\n    status: {phase: Failed}\n",
}

func TestEveryShapeSavedInEveryWay(t *testing.T) {
	want := mustDump(t, podA+podB)
	if len(want) != 2 || want[1].(*corev1.Pod).Status.Phase != corev1.PodFailed {
		t.Fatalf("got %v", want)
	}
	for name, input := range shapesOfTwoPods {
		crlf := strings.ReplaceAll(input, "\n", "\r\n")
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
		for i, saved := range []string{
			input, crlf, utf16, "\uFEFF" + input, zipped(input), strings.TrimSpace("#\n" + input),
			"[me@box ~]$ kubectl get pods\nWarning: deprecated\nHere it is\n\n" + input + "\nme@box:~$ ",
		} {
			if got, err := dump(iotest.OneByteReader(strings.NewReader(saved))); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s, way %d: %d objects, %v", name, i, len(got), err)
			}
		}
	}
}

func TestKinds(t *testing.T) {
	got := mustDump(t, `{"kind":"List","items":[]} {"kind":"PodList","items":null}
{"apiVersion":"events.k8s.io/v1","kind":"Event","note":"n","regarding":{"name":"a"},"series":{"count":3}}
{"apiVersion":"batch.example.com/v1","items":[{"size":1}],"kind":"Job","metadata":{"name":"j"},"spec":7}`)
	if len(got) != 2 {
		t.Fatalf("got %v", got)
	}
	if e := got[0].(*corev1.Event); e.Message != "n" || e.InvolvedObject.Name != "a" || e.Series.Count != 3 {
		t.Errorf("got %v", e)
	}
	if o := got[1].(*metav1.PartialObjectMetadata); o.Name != "j" || o.Kind != "Job" {
		t.Errorf("got %v", o)
	}
}

func TestYAMLTimeWithASpace(t *testing.T) {
	got := Newest(mustDump(t, "kind: Node\nmetadata:\n  name: a\n  creationTimestamp: 2026-01-15 11:00:00+01:00\n")[0])
	if want := time.Date(2026, 1, 15, 10, 0, 0, 0, time.UTC); !got.Equal(want) {
		t.Errorf("got %v", got)
	}
}

func TestFaultsAreNamed(t *testing.T) {
	bomb := "kind: Pod\na0: &a0 [x, x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for input, want := range map[string]string{
		"":                                 "in:1: no Kubernetes objects",
		"$ kubectl get po\nNAME   READY\n": "in:2: this is kubectl's table",
		"Name:         a\nNamespace: b\n":  "kubectl describe; run kubectl get",
		"error: you must be logged in\n":   "kubectl failed: error: you must",
		"Error from server (Forbidden): no\n" + `{"kind":"List","items":[]}`: "kubectl failed",
		`{"kind":"Status","message":"no"}`:                                   "refusal, not an object: no",
		`{"type":"ADDED","object":{}}`:                                       "crashfeed replay",
		"name: chart\n":                                                      "has no kind",
		jsonList[:60]:                                                        "in:4: the file is cut off",
		zipped(jsonList)[:60]:                                                "cut off",
		podA + "\n" + podB[1:]:                                               "in:2: ",
		"{\"kind\":\"Pod\",\n\"spec\":{\n\"nodeName\":7}}":                   "in:3: Pod spec.nodeName: found number, want string",
		"{\"kind\":\"Pod\",\n\"spec\":{\n\"a\" 7}}":                          "in:3: not valid JSON",
		"items:\n- kind: Pod\n  a: b: c\nkind: List\n":                       "in:3: not valid YAML",
		`{"kind":"Pod","metadata":{"generation":1.0}}`:                       "found 1.0, want int64",
		"{\x00\"\x00":                                                        "in:1: ",
		`{"a":"` + strings.Repeat("x", maxObjectBytes) + `"}`:                "larger than 4 MiB",
		"a:\n" + strings.Repeat("  "+strings.Repeat("x", 1<<10)+"\n", 1<<12): "larger than 4 MiB",
		`{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}":  "nested more than",
		"a: &a [*a]": "nested more than",
		bomb:         "aliases expanded",
	} {
		if _, err := dump(strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", input, err, want)
		}
	}
}

func TestAGarbledKindDoesNotPassForACustomResource(t *testing.T) {
	for header, want := range map[string]string{
		`"apiVersion":"v1","kind":"POD"`:                  `in:2: kind: "POD" is not a Kubernetes kind (did you mean "Pod"?)`,
		`"kind":"pod"`:                                    `in:2: kind: "pod" is not a Kubernetes kind (did you mean "Pod"?)`,
		`"apiVersion":"v1","kind":"Pod "`:                 `in:2: kind: "Pod " is not a Kubernetes kind (did you mean "Pod"?)`,
		`"apiVersion":"v1","kind":"Ｐｏｄ"`:                  `in:2: kind: "Ｐｏｄ" is not a Kubernetes kind`,
		`"apiVersion":"v1","kind":"podlist","items":[]`:   `in:2: kind: "podlist" is not a Kubernetes kind (did you mean "PodList"?)`,
		`"apiVersion":"APPS/V1","kind":"Deployment"`:      `in:2: apiVersion: "APPS/V1" is not a group and version such as apps/v1`,
		`"apiVersion":"example.com/v1","kind":"Cronjob"`:  "",
		`"apiVersion":"example.com/v1","kind":"Back-Up2"`: "",
		`"apiVersion":"v1","kind":"Endpoints"`:            "",
	} {
		got := ""
		if _, err := dump(strings.NewReader(podA + "\n{" + header + `,"metadata":{"name":"b"}}`)); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", header, got, want)
		}
	}
}

func TestAListCutAnywhereIsAnError(t *testing.T) {
	for _, whole := range []string{jsonList, barePods, asYAML(jsonList), asYAML(barePods), zipped(asYAML(podA) + "\n")} {
		for n := range len(strings.TrimSpace(whole)) {
			if _, err := dump(strings.NewReader(whole[:n])); err == nil {
				t.Errorf("no error for %q", whole[:n])
			}
		}
	}
}

func TestItemsArriveBeforeTheListEnds(t *testing.T) {
	enough := errors.New("enough")
	for _, start := range []string{`{"items":[` + strings.Repeat(podA+",", 50), "items:\n" + strings.Repeat(asYAML("["+podA+"]"), 50)} {
		r := io.MultiReader(strings.NewReader(start), iotest.ErrReader(errors.New("read too far")))
		if err := visitAll(r, func(runtime.Object) error { return enough }); !errors.Is(err, enough) {
			t.Errorf("got %v", err)
		}
	}
}

func TestRecordedObjectsReadAlikeAsYAML(t *testing.T) {
	paths, _ := filepath.Glob("../../../../testdata/recordings/*.gz")
	seen := 0
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		err = ReadRecording(path, bytes.NewReader(content), func(c Change) error {
			if seen++; c.Object == nil || seen%10 != 0 {
				return nil
			}
			saved, err := yaml.Marshal(c.Object)
			again, _ := yaml.Marshal(mustDump(t, string(saved))[0])
			if !bytes.Equal(saved, again) {
				t.Errorf("%s\nbecame\n%s", saved, again)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if seen < 1000 {
		t.Errorf("only %d changes", seen)
	}
}

func TestRecordingTimes(t *testing.T) {
	const watched = `{"type":"ADDED","object":{"kind":"Pod","metadata":{"name":"a","creationTimestamp":"2026-01-15T10:00:00Z"}}}
{"type":"ERROR","object":{"kind":"Status","code":410}}
{"type":"ADDED","object":{"kind":"Pod","metadata":{"name":"b","creationTimestamp":"2026-01-15T09:00:00Z"}}}
{"type":"MODIFIED","object":{"kind":"Pod","metadata":{"name":"b","deletionTimestamp":"2026-01-15T10:05:30Z","deletionGracePeriodSeconds":30}}}
{"at":"2026-01-15 11:00:00Z","type":"BOOKMARK"}
`
	var got []string
	note := func(c Change) error {
		got = append(got, c.At.UTC().Format(time.TimeOnly)+" "+string(c.Type))
		return nil
	}
	err := ReadRecording("in", strings.NewReader(watched), note)
	if want := []string{"10:00:00 ADDED", "10:00:00 ADDED", "10:05:00 MODIFIED", "11:00:00 BOOKMARK"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for last, want := range map[string]string{
		podA: "--output-watch-events", `{"at":"noon"}`: "not a time", `{"type":"X","object":{}}`: "not ADDED", `{"at":"20`: "cut off",
	} {
		err := ReadRecording("in", strings.NewReader(watched+last), note)
		if err == nil || !strings.HasPrefix(err.Error(), "in:6: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", last, err, want)
		}
	}
}

func FuzzReaders(f *testing.F) {
	for _, input := range shapesOfTwoPods {
		f.Add(input)
	}
	f.Add(`{"at":"2026-01-15T11:00:00Z","type":"ADDED","object":` + podA + "}")
	f.Fuzz(func(t *testing.T, input string) {
		_, dumpErr := dump(strings.NewReader(input))
		for _, err := range []error{dumpErr, ReadRecording("in", strings.NewReader(input), func(Change) error { return nil })} {
			if err != nil && (!strings.HasPrefix(err.Error(), "in:") || strings.Contains(err.Error(), "\n")) {
				t.Errorf("not one line that names the place: %q", err)
			}
		}
	})
}

func TestAClusterInfoDumpGivesItsListsAndLogs(t *testing.T) {
	logOf := func(pod, text string) string {
		return fmt.Sprintf("==== START logs for container app of pod shop/%s ==== \n%s==== END logs for container app of pod shop/%[1]s ==== \n", pod, text)
	}
	const services = `{"kind":"ServiceList","apiVersion":"v1","items":[]}`
	logs := logOf("a", "{\"kind\":\"Pod\"}\nno line break") + logOf("b", "Request log error: the server rejected it\n")
	for _, input := range []string{services + "\n" + barePods + "\n" + logs + services, asYAML(services) + "---\n" + asYAML(barePods) + logs + "---\n" + asYAML(services)} {
		var got []string
		err := Dump{
			Object:  func(o runtime.Object) error { got = append(got, o.(*corev1.Pod).Name); return nil },
			ListEnd: func(kind string) { got = append(got, kind) },
			Log:     func(l Log) { got = append(got, l.Namespace+"/"+l.Pod+"/"+l.Container+": "+l.Text) },
		}.Read("in", strings.NewReader(input))
		if want := []string{"Service", "a", "b", "Pod", "shop/a/app: {\"kind\":\"Pod\"}\nno line break", "Service"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v from %s", got, err, input)
		}
	}
}

func TestASecretIsNotDecoded(t *testing.T) {
	if got := mustDump(t, `{"apiVersion":"v1","kind":"Secret","metadata":"would not decode"}`+podA); len(got) != 1 {
		t.Errorf("got %v", got)
	}
}
