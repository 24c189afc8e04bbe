// Package facts is the format of a pod snapshot's Inventory: a JSON array of a Header and the Details.
package facts

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// Header holds what the inventory indexes, as "status restarts key=value,key=value claim,claim", each name
// and value passed through Escape. The classifier can cut it out of every snapshot without parsing JSON.
type Header struct {
	Status   string
	Restarts int
	Labels   string
	Claims   string
}

// Details holds the rest. The names are short because a watcher keeps this for every pod.
type Details struct {
	Ready       string            `json:"r,omitempty"`
	LastRestart time.Time         `json:"t,omitzero"`
	NodeIP      string            `json:"n,omitempty"`
	PodIP       string            `json:"p,omitempty"`
	Annotations map[string]string `json:"a,omitempty"`
	Containers  []Container       `json:"c,omitempty"`
}

// Container is a client.Container.
type Container struct {
	Name     string            `json:"n"`
	Role     string            `json:"o,omitempty"`
	Image    string            `json:"i,omitempty"`
	Ports    []client.Port     `json:"p,omitempty"`
	Requests map[string]string `json:"q,omitempty"`
	Limits   map[string]string `json:"l,omitempty"`
	Ready    bool              `json:"r,omitempty"`
	Restarts int               `json:"x,omitempty"`
}

// Escape leaves no character that separates a Header's parts or that JSON would escape.
func Escape(text string) string { return url.QueryEscape(text) }

// Unescape reverses Escape. Text that Escape did not write is returned as it is.
func Unescape(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

// NewHeader escapes and joins a pod's facts.
func NewHeader(status string, restarts int, labels map[string]string, claims []string) Header {
	var pairs, names []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, Escape(key)+"="+Escape(labels[key]))
	}
	for _, claim := range claims {
		names = append(names, Escape(claim))
	}
	return Header{Escape(status), restarts, strings.Join(pairs, ","), strings.Join(names, ",")}
}

// Encode returns the Inventory, or nil for details with a time that JSON cannot hold.
func Encode(h Header, d *Details) json.RawMessage {
	details, err := json.Marshal(d)
	if err != nil {
		return nil
	}
	header := strings.Join([]string{h.Status, strconv.Itoa(h.Restarts), h.Labels, h.Claims}, " ")
	return slices.Concat([]byte(`["`), []byte(header), []byte(`",`), details, []byte("]"))
}

// Split returns the Header of an Inventory, and its Details as JSON.
func Split(inventory json.RawMessage) (Header, []byte, error) {
	rest, opened := bytes.CutPrefix(inventory, []byte(`["`))
	header, rest, cut := bytes.Cut(rest, []byte(`",`))
	details, closed := bytes.CutSuffix(rest, []byte("]"))
	parts := slices.AppendSeq(make([]string, 0, 4), strings.SplitSeq(string(header), " "))
	if !opened || !cut || !closed || len(parts) != 4 {
		return Header{}, nil, errors.New("inventory has no header")
	}
	restarts, err := strconv.Atoi(parts[1])
	return Header{parts[0], restarts, parts[2], parts[3]}, details, err
}

// Divide cuts an Inventory around what is the pod's own. The pods of one template mostly have the same head and tail.
// The three parts make up the whole, whatever it holds.
func Divide(inventory []byte) (head, own, tail []byte) {
	from := max(bytes.IndexByte(inventory, '{'), 0)
	to := len(inventory)
	for _, field := range []string{`,"a":{`, `,"c":[`} {
		if at := bytes.Index(inventory[from:to], []byte(field)); at >= 0 {
			to = from + at
		}
	}
	return inventory[:from], inventory[from:to], inventory[to:]
}

// Items visits the members of a Header's Labels or Claims.
func Items(list string) func(yield func(string) bool) {
	return strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' })
}
