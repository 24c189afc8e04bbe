package store

import (
	"context"
	"crypto/tls"
	_ "embed" // For the commit script.
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/crashfeed/crashfeed/services/internal/await"
)

// Redis is the Store that replicas share.
type Redis struct {
	client    redis.UniversalClient
	addresses string
	log       *slog.Logger
}

var (
	//go:embed commit.lua
	commitSource string
	commitScript = redis.NewScript(commitSource)
	// Redis checks maxmemory only before a script's first write, and never before a deletion.
	overLimitScript = redis.NewScript("redis.call('HDEL', KEYS[1], '')\n" + commitSource)

	clearOutboxScript = redis.NewScript(`
if (redis.call('HGET', KEYS[1], 'checkpoint') or '') == ARGV[1] then redis.call('HDEL', KEYS[1], 'outbox') end
return 0`)

	quietRedis = sync.OnceFunc(func() { redis.SetLogger(debugLogger{}) })
)

// debugLogger takes go-redis's own messages, which repeat the errors that it returns.
type debugLogger struct{}

func (debugLogger) Printf(ctx context.Context, format string, v ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, v...), "component", "go-redis")
}

// OpenRedis checks the config but does not connect: see Await.
func OpenRedis(config RedisConfig, log *slog.Logger) (*Redis, error) {
	quietRedis()
	client, addresses, err := config.client()
	if err != nil {
		return nil, err
	}
	return &Redis{client: client, addresses: addresses, log: log}, nil
}

// Await waits for the server until ctx ends. It gives up at once on what waiting cannot mend, such as a wrong password.
func (r *Redis) Await(ctx context.Context) error {
	err := await.Success(ctx, r.log, "Redis at "+r.addresses, func() error {
		err := r.Ping(ctx)
		if err == nil {
			err = r.checkServer(ctx)
		}
		return explainRedis(err)
	})
	if err != nil {
		return fmt.Errorf("connect to Redis at %s: %w", r.addresses, err)
	}
	return nil
}

func explainRedis(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case redis.IsAuthError(err):
		return await.Refusal("%w (check CRASHFEED_REDIS_USER and CRASHFEED_REDIS_PASSWORD)", err)
	case redis.IsPermissionError(err), errors.Is(err, ErrNewerFormat), redis.HasErrorPrefix(err, "DB index"):
		return await.Refusal("%w", err)
	case untrusted:
		return await.Refusal("%w: check CRASHFEED_REDIS_CA_FILE", err)
	case alert != nil && alert.Op == "remote error":
		return await.Refusal("%w: check CRASHFEED_REDIS_CERT_FILE", err)
	}
	return err
}

// Client is the connection, for leases.
func (r *Redis) Client() redis.UniversalClient { return r.client }

// Ping implements Store.
func (r *Redis) Ping(ctx context.Context) error { return r.client.Ping(ctx).Err() }

// Close implements Store.
func (r *Redis) Close() error { return r.client.Close() }

// The braces put all keys of a partition in one slot of a Redis Cluster.
func partitionKey(partition int) string { return "crashfeed:{" + strconv.Itoa(partition) + "}" }
func recordsKey(partition int, table Table) string {
	return partitionKey(partition) + ":" + string(table)
}
func indexKey(partition int, table Table) string   { return recordsKey(partition, table) + ":index" }
func entriesKey(partition int, table Table) string { return recordsKey(partition, table) + ":entries" }

// Head implements Writer.
func (r *Redis) Head(ctx context.Context, partition int) (Head, error) {
	fields, err := r.client.HGetAll(ctx, partitionKey(partition)).Result()
	if err != nil {
		return Head{}, fmt.Errorf("read the checkpoint from Redis: %w", err)
	}
	if version, err := strconv.Atoi(fields["version"]); err == nil && version > formatVersion {
		return Head{}, newerFormat(version)
	}
	return decodeHead([]byte(fields["checkpoint"]), []byte(fields["outbox"]))
}

// Commit implements Writer.
func (r *Redis) Commit(ctx context.Context, partition int, batch Batch) error {
	if err := batch.check(); err != nil {
		return err
	}
	keys := []string{partitionKey(partition)}
	args := append(make([]any, 0, 16+3*len(batch.Writes)),
		formatVersion, batch.Expect.encode(), batch.Head.Checkpoint.encode(), batch.replayMark(), batch.Head.Outbox)
	for table, changes := range lastWrites(batch.Writes) {
		keys = append(keys, recordsKey(partition, table), indexKey(partition, table), entriesKey(partition, table))
		args = changes.appendTo(args)
	}
	script := commitScript
	if batch.OverLimit {
		script = overLimitScript
	}
	switch outcome, err := script.Run(ctx, r.client, keys, args...).Int(); {
	case redis.IsOOMError(err):
		return fmt.Errorf("%w (%w)", ErrOverLimit, err)
	case err != nil:
		return fmt.Errorf("commit to Redis: %w", err)
	case outcome < 0:
		return ErrConflict
	case outcome > 0:
		return newerFormat(outcome)
	}
	return nil
}

type tableChanges struct {
	puts, deletes []*Write
	seen          map[string]bool
}

// appendTo adds a table's arguments for the commit script.
func (c *tableChanges) appendTo(args []any) []any {
	indexed := c.puts
	if !slices.ContainsFunc(c.puts, func(w *Write) bool { return len(w.Index) > 0 }) {
		indexed = nil
	}
	args = append(args, len(c.puts), len(c.deletes), len(indexed))
	for _, w := range c.puts {
		args = append(args, w.Key, w.Value)
	}
	for _, w := range c.deletes {
		args = append(args, w.Key)
	}
	for _, w := range indexed {
		args = append(args, appendIndex(make([]byte, 0, indexBytes(w.Index)), w.Index))
	}
	return args
}

// lastWrites keeps the last write to each record.
func lastWrites(writes []Write) map[Table]*tableChanges {
	tables := map[Table]*tableChanges{}
	for i := range slices.Backward(writes) {
		w := &writes[i]
		changes := tables[w.Table]
		if changes == nil {
			changes = &tableChanges{seen: map[string]bool{}}
			tables[w.Table] = changes
		}
		switch {
		case changes.seen[w.Key]:
		case w.Value == nil:
			changes.deletes = append(changes.deletes, w)
		default:
			changes.puts = append(changes.puts, w)
		}
		changes.seen[w.Key] = true
	}
	return tables
}

// ClearOutbox implements Writer.
func (r *Redis) ClearOutbox(ctx context.Context, partition int, at Checkpoint) error {
	if err := clearOutboxScript.Run(ctx, r.client, []string{partitionKey(partition)}, at.encode()).Err(); err != nil {
		return fmt.Errorf("clear the outbox in Redis: %w", err)
	}
	return nil
}
