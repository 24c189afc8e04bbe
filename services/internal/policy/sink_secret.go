package policy

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

const (
	hiddenSecret  = "[secret]"
	maxSecretFile = 64 << 10
)

// secretReference matches ${VAR}, ${file:PATH} and $$, which stands for one dollar sign.
var secretReference = regexp.MustCompile(`\$\$|\$\{([A-Za-z_][A-Za-z0-9_]*|file:[^}]+)\}`)

// Secret is text that may hold ${VAR} and ${file:PATH}. Every service loads the policy but a secret is given only
// to the stage that uses it, so loading resolves nothing. No formatting or encoding shows it.
type Secret struct {
	// A pointer, because fmt prints an unexported field without asking its Format method.
	source *string
}

// NewSecret returns the Secret that a policy file would write as source.
func NewSecret(source string) Secret {
	if source == "" {
		return Secret{}
	}
	return Secret{source: &source}
}

// IsZero reports whether the secret is unset.
func (s Secret) IsZero() bool { return s.source == nil }

// Equal reports whether both were written alike.
func (s Secret) Equal(other Secret) bool { return s.text() == other.text() }

func (s Secret) text() string {
	if s.source == nil {
		return ""
	}
	return *s.source
}

// Format hides the secret from every verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hiddenSecret) }

// MarshalText hides the secret from JSON, YAML and slog.
func (Secret) MarshalText() ([]byte, error) { return []byte(hiddenSecret), nil }

// UnmarshalText checks the references and keeps them unresolved.
func (s *Secret) UnmarshalText(b []byte) error {
	if strings.Contains(secretReference.ReplaceAllString(string(b), ""), "${") {
		return errors.New("a reference must be ${VAR} or ${file:PATH}; write $$ for a dollar sign")
	}
	*s = NewSecret(string(b))
	return nil
}

// Resolve reads the variables and files that the secret refers to. An unset secret is empty.
func (s Secret) Resolve() (string, error) {
	var failure error
	value := secretReference.ReplaceAllStringFunc(s.text(), func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		part, err := lookUpSecret(reference[len("${") : len(reference)-len("}")])
		if failure == nil {
			failure = err
		}
		return part
	})
	if failure != nil {
		return "", failure
	}
	return value, nil
}

// files lists the paths that the secret refers to.
func (s Secret) files() []string {
	var paths []string
	for _, reference := range secretReference.FindAllStringSubmatch(s.text(), -1) {
		if path, isFile := strings.CutPrefix(reference[1], "file:"); isFile {
			paths = append(paths, path)
		}
	}
	return paths
}

// IsLiteral reports whether the secret is written out in the policy, and so is the same wherever that is read.
func (s Secret) IsLiteral() bool {
	_, literal := s.literal()
	return literal
}

// literal returns the value of a secret that refers to nothing.
func (s Secret) literal() (string, bool) {
	return s.text(), !s.IsZero() && !secretReference.MatchString(s.text())
}

// lookUpSecret trims the value, since a Kubernetes Secret made with echo ends in a newline.
func lookUpSecret(name string) (string, error) {
	path, isFile := strings.CutPrefix(name, "file:")
	if !isFile {
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" {
			return "", fmt.Errorf("variable %s is not set", name)
		}
		return value, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	b, err := io.ReadAll(io.LimitReader(f, maxSecretFile+1))
	value := strings.TrimSpace(string(b))
	switch {
	case err != nil:
		return "", err
	case len(b) > maxSecretFile:
		return "", fmt.Errorf("file %s is over %d KiB", path, maxSecretFile>>10)
	case value == "":
		return "", fmt.Errorf("file %s is empty", path)
	}
	return value, nil
}
