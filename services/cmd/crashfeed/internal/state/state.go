// Package state keeps small private files in the user's state folder.
package state

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Root is crashfeed's folder in the user's state folder. It may not exist yet.
func Root() (string, error) {
	base, err := os.Getenv("XDG_STATE_HOME"), error(nil)
	switch {
	case base != "":
	case runtime.GOOS == "linux":
		base, err = os.UserHomeDir()
		base = filepath.Join(base, ".local", "state")
	default:
		base, err = os.UserConfigDir()
	}
	if err != nil {
		return "", err
	}
	return filepath.Join(base, "crashfeed"), nil
}

// Write replaces a file in one step, with one that only the user can read.
func Write(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Token returns the secret in a file, and makes one if there is none.
func Token(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read the token: %w", err)
	}
	if token := strings.TrimSpace(string(content)); token != "" {
		// A copy of the directory may have lost the mode.
		if info, err := os.Stat(path); err == nil && info.Mode().Perm() != 0o600 {
			if err := os.Chmod(path, 0o600); err != nil {
				return "", fmt.Errorf("keep the token from other users: %w", err)
			}
		}
		return token, nil
	}
	token := rand.Text()
	if err := Write(path, []byte(token+"\n")); err != nil {
		return "", fmt.Errorf("save a token: %w", err)
	}
	return token, nil
}
