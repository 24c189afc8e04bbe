package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/classifier"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/internal/text"
	"github.com/crashfeed/crashfeed/services/watcher"
)

const errActiveFinding = exitStatus(1)

// scanMemoryGoal is where the collector starts to work harder. A larger cluster still fits, more slowly.
const scanMemoryGoal = 350 << 20

type scanOptions struct {
	files, namespaces       []string
	kubeconfig, context, at string
	classifier.SurveyOptions
}

func scanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan [FILE|DIRECTORY|ARCHIVE]...",
		Short: "Show what is failing, or crashed lately, in a cluster, a saved dump or a support bundle",
		Long: "Reads the cluster, or else kubectl's JSON or YAML, kubectl cluster-info dump, a troubleshoot.sh bundle, a must-gather\n" +
			"or an Insights archive. Needs no server. Exits with 0 if nothing is failing now, 1 if something is, and 2 on an error.",
		Example: `  crashfeed scan -n shop
  crashfeed scan --all support-bundle.tar.gz
  kubectl get pods,events,nodes -A -o json | crashfeed scan -`,
	}
	var o scanOptions
	flags := cmd.Flags()
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "read this file, directory or archive, as an argument does; - is standard input")
	flags.BoolVar(&o.All, "all", false, "wait for no threshold, and count a crash loop that is caught while ready")
	flags.StringSliceVarP(&o.namespaces, "namespace", "n", nil, "only these namespaces (default all)")
	flags.BoolP("all-namespaces", "A", false, "every namespace, as is the default")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "kubeconfig file")
	flags.StringVar(&o.context, "context", "", "kubeconfig context; with -f, the one that the advised commands name")
	flags.StringVar(&o.at, "at", "", "judge as of this RFC 3339 time (default now, or when the files were made)")
	flags.DurationVar(&o.Since, "since", time.Hour, "how long ago a crash may be and still count")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	policyPath, format := policyFlag(cmd), render.Flag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.files = append(o.files, args...)
		p, err := loadPolicy(policyPath())
		if err != nil {
			return err
		}
		if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
			defer debug.SetMemoryLimit(debug.SetMemoryLimit(scanMemoryGoal))
		}
		findings, ifNone, err := o.survey(cmd, p)
		if err != nil {
			return err
		}
		if err := printScan(cmd, *format, findings, ifNone); err != nil {
			return err
		}
		if slices.ContainsFunc(findings, func(f classifier.Finding) bool { return f.Active }) {
			return errActiveFinding
		}
		return nil
	}
	return cmd
}

// survey also returns what to say if there are no findings.
func (o *scanOptions) survey(cmd *cobra.Command, p *policy.Policy) (findings []classifier.Finding, ifNone string, err error) {
	if o.Since < 0 {
		return nil, "", fmt.Errorf("--since: %s is negative", o.Since)
	}
	var at time.Time
	if o.at != "" {
		if at, err = time.Parse(time.RFC3339, o.at); err != nil {
			return nil, "", fmt.Errorf("--at: %q is not a time such as 2026-01-15T11:00:00Z", o.at)
		}
	}
	scan, err := o.read(cmd, p)
	if err != nil {
		return nil, "", err
	}
	if at.IsZero() && len(o.files) > 0 {
		at = scan.Taken()
	}
	if at.IsZero() {
		at = time.Now()
	}
	var annotations []classifier.AnnotationProblem
	o.OnAnnotationProblems = func(found []classifier.AnnotationProblem) { annotations = found }
	findings, unproven, err := o.judge(scan, p, at)
	// Only the findings tell which of a cluster's logs are worth reading.
	if err == nil && scan.FetchLogs(cmd.Context(), containersOf(findings)) {
		findings, unproven, err = o.judge(scan, p, at)
	}
	if err == nil && len(findings)+len(unproven) == 0 && !o.All {
		unproven, err = o.tooYoung(scan, p, at)
	}
	for _, warning := range scan.Warnings() {
		cmd.PrintErrln("Warning:", text.Line(warning.Error()))
	}
	for _, a := range annotations {
		if len(o.namespaces) == 0 || slices.Contains(o.namespaces, a.Namespace) {
			cmd.PrintErrln(text.Line(fmt.Sprintf("Warning: %s: %s", strings.TrimSuffix(a.Namespace+"/"+a.Workload, "/"), a.Sentence)))
		}
	}
	for _, f := range unproven {
		cmd.PrintErrln(text.Line(fmt.Sprintf("Too early to say at %s: %s: %s That is %s.",
			at.UTC().Format(time.RFC3339), strings.TrimPrefix(f.Namespace+"/"+f.Workload.Name, "/"), f.Summary, f.Hint)))
	}
	switch {
	case len(unproven) > 0:
		ifNone = "Some trouble is too young to judge; --all shows it. Nothing else was found."
	case scan.SawPod(o.namespaces) && scan.Damaged():
		ifNone = "Found no failure in the files that could be read."
	case scan.SawPod(o.namespaces):
		ifNone = fmt.Sprintf("Nothing is failing, and nothing crashed in the last %s.", o.Since)
	case len(o.namespaces) > 0:
		ifNone = fmt.Sprintf("Found no pods to check in %s.", strings.Join(o.namespaces, ", "))
	default:
		ifNone = "Found no pods to check."
	}
	if kinds := scan.Kinds(); kinds != "" && len(unproven) == 0 && !scan.SawPod(nil) {
		ifNone += " The input holds only these kinds: " + kinds + "."
	}
	return findings, ifNone, err
}

