package doctor

import (
	"context"
	"log/slog"

	"github.com/crashfeed/crashfeed/services/internal/store"
)

// Redis checks that the state can be read, and each primary's version, eviction policy, memory and persistence.
func Redis(ctx context.Context, config store.RedisConfig) []Finding {
	f := findings{check: "redis"}
	if config.URL == "" {
		return f.add(Skipped, "CRASHFEED_REDIS_URL is not set, so `crashfeed run` keeps its state in a file")
	}
	redis, err := store.OpenRedis(config, slog.New(slog.DiscardHandler))
	if err != nil {
		return f.add(Failed, "%v", err)
	}
	defer func() { _ = redis.Close() }()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := redis.Ping(ctx); err != nil {
		return f.add(Failed, "cannot reach Redis: %v", err)
	}
	if _, err := redis.Head(ctx, 0); err != nil {
		f.add(Failed, "cannot read crashfeed's state: %v", err)
	}
	servers, err := redis.Inspect(ctx)
	if err != nil {
		f.add(Warning, "cannot read maxmemory-policy, which should be noeviction: %v", err)
	}
	return append(f.all, judgeRedis(servers)...)
}

func judgeRedis(servers []store.Server) []Finding {
	f := findings{check: "redis"}
	for _, server := range servers {
		switch {
		case len(server.Problems) > 0:
			for _, problem := range server.Problems {
				f.add(Failed, "%s", problem)
			}
		case server.EvictionPolicy != "noeviction":
			f.add(Warning, "maxmemory-policy is %q, which may drop keys when memory is short: set noeviction", server.EvictionPolicy)
		default:
			f.add(OK, "Redis %s with maxmemory-policy noeviction", server.Version)
		}
		for _, warning := range server.Warnings {
			f.add(Warning, "%s", warning)
		}
	}
	return f.all
}
