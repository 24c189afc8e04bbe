// Package secretfile reads a secret that may be given in a variable or in a file.
package secretfile

import (
	"fmt"
	"os"
	"strings"
)

// Or returns the value of the variable, or else the trimmed content of the file at path, which the same variable
// with the suffix _FILE names. Its error never holds the secret.
func Or(variable, value, path string) (string, error) {
	if path == "" {
		return value, nil
	}
	if value != "" {
		return "", fmt.Errorf("%s and %[1]s_FILE: set only one", variable)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%s_FILE: %w", variable, err)
	}
	if value = strings.TrimSpace(string(content)); value == "" {
		return "", fmt.Errorf("%s_FILE: %s is empty", variable, path)
	}
	return value, nil
}
