// Command crashfeed-watcher follows a cluster and publishes snapshots of it to NATS.
package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/watcher"
)

// gcPercent suits a heap that is nearly all long-lived state.
const gcPercent = 40

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	var config watcher.Config
	service.Main(service.Program{
		Name:    "crashfeed-watcher",
		Summary: "Follows a Kubernetes cluster and publishes snapshots of its pods, workloads, nodes and Events.",
		Listen:  "127.0.0.1:8081",
		Configs: []any{&config},
		Prepare: config.Prepare,
		Run:     func(ctx context.Context, env service.Env) error { return watcher.Run(ctx, config, env) },
	})
}
