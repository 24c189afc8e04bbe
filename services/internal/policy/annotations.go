package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	// IgnoreCausesAnnotation lists the causes that raise nothing.
	IgnoreCausesAnnotation = "crashfeed.io/ignore-causes"
	// ThresholdAnnotation is followed by the key of a threshold.
	ThresholdAnnotation = "crashfeed.io/threshold."

	// MaxAnnotations is how many are read of one object, and MaxAnnotationBytes how long a value may be.
	MaxAnnotations     = 32
	MaxAnnotationBytes = 512

	maxTunedDuration = 30 * 24 * time.Hour
	maxTunedCount    = 1000
	// maxQuoted is how many characters of a wrong value a problem repeats.
	maxQuoted = 64
)

// AllowedAnnotations says which annotations teams may use.
type AllowedAnnotations struct {
	Ignore       Switch `yaml:"ignore"`
	IgnoreCauses Switch `yaml:"ignoreCauses"`
	Thresholds   Switch `yaml:"thresholds"`
}

// Tunes reports whether an annotation is meant to tune a workload. It is true for near misses too, so that they can be reported.
func Tunes(key string) bool {
	return strings.HasPrefix(key, IgnoreAnnotation) || strings.HasPrefix(key, strings.TrimSuffix(ThresholdAnnotation, "."))
}

// OptsOut reports whether the annotation is an IgnoreAnnotation that asks for that, and may.
func (p *Policy) OptsOut(a snapshot.Annotation) bool {
	return a.Key == IgnoreAnnotation && bool(p.Annotations.Ignore) && Ignores(a.Value)
}

// The thresholds that concern only one workload. The others are about nodes, or about crashfeed itself.
var (
	tunableDurations = map[string]func(*Thresholds) *time.Duration{
		"recoverAfter":        func(t *Thresholds) *time.Duration { return &t.RecoverAfter },
		"flapWindow":          func(t *Thresholds) *time.Duration { return &t.FlapWindow },
		"maxRecoverAfter":     func(t *Thresholds) *time.Duration { return &t.MaxRecoverAfter },
		"expireAfter":         func(t *Thresholds) *time.Duration { return &t.ExpireAfter },
		"startupGrace":        func(t *Thresholds) *time.Duration { return &t.StartupGrace },
		"stuckAfter":          func(t *Thresholds) *time.Duration { return &t.StuckAfter },
		"unschedulableAfter":  func(t *Thresholds) *time.Duration { return &t.UnschedulableAfter },
		"startStuckAfter":     func(t *Thresholds) *time.Duration { return &t.StartStuckAfter },
		"scheduleMissedAfter": func(t *Thresholds) *time.Duration { return &t.ScheduleMissedAfter },
		"terminatingAfter":    func(t *Thresholds) *time.Duration { return &t.TerminatingAfter },
		"unreadyAfter":        func(t *Thresholds) *time.Duration { return &t.UnreadyAfter },
		"neverReadyAfter":     func(t *Thresholds) *time.Duration { return &t.NeverReadyAfter },
		"warningAfter":        func(t *Thresholds) *time.Duration { return &t.WarningAfter },
		"strandedAfter":       func(t *Thresholds) *time.Duration { return &t.StrandedAfter },
		"quickExit":           func(t *Thresholds) *time.Duration { return &t.QuickExit },
		"changeWindow":        func(t *Thresholds) *time.Duration { return &t.ChangeWindow },
	}
	tunableCounts = map[string]func(*Thresholds) *int{
		"overdueRuns":   func(t *Thresholds) *int { return &t.OverdueRuns },
		"exitLoopCount": func(t *Thresholds) *int { return &t.ExitLoopCount },
	}
	fixedThresholds = []string{"nodeLostAfter", "nodeJoinAfter", "blindAfter", "explainWait", "logWait"}
)

// Tuning is what annotations make of the policy, for one pod or workload. A nil one changes nothing.
type Tuning struct {
	Thresholds Thresholds
	// Readings holds each annotation, but for thresholds that a nearer one has set.
	Readings []Reading

	untuned *Thresholds
}

// Reading is what became of one annotation.
type Reading struct {
	snapshot.Annotation
	// Problem says why it has no effect, or why a part of it has none.
	Problem string

	causes []event.Cause
}

// String cites the annotation.
func (r *Reading) String() string { return r.Key + " on the " + r.On }

// Complaint is the problem as a sentence for the team.
func (r *Reading) Complaint() string {
	effect := "has no effect"
	if len(r.causes) > 0 {
		effect = "applies only in part"
	}
	return fmt.Sprintf("The annotation %s %s: %s.", r, effect, r.Problem)
}

// Tune reads annotations, of which the nearest come first. Ignored causes add up, and of a threshold the nearest good value wins.
func (p *Policy) Tune(annotations []snapshot.Annotation) *Tuning {
	if len(annotations) == 0 {
		return nil
	}
	t := &Tuning{Thresholds: p.Thresholds, untuned: &p.Thresholds}
	for _, a := range annotations {
		if key, is := strings.CutPrefix(a.Key, ThresholdAnnotation); is && t.Sets(key) != nil {
			continue
		}
		r := Reading{Annotation: a}
		if err := p.read(&r, &t.Thresholds); err != nil {
			r.Problem = err.Error()
		}
		t.Readings = append(t.Readings, r)
	}
	t.Thresholds.liftCap()
	if p.noWaits {
		t.Thresholds.dropWaits()
	}
	return t
}

