// Command crashfeed-emitter delivers crashes and incidents to sinks and writes them as Kubernetes Events.
package main

import (
	"context"

	"github.com/crashfeed/crashfeed/services/emitter"
	"github.com/crashfeed/crashfeed/services/internal/service"
)

func main() {
	var config emitter.Config
	service.Main(service.Program{
		Name:    "crashfeed-emitter",
		Summary: "Delivers crashes and incidents to sinks, and writes them as Kubernetes Events.",
		Listen:  "127.0.0.1:8083",
		Configs: []any{&config},
		Prepare: config.LoadKube,
		Run:     func(ctx context.Context, env service.Env) error { return emitter.Run(ctx, config, env) },
	})
}
