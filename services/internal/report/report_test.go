package report_test

import (
	"bytes"
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/report"
)

func ofTeam(name string) client.Report {
	since := time.Date(2026, 5, 1, 0, 0, 0, 0, time.UTC)
	figures := client.ReportFigures{
		Incidents: 3, Critical: 1, Open: 1, Recovered: 2, Crashes: 7, PagesSaved: 4, TimeToRecover: &client.Durations{MedianSeconds: 300, MeanSeconds: 330, P90Seconds: 900},
	}
	return client.Report{
		Since: since, Until: since.AddDate(0, 1, 0), Begins: since.AddDate(0, 0, 9), By: client.ByTeam,
		Total: figures, Groups: []client.ReportGroup{{Name: name, ReportFigures: figures}},
	}
}

func TestMarkdown(t *testing.T) {
	want := `# Incidents opened from 2026-05-01 00:00 UTC to 2026-06-01 00:00 UTC

History begins at 2026-05-10 00:00 UTC. Earlier incidents may be missing.

- **Incidents:** 3 (1 critical, 1 still open)
- **Crashes:** 7
- **Time to acknowledge:** none acknowledged
- **Time to recover:** median 5m, mean 5m30s, 90% within 15m (2 recovered)
- **Pages saved by grouping:** 4

## By team

| Team | Incidents | Critical | Open | Crashes | Acked | Median to ack | Median to recover | Pages saved |
|---|---|---|---|---|---|---|---|---|
| shop | 3 | 1 | 1 | 7 | 0 | - | 5m | 4 |
`
	if diff := cmp.Diff(want, string(report.Markdown(ofTeam("shop"), time.UTC))); diff != "" {
		t.Error(diff)
	}
}

func TestNamesStayTextInMarkdown(t *testing.T) {
	for name, want := range map[string]string{
		"a|b\n# c":         `a\|b #&#8288; c`,
		`a\|b`:             `a\\\|b`,
		"<img src=x>":      `&lt;img src=x&gt;`,
		"![a](https://b)":  `\!\[a\]\(https\://b\)`,
		"@all *a* `b` &c;": "@&#8288;all \\*a\\* \\`b\\` \\&c;",
		"\x1b[2Jshop":      "shop",
	} {
		if got := string(report.Markdown(ofTeam(name), time.UTC)); !strings.Contains(got, "\n| "+want+" | 3 |") {
			t.Errorf("%q: want the cell %q in\n%s", name, want, got)
		}
	}
}

func TestCellsStayTextInASpreadsheet(t *testing.T) {
	for name, want := range map[string]string{
		"shop-1": "shop-1", "3scale": "3scale", `a,"b"`: `a,"b"`, "": "",
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "\t\r =A1": "'=A1", "＝A1": "'＝A1",
		"a;=A1": "a;'=A1", "a\n=A1": "a =A1", "007": "'007", "1e5": "'1e5", "2026-01": "'2026-01",
	} {
		data, err := report.CSV(ofTeam(name))
		if err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
		if err != nil || len(rows) != 2 {
			t.Fatalf("%q: %v\n%s", name, err, data)
		}
		row := []string{want, "3", "1", "1", "2", "0", "7", "4", "", "", "", "300", "330", "900", "2026-05-01T00:00:00Z", "2026-06-01T00:00:00Z", "2026-05-10T00:00:00Z"}
		if diff := cmp.Diff(row, rows[1]); diff != "" {
			t.Errorf("%q: %s", name, diff)
		}
	}
}
