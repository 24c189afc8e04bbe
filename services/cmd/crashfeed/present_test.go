package main

import (
	"os"
	"strings"
	"testing"
)

func TestHelpReadsRightAsAKubectlPlugin(t *testing.T) {
	program := os.Args[0]
	os.Args[0] = "bin/kubectl-crashfeed"
	defer func() { os.Args[0] = program }()
	root := rootCommand()
	var help strings.Builder
	root.SetOut(&help)
	root.SetArgs([]string{"silence", "add", "--help"})
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(help.String(), "kubectl crashfeed silence add [") || strings.Contains(help.String(), "  crashfeed ") {
		t.Errorf("the help does not say kubectl crashfeed throughout:\n%s", &help)
	}
}

func TestEveryCommandIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, cmd := range rootCommand().Commands() {
		if !cmd.Hidden && !strings.Contains(string(manual), "`"+cmd.Name()) {
			t.Errorf("docs/cli.md does not name %s", cmd.Name())
		}
	}
}
