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
	since                   time.Duration
}

func scanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "scan", Args: cobra.NoArgs,
		Short: "Show what is failing, or crashed lately, in a cluster or a saved dump",
		Long:  "Needs no server. Exits with 0 if nothing is failing now, 1 if something is, and 2 on an error.",
		Example: `  crashfeed scan -n shop
  kubectl get pods,events,nodes -A -o json | crashfeed scan -f -`,
	}
	var o scanOptions
	flags := cmd.Flags()
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "read kubectl's JSON or YAML from this file, not the cluster; - is standard input")
	flags.StringSliceVarP(&o.namespaces, "namespace", "n", nil, "only these namespaces (default all)")
	flags.BoolP("all-namespaces", "A", false, "every namespace, as is the default")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "kubeconfig file")
	flags.StringVar(&o.context, "context", "", "kubeconfig context; with -f, the one that the advised commands name")
	flags.StringVar(&o.at, "at", "", "judge as of this RFC 3339 time (default now, or the files' newest timestamp)")
	flags.DurationVar(&o.since, "since", time.Hour, "how long ago a crash may be and still count")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	policyPath, format := policyFlag(cmd), render.Flag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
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
	if o.since < 0 {
		return nil, "", fmt.Errorf("--since: %s is negative", o.since)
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
	for _, denied := range scan.Denied() {
		cmd.PrintErrln("Warning:", denied)
	}
	if at.IsZero() && len(o.files) > 0 {
		at = scan.Newest()
	}
	if at.IsZero() {
		at = time.Now()
	}
	findings, unproven, err := classifier.Survey(p, o.since, func(step func(*snapshot.Snapshot) error) error { return scan.List(at, step) })
	elsewhere := func(f classifier.Finding) bool {
		return len(o.namespaces) > 0 && f.Namespace != "" && !slices.Contains(o.namespaces, f.Namespace)
	}
	unproven = slices.DeleteFunc(unproven, elsewhere)
	for _, f := range unproven {
		cmd.PrintErrln(text.Line(fmt.Sprintf("Too early to say at %s: %s/%s: %s That is %s.",
			at.UTC().Format(time.RFC3339), f.Namespace, f.Workload.Name, f.Summary, f.Hint)))
	}
	switch {
	case len(unproven) > 0:
		ifNone = "Some trouble is too young to judge. Nothing else was found."
	case scan.SawPod(o.namespaces):
		ifNone = fmt.Sprintf("Nothing is failing, and nothing crashed in the last %s.", o.since)
	case len(o.namespaces) > 0:
		ifNone = fmt.Sprintf("Found no pods to check in %s.", strings.Join(o.namespaces, ", "))
	default:
		ifNone = "Found no pods to check."
	}
	return slices.DeleteFunc(findings, elsewhere), ifNone, err
}

func (o *scanOptions) read(cmd *cobra.Command, p *policy.Policy) (*watcher.Scan, error) {
	commandContext := cmp.Or(o.context, os.Getenv("CRASHFEED_COMMAND_CONTEXT"))
	if len(o.files) == 0 {
		target, err := kube.Load(o.kubeconfig, cmp.Or(o.context, os.Getenv("CRASHFEED_CONTEXT")))
		if errors.Is(err, kube.ErrNoConfig) {
			return nil, fmt.Errorf("%w; to scan saved kubectl output, use -f FILE, or -f - for standard input", err)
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

func printScan(cmd *cobra.Command, format render.Format, findings []classifier.Finding, ifNone string) error {
	report := struct {
		Findings []classifier.Finding `json:"findings"`
	}{findings}
	return render.Print(cmd.OutOrStdout(), format, report, func(p *render.Printer) {
		if len(findings) == 0 {
			p.Line(render.Cell{Text: ifNone})
		}
		for _, f := range findings {
			state := render.Cell{Text: "failing", Colour: render.Red}
			if !f.Active {
				state = render.Cell{Text: "earlier", Colour: render.Yellow}
			}
			where := strings.TrimPrefix(f.Namespace+"/"+f.Workload.Name, "/")
			p.Line(state, render.Cell{Text: where, Colour: render.Bold}, render.Cell{Text: string(f.Cause) + ": " + f.Summary})
			if f.Hint != "" {
				p.Block(f.Hint)
			}
			if len(f.Commands) > 0 {
				p.Block("Next: " + f.Commands[0])
			}
		}
	})
}
