package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/crashfeed/crashfeed/services/internal/await"
)

// oldestRedis is the first major version with redis.acl_check_cmd, which the commit script needs.
const oldestRedis = 7

// Server is what one Redis primary says of itself.
type Server struct {
	Version        string
	EvictionPolicy string
	// Problems can cost events. Warnings can cost time or room.
	Problems []string
	Warnings []string

	refusal string
}

// Inspect asks each primary about the settings that matter. It uses INFO, since managed services refuse CONFIG.
func (r *Redis) Inspect(ctx context.Context) ([]Server, error) {
	var (
		mu      sync.Mutex
		servers []Server
	)
	cluster, clustered := r.client.(*redis.ClusterClient)
	ask := func(ctx context.Context, client redis.Cmdable) error {
		info, err := client.Info(ctx).Result()
		if err != nil {
			return fmt.Errorf("ask Redis for INFO: %w", err)
		}
		mu.Lock()
		defer mu.Unlock()
		servers = append(servers, judge(info, clustered))
		return nil
	}
	var err error
	if clustered {
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, client *redis.Client) error { return ask(ctx, client) })
	} else {
		err = ask(ctx, r.client)
	}
	return servers, err
}

func judge(info string, clustered bool) Server {
	fields := map[string]string{}
	for line := range strings.Lines(info) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	s := Server{Version: fields["redis_version"], EvictionPolicy: fields["maxmemory_policy"]}
	mode := cmp.Or(fields["redis_mode"], fields["server_mode"]) // Valkey uses the second name.
	majorText, _, _ := strings.Cut(s.Version, ".")
	switch major, err := strconv.Atoi(majorText); {
	case err == nil && major < oldestRedis:
		s.refusal = fmt.Sprintf("it is version %s, and crashfeed needs %d.0 or later", s.Version, oldestRedis)
	case mode == "sentinel":
		s.refusal = "it is a Sentinel: set CRASHFEED_REDIS_SENTINEL_MASTER"
	case mode == "cluster" && !clustered:
		s.refusal = "it is a node of a Redis Cluster: set CRASHFEED_REDIS_CLUSTER=true"
	}
	if s.refusal != "" {
		s.Problems = append(s.Problems, s.refusal)
	}
	used, _ := strconv.ParseFloat(fields["used_memory"], 64) // A field that is absent reads as zero.
	limit, _ := strconv.ParseFloat(fields["maxmemory"], 64)
	if strings.HasPrefix(s.EvictionPolicy, "allkeys-") {
		s.Problems = append(s.Problems, "maxmemory-policy is "+s.EvictionPolicy+", which can drop part of the state unnoticed: set noeviction")
	}
	if limit > 0 && used > 0.9*limit {
		s.Warnings = append(s.Warnings, fmt.Sprintf("it uses %.0f%% of maxmemory, and at 100%% pods drop out of the inventory", 100*used/limit))
	}
	if fields["aof_enabled"] == "0" {
		s.Warnings = append(s.Warnings, "appendonly is off, so after a restart the classifier rebuilds its state from NATS")
	}
	return s
}

// checkServer refuses a server that cannot work, and warns of one that may lose state.
func (r *Redis) checkServer(ctx context.Context) error {
	servers, err := r.Inspect(ctx)
	if redis.HasErrorPrefix(err, "unknown command") || redis.IsPermissionError(err) {
		r.log.Debug("cannot inspect Redis", "error", err)
	} else if err != nil {
		return err
	}
	var problems []string
	for _, s := range servers {
		if s.refusal != "" {
			return await.Refusal("%s", s.refusal)
		}
		problems = append(problems, s.Problems...)
	}
	for _, problem := range slices.Compact(problems) {
		r.log.Warn("Redis: " + problem)
	}
	_, err = r.Head(ctx, 0)
	return err
}
