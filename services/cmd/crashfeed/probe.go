package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/crashfeed/crashfeed/pkg/probe"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/redact/podspec"
	"github.com/crashfeed/crashfeed/services/internal/selector"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	probeOutputWidth = 80
	probeEventBytes  = 900
)

func probeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "probe NAMESPACE/POD", Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		Short: "Run a pod's own startup, liveness and readiness probes now",
		Long: `Run a pod's own startup, liveness and readiness probes now, by the kubelet's rules, with your credentials.
The exit status is 0 if all succeed, 1 if one fails, and otherwise 2.`,
		Example: `  crashfeed probe shop/checkout-7d9f-x2k
  crashfeed probe -n shop checkout-7d9f-x2k -c app --record`,
	}
	var options probe.Options
	flags, format := cmd.Flags(), render.Flag(cmd)
	kubeconfig := flags.String("kubeconfig", "", "kubeconfig `file`")
	kubeContext := flags.String("context", os.Getenv("CRASHFEED_CONTEXT"), "kubeconfig context")
	namespace := flags.StringP("namespace", "n", "", "the namespace, if the argument is a bare name (default the context's)")
	flags.StringVarP(&options.Container, "container", "c", "", "only this container or sidecar")
	flags.BoolVar(&options.Direct, "direct", false, "dial the pod's IP, or the host that a probe names, in place of port-forward")
	record := flags.Bool("record", false, "write an Unhealthy Event on the pod for each probe that runs and fails")
	policyPath := policyFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := loadPolicy(policyPath())
		if err != nil {
			return err
		}
		readings, err := podReadings(args[0])
		if err != nil {
			return err
		}
		cluster, err := kube.Load(*kubeconfig, *kubeContext)
		if err != nil {
			return err
		}
		prober, err := probe.New(cluster.Config)
		if err != nil {
			return err
		}
		get := func(w selector.Workload) (*corev1.Pod, error) {
			return prober.Pod(cmd.Context(), cmp.Or(w.Namespace, cluster.Namespace), w.Name)
		}
		readings, err = readings.Resolve(func(w selector.Workload) []selector.Workload {
			if pod, err := get(w); err == nil {
				return []selector.Workload{{Namespace: pod.Namespace, Kind: "Pod", Name: pod.Name}}
			}
			return nil
		}, *namespace)
		if err != nil {
			return err
		}
		pod, err := get(readings[0])
		if err != nil {
			return err
		}
		results, err := prober.Run(cmd.Context(), pod, options)
		if err != nil {
			return err
		}
		if err := printProbes(cmd, *format, results); err != nil {
			return err
		}
		if *record {
			if err := recordProbeFailures(cmd.Context(), prober, pod, results, p); err != nil {
				return err
			}
		}
		return probeStatus(results)
	}
	return cmd
}

// podReadings returns the readings of the argument that can name a pod.
func podReadings(argument string) (selector.Selector, error) {
	readings, err := selector.Parse(argument)
	readings = slices.DeleteFunc(readings, func(w selector.Workload) bool { return w.HasGlob() || w.Kind != "" && w.Kind != "Pod" })
	if err == nil && len(readings) == 0 {
		err = fmt.Errorf("%q does not name one pod: want NAMESPACE/POD, or POD with -n", argument)
	}
	return readings, err
}

func probeStatus(results []probe.Result) error {
	has := func(verdict probe.Verdict) bool {
		return slices.ContainsFunc(results, func(r probe.Result) bool { return r.Verdict == verdict })
	}
	switch {
	case has(probe.Failure):
		return exitStatus(1)
	case has(probe.Unknown):
		return exitStatus(errorStatus)
	}
	return nil
}

func recordProbeFailures(ctx context.Context, prober *probe.Prober, pod *corev1.Pod, results []probe.Result, p *policy.Policy) error {
	redactor := p.Redactor().Knowing(podspec.Secrets(pod.Namespace, &pod.Spec))
	for _, result := range results {
		if result.Verdict != probe.Failure || result.Tries == 0 {
			continue
		}
		// More people may read Events than may exec into the pod.
		result.Output = text.Cut(text.Line(redactor.Message(text.Block(result.Output))), probeEventBytes)
		if err := prober.Record(ctx, pod, result); err != nil {
			return err
		}
	}
	return nil
}

// probeRow is a result as -o json shows it.
type probeRow struct {
	Container      string        `json:"container"`
	Probe          string        `json:"probe"`
	Result         probe.Verdict `json:"result"`
	Action         string        `json:"action,omitempty"`
	Output         string        `json:"output"`
	Tries          int           `json:"tries"`
	LatencySeconds float64       `json:"latencySeconds,omitempty"`
	TimeoutSeconds float64       `json:"timeoutSeconds,omitempty"`
}

func printProbes(cmd *cobra.Command, format render.Format, results []probe.Result) error {
	var report struct {
		Items []probeRow `json:"items"`
	}
	for _, r := range results {
		report.Items = append(report.Items, probeRow{
			Container: r.Container, Probe: strings.ToLower(string(r.Kind)), Result: r.Verdict, Action: r.Action, Output: r.Output,
			Tries: r.Tries, LatencySeconds: r.Latency.Seconds(), TimeoutSeconds: r.Timeout.Seconds(),
		})
	}
	seconds := func(s float64) string {
		if s == 0 {
			return "-"
		}
		return max(time.Duration(s*float64(time.Second)).Round(time.Millisecond), time.Millisecond).String()
	}
	colours := map[probe.Verdict]render.Colour{probe.Success: render.Green, probe.Failure: render.Red, probe.Unknown: render.Yellow}
	return render.Print(cmd.OutOrStdout(), format, report, func(p *render.Printer) {
		render.List(p, report.Items, []render.Column[probeRow]{
			{Title: "CONTAINER", Text: func(r probeRow) string { return r.Container }},
			{Title: "PROBE", Text: func(r probeRow) string { return r.Probe }},
			{Title: "RESULT", Text: func(r probeRow) string { return string(r.Result) }, Colour: func(r probeRow) render.Colour { return colours[r.Result] }},
			{Title: "LATENCY", Text: func(r probeRow) string { return seconds(r.LatencySeconds) }},
			{Title: "TIMEOUT", Text: func(r probeRow) string { return seconds(r.TimeoutSeconds) }},
			{Title: "ACTION", Text: func(r probeRow) string { return render.OrNone(r.Action) }, Hidden: !p.Wide},
			{Title: "OUTPUT", Text: func(r probeRow) string {
				// The reason for an Unknown is what the user must act on, so it is never cut.
				if p.Wide || r.Result == probe.Unknown {
					return r.Output
				}
				return text.CutRunes(text.Line(r.Output), probeOutputWidth)
			}},
		})
	})
}
