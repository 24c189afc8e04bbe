package chart

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/deploy/e2e/harness"
	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
)

const subscriberPassword = `7k"sub\scriber' $HOME`

// feed is a NATS with crashfeed's streams, which the test writes as the classifier would.
type feed struct {
	subscriberURL string
	t             *testing.T
	js            jetstream.JetStream
	events        jetstream.Stream
	bucket        jetstream.KeyValue
}

func chartFeed(t *testing.T) *feed {
	t.Helper()
	n := startBundledNATS(t, "password", "SUBSCRIBER_PASSWORD="+subscriberPassword)
	return newFeed(t, n.conn, (&url.URL{Scheme: "nats", User: url.UserPassword("subscriber", subscriberPassword), Host: n.addr}).String())
}

func onChartAndCompose(t *testing.T, test func(*testing.T, *feed)) {
	t.Helper()
	for name, start := range map[string]func(*testing.T) *feed{"chart": chartFeed, "compose": composeFeed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

func newFeed(t *testing.T, conn *nats.Conn, subscriberURL string) *feed {
	t.Helper()
	f := &feed{t: t, subscriberURL: subscriberURL}
	var err error
	f.js, err = jetstream.New(conn)
	harness.Must(t, err)
	f.events, err = f.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"crashfeed.events.>"}})
	harness.Must(t, err)
	f.bucket, err = f.js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "INCIDENTS"})
	harness.Must(t, err)
	return f
}

