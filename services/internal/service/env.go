// Package service is what the programs have in common: settings, logging, health, metrics, start and stop.
package service

import (
	"log/slog"
	"runtime/debug"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/policy"
)

// Env is what a process gives each service that it runs.
type Env struct {
	Log     *slog.Logger
	Metrics prometheus.Registerer
	Health  *Health
	Bus     *bus.Bus
	Policy  *policy.Live
	// Solo is true when the servers are embedded, so that no other replica can exist.
	Solo bool
}

// NewEnv returns an Env with a registry of its own and the default policy. The caller adds the Bus.
func NewEnv(log *slog.Logger) Env {
	registry := prometheus.NewRegistry()
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "crashfeed_build_info", Help: "Always 1, with the version as a label.",
		ConstLabels: prometheus.Labels{"version": Version()},
	})
	build.Set(1)
	health := NewHealth(registry)
	registry.MustRegister(build, stallCollector{health}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return Env{Log: log, Metrics: registry, Health: health, Policy: policy.Fixed(policy.Default())}
}

// version is set by the linker in a release build.
var version string

// Version is the release, else the module version that Go recorded, else "devel".
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
