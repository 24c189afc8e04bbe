// Command rollbackbot prints the command that undoes a rollout when only the new revision fails.
// With TENANT set, it sees only the pods that have that value in the label "tenant".
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, cmp.Or(os.Getenv("CRASHFEED_NATS_URL"), nats.DefaultURL), os.Getenv("TENANT"), os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url, tenant string, out io.Writer) error {
	conn, err := nats.Connect(url, nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer conn.Close()

	// The pods of one incident can differ in their labels, so the subscription selects them, and not the handler.
	labels := map[string]string{}
	if tenant != "" {
		labels["tenant"] = tenant
	}
	// An incident is updated as it grows, and its advice is worth printing once.
	advised := map[string]bool{}
	return client.Subscribe(ctx, conn, client.Subscription{
		Name:   "rollbackbot",
		Types:  []event.Type{event.TypeOpened, event.TypeUpdated, event.TypeResolved},
		Labels: labels,
		Since:  time.Now().Add(-time.Hour),
	}, func(_ context.Context, e event.Event) error {
		incident, change := e.Incident, e.Incident.Evidence.Change
		if incident.State == event.Resolved {
			delete(advised, incident.ID)
			return nil
		}
		if advised[incident.ID] || change == nil || !change.OnlyNewRevisionFailing || change.Undo == "" {
			return nil
		}
		_, err := fmt.Fprintf(out, "%s: only revision %s fails (%s): %s\n", incident.Path(), change.Revision, incident.LatestCause(), change.Undo)
		advised[incident.ID] = err == nil
		return err
	})
}
