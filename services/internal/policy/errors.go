package policy

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

// keyError is a check's complaint about a key below the value that it checked.
type keyError struct {
	path string
	error
}

// errAt blames a key, given as a path such as "url", "match.causes.2" or "causes[2]".
func errAt(path, format string, args ...any) error {
	return &keyError{path, fmt.Errorf(format, args...)}
}

// lineError is a complaint whose place in the file is known.
type lineError struct {
	line int
	path string
	error
}

// locate places an error at the node that it is about, or at the nearest one above a key that is missing.
func locate(node *yaml.Node, path string, err error) error {
	if err == nil {
		return nil
	}
	line := node.Line
	if blamed, ok := errors.AsType[*keyError](err); ok {
		for step := range strings.FieldsFuncSeq(blamed.path, func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
			if i, err := strconv.Atoi(step); err == nil {
				path = indexed(path, i)
			} else {
				path = keyed(path, step)
			}
			node, line = descend(node, step, line)
		}
	}
	return &lineError{line, path, err}
}

func descend(node *yaml.Node, step string, line int) (*yaml.Node, int) {
	for i, child := range node.Content {
		switch {
		case node.Kind == yaml.SequenceNode && strconv.Itoa(i) == step:
			return child, child.Line
		case node.Kind == yaml.MappingNode && i%2 == 0 && child.Value == step:
			return node.Content[i+1], child.Line
		}
	}
	return &yaml.Node{}, line
}

func indexed(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

func keyed(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

func nearest(word string, valid []string) string { return text.Nearest(word, valid) }
