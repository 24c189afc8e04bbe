package embedded

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/crashfeed/crashfeed/services/internal/bus"
)

func TestSubscribersHaveTheChartsPermissions(t *testing.T) {
	conf, err := os.ReadFile("../../../../deploy/helm/crashfeed/files/subscriber.conf")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "nats.conf")
	conf = append(conf, "authorization {users: [{user: a, password: b, permissions: $subscriber_permissions}]}"...)
	if err := os.WriteFile(path, conf, 0o600); err != nil {
		t.Fatal(err)
	}
	options, err := server.ProcessConfigFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if chart, own := options.Users[0].Permissions, subscriberPermissions(); !reflect.DeepEqual(chart, own) {
		t.Errorf("the chart allows %v and %v, the embedded server %v and %v", chart.Publish, chart.Subscribe, own.Publish, own.Subscribe)
	}
}

func TestTheSubscribersURLOnlyReads(t *testing.T) {
	s, err := Start(Options{Dir: t.TempDir(), Listen: ":0", Token: "hunter2"})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	address := SubscriberURL(s.URL(), "hunter2")
	if strings.Contains(address, "hunter2") {
		t.Errorf("%s holds the token", address)
	}
	if _, err := nats.Connect(SubscriberURL(s.URL(), "another")); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("with a wrong password: %v", err)
	}
	conn, err := nats.Connect(address, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.Request("$JS.API.INFO", nil, time.Minute); err != nil {
		t.Errorf("asking JetStream: %v", err)
	}
	overheard, err := conn.SubscribeSync("_INBOX.>")
	if err := errors.Join(err, conn.Flush()); err != nil {
		t.Fatal(err)
	}
	own, err := bus.Connect(t.Context(), bus.Config{}, bus.Options{Server: s})
	if err != nil {
		t.Fatal(err)
	}
	defer own.Conn.Close()
	_, err = own.JS.AccountInfo(t.Context())
	err = errors.Join(err, conn.Flush())
	if waiting, _, _ := overheard.Pending(); err != nil || waiting > 0 {
		t.Errorf("it hears %d answers that were meant for crashfeed: %v", waiting, err)
	}
	err = errors.Join(conn.Publish("crashfeed.events.prod.shop.opened.0", nil), conn.Flush(), conn.LastError())
	if !errors.Is(err, nats.ErrPermissionViolation) {
		t.Errorf("publishing an event: %v", err)
	}
}
