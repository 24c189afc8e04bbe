// Package datadir finds the data directory of a cluster, and keeps one cluster out of another's.
package datadir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/state"
	"github.com/crashfeed/crashfeed/services/internal/bus"
	"github.com/crashfeed/crashfeed/services/internal/bus/embedded"
	"github.com/crashfeed/crashfeed/services/internal/kube"
	"github.com/crashfeed/crashfeed/services/internal/store"
	"github.com/crashfeed/crashfeed/services/watcher"
)

// What a data directory holds.
const (
	StoreFile = "store.db"
	NATSDir   = "nats"
	ownerFile = "cluster.json"
)

const inspectTimeout = 30 * time.Second

// Cluster is what a process is about to watch.
type Cluster struct {
	// Identity is nil while the API server has not answered.
	Identity kube.Identity `json:"identity,omitempty"`
	Context  string        `json:"context,omitempty"`
	Endpoint string        `json:"endpoint,omitempty"`
	// Recording is true for one that is played in place of a cluster.
	Recording bool `json:"recording,omitempty"`
}

// Owner says whose data a directory holds. The context and endpoint are those that were used last.
type Owner struct {
	Cluster
	UsedAt time.Time `json:"usedAt"`
	// Provisional is true for a directory that was made while the API server was down, until that first answers.
	Provisional bool `json:"provisional,omitempty"`
	// Sources holds each cluster name and source, as "cluster/source", that crashfeed run itself has watched here.
	Sources []string `json:"sources,omitempty"`
}

// lastWrite is zero for a directory without data.
func lastWrite(dir string) time.Time {
	for _, name := range []string{StoreFile, NATSDir} {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return info.ModTime()
		}
	}
	return time.Time{}
}

func readOwner(dir string) (owner Owner, ok bool) {
	content, err := os.ReadFile(filepath.Join(dir, ownerFile))
	if err != nil || json.Unmarshal(content, &owner) != nil {
		return Owner{}, false
	}
	return owner, true
}

func (o Owner) save(dir string) error {
	content, err := json.MarshalIndent(o, "", "  ")
	if err == nil {
		err = state.Write(filepath.Join(dir, ownerFile), content)
	}
	if err != nil {
		return fmt.Errorf("data directory: %w", err)
	}
	return nil
}

// ownerOf reads the owner of a directory with data. If no file names one, it looks in the data, and writes the file.
func ownerOf(ctx context.Context, dir string) (Owner, error) {
	if owner, ok := readOwner(dir); ok {
		return owner, nil
	}
	// The first release named a directory after the endpoint.
	owner := Owner{Cluster: Cluster{Endpoint: filepath.Base(dir)}, UsedAt: lastWrite(dir)}
	release, err := lock(dir)
	if err != nil {
		return owner, err
	}
	defer release()
	if owner.Identity, err = storedIdentity(ctx, dir); err != nil {
		return owner, fmt.Errorf("read the data directory %s: %w", dir, err)
	}
	return owner, owner.save(dir)
}

// lock takes the store's, which guards the whole directory.
func lock(dir string) (release func(), err error) {
	bolt, err := store.OpenBolt(filepath.Join(dir, StoreFile), slog.Default())
	if err != nil {
		return nil, err
	}
	return func() { _ = bolt.Close() }, nil // Nothing was written.
}

// storedIdentity returns what the watcher noted in the directory's NATS.
func storedIdentity(ctx context.Context, dir string) (kube.Identity, error) {
	if _, err := os.Stat(filepath.Join(dir, NATSDir)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	server, err := embedded.Start(embedded.Options{Dir: filepath.Join(dir, NATSDir)})
	if err != nil {
		return nil, err
	}
	defer server.Close()
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	b, err := bus.Connect(ctx, bus.Config{}, bus.Options{Name: "crashfeed", Server: server})
	if err != nil {
		return nil, err
	}
	defer b.Close()
	return watcher.LastCluster(ctx, b)
}

// Claim notes that a directory holds a cluster's data from now on, and refuses if it holds another's.
// The source is the one about to be watched, as "cluster/source".
func Claim(ctx context.Context, dir string, cluster Cluster, source string) (owner Owner, err error) {
	if lastWrite(dir).IsZero() {
		owner = Owner{Cluster: Cluster{Recording: cluster.Recording}, Provisional: true}
	} else if owner, err = ownerOf(ctx, dir); err != nil {
		return Owner{}, err
	}
	if err := owner.refuse(dir, cluster); err != nil {
		return Owner{}, err
	}
	known := owner.Identity
	if cluster.Identity == nil && len(known) > 0 && owner.Context != "" {
		// Until the API server answers, this context may be another cluster's.
		cluster.Context, cluster.Endpoint = owner.Context, owner.Endpoint
	}
	owner.Cluster, owner.UsedAt = cluster, time.Now()
	owner.Provisional = owner.Provisional && cluster.Identity == nil && !cluster.Recording
	owner.Identity = kube.Identity{}
	maps.Copy(owner.Identity, known)
	maps.Copy(owner.Identity, cluster.Identity)
	if !slices.Contains(owner.Sources, source) {
		owner.Sources = append(owner.Sources, source)
	}
	// A full disk must not end a run. The watcher keeps the identity in the data too, and checks it there.
	if err = owner.save(dir); err != nil && !lastWrite(dir).IsZero() {
		slog.Warn("cannot note whose data the directory holds", "error", err)
		return owner, nil
	}
	return owner, err
}

// Check returns the refusal that Claim would, as far as that can be told without opening the data.
func Check(dir string, cluster Cluster) error {
	if owner, ok := readOwner(dir); ok && !lastWrite(dir).IsZero() {
		return owner.refuse(dir, cluster)
	}
	return nil
}

func (o Owner) refuse(dir string, cluster Cluster) error {
	if err := o.admits(cluster); err != nil {
		return fmt.Errorf("the data directory %s %w: name another with --data-dir, or name none and each cluster gets its own", dir, err)
	}
	return nil
}

func (o Owner) admits(cluster Cluster) error {
	which := "UID " + o.Identity.UID()
	if o.Context != "" {
		which = "context " + o.Context + ", " + which
	}
	switch {
	case o.Recording && !cluster.Recording:
		return errors.New("holds a recording that was played")
	case cluster.Recording && !o.Recording && (len(o.Identity) > 0 || len(o.Sources) > 0):
		return errors.New("holds the incidents of a real cluster")
	case cluster.Identity.Contradicts(o.Identity):
		return fmt.Errorf("holds the incidents of another cluster (%s)", which)
	}
	return nil
}
