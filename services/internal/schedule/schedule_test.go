package schedule

import (
	"testing"
	"time"
)

func TestNext(t *testing.T) {
	noon := time.Date(2026, 3, 7, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		schedule, zone string
		wasDue         time.Time
		want           string
	}{
		{schedule: "*/5 * * * *", want: "03-07 12:05"},
		{schedule: "@daily", want: "03-08 00:00"},
		{schedule: "@every 90m", wasDue: noon, want: "03-07 13:30"},
		{schedule: "0 9 * * *", zone: "Asia/Kolkata", want: "03-08 03:30"},
		{schedule: "CRON_TZ=Asia/Tokyo 0 9 * * *", zone: "Europe/Paris", want: "03-08 00:00"},
		// Summer time skips half past two on the next day.
		{schedule: "30 2 * * *", zone: "America/New_York", want: "03-09 06:30"},
		// The controller runs eight hours ahead of UTC.
		{schedule: "0 2 * * *", wasDue: noon.Add(-18 * time.Hour), want: "03-07 18:00"},
		{schedule: "0 2 * * *", wasDue: noon.Add(-10 * time.Hour), want: "03-08 02:00"},
		{schedule: "0 0 30 2 *"},
		{schedule: "soon"},
		{schedule: "TZ=UTC"},
		{schedule: "* * * * *", zone: "Mars/Olympus"},
	} {
		s, _ := Parse(c.schedule, c.zone).Fitting(c.wasDue)
		var got string
		if next := s.Next(noon); !next.IsZero() {
			got = next.Format("01-02 15:04")
		}
		if got != c.want {
			t.Errorf("%q in %q: got %q, want %q", c.schedule, c.zone, got, c.want)
		}
	}
}
