// Package schedule says when a CronJob is due, with the library that Kubernetes' own controller uses.
package schedule

import (
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"
)

// Schedule is a CronJob's schedule. The zero value is never due.
type Schedule struct {
	spec cron.Schedule
	// zone is the one that is assumed for a schedule that names none, and nil for one that does.
	zone *time.Location
}

// Parse returns a schedule that is never due for one that it cannot read.
func Parse(text, timeZone string) Schedule {
	named := strings.HasPrefix(text, "TZ=") || strings.HasPrefix(text, "CRON_TZ=")
	if named && !strings.Contains(text, " ") {
		return Schedule{} // The library would panic.
	}
	if !named && timeZone != "" {
		text, named = "TZ="+timeZone+" "+text, true
	}
	spec, err := cron.ParseStandard(text)
	switch {
	case err != nil:
		return Schedule{}
	case named:
		return Schedule{spec: spec}
	}
	return Schedule{spec: spec, zone: time.UTC}
}

// Next returns the first time after the given one at which it is due, or zero if there is none.
func (s Schedule) Next(after time.Time) time.Time {
	if s.spec == nil || after.IsZero() {
		return time.Time{}
	}
	if s.zone != nil {
		after = after.In(s.zone)
	}
	return s.spec.Next(after).UTC()
}

// Fitting returns the schedule as the controller reads it, given a time at which the controller found it due. One that names
// no zone runs in the controller's, which nothing else shows. Shifted is true if that is not UTC, and may then have summer time.
func (s Schedule) Fitting(wasDue time.Time) (_ Schedule, shifted bool) {
	if s.zone == nil || wasDue.IsZero() {
		return s, false
	}
	const step, farthest = 15 * time.Minute, 14 * time.Hour
	wasDue = wasDue.Truncate(time.Minute)
	for distance := time.Duration(0); distance <= farthest; distance += step {
		for _, offset := range []time.Duration{distance, -distance} {
			tried := Schedule{s.spec, time.FixedZone("", int(offset.Seconds()))}
			if tried.Next(wasDue.Add(-time.Second)).Equal(wasDue) {
				return tried, offset != 0
			}
		}
	}
	return s, false
}
