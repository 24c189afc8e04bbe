package harness

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var logDirs sync.Map

// LogDir returns the test's directory of logs, which is kept if the test fails.
func LogDir(t testing.TB) string {
	t.Helper()
	dir, _ := logDirs.LoadOrStore(t.Name(), sync.OnceValue(func() string {
		dir := tempDir(t)
		t.Cleanup(func() {
			logDirs.Delete(t.Name())
			if t.Failed() {
				t.Logf("logs are in %s", dir)
				return
			}
			_ = os.RemoveAll(dir)
		})
		return dir
	}))
	return dir.(func() string)()
}

// DataDir returns a new directory that is always removed, after the processes that are started later have ended.
func DataDir(t testing.TB) string {
	t.Helper()
	dir := tempDir(t)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func tempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "crashfeed-"+strings.ReplaceAll(t.Name(), "/", "-")+"-")
	Must(t, err)
	return dir
}

// WriteFile writes a file into a directory of its own and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(DataDir(t), name)
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
