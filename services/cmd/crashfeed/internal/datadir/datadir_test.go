package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/embedded"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const tunnel, elsewhere = "0123456789ab", "ba9876543210"

func cluster(uid, context, endpoint string) Cluster {
	c := Cluster{Context: context, Endpoint: endpoint}
	if uid != "" {
		c.Identity = kube.Identity{"kube-system": uid, "shop": "shop-of-" + uid}
	}
	return c
}

// use does what a run does, and returns the name of the directory.
func use(t *testing.T, root string, c Cluster) string {
	t.Helper()
	dir, err := Find(t.Context(), root, c)
	must(t, err)
	dir, err = Rename(dir, c)
	must(t, err)
	_, err = Claim(t.Context(), dir, c, "default/all")
	must(t, err)
	must(t, os.MkdirAll(filepath.Join(dir, NATSDir), 0o700))
	if filepath.Dir(dir) != root {
		t.Fatalf("%s is not in %s", dir, root)
	}
	return filepath.Base(dir)
}

func TestADirectoryGoesByTheClusterAndNotItsAddress(t *testing.T) {
	root := t.TempDir()
	withRole := Cluster{Identity: kube.Identity{"shop": "shop-of-a"}, Context: "dev", Endpoint: elsewhere}
	for _, step := range []struct {
		what    string
		cluster Cluster
		want    string
	}{
		{"the first start", cluster("a", "a", tunnel), "a"},
		{"another cluster at that address", cluster("b", "b", tunnel), "b"},
		{"the first, while it is down", cluster("", "a", tunnel), "a"},
		{"the second, made anew", cluster("c", "b", tunnel), "c"},
		{"that, while it is down", cluster("", "b", tunnel), "c"},
		{"the first at a new address", cluster("a", "a", elsewhere), "a"},
		{"the first, with only a Role", withRole, "a"},
		{"a new context that is down", cluster("", "new", tunnel), tunnel + "-"},
		{"that, once it answers", cluster("d", "new", tunnel), "d"},
		{"a UID that is a path", cluster("../up", "odd", tunnel), ""},
	} {
		if got := use(t, root, step.cluster); !strings.HasPrefix(got, step.want) || len(step.want) == 1 && got != step.want {
			t.Errorf("%s: got %s, want %s", step.what, got, step.want)
		}
	}
}

// firstRelease leaves a directory as that did: named after the endpoint, with the identity only in NATS.
func firstRelease(t *testing.T, root, endpoint, uid string) string {
	t.Helper()
	dir := filepath.Join(root, endpoint)
	must(t, os.MkdirAll(dir, 0o700))
	server, err := embedded.Start(embedded.Options{Dir: filepath.Join(dir, NATSDir)})
	must(t, err)
	defer server.Close()
	b, err := bus.Connect(t.Context(), bus.Config{}, bus.Options{Server: server})
	must(t, err)
	defer b.Close()
	bucket, err := b.JS.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: bus.ClustersBucket})
	must(t, err)
	_, err = bucket.PutString(t.Context(), "default", "\x01"+`{"identity":{"kube-system":"`+uid+`"},"epoch":7}`)
	must(t, err)
	return dir
}

func TestTheFirstReleasesDirectoryIsTakenOverOnlyByItsCluster(t *testing.T) {
	root := t.TempDir()
	old := firstRelease(t, root, tunnel, "a")
	must(t, os.WriteFile(filepath.Join(old, "mark"), nil, 0o600))
	use(t, root, cluster("b", "b", tunnel))

	release, err := lock(old)
	must(t, err)
	if _, err := Rename(old, cluster("a", "a", elsewhere)); !errors.Is(err, store.ErrLocked) {
		t.Errorf("while a process uses it: %v", err)
	}
	release()

	use(t, root, cluster("a", "a", elsewhere))
	if _, err := os.Stat(filepath.Join(root, "a", "mark")); err != nil {
		t.Errorf("its own cluster, at a new address, did not get it: %v", err)
	}
}

func TestANamedDirectoryRefusesOtherData(t *testing.T) {
	dir, played := firstRelease(t, t.TempDir(), "mine", "a"), t.TempDir()
	_, err := Claim(t.Context(), played, Cluster{Recording: true}, "default/all")
	must(t, err)
	must(t, os.Mkdir(filepath.Join(played, NATSDir), 0o700))
	for want, c := range map[string]struct {
		dir     string
		cluster Cluster
	}{
		"another cluster": {dir, cluster("b", "b", tunnel)},
		"a real cluster":  {dir, Cluster{Recording: true}},
		"a recording":     {played, cluster("a", "a", tunnel)},
	} {
		if _, err := Claim(t.Context(), c.dir, c.cluster, "default/all"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to say that it holds %s", err, want)
		}
	}
	_, err = Claim(t.Context(), dir, cluster("a", "a", elsewhere), "default/all")
	must(t, err)
}
