package share

import (
	"context"
	"log/slog"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// Redis is a server that runs Lua. It stands in for Redis's client, which would add a quarter to the size of the emitter.
type Redis interface {
	Run(ctx context.Context, script, key string, args ...any) ([]string, error)
	Diagnose(error) (client.Reason, error)
}

// OnRedis meets the group's other replicas in one Redis hash. They notice a change within half a second.
func OnRedis(server Redis, group string, log *slog.Logger) Leases {
	join := func(id string) board { return redisBoard{server, "crashfeed:leases:" + group, id} }
	return Leases{join: join, interval: 500 * time.Millisecond, log: log, diagnose: server.Diagnose}
}

type redisBoard struct {
	server  Redis
	key, id string
}

// exchangeScript keeps each entry behind its deadline by the server's clock, so the replicas' clocks do not matter.
const exchangeScript = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
-- A script that begins with a deletion is not refused when Redis has reached its maxmemory.
redis.call('HDEL', KEYS[1], ARGV[1])
redis.call('HSET', KEYS[1], ARGV[1], string.format('%.0f ', now + ARGV[3]) .. ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
local all, live = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #all, 2 do
  local deadline, entry = string.match(all[i + 1], '^(%d+) (.*)$')
  -- A deadline too far ahead was set before the clock went back.
  if deadline and tonumber(deadline) > now and tonumber(deadline) <= now + 2 * ARGV[3] then
    live[#live + 1] = all[i]
    live[#live + 1] = entry
  else
    redis.call('HDEL', KEYS[1], all[i])
  end
end
return live`

func (b redisBoard) exchange(ctx context.Context, entry []byte) (map[string][]byte, error) {
	live, err := b.server.Run(ctx, exchangeScript, b.key, b.id, entry, lifetime.Milliseconds())
	entries := map[string][]byte{}
	for i := 0; i+1 < len(live); i += 2 {
		entries[live[i]] = []byte(live[i+1])
	}
	return entries, err
}

func (redisBoard) changed() <-chan struct{} { return nil }

func (b redisBoard) leave(ctx context.Context) error {
	_, err := b.server.Run(ctx, `redis.call('HDEL', KEYS[1], ARGV[1]) return {}`, b.key, b.id)
	return err
}
