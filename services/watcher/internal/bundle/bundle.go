// Package bundle reads what a scan is given: a dump, or a directory or archive of files, such as a support bundle.
// Archives are read in place, in one pass. Nothing is written.
package bundle

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crashfeed/crashfeed/services/internal/text"
	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
	"github.com/crashfeed/crashfeed/services/watcher/internal/logtail"
	"github.com/crashfeed/crashfeed/services/watcher/internal/objects"
)

// Receiver takes the contents of an input, in the order in which they are stored.
type Receiver interface {
	Object(runtime.Object)
	// Complete says that every object of a kind has been given, even if that is none. An empty namespace stands for all.
	Complete(kind, namespace string)
	// WantsLogs may be false for a pod that is known to be well, whose logs are then not read.
	WantsLogs(namespace, pod string) bool
	Log(logtail.Log)
}

// Summary is what is known of an input as a whole.
type Summary struct {
	Taken Taken
	// Damaged names each file inside that could not be read to its end.
	Damaged []error
}

// ReadDirectory reads every file below dir.
func ReadDirectory(dir string, to Receiver) (Summary, error) {
	w := &walk{name: dir, to: to}
	return w.finish(w.readDirectory(dir))
}

// Read reads an archive, or else a dump. A dump is not a bundle: a fault anywhere in it is an error.
func Read(name string, r io.Reader, to Receiver) (Summary, error) {
	w := &walk{name: name, to: to}
	plain, err := w.unpack(name, r, nil)
	if plain != nil {
		return Summary{}, w.readDump(entry{name: name}, plain, "")
	}
	return w.finish(err)
}

// walk is the reading of one input.
type walk struct {
	name string
	to   Receiver
	// found counts objects and lists.
	entries, found int
	// roots holds the directories that have shown a known layout. Only that layout's files count in them.
	roots  []string
	faults []fault
	taken  Taken
}

type fault struct {
	error
	// loose is the path of a file that belongs to no layout.
	loose string
}

func (w *walk) finish(err error) (Summary, error) {
	summary := Summary{Taken: w.taken}
	for _, f := range w.faults {
		if f.loose == "" || !w.inLayout(f.loose) {
			summary.Damaged = append(summary.Damaged, errors.New(text.Line(f.Error())))
		}
	}
	switch {
	case err != nil:
		return summary, errors.New(text.Line(err.Error()))
	case w.found > 0:
		return summary, nil
	case len(summary.Damaged) > 0:
		return summary, summary.Damaged[0]
	}
	return summary, fmt.Errorf("%s holds no Kubernetes objects: it is not a dump, a support bundle, a must-gather or an Insights archive", w.name)
}

// damaged notes a fault that the reading can go on from, and returns any other.
func (w *walk) damaged(err error) error {
	if err == nil || isLimit(err) {
		return err
	}
	w.faults = append(w.faults, fault{error: err})
	return nil
}

func (w *walk) inLayout(path string) bool {
	return slices.ContainsFunc(w.roots, func(root string) bool { return strings.HasPrefix(path, root) })
}

// maxRoots is more bundles than anyone puts in one archive.
const maxRoots = 100

var (
	looseFile    = regexp.MustCompile(`(?i)\.(?:json|jsonl|ya?ml|txt|tar|tgz|zip)(?:\.gz)?$`)
	otherPacking = regexp.MustCompile(`^(?:BZh\d1AY|.7zXZ\x00|\(./.)`)
)

