//go:build e2e

package bus_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/servertest"
)

const withJetStream = `jetstream {store_dir: "$DIR", max_file_store: 2GiB}`

func carries(t *testing.T, b *bus.Bus) {
	t.Helper()
	servertest.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := b.JS.Publish(ctx, bus.SnapshotSubject(0), []byte("snapshot"))
		return err
	})
}

func TestCredentialsFile(t *testing.T) {
	t.Parallel()
	key := func(pair nkeys.KeyPair, err error) (nkeys.KeyPair, string) {
		must(t, err)
		public, err := pair.PublicKey()
		must(t, err)
		return pair, public
	}
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string {
		token, err := claims.Encode(by)
		must(t, err)
		return token
	}
	credentials := func(account nkeys.KeyPair) string {
		user, id := key(nkeys.CreateUser())
		seed, err := user.Seed()
		must(t, err)
		file, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(id), account), seed)
		must(t, err)
		return servertest.WriteFile(t, "user.creds", file)
	}
	operator, operatorID := key(nkeys.CreateOperator())
	_, systemID := key(nkeys.CreateAccount())
	stranger, _ := key(nkeys.CreateAccount())
	account, accountID := key(nkeys.CreateAccount())
	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: 2 << 30, Streams: -1, Consumer: -1, MaxBytesRequired: true}
	server := servertest.NATS(t, withJetStream, "operator: "+sign(jwt.NewOperatorClaims(operatorID), operator), "system_account: "+systemID, "resolver: MEMORY",
		fmt.Sprintf("resolver_preload: {%s: %q, %s: %q}", accountID, sign(claims, operator), systemID, sign(jwt.NewAccountClaims(systemID), operator)))

	carries(t, open(t, bus.Config{URL: server.Address, Credentials: credentials(account)}))
	refused(t, bus.Config{URL: server.Address, Credentials: credentials(stranger)}, "CRASHFEED_NATS_CREDENTIALS_FILE")
}

func TestMutualTLSWithACustomCAAndAToken(t *testing.T) {
	t.Parallel()
	certs := servertest.NewCertificates(t)
	server := servertest.NATS(t, withJetStream, "authorization {token: secret}",
		fmt.Sprintf("tls {ca_file: %q, cert_file: %q, key_file: %q, verify: true}", certs.CA, certs.Cert, certs.Key))
	config := bus.Config{URL: "tls://" + server.Address, Token: "secret", CAFile: certs.CA, CertFile: certs.Cert, KeyFile: certs.Key}
	carries(t, open(t, config))

	wrongCA, anonymous, wrongToken := config, config, config
	wrongCA.CAFile, anonymous.CertFile, anonymous.KeyFile, wrongToken.Token = servertest.NewCertificates(t).CA, "", "", "hunter2"
	refused(t, wrongCA, "CRASHFEED_NATS_CA_FILE")
	refused(t, anonymous, "CRASHFEED_NATS_CERT_FILE")
	refused(t, wrongToken, "_TOKEN")
}

func TestSizeLimits(t *testing.T) {
	t.Parallel()
	server := servertest.NATS(t, `jetstream {store_dir: "$DIR", max_file_store: 64MiB}`)
	refused(t, bus.Config{URL: server.Address}, "MAX_BYTES")
	b := open(t, bus.Config{URL: server.Address, SnapshotsMaxBytes: 1 << 20, EventsMaxBytes: 1 << 20, IncidentsMaxBytes: 1 << 20})
	for range 20 {
		_, err := b.JS.Publish(t.Context(), bus.SnapshotSubject(0), make([]byte, 100<<10))
		must(t, err)
	}
	if state := stream(t, b, bus.SnapshotsStream).CachedInfo().State; state.Bytes > 1<<20 || state.LastSeq != 20 {
		t.Errorf("a full stream holds %d bytes up to message %d", state.Bytes, state.LastSeq)
	}
}

func TestPrecreatedStreamsWithTheDocumentedPermissions(t *testing.T) {
	t.Parallel()
	server := servertest.NATS(t, withJetStream, `authorization {users: [
		{user: admin, password: secret}
		{user: crashfeed, password: secret, permissions: {
			publish: ["crashfeed.>", "$KV.>", "$JS.ACK.>", "$JS.FC.>", "$JS.API.INFO", "$JS.API.STREAM.INFO.*", "$JS.API.STREAM.NAMES",
				"$JS.API.STREAM.MSG.GET.*", "$JS.API.STREAM.PURGE.*", "$JS.API.DIRECT.GET.>", "$JS.API.CONSUMER.>"]
			subscribe: ["crashfeed.>", "_INBOX.>"]}}]}`)
	config := bus.Config{URL: server.Address, User: "crashfeed", Password: "secret", Precreated: true, EventsMaxBytes: 1 << 20}
	refused(t, config, "CRASHFEED_NATS_PRECREATED")
	refused(t, bus.Config{URL: server.Address, User: "crashfeed", Password: "secret"}, "$JS.API.STREAM.CREATE.SNAPSHOTS")
	open(t, bus.Config{URL: "nats://admin:secret@" + server.Address})

	b := open(t, config)
	carries(t, b)
	incidents, err := b.Incidents(t.Context())
	must(t, err)
	_, err = incidents.Put(t.Context(), bus.IncidentKey(0, "i"), []byte("open"))
	must(t, err)
	watcher, err := incidents.Watch(t.Context(), bus.IncidentKeys(0))
	must(t, err)
	if entry := <-watcher.Updates(); entry == nil || string(entry.Value()) != "open" {
		t.Errorf("got %v", entry)
	}
	refused(t, bus.Config{URL: "nats://crashfeed:hunter2@" + server.Address}, "_PASSWORD")
}

func TestThreeReplicasOutliveANode(t *testing.T) {
	t.Parallel()
	ports := []int{servertest.FreePort(t), servertest.FreePort(t), servertest.FreePort(t)}
	var nodes []*servertest.Server
	var urls []string
	for i, port := range ports {
		nodes = append(nodes, servertest.NATS(t, withJetStream, fmt.Sprintf("server_name: node%d", i), fmt.Sprintf(
			`cluster {name: test, listen: "127.0.0.1:%d", routes: ["nats://127.0.0.1:%d", "nats://127.0.0.1:%d"]}`, port, ports[(i+1)%3], ports[(i+2)%3])))
		urls = append(urls, nodes[i].Address)
	}
	open(t, bus.Config{URL: strings.Join(urls, ","), Replicas: 3})
	b := open(t, bus.Config{URL: strings.Join(urls, ",")})
	for _, name := range []string{bus.SnapshotsStream, bus.EventsStream, bus.SetAsideStream, "KV_" + bus.IncidentsBucket} {
		if got := stream(t, b, name).CachedInfo().Config.Replicas; got != 3 {
			t.Errorf("%s has %d replicas", name, got)
		}
	}
	carries(t, b)
	used := b.Conn.ConnectedAddr()
	for _, node := range nodes {
		if node.Address == used {
			node.Kill()
		}
	}
	carries(t, b)
	snapshots, err := b.EnsureStream(t.Context(), jetstream.StreamConfig{Name: bus.SnapshotsStream})
	must(t, err)
	if got := snapshots.CachedInfo().State.Msgs; got < 2 {
		t.Errorf("%d messages are left", got)
	}
}
