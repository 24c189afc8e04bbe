package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/cmd/crashfeed/internal/gate"
	"github.com/crashfeed/crashfeed/services/watcher"
)

func TestGatePassesOverAnEmptyManifestOnlyInADirectory(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"a.yaml": "# Switched off.\n---\n", "b.yaml": "apiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate}\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	o := gateOptions{Options: gate.Options{Selection: &gate.Selection{Namespace: "shop"}}, files: []string{dir}}
	if err := o.fillSelection(&cobra.Command{}, nil); err != nil || !slices.Equal(o.Selection.Kinds()["shop"], []string{"Job"}) {
		t.Errorf("got %v, %v", o.Selection.Kinds(), err)
	}
	o.files = append(o.files, filepath.Join(dir, "a.yaml"))
	if err := o.fillSelection(&cobra.Command{}, nil); !errors.Is(err, watcher.ErrEmptyManifest) {
		t.Errorf("got %v", err)
	}
}
