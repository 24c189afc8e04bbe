// Package instance lets commands find the crashfeed run and crashfeed demo processes of the same user.
//
// Each process leaves an entry in the user's state folder, and holds a lock beside it for as long as it holds its port.
// The system frees the lock when the process dies, so an entry is never mistaken for whatever takes the port next.
package instance

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/crashfeed/crashfeed/services/api"
	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/state"
)

// Kind says what an instance's data is.
type Kind string

// The kinds.
const (
	Run    Kind = "run"
	DryRun Kind = "dry run"
	// Demo plays a recording.
	Demo Kind = "demo"
)

// Instance is one running process.
type Instance struct {
	Kind Kind `json:"kind"`
	// Address is the api's host and port.
	Address string `json:"address"`
	// Token is empty unless the process made its own.
	Token string `json:"token,omitempty"`
	// NATSURL is set, with its credential, if the embedded NATS takes connections.
	NATSURL string `json:"natsURL,omitempty"`
	// EmbedsNATS is false for a process that shares a NATS with others.
	EmbedsNATS bool `json:"embedsNATS,omitempty"`
	Partitions int  `json:"partitions,omitempty"`

	Context string `json:"context,omitempty"`
	// Endpoint is the context's [state.Endpoint]. Two kubeconfigs can use one name for different clusters.
	Endpoint   string   `json:"endpoint,omitempty"`
	Server     string   `json:"server,omitempty"`
	Namespaces []string `json:"namespaces,omitempty"`
	DataDir    string   `json:"dataDir,omitempty"`

	// Network is set by Register.
	Network string `json:"network,omitempty"`

	entry string
}

// network names this machine's loopback, on Linux. A home directory that is shared with another machine or with a
// container also holds the entries of processes whose ports are not the ones here.
func network() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Other systems have neither.
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return strings.TrimSpace(string(boot)) + namespace
}

// URL is the api's.
func (i Instance) URL() string { return "http://" + i.Address }

// Link opens the web page, signed in if the instance made a token.
func (i Instance) Link() string {
	if i.Token == "" {
		return i.URL()
	}
	return api.SignInLink(i.Address, i.Token)
}

const entrySuffix = ".json"

func lockOf(entry string) *flock.Flock {
	return flock.New(strings.TrimSuffix(entry, entrySuffix) + ".lock")
}

func folder() (string, error) {
	root, err := state.Root()
	return filepath.Join(root, "running"), err
}

// Register announces this process. It must hold the port from before the call until it has called withdraw.
func Register(self Instance) (withdraw func(), err error) {
	dir, err := folder()
	if err != nil {
		return nil, err
	}
	self.Network = network()
	content, err := json.Marshal(self)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entry := filepath.Join(dir, rand.Text()+entrySuffix)
	lock := lockOf(entry)
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	withdraw = sync.OnceFunc(func() { remove(entry, lock) })
	if err := state.Write(entry, content); err != nil {
		withdraw()
		return nil, err
	}
	return withdraw, nil
}

// remove ignores failures: an entry without its lock counts for nothing, and the next reader removes it.
func remove(entry string, lock *flock.Flock) {
	_ = os.Remove(entry)
	_ = lock.Unlock()
	_ = os.Remove(lock.Path())
}

func alive(entry string) bool {
	lock := lockOf(entry)
	free, err := lock.TryRLock()
	if free {
		remove(entry, lock)
	}
	return !free && err == nil
}

// List returns those that are running, in order of address.
func List() []Instance {
	dir, err := folder()
	if err != nil {
		return nil
	}
	files, _ := os.ReadDir(dir) // Nothing has run yet, or nothing could register.
	var running []Instance
	for _, file := range files {
		i := Instance{entry: filepath.Join(dir, file.Name())}
		if !strings.HasSuffix(i.entry, entrySuffix) || !alive(i.entry) {
			continue
		}
		if content, err := os.ReadFile(i.entry); err == nil && json.Unmarshal(content, &i) == nil && i.Network == network() {
			running = append(running, i)
		}
	}
	slices.SortFunc(running, func(a, b Instance) int { return strings.Compare(a.Address, b.Address) })
	return running
}

// ErrStopped means that an instance has ended.
var ErrStopped = errors.New("it has stopped")

// Dial connects to the instance's api, or to that of the process that replaced it after a restart.
func (i Instance) Dial(ctx context.Context) (net.Conn, error) {
	if !alive(i.entry) {
		running := List()
		next := slices.IndexFunc(running, func(other Instance) bool {
			return other.Kind == i.Kind && other.Token == i.Token && other.DataDir == i.DataDir && other.Endpoint == i.Endpoint
		})
		if next < 0 {
			return nil, fmt.Errorf("%s: %w", i, ErrStopped)
		}
		i = running[next]
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", i.Address)
	// Only a look after connecting proves who answered.
	if err == nil && !alive(i.entry) {
		return nil, errors.Join(fmt.Errorf("%s: %w", i, ErrStopped), conn.Close())
	}
	return conn, err
}

func (i Instance) String() string {
	if i.Kind == Demo {
		return "the demo at " + i.URL()
	}
	return fmt.Sprintf("the %s of %s at %s", i.Kind, i.watches(), i.URL())
}

func (i Instance) watches() string {
	what := i.Server
	if i.Context != "" {
		what = fmt.Sprintf("context %s (%s)", i.Context, i.Server)
	}
	if len(i.Namespaces) > 0 {
		what = strings.Join(i.Namespaces, ", ") + " in " + what
	}
	return what
}
