package objects

import (
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
)

// endless repeats a text for ever, so only a limit can end the reading.
type endless struct {
	text string
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i], e.at = e.text[e.at], (e.at+1)%len(e.text)
	}
	return len(p), nil
}

func gzipping(t *testing.T, r io.Reader) io.Reader {
	out, in := io.Pipe()
	t.Cleanup(func() { _ = out.Close() })
	go func() {
		w := gzip.NewWriter(in)
		_, err := io.Copy(w, r)
		if err == nil {
			err = w.Close()
		}
		in.CloseWithError(err)
	}()
	return out
}

func TestInputWithoutEndIsRefused(t *testing.T) {
	for _, c := range []struct {
		start, repeated string
		gzip            bool
		want            string
	}{
		{"", " ", true, "in:1: the gzip data grows"}, {`{"items":[`, "{},", true, "in:1: an object has no kind"},
		{"", " ", false, "in:1: 16 MiB of text without"}, {podA + "\n[", " ", false, "in:2: 16 MiB of text without"}, {`{"items":[`, "[],", false, "16 MiB of text without"},
		{"", "\n", false, "in:10001: 10000 lines without"}, {podA, "# note\n---\n", false, "10000 lines without"}, {"", `{"kind":"List","items":[]}`, false, "10000 lines without"},
		{"kind: Pod\n", "\n", false, "in:1: an object is larger"}, {"", "x", false, "in:1: an object is larger"},
	} {
		input := io.MultiReader(strings.NewReader(c.start), &endless{text: c.repeated})
		if c.gzip {
			input = gzipping(t, input)
		}
		if _, err := dump(input); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.20q then %q: got %v, want %q", c.start, c.repeated, err, c.want)
		}
	}
}

func TestAbsurdObjectsAreRefused(t *testing.T) {
	pod := func(containers int) string {
		return `{"kind":"Pod","metadata":{"namespace":"shop","name":"a"},"spec":{"containers":[` + strings.Repeat("{},", containers-1) + "{}]}}"
	}
	aliased := "- &a {kind: Node, metadata: {name: " + strings.Repeat("x", 1<<18) + "}}\n" + strings.Repeat("- *a\n", 1000)
	for input, want := range map[string]string{
		podA + "\n" + pod(maxContainers+1):                 "in:2: pod shop/a has 1001 containers; the limit is 1000",
		pod(maxValues + 1):                                 "in:1: an object has more than 200000 values",
		"a: [" + strings.Repeat("b,", 2*maxValues+1) + "]": "in:1: an object has more than 200000 values",
		aliased: "aliases make the items more than 100 times as large",
	} {
		if _, err := dump(strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", input, err, want)
		}
	}
	err := ReadRecording("in", strings.NewReader(`{"type":"ADDED","object":`+pod(maxContainers+1)+"}"), func(Change) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "in:1: pod shop/a has 1001 containers") {
		t.Errorf("in a recording: %v", err)
	}
	mustDump(t, pod(maxContainers))
}

func TestALongDumpOfLikePodsMeetsNoLimit(t *testing.T) {
	var input strings.Builder
	const pods = 2 * maxGapLines
	for i := range pods {
		fmt.Fprintf(&input, `{"kind":"Pod","metadata":{"name":"web-%d"},%1000s"status":{"phase":"Running"}}`+"\n\n", i, "")
	}
	seen := 0
	err := visitAll(gzipping(t, strings.NewReader(input.String())), func(runtime.Object) error {
		seen++
		return nil
	})
	if err != nil || seen != pods || input.Len() < maxGapBytes {
		t.Errorf("%d pods of %d bytes: %v", seen, input.Len(), err)
	}
}
