//go:build installed

package installed

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// patience allows for image pulls and slow nodes.
const patience = 6 * time.Minute

// tool is a program with its leading arguments. It runs in the root of the repository.
type tool struct {
	t         *testing.T
	argv, env []string
	input     string
}

func (c tool) with(args ...string) tool {
	c.argv = slices.Concat(c.argv, args)
	return c
}

func (c tool) reading(input string) tool {
	c.input = input
	return c
}

// try returns the standard output. An error includes the standard error.
func (c tool) try(args ...string) (string, error) {
	argv := slices.Concat(c.argv, args)
	cmd := exec.Command(argv[0], argv[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = "../../..", append(os.Environ(), c.env...), strings.NewReader(c.input), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (c tool) must(args ...string) string {
	c.t.Helper()
	out, err := c.try(args...)
	if err != nil {
		c.t.Fatalf("%v\n%s", err, out)
	}
	return out
}

// show logs the outcome, whatever it is.
func (c tool) show(args ...string) {
	c.t.Helper()
	out, err := c.try(args...)
	if err != nil {
		out += "\n" + err.Error()
	}
	c.t.Log(out)
}

func await(t *testing.T, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Second) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

func step(t *testing.T, what string) {
	t.Helper()
	t.Log(time.Now().Format(time.TimeOnly), what)
}

func uniqueName() string { return "crashfeed-test-" + strings.ToLower(rand.Text()[:5]) }
