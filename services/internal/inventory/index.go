package inventory

import (
	"encoding/binary"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/crashfeed/crashfeed/services/internal/inventory/internal/facts"
)

// An index entry starts with one of these letters. Entries are most of what a pod costs Redis, so a running pod
// usually has only the first three. Its row answers every filter, and the others spare the common queries a pass over all rows.
const (
	// byName entries are rows.
	byName = "A"
	// These go on with a hash, if they have a value, and then the pod's creation time.
	byCreation  = "T"
	byNamespace = "N"
	// byStatus leaves out the pods with the usual status.
	byStatus = "S"
	// byWorkload leaves out the pods whose name starts with their workload's, since byName finds those.
	byWorkload = "W"
)

const (
	usualStatus = "running"
	// Values that only need to be equal are hashed. The short hash is for those of which a cluster has few.
	hashBytes, shortHashBytes = 6, 4
	timeBytes, restartsBytes  = 5, 4
	// maxNameBytes is above Kubernetes' limits. It keeps a made-up name from failing a commit.
	maxNameBytes = 512
	// Past maxClaimsBytes a row has manyClaims, which is no escaped name, and only the record lists them.
	maxClaimsBytes, manyClaims = 2048, "*"
)

// A row's identity never changes, and this byte ends it.
const identityEnd = 1

// row is what the index says of a pod: all that a query can filter or sort by.
type row struct {
	// identity is the name, the creation time, the namespace and the cluster.
	identity                          string
	name, created, namespace, cluster string
	// restarts is big-endian, and the others are hashes.
	restarts, status, node, workload, kind string
	// claims is as in a facts.Header.
	claims string
	// labels holds a short hash of each key, and after it a hash of the value.
	labels string
}

func (s *stored) appendRow(entry []byte, h facts.Header) []byte {
	entry = appendNames(s.appendCreated(appendNames(entry, s.Name)), s.Namespace, s.Cluster)
	entry = binary.BigEndian.AppendUint32(append(entry, identityEnd), uint32(h.Restarts))
	entry = appendHash(entry, strings.ToLower(h.Status), shortHashBytes)
	entry = appendHash(entry, s.Node, hashBytes)
	entry = appendHash(entry, s.Workload.Name, hashBytes)
	entry = appendHash(entry, strings.ToLower(s.Workload.Kind), shortHashBytes)
	if len(h.Claims) > maxClaimsBytes {
		h.Claims = manyClaims
	}
	entry = append(append(entry, h.Claims...), 0)
	for label := range facts.Items(h.Labels) {
		key, value, _ := strings.Cut(label, "=")
		entry = appendHash(appendHash(entry, key, shortHashBytes), value, hashBytes)
	}
	return entry
}

// read undoes appendRow. Fields that the text is too short for are left empty.
func (r *row) read(text string) {
	rest := text
	name := func() (name string) {
		name, rest, _ = strings.Cut(rest, "\x00")
		return name
	}
	next := func(size int) (field string) {
		size = min(size, len(rest))
		field, rest = rest[:size], rest[size:]
		return field
	}
	r.name, r.created, r.namespace, r.cluster = name(), next(timeBytes), name(), name()
	r.identity = text[:len(text)-len(rest)]
	next(1)
	r.restarts, r.status, r.node = next(restartsBytes), next(shortHashBytes), next(hashBytes)
	r.workload, r.kind = next(hashBytes), next(shortHashBytes)
	r.claims = name()
	r.labels = rest
}

// label returns the hash of a label's value, given that of its key.
func (r *row) label(key string) (value string, found bool) {
	const size = shortHashBytes + hashBytes
	for rest := r.labels; len(rest) >= size; rest = rest[size:] {
		if rest[:shortHashBytes] == key {
			return rest[shortHashBytes:size], true
		}
	}
	return "", false
}

func appendHash(entry []byte, value string, size int) []byte {
	return binary.BigEndian.AppendUint64(entry, xxhash.Sum64String(value))[:len(entry)+size]
}

func hashOf(value string, size int) string { return string(appendHash(nil, value, size)) }

// term is the prefix of the entries of that kind with that value.
func term(kind, value string) string { return kind + hashOf(value, hashBytes) }

func appendNames(entry []byte, names ...string) []byte {
	for _, name := range names {
		entry = append(append(entry, indexedName(name)...), 0)
	}
	return entry
}

func indexedName(name string) string {
	return strings.ReplaceAll(name[:min(len(name), maxNameBytes)], "\x00", "\xff")
}

func (s *stored) appendCreated(entry []byte) []byte {
	var clock [8]byte
	binary.BigEndian.PutUint64(clock[:], uint64(s.Created))
	return append(entry, clock[8-timeBytes:]...)
}

// index returns the pod's entries, its row first. They are cut from one string because this runs for every snapshot.
func (s *stored) index(h facts.Header) []string {
	all, ends := make([]byte, 0, 512), make([]int, 0, 8)
	add := func(grown []byte) { all, ends = grown, append(ends, len(grown)) }
	add(s.appendRow(append(all, byName...), h))
	add(s.appendCreated(append(all, byCreation...)))
	add(s.appendCreated(appendHash(append(all, byNamespace...), s.Namespace, hashBytes)))
	if !strings.EqualFold(h.Status, usualStatus) {
		add(s.appendCreated(appendHash(append(all, byStatus...), strings.ToLower(h.Status), hashBytes)))
	}
	if !strings.HasPrefix(indexedName(s.Name), s.Workload.Name) {
		add(s.appendCreated(appendHash(append(all, byWorkload...), s.Workload.Name, hashBytes)))
	}
	text, entries, start := string(all), make([]string, len(ends)), 0
	for i, end := range ends {
		entries[i], start = text[start:end], end
	}
	return entries
}
