package main

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/render"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

// helpGroups orders --help. A command that is in none is listed last.
var helpGroups = []struct {
	title    string
	commands []string
}{
	{"Run:", []string{"run", "demo"}},
	{"Ask a running crashfeed:", []string{"status", "outages", "incidents", "pods", "tail", "why", "report", "ack", "snooze", "unack", "silence", "dead-letters", "token", "mcp"}},
	{"Look at a cluster, with no server:", []string{"scan", "gate", "probe", "record", "replay"}},
	{"Set up and maintain:", []string{"doctor", "config", "sink", "cluster"}},
}

// present shapes the help and the usage errors of root's commands, for the name that the program was started under.
func present(root *cobra.Command, program string) {
	root.Version = service.Version()
	for _, group := range helpGroups {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range root.Commands() {
			if slices.Contains(group.commands, cmd.Name()) {
				cmd.GroupID = group.title
			}
		}
	}
	plugin := strings.TrimSuffix(filepath.Base(program), ".exe") == "kubectl-crashfeed"
	if plugin {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl crashfeed"}
	}
	root.SetFlagErrorFunc(usageError)
	eachCommand(root, func(cmd *cobra.Command) {
		if plugin {
			cmd.Example = strings.ReplaceAll(cmd.Example, "  crashfeed ", "  kubectl crashfeed ")
		}
		if check := cmd.Args; check != nil {
			cmd.Args = func(cmd *cobra.Command, args []string) error { return usageError(cmd, check(cmd, args)) }
		}
	})
}

func usageError(cmd *cobra.Command, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath())
}

func eachCommand(parent *cobra.Command, visit func(*cobra.Command)) {
	for _, cmd := range parent.Commands() {
		visit(cmd)
		eachCommand(cmd, visit)
	}
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Args: cobra.NoArgs, Short: "Print this program's version"}
	format := render.Flag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		build := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{service.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		return render.Print(cmd.OutOrStdout(), *format, build, func(p *render.Printer) {
			p.Line(render.Cell{Text: fmt.Sprintf("crashfeed %s (%s, %s)", build.Version, build.Go, build.Platform)})
		})
	}
	return cmd
}
