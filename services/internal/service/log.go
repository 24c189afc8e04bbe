package service

import (
	"fmt"
	"io"
	"log/slog"

	"k8s.io/klog/v2"
)

// LogConfig says what is logged, and how.
type LogConfig struct {
	Level  slog.Level `envconfig:"LOG_LEVEL" default:"info" desc:"debug, info, warn or error"`
	Format string     `envconfig:"LOG_FORMAT" default:"text" desc:"text or json"`
}

// Validate names the variable that cannot be right.
func (c *LogConfig) Validate() error {
	if c.Format != "text" && c.Format != "json" {
		return fmt.Errorf("CRASHFEED_LOG_FORMAT: want text or json, got %q", c.Format)
	}
	return nil
}

// SetUpLog returns the process's logger, and sends what libraries log to it too. Call it before they start.
func SetUpLog(config LogConfig, w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: config.Level}
	log := slog.New(slog.NewTextHandler(w, options))
	if config.Format == "json" {
		log = slog.New(slog.NewJSONHandler(w, options))
	}
	slog.SetDefault(log)
	klog.SetSlogLogger(log.With("component", "client-go"))
	return log
}
