package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

const module = "github.com/crashfeed/crashfeed"

// Build is one way of compiling the programs.
type Build func() (dir string, err error)

// The builds. Chaos has the failpoints, and only the four services.
var (
	Release = newBuild("release", "", "...")
	Chaos   = newBuild("chaos", "chaos", "crashfeed-...")
)

// newBuild builds below bin/, where a later run finds the programs that need no new link.
func newBuild(name, tags, programs string) Build {
	return sync.OnceValues(func() (string, error) {
		root, err := checkout()
		if err != nil {
			return "", err
		}
		dir := filepath.Join(root, "bin", "e2e", name)
		return dir, runIn(root, "go", "build", "-tags", tags, "-ldflags=-w", "-o", dir+"/", module+"/services/cmd/"+programs)
	})
}

// BuildOf is the programs as they were at a commit, which must be in the checkout's history.
func BuildOf(commit string) Build {
	return sync.OnceValues(func() (string, error) {
		root, err := checkout()
		if err != nil {
			return "", err
		}
		// The source lies outside the checkout, where no linter reads it, and always in the same place, for the build cache.
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		source := filepath.Join(cache, "crashfeed-tools", "source", commit)
		if err := os.MkdirAll(source, 0o700); err != nil {
			return "", err
		}
		if err := runIn(root, "git", "archive", "--output", source+".tar", commit); err != nil {
			return "", fmt.Errorf("%w(a shallow clone needs git fetch --unshallow)", err)
		}
		if err := runIn(source, "tar", "-xf", source+".tar"); err != nil {
			return "", err
		}
		dir := filepath.Join(root, "bin", "e2e", commit)
		return dir, runIn(source, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", dir+"/", "./services/cmd/...")
	})
}

func checkout() (string, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find module %s: %w", module, err)
	}
	return strings.TrimSpace(string(root)), nil
}

func runIn(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
