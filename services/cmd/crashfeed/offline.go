package main

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/services/internal/policy"
)

const stdinName = "standard input"

// policyFlag adds --config, and returns a function that gives the file's path: the flag's, or else the variable's.
func policyFlag(cmd *cobra.Command) func() string {
	path := cmd.Flags().String("config", "", "policy file (default $CRASHFEED_CONFIG)")
	return func() string { return cmp.Or(*path, os.Getenv("CRASHFEED_CONFIG")) }
}

func loadPolicy(path string) (*policy.Policy, error) {
	if path == "" {
		return policy.Default(), nil
	}
	return policy.Load(path)
}

func clusterName() string { return cmp.Or(os.Getenv("CRASHFEED_CLUSTER"), "default") }

// openInput opens a file, or for "-" standard input, and returns the name for messages.
func openInput(cmd *cobra.Command, path string) (io.ReadCloser, string, error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), stdinName, nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, "", fmt.Errorf("%s is a directory, not a recording", path)
	}
	file, err := os.Open(path)
	return file, path, err
}
