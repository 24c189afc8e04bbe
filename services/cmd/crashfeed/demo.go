package main

import (
	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/allinone"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/instance"
	"github.com/crashfeed/crashfeed/services/watcher"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "demo", Args: cobra.NoArgs,
		Short: "Play a bundled recording through the whole pipeline; needs no cluster",
		Long:  "Plays five minutes of a small shop in 20 seconds, and then serves the result until it is stopped.\nIt sends nothing to your sinks without --notify.",
	}
	l := newLaunch(cmd)
	l.API.Demo = true
	cmd.RunE = l.runE(func() error {
		l.Watcher = watcher.Config{Cluster: "demo", Play: watcher.Demo, PlaySpeed: l.Watcher.PlaySpeed}
		if err := l.Watcher.Validate(); err != nil {
			return err
		}
		l.preparePlay("five minutes of a small shop")
		l.say("A rollout is about to take its database down. Watch on the web page, or ask: crashfeed outages --state all")
		return l.serveThrowaway()
	})
	return cmd
}

// preparePlay keeps a recording's incidents from passing for real ones.
func (l *launch) preparePlay(what string) {
	l.self = instance.Instance{Kind: instance.Demo}
	l.Emitter.Demo, l.Emitter.KubernetesEvents = true, false
	l.Emitter.Sinks = l.Emitter.Sinks && l.notify && !l.Emitter.DryRun
	l.say("Playing %s, sped up. Stop with Ctrl-C.", what)
	switch hasSinks := len(l.Emitter.AllSinks(l.Policy.Current())) > 0; {
	case hasSinks && l.Emitter.Sinks:
		l.say("Your sinks get its incidents, marked as a demo. They are resolved when you stop.")
		l.IsFinal = func(error) bool {
			l.say("Resolving the demo's incidents at your sinks, for up to %s. Press Ctrl-C again to leave them open.", allinone.ResolveWithin)
			return true
		}
	case hasSinks && !l.notify:
		l.say("Nothing is sent to your sinks without --notify.")
	case l.notify && !hasSinks:
		l.say("There is no sink to notify: set CRASHFEED_SLACK_WEBHOOK_URL or CRASHFEED_WEBHOOK_URL, or name a policy with --config.")
	}
}
