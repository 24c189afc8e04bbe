package doctor

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Redis checks that the server answers and runs scripts, and that it evicts no keys. In a cluster it checks every primary.
func Redis(ctx context.Context, client redis.UniversalClient) []Finding {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	f := findings{check: "redis"}
	if err := client.Eval(ctx, "return 1", nil).Err(); err != nil {
		return f.add(Failed, "cannot run a script: %v", err)
	}
	cluster, ok := client.(*redis.ClusterClient)
	if !ok {
		return judgeRedis(&f, "the server", client.InfoMap(ctx))
	}
	var mu sync.Mutex
	err := cluster.ForEachMaster(ctx, func(ctx context.Context, primary *redis.Client) error {
		info := primary.InfoMap(ctx)
		mu.Lock()
		defer mu.Unlock()
		judgeRedis(&f, primary.Options().Addr, info)
		return nil
	})
	if err != nil {
		f.add(Failed, "cannot list the primaries: %v", err)
	}
	return f.all
}

// judgeRedis reads INFO, since managed services tend to forbid CONFIG GET.
func judgeRedis(f *findings, server string, info *redis.InfoCmd) []Finding {
	policy := info.Item("Memory", "maxmemory_policy")
	switch {
	case info.Err() != nil:
		return f.add(Warning, "cannot read the eviction policy of %s, which must be noeviction: %v", server, info.Err())
	case info.Item("Replication", "role") == "slave":
		return f.add(Failed, "%s is a replica, and takes no writes", server)
	case policy == "noeviction":
		return f.add(OK, "%s is Redis %s with maxmemory-policy noeviction", server, info.Item("Server", "redis_version"))
	case policy == "":
		return f.add(Warning, "%s does not tell its maxmemory-policy, which must be noeviction", server)
	case info.Item("Memory", "maxmemory") == "0":
		return f.add(Warning, "%s has maxmemory-policy %s, and would drop crashfeed's state if given a memory limit: set noeviction", server, policy)
	}
	return f.add(Failed, "%s has maxmemory-policy %s, and drops crashfeed's state when it is full: set noeviction", server, policy)
}
