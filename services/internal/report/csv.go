package report

import (
	"bytes"
	"encoding/csv"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

var (
	// formula also looks behind a semicolon, at which a spreadsheet splits the line in many countries.
	formula = regexp.MustCompile(`(^|;)([ "]*[=+\-@＝＋－＠])`)
	// number is what a spreadsheet would turn into a number or a date, as it does 007 and 1e5.
	number = regexp.MustCompile(`^\.?[0-9][0-9eE.,:/%+-]*$`)
)

// CSV writes a row for each group and none for the total, so that a column can be summed.
func CSV(r client.Report) ([]byte, error) {
	names := []string{textCell(string(r.By))}
	if r.By == client.ByWorkload {
		names = append(names, "kind", "cluster")
	}
	rows := [][]string{slices.Concat(names, []string{
		"incidents", "critical", "open", "recovered", "acknowledged", "crashes", "pages_saved",
		"acknowledge_median_seconds", "acknowledge_mean_seconds", "acknowledge_p90_seconds",
		"recover_median_seconds", "recover_mean_seconds", "recover_p90_seconds", "since", "until", "history_begins",
	})}
	period := []string{r.Since.Format(time.RFC3339), r.Until.Format(time.RFC3339), r.Begins.Format(time.RFC3339)}
	for _, g := range r.Groups {
		row := []string{textCell(g.Name)}
		if w := workloadOf(g); r.By == client.ByWorkload {
			row = append(row, textCell(w.Kind), textCell(w.Cluster))
		}
		for _, n := range []int{g.Incidents, g.Critical, g.Open, g.Recovered, g.Acknowledged, g.Crashes, g.PagesSaved} {
			row = append(row, strconv.Itoa(n))
		}
		rows = append(rows, slices.Concat(row, durationCells(g.TimeToAcknowledge), durationCells(g.TimeToRecover), period))
	}
	var out bytes.Buffer
	err := csv.NewWriter(&out).WriteAll(rows)
	return out.Bytes(), err
}

func durationCells(d *client.Durations) []string {
	if d == nil {
		return make([]string, 3)
	}
	return []string{strconv.Itoa(d.MedianSeconds), strconv.Itoa(d.MeanSeconds), strconv.Itoa(d.P90Seconds)}
}

// textCell puts an apostrophe before what a spreadsheet would not take as text.
func textCell(s string) string {
	if s = text.Line(s); number.MatchString(s) {
		return "'" + s
	}
	return formula.ReplaceAllString(s, "$1'$2")
}
