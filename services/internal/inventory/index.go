package inventory

import (
	"encoding/binary"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/crashfeed/crashfeed/services/internal/inventory/internal/facts"
)

// An index entry is one of these letters, a value, and the pod's creation time. So the pods with one value
// are adjacent and in order of age. Values that only need to be equal are hashed, to keep entries short.
const (
	byCreation  = "t"
	byName      = "a" // The name and a zero byte.
	byRestarts  = "r"
	byCluster   = "c"
	byNamespace = "n"
	byNode      = "o"
	byStatus    = "s"
	byWorkload  = "w" // Two hashes: name and kind.
	byLabel     = "l" // Two hashes: key and value.
	// byClaim entries are namespace, claim, cluster and pod, each ended by a zero byte, and have no time.
	byClaim = "v"
)

const (
	hashBytes = 6
	timeBytes = 5
	// maxNameBytes is above Kubernetes' limits. It keeps a made-up name from failing a commit.
	maxNameBytes = 512
)

func appendTerm(entry []byte, kind string, values ...string) []byte {
	entry = append(entry, kind...)
	for _, value := range values {
		entry = binary.BigEndian.AppendUint64(entry, xxhash.Sum64String(value))
		entry = entry[:len(entry)-8+hashBytes]
	}
	return entry
}

// term is the prefix of the entries with those values.
func term(kind string, values ...string) string { return string(appendTerm(nil, kind, values...)) }

func appendNames(entry []byte, kind string, names ...string) []byte {
	entry = append(entry, kind...)
	for _, name := range names {
		entry = append(append(entry, name[:min(len(name), maxNameBytes)]...), 0)
	}
	return entry
}

// index returns the pod's entries, cut from one string because this runs for every snapshot.
func (s *stored) index(h facts.Header) []string {
	var clock [8]byte
	binary.BigEndian.PutUint64(clock[:], uint64(s.Created))
	all, ends := make([]byte, 0, 512), make([]int, 0, 32)
	add := func(grown []byte) {
		all = grown
		all = append(all, clock[8-timeBytes:]...)
		ends = append(ends, len(all))
	}
	add(append(all, byCreation...))
	add(appendNames(all, byName, s.Name))
	add(binary.BigEndian.AppendUint32(append(all, byRestarts...), uint32(h.Restarts)))
	add(appendTerm(all, byCluster, s.Cluster))
	add(appendTerm(all, byNamespace, s.Namespace))
	add(appendTerm(all, byStatus, strings.ToLower(h.Status)))
	add(appendTerm(all, byWorkload, s.Workload.Name, strings.ToLower(s.Workload.Kind)))
	if s.Node != "" {
		add(appendTerm(all, byNode, s.Node))
	}
	for label := range facts.Items(h.Labels) {
		key, value, _ := strings.Cut(label, "=")
		add(appendTerm(all, byLabel, key, value))
	}
	for claim := range facts.Items(h.Claims) {
		all = appendNames(all, byClaim, s.Namespace, facts.Unescape(claim), s.Cluster, s.Name)
		ends = append(ends, len(all))
	}
	text, entries, start := string(all), make([]string, len(ends)), 0
	for i, end := range ends {
		entries[i], start = text[start:end], end
	}
	return entries
}
