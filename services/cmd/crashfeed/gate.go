package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/gate"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/selector"
	"github.com/crashfeed/crashfeed/services/watcher"
)

const errNotPassed = exitStatus(1)

type gateOptions struct {
	gate.Options
	labels, releases, files        []string
	namespace, kubeconfig, context string
	policyPath                     func() string
}

func gateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gate [TYPE/NAME]...",
		Short: "Wait until a rollout is well, or say at once why it is not",
		Long: "Follows the current revision of Deployments, StatefulSets, DaemonSets, Jobs and Argo Rollouts. Needs no server, and only reads.\n" +
			"Exits with 0 when all have rolled out and stayed well for the soak, 1 when one fails, is paused or superseded, or time runs out,\n" +
			"and 2 on an error.",
		Example: `  crashfeed gate deployment/cart -n shop
  crashfeed gate --release shop --soak 1m
  kustomize build prod | crashfeed gate -f - -o json`,
	}
	var o gateOptions
	flags := cmd.Flags()
	flags.StringVarP(&o.namespace, "namespace", "n", "", "namespace (default the context's)")
	flags.StringArrayVarP(&o.labels, "selector", "l", nil, "follow the workloads with these labels")
	flags.StringArrayVar(&o.releases, "release", nil, "follow the workloads of this Helm release")
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "follow the workloads in this manifest or directory; - is standard input")
	flags.DurationVar(&o.Soak, "soak", 30*time.Second, "how long a rollout must stay well")
	flags.DurationVar(&o.Timeout, "timeout", 10*time.Minute, "how long to wait, the soak included")
	flags.BoolVar(&o.Logs, "logs", false, "print the end of a crashed container's log, and not only its telling line")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "kubeconfig file")
	flags.StringVar(&o.context, "context", "", "kubeconfig context")
	o.policyPath = policyFlag(cmd)
	format := render.Flag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// The runner reads both streams, and the output for programs must stay clean.
		annotations := cmd.OutOrStdout()
		if *format == render.JSON || *format == render.YAML {
			annotations = cmd.ErrOrStderr()
		}
		report, err := o.run(cmd, args)
		if err != nil {
			tellGitHub(cmd, annotations, gate.Annotation("crashfeed gate has no verdict", err.Error()), gate.ErrorSummary(err))
			return errors.New(gate.Inert(err.Error()))
		}
		if err := report.Print(cmd.OutOrStdout(), *format); err != nil {
			return err
		}
		tellGitHub(cmd, annotations, report.Annotations(), report.Summary())
		if !report.Passed {
			return errNotPassed
		}
		return nil
	}
	return cmd
}

func (o *gateOptions) run(cmd *cobra.Command, names []string) (*gate.Report, error) {
	switch {
	case len(names)+len(o.labels)+len(o.releases)+len(o.files) == 0:
		return nil, usageError(cmd, errors.New("name what to follow: TYPE/NAME, --selector, --release or --filename"))
	case o.Soak < 0:
		return nil, fmt.Errorf("--soak: %s is negative", o.Soak)
	case o.Timeout <= 0:
		return nil, errors.New("--timeout must be more than 0s")
	}
	p, err := loadPolicy(o.policyPath())
	if err != nil {
		return nil, err
	}
	cluster, err := kube.Load(o.kubeconfig, cmp.Or(o.context, os.Getenv("CRASHFEED_CONTEXT")))
	if err != nil {
		return nil, err
	}
	o.Policy, o.Selection = gate.Policy(p), &gate.Selection{Namespace: cmp.Or(selector.Namespace(o.namespace), cluster.Namespace)}
	if err := o.fillSelection(cmd, names); err != nil {
		return nil, err
	}
	display := gate.NewLog(cmd.ErrOrStderr())
	if render.IsTerminal(cmd.ErrOrStderr()) && os.Getenv("CI") == "" {
		display = gate.NewLive(cmd.ErrOrStderr(), render.TerminalSize)
	}
	defer display.Close()

	// The gate counts from the first list. This bounds a list that never comes, with a moment's grace for the verdict.
	const grace = 5 * time.Second
	ctx, cancel := context.WithCancelCause(cmd.Context())
	defer cancel(nil)
	unlisted := time.AfterFunc(o.Timeout+grace, func() { cancel(errors.New("time ran out")) })
	defer unlisted.Stop()
	o.Progress = func(progress gate.Progress) {
		unlisted.Stop()
		display.Show(progress)
	}
	report, err := gate.Run(o.Options, func(observer watcher.RolloutObserver) error {
		return watcher.WatchRollouts(ctx, watcher.RolloutWatch{Cluster: cluster, Kinds: o.Selection.Kinds(), Policy: o.Policy, LogsDenied: func(err error) error {
			if o.Logs {
				return err
			}
			cmd.PrintErrln("Warning:", err.Error()+"; a crash will come without its telling line")
			return nil
		}}, observer)
	})
	if err != nil && cmd.Context().Err() != nil {
		err = errors.New("interrupted before there was a verdict")
	}
	return report, err
}

func (o *gateOptions) fillSelection(cmd *cobra.Command, names []string) error {
	var errs []error
	for _, name := range names {
		errs = append(errs, o.Selection.AddName(name))
	}
	for _, labels := range o.labels {
		errs = append(errs, o.Selection.AddLabels(labels))
	}
	for _, release := range o.releases {
		errs = append(errs, o.Selection.AddRelease(release))
	}
	// One file may hold only a Service, so long as another has a workload.
	found := len(o.files) == 0
	for _, path := range o.files {
		files, err := manifestFiles(path)
		if err != nil {
			return err
		}
		for _, file := range files {
			added, err := o.addManifest(cmd, file)
			// kubectl passes over an empty file in a directory. One that is named may be the output of a command that failed.
			if inDirectory := file != path; err != nil && (!inDirectory || !errors.Is(err, watcher.ErrEmptyManifest)) {
				return err
			}
			found = found || added
		}
	}
	if !found {
		errs = append(errs, fmt.Errorf("found no %s in %s", gate.KindsInWords, strings.Join(o.files, ", ")))
	}
	return errors.Join(errs...)
}

func (o *gateOptions) addManifest(cmd *cobra.Command, path string) (added bool, err error) {
	file, name, err := openInput(cmd, path)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	return o.Selection.AddManifest(name, file)
}

// manifestFiles returns the path itself, or of a directory the files that kubectl apply -f would read.
func manifestFiles(path string) (files []string, err error) {
	if info, statErr := os.Stat(path); path == "-" || statErr != nil || !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

// tellGitHub does nothing outside GitHub Actions. A summary that cannot be written changes no verdict.
func tellGitHub(cmd *cobra.Command, w io.Writer, annotations, summary string) {
	if os.Getenv("GITHUB_ACTIONS") != "true" {
		return
	}
	_, err := io.WriteString(w, annotations)
	if path := os.Getenv("GITHUB_STEP_SUMMARY"); path != "" {
		err = errors.Join(err, appendToFile(path, summary))
	}
	if err != nil {
		cmd.PrintErrln("Warning: could not report to GitHub:", err)
	}
}

func appendToFile(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}