func (w *walk) visit(e entry, mode fs.FileMode) error {
	if w.entries++; w.entries > maxEntries {
		return limitError{fmt.Errorf("%s holds more than %d files", w.name, maxEntries)}
	}
	// Archives made on macOS have a second file for each, whose name starts with a dot.
	base := path.Base(e.path)
	if !mode.IsRegular() || strings.HasPrefix(base, ".") {
		return nil
	}
	at, known := placeOf(e.path)
	if known && !slices.Contains(w.roots, at.root) && len(w.roots) < maxRoots {
		w.roots = append(w.roots, at.root)
		w.taken = w.taken.Later(takenFromName(at.root))
	}
	switch {
	case at.content == containerLog && w.to.WantsLogs(at.namespace, at.pod):
		return w.damaged(w.open(e, func(r io.Reader) error { return w.readLog(e, r, at) }))
	case at.content == podErrors:
		return w.damaged(w.open(e, func(r io.Reader) error {
			if isOneOf(bufio.NewReader(r), "", "null", "{}", "[]") {
				return nil
			}
			return fmt.Errorf("%s: the collector could not list every pod, and says why in this file", e.name)
		}))
	case at.kind != nil:
		return w.damaged(w.open(e, func(r io.Reader) error { return w.readObjects(e, r, at) }))
	case !known && base == "timestamp":
		return w.damaged(w.open(e, func(r io.Reader) error {
			w.taken = w.taken.Later(takenFromTimestamp(r))
			return nil
		}))
	case known || w.inLayout(e.path) || !looseFile.MatchString(base):
		return nil
	}
	before := w.found
	err := w.open(e, func(r io.Reader) error { return w.readLoose(e, r) })
	if err == nil || isLimit(err) {
		return err
	}
	// Most text files are notes, not damaged dumps.
	if w.found > before || path.Ext(base) != ".txt" || base == "logs.txt" {
		w.faults = append(w.faults, fault{err, e.path})
	}
	return nil
}

func (w *walk) open(e entry, read func(io.Reader) error) error {
	file, err := e.open()
	if err != nil {
		return fmt.Errorf("%s: %w", e.name, err)
	}
	defer func() { _ = file.Close() }()
	if e.budget == nil {
		return read(file)
	}
	err = read(metered{file, e.budget, &e.budget.unpacked})
	if past := e.budget.check(); past != nil {
		return fmt.Errorf("%s: %w", e.name, past)
	}
	return err
}

func (w *walk) readLoose(e entry, r io.Reader) error {
	plain, err := w.unpack(e.name, r, e.budget)
	if plain == nil {
		return err
	}
	if e.budget != nil {
		plain = metered{plain, e.budget, &e.budget.unpacked}
	}
	return w.readDump(e, plain, "")
}

func (w *walk) readObjects(e entry, r io.Reader, at place) error {
	// Collectors leave a file empty when they could not list the kind. Old ones write null for a list that has no items, too.
	content := bufio.NewReader(r)
	if isOneOf(content, "null") || at.kind.Optional && isOneOf(content, "") {
		return nil
	}
	if err := w.readDump(entry{name: e.name}, content, at.kind.Kind); err != nil {
		return err
	}
	// A bundle of one namespace holds only that Namespace.
	if at.content == wholeList && at.kind.Clustered == (at.namespace == "") && at.kind.Kind != kubecache.KindNamespace {
		w.to.Complete(at.kind.Kind, at.namespace)
	}
	return nil
}

// readDump takes kind for the objects that name none.
func (w *walk) readDump(e entry, r io.Reader, kind string) error {
	lists := clusterInfo{to: w.to, path: e.path}
	return objects.Dump{
		Kind: kind,
		Object: func(object runtime.Object) error {
			w.found++
			w.to.Object(object)
			if m, ok := object.(metav1.Object); ok && m.GetNamespace() != "" {
				lists.namespace = m.GetNamespace()
			}
			return nil
		},
		ListEnd: func(kind string) {
			w.found++
			lists.ended(kind)
		},
		Log: func(l objects.Log) {
			if w.to.WantsLogs(l.Namespace, l.Pod) {
				w.to.Log(logtail.Log{Namespace: l.Namespace, Pod: l.Pod, Container: l.Container}.WithText(l.Text))
			}
		},
	}.Read(e.name, r)
}

func (w *walk) readLog(e entry, r io.Reader, at place) error {
	var tail logtail.Buffer
	if _, err := io.Copy(&tail, r); err != nil {
		// The start of a log is not its end.
		return fmt.Errorf("%s: %w", e.name, err)
	}
	w.to.Log(logtail.Log{Namespace: at.namespace, Pod: at.pod, Container: at.container, Previous: at.previous}.WithText(tail.String()))
	return nil
}

// isOneOf reports whether a file holds nothing but one of a few short texts. It reads nothing off r.
func isOneOf(r *bufio.Reader, texts ...string) bool {
	start, err := r.Peek(16)
	return errors.Is(err, io.EOF) && slices.Contains(texts, string(bytes.TrimSpace(start)))
}
