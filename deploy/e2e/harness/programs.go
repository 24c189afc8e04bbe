package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/crashfeed/crashfeed/pkg/client"
)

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

// Token is the write token of an Install's api.
const Token = "write-token-of-the-tests"

// Client returns a client of the program's api that may write.
func (p *Program) Client() *client.Client {
	p.t.Helper()
	c, err := client.New("http://"+p.Addr, client.Options{Token: Token})
	Must(p.t, err)
	return c
}

// Get returns the body of a 200 answer to a request with the Token.
func (p *Program) Get(path string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, "http://"+p.Addr+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+Token)
	response, err := httpClient.Do(request)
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
