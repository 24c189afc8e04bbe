package store

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// Scripts runs Lua for a package that does not link Redis's client.
type Scripts struct{ Client redis.Scripter }

// Run is for a script that uses one key and returns a list of strings.
func (s Scripts) Run(ctx context.Context, script, key string, args ...any) ([]string, error) {
	return redis.NewScript(script).Run(ctx, s.Client, []string{key}, args...).StringSlice()
}

// Diagnose is the package's Diagnose.
func (Scripts) Diagnose(err error) (client.Reason, error) { return Diagnose(err) }
