package objects

import (
	"encoding/json"
	"reflect"
	"testing"
)

const kubectlStyle = `- metadata:
    annotations:
      applied: |
        {"a": 1}

          indented
      note: |-
        one
    name: 5d4f8
    empty:
  spec:
    args:
    - --port=80
    - - 1.5
      - "True"
    resources: {}
  status:
    ip: 10.0.0.1
    message: 'back-off: it''s
      folded'
    reason: plain and
      folded
    ready: false
    count: 12
`

func TestKubectlStyleTakesTheFastPath(t *testing.T) {
	if _, ok := blockToJSON(nil, []byte(kubectlStyle)); !ok {
		t.Error("it was left to the library")
	}
}

func FuzzFastPathAgreesWithTheLibrary(f *testing.F) {
	f.Add(kubectlStyle)
	f.Add("a: 0x1f\nb: ~\nc: 1e3\nd: Null\ne: 010\nf: 2026-01-15\ng: -1")
	f.Fuzz(func(t *testing.T, source string) {
		p := piece{line: 1, yaml: []byte(source + "\n")}
		fast, ok := blockToJSON(nil, p.yaml)
		if !ok {
			return
		}
		var c yamlConverter
		c.forgetAnchors()
		slow, err := c.parse(p)
		var got, want any
		if err != nil || json.Unmarshal(fast, &got) != nil || json.Unmarshal(slow, &want) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %s, want %s, %v", source, fast, slow, err)
		}
	})
}
