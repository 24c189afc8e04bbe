package bundle

import (
	"io"
	"regexp"
	"strings"
	"time"
)

// Taken is when a bundle says that it was made. It is zero if it does not say.
type Taken struct {
	At time.Time
	// ZoneUnknown is set for a time on the clock of the collector's machine. At then reads it as UTC.
	ZoneUnknown bool
}

// Later returns the later of the two.
func (t Taken) Later(other Taken) Taken {
	if other.At.After(t.At) {
		return other
	}
	return t
}

var (
	troubleshootName = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d_\d\d_\d\d`)
	insightsName     = regexp.MustCompile(`insights-(\d{4}-\d\d-\d\d-\d{6})`)
)

func takenFromName(root string) Taken {
	if m := insightsName.FindStringSubmatch(root); m != nil {
		at, _ := time.Parse("2006-01-02-150405", m[1]) // zero if it is no time
		return Taken{At: at}
	}
	at, _ := time.Parse("2006-01-02T15_04_05", troubleshootName.FindString(root))
	return Taken{At: at, ZoneUnknown: true}
}

// takenFromTimestamp reads when a must-gather began, which is the first line of its file "timestamp", as Go prints a time.
func takenFromTimestamp(r io.Reader) Taken {
	start, _ := io.ReadAll(io.LimitReader(r, 64))
	fields := strings.Fields(string(start))
	at, _ := time.Parse("2006-01-02 15:04:05 -0700", strings.Join(fields[:min(len(fields), 3)], " "))
	return Taken{At: at}
}
