package policy

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestLiveFollowsItsFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "policy.yaml")
		must := func(errs ...error) {
			if err := errors.Join(errs...); err != nil {
				t.Fatal(err)
			}
		}
		write := func(content string) { must(os.WriteFile(path, []byte(content), 0o600)) }
		write("logs: {lines: 1}")
		live, err := Open(path, slog.New(slog.DiscardHandler))
		must(err)
		changed := live.Changed()
		go live.Watch(t.Context())
		time.Sleep(pollEvery / 2)
		after := func(polls int, what string, lines int) {
			time.Sleep(time.Duration(polls) * pollEvery)
			if got := live.Current().Logs.Lines; got != lines {
				t.Fatalf("after %s, lines is %d, want %d", what, got, lines)
			}
		}

		write("logs: {lines: nine}")
		after(3, "a mistake", 1)
		write("")
		after(3, "truncation", 1)
		must(os.Remove(path))
		after(3, "removal", 1)
		write("logs:\n  lines: 2")
		after(1, "half a write", 1)
		select {
		case <-changed:
			t.Fatal("a change was announced")
		default:
		}
		write("logs:\n  lines: 25")
		after(2, "the whole write", 25)
		<-changed

		target, link := filepath.Join(dir, "data"), filepath.Join(dir, "link")
		must(os.WriteFile(target, []byte("logs: {lines: 3}"), 0o600), os.Symlink(target, link), os.Rename(link, path))
		after(2, "a swapped symlink", 3)
	})
}

func TestNoPathIsTheDefaultAndAWrongOneAnError(t *testing.T) {
	if live, err := Open("", nil); err != nil || live.Current().Thresholds != defaultThresholds() {
		t.Errorf("no path gave %v", err)
	}
	if _, err := Load(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a wrong path gave %v", err)
	}
}
