package chart

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
)

const monitoringDir = "../../monitoring/"

type rule struct {
	Record string `json:"record"`
	Expr   string `json:"expr"`
}

// queries returns those of the dashboard, the chart's alerts and its KEDA triggers.
func queries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []rule }
	}
	content, err := os.ReadFile(monitoringDir + "dashboard.json")
	harness.Must(t, err)
	harness.Must(t, json.Unmarshal(content, &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	type resource struct {
		Spec struct {
			Groups   []struct{ Rules []rule }
			Triggers []struct{ Metadata struct{ Query string } }
		}
	}
	resources := all[resource](render(t, valuesOf("everything")), "PrometheusRule", "ScaledObject")
	want(t, "rule sets and KEDA objects", len(resources), 3)
	for _, r := range resources {
		for _, trigger := range r.Spec.Triggers {
			queries = append(queries, trigger.Metadata.Query)
		}
		for _, group := range r.Spec.Groups {
			for _, alert := range group.Rules {
				queries = append(queries, alert.Expr)
			}
		}
	}
	return queries
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	_, err := run("promtool", "check", "rules", monitoringDir+"alerts.yaml")
	harness.Must(t, err)
	_, err = run("promtool", "test", "rules", monitoringDir+"alerts_test.yaml")
	harness.Must(t, err)
}

func TestQueriesParseAndKeepToTheirRelease(t *testing.T) {
	t.Parallel()
	var rules []rule
	unscoped := regexp.MustCompile(`job="crashfeed"[^,]|job="crashfeed",[^n]|< 16`)
	for i, query := range queries(t) {
		rules = append(rules, rule{Record: fmt.Sprint("query_", i), Expr: query})
		if unscoped.MatchString(query) {
			t.Errorf("the chart did not adjust %s", query)
		}
	}
	list, err := json.Marshal(rules)
	harness.Must(t, err)
	_, err = run("promtool", "check", "rules", harness.WriteFile(t, "rules.yaml", "groups: [{name: all, rules: "+string(list)+"}]"))
	harness.Must(t, err)
}

// onlyInTrouble holds the metrics that have no series while all is well. The black-box tests of a stuck stage ask for them.
var onlyInTrouble = []string{"crashfeed_stuck_tasks", "crashfeed_api_problems"}

func TestEveryMetricThatIsNamedExists(t *testing.T) {
	t.Parallel()
	kube := harness.SharedKube(t)
	ns := kube.Namespace(t, "")
	install := harness.NewInstall(t, harness.Setup{Build: harness.Release, NATSNodes: 1, RecoverAfter: time.Minute})
	install.Env = append(install.Env, "CRASHFEED_NAMESPACES="+ns.Name, "KUBECONFIG="+kube.Kubeconfig(t, kube.Admin(ns.Name)))
	install.StartServers()
	var programs []*harness.Program
	for _, stage := range []string{harness.Watcher, harness.Classifier, harness.Emitter, harness.API} {
		programs = append(programs, install.Service(stage))
	}
	harness.StartReady(programs...)
	ns.Deploy(harness.Spec{Name: "web"}).Pods[0].Crash(harness.Failure)

	// Each is a pattern for a line of /metrics: a name, a label that is grouped by, or a value that is selected.
	patterns := []string{"crashfeed_build_info{"}
	var (
		metric   = regexp.MustCompile(`\b(?:crashfeed|process|go)_\w+`)
		selected = regexp.MustCompile(`\w+="[^"]*"`)
		grouped  = regexp.MustCompile(`by \(([^)]*)\)`)
		target   = regexp.MustCompile(`^(job|namespace)\b`)
	)
	for _, query := range queries(t) {
		labels := selected.FindAllString(query, -1)
		for _, by := range grouped.FindAllStringSubmatch(query, -1) {
			labels = append(labels, strings.Split(by[1], ", ")...)
		}
		for _, name := range metric.FindAllString(query, -1) {
			if slices.Contains(onlyInTrouble, name) {
				continue
			}
			patterns = append(patterns, name+"[ {]")
			for _, label := range labels {
				if !target.MatchString(label) {
					patterns = append(patterns, name+`\{(.*,)?`+label+"[=,}]")
				}
			}
		}
	}
	harness.Await(t, "every metric", func() error {
		var served []byte
		for _, p := range programs {
			body, err := p.Get("/metrics")
			if err != nil {
				return err
			}
			served = append(served, body...)
		}
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)^" + pattern).Match(served) {
				return fmt.Errorf("no program serves %s", pattern)
			}
		}
		return nil
	})
}
