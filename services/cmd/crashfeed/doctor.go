package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/doctor"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/instance"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/emitter"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor", Args: cobra.NoArgs, Short: "Check the cluster, RBAC, NATS, Redis and the sinks' settings",
		Long: `Check the cluster, RBAC, NATS, Redis and the sinks' settings, as the CRASHFEED_* variables here describe them.
It changes nothing and sends nothing. The exit status is 1 if a check fails.`,
		Example: `  crashfeed doctor --config policy.yaml
  crashfeed doctor -n shop --as system:serviceaccount:crashfeed:crashfeed-watcher`,
	}
	flags, format := cmd.Flags(), render.Flag(cmd)
	kubeconfig := flags.String("kubeconfig", "", "kubeconfig `file`")
	kubeContext := flags.String("context", os.Getenv("CRASHFEED_CONTEXT"), "kubeconfig context")
	namespaces := flags.StringSliceP("namespace", "n", nil, "check the rights in these namespaces (default $CRASHFEED_NAMESPACES, else all)")
	user := flags.String("as", "", "check this `user`'s or service account's rights")
	policyFile := flags.String("config", os.Getenv("CRASHFEED_CONFIG"), "policy `file`")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var nats bus.Config
		var redis store.RedisConfig
		var notify emitter.Config
		if err := service.Load(&nats, &redis, &notify); err != nil {
			return err
		}
		if len(*namespaces) == 0 {
			*namespaces = notify.Namespaces
		}
		ctx := cmd.Context()
		return printFindings(cmd, *format, slices.Concat(
			checkCluster(ctx, *kubeconfig, *kubeContext, *user, *namespaces),
			doctor.NATS(ctx, nats), doctor.Redis(ctx, redis), doctor.Sinks(*policyFile, notify),
		))
	}
	return cmd
}

func checkCluster(ctx context.Context, kubeconfig, kubeContext, user string, namespaces []string) []doctor.Finding {
	target, err := kube.Load(kubeconfig, kubeContext)
	if err != nil {
		return []doctor.Finding{{Check: "rbac", Result: doctor.Failed, Detail: err.Error()}}
	}
	if user != "" {
		target.Config.Impersonate.UserName = user
	}
	// A service account holds its Lease in its own namespace.
	if account, ok := strings.CutPrefix(user, "system:serviceaccount:"); ok {
		target.Namespace, _, _ = strings.Cut(account, ":")
	}
	return slices.Concat(
		doctor.RBAC(ctx, target, namespaces),
		doctor.Cluster(ctx, target, namespaces, os.Getenv("CRASHFEED_DATA_DIR")),
		doctor.Commands(target, instance.List()),
	)
}

func printFindings(cmd *cobra.Command, format render.Format, findings []doctor.Finding) error {
	type row = doctor.Finding
	report := struct {
		Items []row `json:"items"`
	}{findings}
	colours := map[doctor.Result]render.Colour{doctor.OK: render.Green, doctor.Warning: render.Yellow, doctor.Failed: render.Red}
	err := render.Print(cmd.OutOrStdout(), format, report, func(p *render.Printer) {
		render.List(p, findings, []render.Column[row]{
			{Title: "CHECK", Text: func(f row) string { return f.Check }},
			{Title: "RESULT", Text: func(f row) string { return string(f.Result) }, Colour: func(f row) render.Colour { return colours[f.Result] }},
			{Title: "DETAIL", Text: func(f row) string { return f.Detail }},
		})
	})
	if err == nil && slices.ContainsFunc(findings, func(f row) bool { return f.Result == doctor.Failed }) {
		return exitStatus(1)
	}
	return err
}
