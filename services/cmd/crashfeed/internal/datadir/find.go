package datadir

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/crashfeed/crashfeed/services/internal/store"
)

// Find returns the cluster's directory below root, which may not exist yet. While the cluster has no identity,
// it is the one that was last used for the same context and endpoint.
func Find(ctx context.Context, root string, cluster Cluster) (string, error) {
	var guess string
	for _, dir := range byLastUse(root) {
		owner, err := ownerOf(ctx, dir)
		switch {
		case ctx.Err() != nil:
			return "", ctx.Err()
		case err != nil && owner.Endpoint == cluster.Endpoint:
			return "", err
		case err != nil:
			if !errors.Is(err, store.ErrLocked) {
				slog.Warn("cannot tell whose data a directory holds, so it is left alone", "error", err)
			}
		case cluster.Identity.Confirms(owner.Identity):
			return dir, nil
		case guess == "" && owner.reachedAs(cluster) && owner.admits(cluster) == nil:
			if guess = dir; len(cluster.Identity) == 0 {
				return dir, nil
			}
		}
	}
	return cmp.Or(guess, filepath.Join(root, cluster.folder())), nil
}

// Provisional returns a directory below root that was made for the cluster's context before its API server ever answered.
func Provisional(root string, cluster Cluster) (string, bool) {
	cluster.Identity = nil
	dir := filepath.Join(root, cluster.folder())
	owner, _ := readOwner(dir)
	return dir, owner.Provisional && !lastWrite(dir).IsZero()
}

func (o Owner) reachedAs(cluster Cluster) bool {
	return o.Endpoint == cluster.Endpoint && (o.Context == "" || o.Context == cluster.Context)
}

// byLastUse returns the directories with data, the latest first.
func byLastUse(root string) []string {
	entries, _ := os.ReadDir(root) // Whatever is wrong with root shows when a directory is made in it.
	used := map[string]time.Time{}
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		if at := lastWrite(dir); !at.IsZero() {
			owner, _ := readOwner(dir)
			used[dir] = cmp.Or(owner.UsedAt, at)
		}
	}
	return slices.SortedFunc(maps.Keys(used), func(a, b string) int { return cmp.Or(used[b].Compare(used[a]), cmp.Compare(a, b)) })
}

var (
	plainUID      = regexp.MustCompile(`^[a-zA-Z0-9-]{1,64}$`)
	namedByAccess = regexp.MustCompile(`^[0-9a-f]{12}(-[0-9a-f]{8})?$`)
)

// folder is the name of a new directory.
func (c Cluster) folder() string {
	switch uid := c.Identity.UID(); {
	case uid == "":
		return fmt.Sprintf("%s-%.4x", c.Endpoint, sha256.Sum256([]byte(c.Context)))
	case plainUID.MatchString(uid):
		return uid
	default:
		return fmt.Sprintf("%.16x", sha256.Sum256([]byte(uid)))
	}
}

// Rename gives a directory that is named after an endpoint the cluster's UID as its name, and returns where it is then.
func Rename(dir string, cluster Cluster) (string, error) {
	if cluster.Identity.UID() == "" || !namedByAccess.MatchString(filepath.Base(dir)) {
		return dir, nil
	}
	release, err := lock(dir)
	if err != nil {
		return "", err
	}
	release() // Windows moves no directory that has an open file.
	named := filepath.Join(filepath.Dir(dir), cluster.folder())
	if err := os.Rename(dir, named); err != nil {
		slog.Info("the data directory keeps its name", "reason", err) // Find goes by the owner, so only the name is lost.
		return dir, nil
	}
	return named, nil
}
