package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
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
		root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
		if err != nil {
			return "", fmt.Errorf("find module %s: %w", module, err)
		}
		dir := filepath.Join(strings.TrimSpace(string(root)), "bin", "e2e", name)
		build := exec.Command("go", "build", "-tags", tags, "-ldflags=-w", "-o", dir+"/", module+"/services/cmd/"+programs)
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build the programs: %w\n%s", err, output)
		}
		return dir, nil
	})
}

// Program is one of crashfeed's programs. Addr is where it serves HTTP, if it does.
type Program struct {
	*Process
	Addr string
}

// Program prepares a program, such as crashfeed-watcher, and does not start it.
func (b Build) Program(t testing.TB, name string, args, env []string) *Program {
	t.Helper()
	dir, err := b()
	Must(t, err)
	addr := FreeAddr(t)
	return &Program{Addr: addr, Process: NewProcess(t, name, filepath.Join(dir, name), args, append([]string{"CRASHFEED_LISTEN=" + addr}, env...))}
}

var httpClient = &http.Client{Timeout: 10 * time.Second}

// Get returns the body of a 200 answer.
func (p *Program) Get(path string) ([]byte, error) {
	response, err := httpClient.Get("http://" + p.Addr + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return body, err
}

// GetJSON decodes a 200 answer.
func GetJSON[T any](p *Program, path string) (answer T, err error) {
	body, err := p.Get(path)
	if err != nil {
		return answer, err
	}
	err = json.Unmarshal(body, &answer)
	return answer, err
}

// AwaitOK waits until a path, such as /readyz, answers 200.
func (p *Program) AwaitOK(path string) {
	p.t.Helper()
	p.Await("to answer "+path, func() error {
		_, err := p.Get(path)
		return err
	})
}

// Metric returns the sum of a metric's series.
func (p *Program) Metric(name string) (float64, error) {
	body, err := p.Get("/metrics")
	if err != nil {
		return 0, err
	}
	sum, found := 0.0, false
	for line := range strings.Lines(string(body)) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		if err != nil {
			return 0, err
		}
		sum, found = sum+value, true
	}
	if !found {
		return 0, fmt.Errorf("no metric %s", name)
	}
	return sum, nil
}

// AwaitMetric waits until a metric has that sum.
func (p *Program) AwaitMetric(name string, want float64) {
	p.t.Helper()
	p.Await("to report "+name, func() error {
		got, err := p.Metric(name)
		if err != nil {
			return err
		}
		return Want(got, want)
	})
}
