package doctor

import (
	"context"
	"errors"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
)

// NATS checks the connection, JetStream and the shared streams.
func NATS(ctx context.Context, config bus.Config) []Finding {
	f := findings{check: "nats"}
	if config.URL == "" {
		return f.add(Skipped, "CRASHFEED_NATS_URL is not set, so `crashfeed run` uses a server of its own")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	b, err := bus.Connect(ctx, config, bus.Options{Name: "crashfeed doctor"})
	if err != nil {
		return f.add(Failed, "%v", err)
	}
	defer b.Close()
	if _, err := b.JS.AccountInfo(ctx); err != nil {
		return f.add(Failed, "JetStream does not answer at %s (is nats-server run with --jetstream?): %v", b.Conn.ConnectedAddr(), err)
	}
	f.add(OK, "nats-server %s at %s has JetStream", b.Conn.ConnectedServerVersion(), b.Conn.ConnectedAddr())
	for _, name := range []string{bus.SnapshotsStream, bus.EventsStream} {
		switch stream, err := b.JS.Stream(ctx, name); {
		case errors.Is(err, jetstream.ErrStreamNotFound) && !config.Precreated:
			f.add(OK, "stream %s does not exist yet; the first service to start creates it", name)
		case err != nil:
			f.add(Failed, "stream %s: %v", name, err)
		default:
			judgeStream(&f, b, stream.CachedInfo())
		}
	}
	return f.all
}

func judgeStream(f *findings, b *bus.Bus, stream *jetstream.StreamInfo) {
	config, size := stream.Config, stream.State.Bytes
	switch partitions := config.Metadata[bus.PartitionsKey]; {
	case partitions != "" && partitions != strconv.Itoa(b.Partitions):
		f.add(Failed, "stream %s has %s partitions, and CRASHFEED_PARTITIONS is %d", config.Name, partitions, b.Partitions)
	case config.Storage == jetstream.MemoryStorage:
		f.add(Warning, "stream %s is kept in memory, and is lost when NATS restarts", config.Name)
	case config.MaxBytes > 0 && float64(size) > 0.9*float64(config.MaxBytes):
		f.add(Warning, "stream %s is nearly full at %s, so it keeps less than its %s", config.Name, humanize.IBytes(size), config.MaxAge)
	case config.Replicas == 1 && b.Conn.ConnectedClusterName() != "":
		f.add(Warning, "stream %s has one copy on a cluster of servers: set CRASHFEED_NATS_REPLICAS=3", config.Name)
	default:
		f.add(OK, "stream %s holds %d messages in %s", config.Name, stream.State.Msgs, humanize.IBytes(size))
	}
}
