package watcher

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/watcher/internal/bundle"
	"github.com/crashfeed/crashfeed/services/watcher/internal/logtail"
)

// Input is saved kubectl output or an archive. If it has no Reader, it is the directory of that name.
type Input struct {
	Name   string
	Reader io.Reader
}

const (
	// maxDamageNamed keeps a directory of other things from burying the findings.
	maxDamageNamed = 20
	maxKindsNamed  = 10
)

// ScanFiles reads objects in any order. Of two with one name, the later counts.
func ScanFiles(inputs []Input, cluster string, p *policy.Policy) (*Scan, error) {
	s := newScan(cluster, p)
	s.kinds = map[schema.GroupKind]int{}
	for _, input := range inputs {
		summary, err := input.read(receiver{s})
		if err != nil {
			return nil, err
		}
		s.taken, s.damaged = s.taken.Later(summary.Taken), s.damaged || len(summary.Damaged) > 0
		s.warnings = append(s.warnings, summary.Damaged[:min(len(summary.Damaged), maxDamageNamed)]...)
		if more := len(summary.Damaged) - maxDamageNamed; more > 0 {
			s.warnings = append(s.warnings, fmt.Errorf("%s: %d more files could not be read", input.Name, more))
		}
	}
	return s, nil
}

func (in Input) read(to bundle.Receiver) (bundle.Summary, error) {
	if in.Reader == nil {
		return bundle.ReadDirectory(in.Name, to)
	}
	return bundle.Read(in.Name, in.Reader, to)
}

// Damaged reports whether a file in a bundle could not be read. Warnings names it.
func (s *Scan) Damaged() bool { return s.damaged }

// Kinds says what the files held, as in "Deployment.apps (2), Event (31)". It is empty for a cluster.
func (s *Scan) Kinds() string {
	var kinds []string
	for kind, count := range s.kinds {
		kinds = append(kinds, fmt.Sprintf("%s (%d)", kind, count))
	}
	if slices.Sort(kinds); len(kinds) > maxKindsNamed {
		kinds[maxKindsNamed] = "and other kinds"
	}
	return strings.Join(kinds, ", ")
}

// Taken returns when the files were made: when a bundle says so, else the latest moment that they record as past.
// It is zero if they hold no time.
func (s *Scan) Taken() time.Time {
	// A ready node writes its status every five minutes, so a time long after that is another zone's.
	const lastHeartbeat = 10 * time.Minute
	if s.taken.At.Before(s.newest) || s.taken.ZoneUnknown && s.heartbeats && s.taken.At.Sub(s.newest) > lastHeartbeat {
		return s.newest
	}
	return s.taken.At
}

// receiver fills a scan from files.
type receiver struct{ *Scan }

func (r receiver) Object(object runtime.Object) {
	if kind := object.GetObjectKind().GroupVersionKind().GroupKind(); r.kinds[kind] > 0 || len(r.kinds) <= maxKindsNamed {
		r.kinds[kind]++
	}
	_ = r.add(object) // add never fails
}

func (r receiver) Complete(kind, namespace string) {
	r.builder.SetComplete(time.Time{}, kind, namespace, true)
}

func (r receiver) WantsLogs(namespace, pod string) bool {
	runs, known := r.builder.TellingRuns(namespace, pod)
	return r.policy.Logs.Allowed(namespace) && (!known || len(runs) > 0)
}

func (r receiver) Log(log logtail.Log) { r.keepLog(log) }