func (p *Policy) read(r *Reading, limits *Thresholds) error {
	key, isThreshold := strings.CutPrefix(r.Key, ThresholdAnnotation)
	switch {
	case r.Key == IgnoreAnnotation && !bool(p.Annotations.Ignore):
		return turnedOff("ignore")
	case r.Key == IgnoreCausesAnnotation && !bool(p.Annotations.IgnoreCauses):
		return turnedOff("ignoreCauses")
	case isThreshold && !bool(p.Annotations.Thresholds):
		return turnedOff("thresholds")
	case r.TooLong:
		return fmt.Errorf("its value is longer than %d bytes", MaxAnnotationBytes)
	case r.Key == IgnoreAnnotation:
		if new(Switch).UnmarshalText([]byte(r.Value)) != nil {
			return fmt.Errorf("%s is neither true nor false", quoted(r.Value))
		}
		return nil
	case r.Key == IgnoreCausesAnnotation:
		return p.readCauses(r)
	case isThreshold:
		return limits.set(key, r.Value)
	}
	known := []string{IgnoreAnnotation, IgnoreCausesAnnotation}
	for _, key := range tunableKeys() {
		known = append(known, ThresholdAnnotation+key)
	}
	return errors.New("there is no such annotation" + nearest(r.Key, known))
}

func turnedOff(key string) error {
	return fmt.Errorf("the policy does not allow it (annotations.%s is off)", key)
}

func quoted(value string) string { return strconv.Quote(text.CutRunes(value, maxQuoted)) }

func tunableKeys() []string {
	return slices.Concat(slices.Sorted(maps.Keys(tunableDurations)), slices.Sorted(maps.Keys(tunableCounts)))
}

// readCauses keeps the names that are right, and complains of the first that is not.
func (p *Policy) readCauses(r *Reading) (err error) {
	var known []string
	for _, cause := range event.Causes() {
		if cause != event.MonitorBlind {
			known = append(known, string(cause))
		}
	}
	for i := range p.Rules {
		known = append(known, string(p.Rules[i].Cause))
	}
	for name := range strings.FieldsFuncSeq(r.Value, func(c rune) bool { return c == ',' || unicode.IsSpace(c) }) {
		switch i := slices.IndexFunc(known, func(cause string) bool { return strings.EqualFold(cause, name) }); {
		case i >= 0:
			r.causes = append(r.causes, event.Cause(known[i]))
		case err != nil:
		case strings.EqualFold(name, string(event.MonitorBlind)):
			err = fmt.Errorf("%s is about crashfeed itself, not about a workload", event.MonitorBlind)
		default:
			err = fmt.Errorf("%s is not a cause%s", quoted(name), nearest(name, known))
		}
	}
	return err
}

func (t *Thresholds) set(key, value string) error {
	switch duration, count := tunableDurations[key], tunableCounts[key]; {
	case duration != nil:
		d, err := time.ParseDuration(value)
		if err != nil || d < 0 || d > maxTunedDuration {
			return fmt.Errorf("%s is not a duration from 0s to %.0fh, such as 90s or 5m", quoted(value), maxTunedDuration.Hours())
		}
		*duration(t) = d
	case count != nil:
		n, err := strconv.Atoi(value)
		if err != nil || n < 1 || n > maxTunedCount {
			return fmt.Errorf("%s is not a whole number from 1 to %d", quoted(value), maxTunedCount)
		}
		*count(t) = n
	case slices.Contains(fixedThresholds, key):
		return errors.New("that threshold is about nodes or crashfeed itself, so only the policy can set it")
	default:
		return errors.New("there is no such threshold" + nearest(key, tunableKeys()))
	}
	return nil
}

func (t *Tuning) find(is func(*Reading) bool) *Reading {
	for i := 0; t != nil && i < len(t.Readings); i++ {
		if is(&t.Readings[i]) {
			return &t.Readings[i]
		}
	}
	return nil
}

// Ignores returns the nearest annotation that lists the cause, or nil.
func (t *Tuning) Ignores(cause event.Cause) *Reading {
	return t.find(func(r *Reading) bool { return slices.Contains(r.causes, cause) })
}

// Sets returns the annotation that sets the threshold with that key, or nil.
func (t *Tuning) Sets(key string) *Reading {
	return t.find(func(r *Reading) bool { return r.Problem == "" && r.Key == ThresholdAnnotation+key })
}

// Delay is how much longer than the policy's the duration with that key is.
func (t *Tuning) Delay(key string) time.Duration {
	duration := tunableDurations[key]
	if t == nil || duration == nil {
		return 0
	}
	return *duration(&t.Thresholds) - *duration(t.untuned)
}

// Complaints returns a sentence for each annotation that has a problem.
func (t *Tuning) Complaints() (sentences []string) {
	for i := 0; t != nil && i < len(t.Readings); i++ {
		if r := &t.Readings[i]; r.Problem != "" {
			sentences = append(sentences, r.Complaint())
		}
	}
	return sentences
}