func (f *feed) subscriber() *nats.Conn {
	conn, err := nats.Connect(f.subscriberURL, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	harness.Must(f.t, err)
	f.t.Cleanup(conn.Close)
	return conn
}

// publish sends an incident's event, and returns the function that then brings the bucket up to date.
func (f *feed) publish(id string, version int, kind event.Type) (list func()) {
	incident := &event.Incident{About: event.About{Cluster: "prod", Namespace: "shop", Workload: event.Ref{Name: id}}, ID: id, Version: version, State: event.Open}
	if kind == event.TypeResolved {
		incident.State, incident.Resolution = event.Resolved, event.Recovered
	}
	data, err := event.Event{ID: fmt.Sprint(id, "-", version), Type: kind, Incident: incident}.MarshalJSON()
	harness.Must(f.t, err)
	_, err = f.js.Publish(f.t.Context(), "crashfeed.events.prod.shop."+kind.Kind()+".0", data)
	harness.Must(f.t, err)
	return func() {
		if kind == event.TypeResolved {
			err = f.bucket.Purge(f.t.Context(), "0."+id)
		} else {
			_, err = f.bucket.Put(f.t.Context(), "0."+id, data)
		}
		harness.Must(f.t, err)
	}
}

func TestASubscriberFollowsTheRecipes(t *testing.T) {
	t.Parallel()
	onChartAndCompose(t, followRecipes)
}

func followRecipes(t *testing.T, f *feed) {
	f.publish("old", 1, event.TypeOpened)()
	harness.Must(t, f.events.Purge(t.Context()))
	conn := f.subscriber()
	live, err := conn.SubscribeSync("crashfeed.events.*.*.resolved.*")
	harness.Must(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var got []string
	harness.Must(t, client.Subscribe(ctx, conn, client.Subscription{Name: "bot", OpenFirst: true}, func(_ context.Context, e event.Event) error {
		if got = append(got, e.ID); e.Type == event.TypeResolved {
			cancel()
		} else {
			f.publish("old", 2, event.TypeResolved)()
		}
		return nil
	}))
	want(t, "the events", got, []string{"old-1", "old-2"})
	_, err = live.NextMsg(time.Minute)
	harness.Must(t, err)
	own, err := f.events.Consumer(t.Context(), "subscriber-bot")
	harness.Must(t, err)
	want(t, "events left unacknowledged", own.CachedInfo().NumAckPending, 0)

	f.publish("new", 1, event.TypeOpened)()
	js, err := jetstream.New(conn)
	harness.Must(t, err)
	bucket, err := js.KeyValue(t.Context(), "INCIDENTS")
	harness.Must(t, err)
	keys, err := bucket.Keys(t.Context())
	harness.Must(t, err)
	want(t, "the bucket's keys", keys, []string{"0.new"})
	_, err = bucket.Get(t.Context(), "0.new")
	harness.Must(t, errors.Join(err, conn.LastError()))
}

func TestASubscriberIsRefusedAllElse(t *testing.T) {
	t.Parallel()
	onChartAndCompose(t, tryAllElse)
}

func tryAllElse(t *testing.T, f *feed) {
	refused := func(subject string, try func(*nats.Conn) error) {
		conn := f.subscriber()
		if err := errors.Join(try(conn), conn.Flush(), conn.LastError()); !errors.Is(err, nats.ErrPermissionViolation) {
			t.Errorf("%s is not refused: %v", subject, err)
		}
	}
	for subject := range strings.FieldsSeq(`
		crashfeed.events.prod.shop.opened.0 crashfeed.snapshots.0 crashfeed.resync.prod crashfeed.inbox.a _INBOX.a $KV.INCIDENTS.0.a $KV.SILENCES.a
		$JS.API.STREAM.CREATE.COPY $JS.API.STREAM.UPDATE.EVENTS $JS.API.STREAM.DELETE.EVENTS $JS.API.STREAM.PURGE.EVENTS
		$JS.API.STREAM.MSG.DELETE.EVENTS $JS.API.STREAM.PURGE.KV_INCIDENTS $JS.API.STREAM.SNAPSHOT.SNAPSHOTS $JS.API.STREAM.RESTORE.EVENTS
		$JS.API.STREAM.MSG.GET.SNAPSHOTS $JS.API.CONSUMER.CREATE.SNAPSHOTS $JS.API.CONSUMER.CREATE.SNAPSHOTS.a $JS.API.CONSUMER.MSG.NEXT.SNAPSHOTS.a
		$JS.API.DIRECT.GET.KV_TOLD.a $JS.API.STREAM.MSG.GET.KV_TOLD $JS.API.CONSUMER.CREATE.KV_TOLD.a $JS.ACK.SNAPSHOTS.a.1.1.1.1.0
		$JS.API.CONSUMER.LIST.EVENTS $JS.API.CONSUMER.NAMES.EVENTS`) {
		refused(subject, func(conn *nats.Conn) error { return conn.Publish(subject, nil) })
	}
	for subject := range strings.FieldsSeq(`> *.> crashfeed.> crashfeed.*.> crashfeed.snapshots.* crashfeed.inbox.> $KV.> $JS.>`) {
		refused(subject, func(conn *nats.Conn) error {
			_, err := conn.SubscribeSync(subject)
			return err
		})
	}
}

// docs/subscribing.md states this limit. If a later NATS closes it, the page can say so.
func TestNATSChecksNoPermissionForAReplySubject(t *testing.T) {
	t.Parallel()
	f := chartFeed(t)
	harness.Must(t, f.subscriber().PublishRequest("$JS.API.INFO", "$KV.INCIDENTS.0.answer", nil))
	harness.Await(t, "the server's answer to be stored", func() error {
		_, err := f.bucket.Get(t.Context(), "0.answer")
		return err
	})
}

func TestTheTicketBotStartsLateAndSurvivesItsRestart(t *testing.T) {
	t.Parallel()
	program, tickets := t.TempDir(), t.TempDir()
	for _, name := range []string{"package.json", "package-lock.json", ".npmrc", "ticketbot.js", "tickets.js"} {
		content, err := os.ReadFile(filepath.Join(checkout, "examples/ticketbot", name))
		harness.Must(t, err)
		harness.Must(t, os.WriteFile(filepath.Join(program, name), content, 0o600))
	}
	install := exec.CommandContext(t.Context(), "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
	install.Dir = program
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("npm ci: %v\n%s", err, out)
	}

	f := chartFeed(t)
	f.publish("old", 1, event.TypeOpened)()
	f.publish("over", 1, event.TypeOpened)()
	harness.Must(t, f.events.Purge(t.Context()))
	// The bucket has yet to learn of these two.
	f.publish("over", 2, event.TypeResolved)
	f.publish("unlisted", 1, event.TypeOpened)

	bot := harness.NewProcess(t, "ticketbot", "node", []string{filepath.Join(program, "ticketbot.js")},
		[]string{"NATS_URL=" + f.subscriberURL, "TICKETS_DIR=" + tickets})
	await := func(id, actions string) {
		bot.Await("the ticket "+id, func() error {
			var ticket struct{ Comments []struct{ Action string } }
			content, err := os.ReadFile(filepath.Join(tickets, id+".json"))
			return errors.Join(err, json.Unmarshal(content, &ticket), harness.Want(fmt.Sprint(ticket.Comments), actions))
		})
	}
	bot.Start()
	f.publish("meanwhile", 1, event.TypeOpened)()
	await("old", "[{opened}]")
	f.publish("old", 2, event.TypeUpdated)()
	await("old", "[{opened} {updated}]")

	bot.Kill()
	f.publish("old", 3, event.TypeResolved)()
	f.publish("later", 1, event.TypeOpened)()
	bot.Start()
	await("later", "[{opened}]")
	await("old", "[{opened} {updated} {closed}]")
	await("unlisted", "[{opened}]")
	await("meanwhile", "[{opened}]")
	if _, err := os.Stat(filepath.Join(tickets, "over.json")); err == nil {
		t.Error("an incident that had ended before the bot began has a ticket")
	}
	own, err := f.events.Consumer(t.Context(), "ticketbot")
	harness.Must(t, err)
	want(t, "the mark of a start that is not finished", own.CachedInfo().Config.Metadata["crashfeed.starting"], "")
}
