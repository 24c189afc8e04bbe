package policy

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	// maxBytes is also the most that a ConfigMap holds.
	maxBytes = 1 << 20
	// maxMessage keeps a long value from flooding the line that complains of it.
	maxMessage = 400
)

// Load reads and checks a policy file. An empty path gives the default policy.
func Load(path string) (*Policy, error) {
	if path == "" {
		return Default(), nil
	}
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, content)
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("policy file: %w", err)
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("policy file: %w", err)
	}
	return content, nil
}

// Parse checks a policy. Its error is one line, of the form "name:line: key: what is wrong".
func Parse(name string, content []byte) (*Policy, error) {
	p, err := parse(content)
	if err == nil {
		return p, nil
	}
	message := err.Error()
	if placed, ok := errors.AsType[*lineError](err); ok {
		name = fmt.Sprintf("%s:%d", name, placed.line)
		message = strings.TrimPrefix(placed.path+": "+message, ": ")
	} else if m := syntaxError.FindStringSubmatch(message); m != nil {
		name, message = strings.TrimSuffix(name+":"+m[1], ":"), "not valid YAML: "+m[2]+syntaxHint(m[2])
	}
	return nil, fmt.Errorf("%s: %s", name, text.Cut(text.Line(message), maxMessage))
}

var syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

func syntaxHint(problem string) string {
	switch {
	case strings.Contains(problem, "cannot start any token"):
		return " (indent with spaces, not tabs, and quote text that starts with @, % or `)"
	case strings.Contains(problem, "unknown escape"):
		return " (put a pattern in single quotes)"
	case strings.Contains(problem, "unknown anchor"), strings.Contains(problem, "alphabetic or numeric"):
		return " (text that starts with * or & needs quotes)"
	case strings.Contains(problem, "expected ',' or"):
		return " (between brackets or braces, ${VAR} needs quotes)"
	}
	return ""
}

func parse(content []byte) (*Policy, error) {
	if len(content) > maxBytes {
		return nil, errors.New("the file is larger than 1 MiB")
	}
	// Examples copied from a web page come with no-break spaces.
	root, err := onlyDocument(withoutPasted(strings.ReplaceAll(text.Decode(content), "\u00a0", " ")))
	if err != nil {
		return nil, err
	}
	p := Default()
	if root == nil {
		return p, nil
	}
	if err := new(size).add(root, "", 0); err != nil {
		return nil, err
	}
	if err := decode(root, reflect.ValueOf(p).Elem(), ""); err != nil {
		return nil, err
	}
	return p, nil
}

// withoutPasted blanks the prompts above and below the policy, which keeps its line numbers.
func withoutPasted(source string) string {
	lines := strings.Split(source, "\n")
	blank := func(i int) bool {
		if text.Pasted(lines[i]) {
			lines[i] = ""
		}
		line := strings.TrimSpace(lines[i])
		return line == "" || line[0] == '#'
	}
	first, last := 0, len(lines)-1
	for first <= last && blank(first) {
		first++
	}
	for last > first && blank(last) {
		last--
	}
	return strings.Join(lines, "\n")
}

// onlyDocument returns nil if there is none.
func onlyDocument(source string) (*yaml.Node, error) {
	var root *yaml.Node
	documents := yaml.NewDecoder(strings.NewReader(source))
	for {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case document.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, locate(&document, "", errors.New("a second document starts here; a policy is one"))
		default:
			root = document.Content[0]
		}
	}
}
