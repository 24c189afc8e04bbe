package objects

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"
)

// yamlConverter turns the pieces of one YAML document into JSON, once it has seen that they are within the limits.
type yamlConverter struct {
	// anchors holds, as JSON, the values that earlier pieces named.
	anchors     map[string][]byte
	anchorBytes int
	// expanded is the size of this piece with its aliases expanded, and named holds its nodes that have an anchor.
	expanded int
	named    []*yaml.Node
	// excess is what aliases have added to the whole input beyond maxAliasGrowth.
	excess int
}

var (
	alias     = regexp.MustCompile(`\*([\w-]+)`)
	tabIndent = regexp.MustCompile(`(?m)^ *\t`)
	yamlError = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s*)?(?:line (\d+): )?(.*)`)
)

func (c *yamlConverter) toJSON(p piece) ([]byte, error) {
	// The library holds some 200 bytes for each value. These counts include what is inside strings, and so have twice the room.
	if max(bytes.Count(p.yaml, []byte(",")), countLines(p.yaml)) > 2*maxValues {
		return nil, faultAt(p.line, errTooManyValues)
	}
	prelude := c.prelude(p.yaml)
	converted, err := c.convert(slices.Concat(prelude, p.yaml), prelude != nil)
	if c.excess += max(0, c.expanded-maxAliasGrowth*len(p.yaml)); err == nil && c.excess > maxObjectBytes {
		err = fmt.Errorf("aliases make the items more than %d times as large", maxAliasGrowth)
	}
	if err == nil {
		return converted, nil
	}
	if m := yamlError.FindStringSubmatch(err.Error()); m != nil {
		line, _ := strconv.Atoi(m[1])
		problem := "not valid YAML, or cut off: " + m[2]
		if strings.Contains(m[2], "cannot start any token") && tabIndent.Match(p.yaml) {
			problem += " (indent with spaces, not tabs)"
		}
		return nil, faultAt(p.line+max(0, line-1-countLines(prelude)), errors.New(problem))
	}
	return nil, faultAt(p.line, err)
}

func (c *yamlConverter) convert(source []byte, hasPrelude bool) ([]byte, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(source, &root); err != nil || len(root.Content) == 0 {
		return []byte("{}"), err
	}
	c.expanded, c.named = 0, nil
	if err := c.measure(root.Content[0], 0, false); err != nil {
		return nil, err
	}
	for _, node := range c.named {
		value, err := nodeToJSON(node, false)
		if err != nil {
			return nil, err
		}
		if c.anchorBytes += len(value) - len(c.anchors[node.Anchor]); c.anchorBytes > maxAnchorBytes {
			return nil, errors.New("the document's anchors name more than 16 MiB")
		}
		c.anchors[node.Anchor] = value
	}
	return nodeToJSON(&root, hasPrelude)
}

func nodeToJSON(node *yaml.Node, hasPrelude bool) ([]byte, error) {
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, err
	}
	if items, ok := value.([]any); ok && hasPrelude {
		value = items[1:]
	}
	return json.Marshal(value, lenient, json.Deterministic(true))
}

// prelude is an extra item that names again the values that an item takes from earlier ones.
func (c *yamlConverter) prelude(item []byte) []byte {
	if len(c.anchors) == 0 || !bytes.HasPrefix(item, []byte("-")) {
		return nil
	}
	prelude, named := []byte("- ["), map[string]bool{}
	for _, m := range alias.FindAllSubmatch(item, -1) {
		if name := string(m[1]); c.anchors[name] != nil && !named[name] {
			prelude, named[name] = fmt.Appendf(prelude, "&%s %s, ", name, c.anchors[name]), true
		}
	}
	return append(prelude, "]\n"...)
}

// measure adds up what decoding a node would cost.
func (c *yamlConverter) measure(node *yaml.Node, depth int, aliased bool) error {
	switch c.expanded += len(node.Value) + len(`"",`); {
	case c.expanded > maxObjectBytes:
		return errors.New("an object is larger than 4 MiB with its aliases expanded")
	case depth > maxDepth:
		return errTooDeep
	case node.Kind == yaml.MappingNode && len(node.Content) > 2*maxYAMLKeys:
		return fmt.Errorf("a YAML mapping has more than %d keys", maxYAMLKeys)
	case node.Kind == yaml.AliasNode:
		return c.measure(node.Alias, depth+1, true)
	case node.Anchor != "" && !aliased:
		c.named = append(c.named, node)
	}
	for _, child := range node.Content {
		if err := c.measure(child, depth+1, aliased); err != nil {
			return err
		}
	}
	return nil
}