// judge leaves out what lies in other namespaces than those asked for.
func (o *scanOptions) judge(scan *watcher.Scan, p *policy.Policy, at time.Time) (findings, unproven []classifier.Finding, err error) {
	findings, unproven, err = classifier.Survey(p, o.SurveyOptions, func(step func(*snapshot.Snapshot) error) error { return scan.List(at, step) })
	elsewhere := func(f classifier.Finding) bool {
		return len(o.namespaces) > 0 && f.Namespace != "" && !slices.Contains(o.namespaces, f.Namespace)
	}
	return slices.DeleteFunc(findings, elsewhere), slices.DeleteFunc(unproven, elsewhere), err
}

// tooYoung finds what is left when nothing seems wrong: states that a routine start passes through as well, such as not being ready.
func (o *scanOptions) tooYoung(scan *watcher.Scan, p *policy.Policy, at time.Time) ([]classifier.Finding, error) {
	findings, _, err := o.judge(scan, p.WithoutWaits(), at)
	for i := range findings {
		findings[i].Hint = string(findings[i].Cause) + " if it lasts"
	}
	return findings, err
}

// containersOf puts those that are failing now first.
func containersOf(findings []classifier.Finding) (containers []watcher.Container) {
	for _, active := range []bool{true, false} {
		for _, f := range findings {
			if f.Active == active {
				containers = append(containers, watcher.Container{Namespace: f.Namespace, Pod: f.Pod, Name: f.Container})
			}
		}
	}
	return containers
}

func (o *scanOptions) read(cmd *cobra.Command, p *policy.Policy) (*watcher.Scan, error) {
	commandContext := cmp.Or(o.context, os.Getenv("CRASHFEED_COMMAND_CONTEXT"))
	if len(o.files) == 0 {
		target, err := kube.Load(o.kubeconfig, cmp.Or(o.context, os.Getenv("CRASHFEED_CONTEXT")))
		if errors.Is(err, kube.ErrNoConfig) {
			return nil, fmt.Errorf("%w; to scan saved kubectl output, name its file, or - for standard input", err)
		} else if err != nil {
			return nil, err
		}
		scan, err := watcher.ScanCluster(cmd.Context(), target.Config, o.namespaces, clusterName(), p)
		if err != nil {
			return nil, err
		}
		// The variable may be meant for another cluster than the one that was just read.
		scan.Context = cmp.Or(target.Context, commandContext)
		return scan, nil
	}
	var inputs []watcher.Input
	for _, path := range o.files {
		if info, err := os.Stat(path); err == nil && info.IsDir() && path != "-" {
			inputs = append(inputs, watcher.Input{Name: path})
			continue
		}
		file, name, err := openInput(cmd, path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		inputs = append(inputs, watcher.Input{Name: name, Reader: file})
	}
	scan, err := watcher.ScanFiles(inputs, clusterName(), p)
	if err != nil {
		return nil, err
	}
	scan.Context = commandContext
	return scan, scan.RequireNamespaces(o.namespaces)
}
