package objects

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"
)

// yamlConverter turns the pieces of one YAML document into JSON.
type yamlConverter struct {
	out []byte
	// anchors holds, as JSON, the values that earlier pieces named.
	anchors     map[string][]byte
	anchorBytes int
	// steps counts the nodes visited in this piece, since merging empty mappings writes nothing.
	steps int
	// excess is what aliases have added to the whole input beyond maxAliasGrowth.
	excess int
}

var (
	errAliasBomb = errors.New("an object is larger than 4 MiB with its aliases expanded")
	alias        = regexp.MustCompile(`\*([\w-]+)`)
	yamlError    = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
)

func (c *yamlConverter) forgetAnchors() { c.anchors, c.anchorBytes = map[string][]byte{}, 0 }

// toJSON returns bytes that are good until the next call.
func (c *yamlConverter) toJSON(p piece) ([]byte, error) {
	var ok bool
	if c.out, ok = blockToJSON(c.out[:0], p.yaml); ok {
		return c.out, nil
	}
	return c.parse(p)
}

func (c *yamlConverter) parse(p piece) ([]byte, error) {
	// The library holds some 200 bytes for each value. These counts include what is inside strings, and so have twice the room.
	if max(bytes.Count(p.yaml, []byte(",")), bytes.Count(p.yaml, []byte("\n"))) > 2*maxValues {
		return nil, faultAt(p.line, errTooManyValues)
	}
	prelude := c.prelude(p.yaml)
	var root yaml.Node
	if err := yaml.Unmarshal(slices.Concat(prelude, p.yaml), &root); err != nil {
		line, problem := 1, err.Error()
		if m := yamlError.FindStringSubmatch(problem); m != nil {
			line, _ = strconv.Atoi(m[1])
			problem = m[2]
		}
		return nil, faultAt(p.line+max(0, line-1-min(1, len(prelude))), errors.New("not valid YAML, or cut off: "+problem))
	}
	if len(root.Content) == 0 {
		return []byte("{}"), nil
	}
	top := root.Content[0]
	if prelude != nil {
		top.Content = top.Content[1:]
	}
	c.out, c.steps = c.out[:0], 0
	if err := c.write(top, 0); err != nil {
		return nil, faultAt(p.line, err)
	}
	if c.excess += max(0, max(len(c.out), len(prelude), c.steps)-maxAliasGrowth*len(p.yaml)); c.excess > maxObjectBytes {
		return nil, faultAt(p.line, fmt.Errorf("aliases make the items more than %d times as large", maxAliasGrowth))
	}
	return c.out, nil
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

func (c *yamlConverter) step(depth int) error {
	if c.steps++; len(c.out) > maxObjectBytes || c.steps > maxObjectBytes {
		return errAliasBomb
	}
	if depth > maxDepth {
		return errTooDeep
	}
	return nil
}

func (c *yamlConverter) write(node *yaml.Node, depth int) error {
	err := c.step(depth)
	if err != nil {
		return err
	}
	start := len(c.out)
	switch node.Kind {
	case yaml.AliasNode:
		return c.write(node.Alias, depth+1)
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for _, item := range node.Content {
			if err := c.write(item, depth+1); err != nil {
				return err
			}
			c.out = append(c.out, ',')
		}
		c.out = closeWith(c.out, ']')
	case yaml.MappingNode:
		c.out = append(c.out, '{')
		err = c.writeMembers(node, depth)
		c.out = closeWith(c.out, '}')
	default:
		c.out = appendScalar(c.out, node)
	}
	if value := c.out[start:]; node.Anchor != "" && !bytes.Equal(c.anchors[node.Anchor], value) {
		if c.anchorBytes += len(node.Anchor) + len(value) - len(c.anchors[node.Anchor]); c.anchorBytes > 4*maxObjectBytes {
			return errors.New("the document's anchors name more than 16 MiB")
		}
		c.anchors[node.Anchor] = bytes.Clone(value)
	}
	return err
}

// writeMembers writes what a mapping merges in first, so that its own keys win.
func (c *yamlConverter) writeMembers(node *yaml.Node, depth int) error {
	if err := c.step(depth); err != nil {
		return err
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.writeMembers(node.Alias, depth+1)
	case yaml.SequenceNode:
		for _, merged := range slices.Backward(node.Content) {
			if err := c.writeMembers(merged, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Tag == "!!merge" {
			if err := c.writeMembers(pair[1], depth+1); err != nil {
				return err
			}
		}
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Tag != "!!merge" {
			c.out = append(appendString(c.out, []byte(pair[0].Value)), ':')
			if err := c.write(pair[1], depth+1); err != nil {
				return err
			}
			c.out = append(c.out, ',')
		}
	}
	return nil
}

// closeWith ends a JSON array or object whose entries were each written with a comma after them.
func closeWith(out []byte, bracket byte) []byte {
	return append(bytes.TrimSuffix(out, []byte(",")), bracket)
}

// spacedTime is a timestamp as YAML allows it, and as Python's library saves it.
var spacedTime = regexp.MustCompile(`^\d{4}-\d\d-\d\d \d\d:\d\d:[\d.]+(?:Z|[+-]\d\d:\d\d)$`)

const dateLength = len(time.DateOnly)

func appendScalar(out []byte, node *yaml.Node) []byte {
	switch node.ShortTag() {
	case "!!null":
		return append(out, "null"...)
	case "!!bool", "!!int", "!!float":
		var value any
		if node.Decode(&value) == nil {
			if encoded, err := json.Marshal(value); err == nil {
				return append(out, encoded...)
			}
		}
	}
	value := []byte(node.Value)
	if node.Style == 0 && len(value) > dateLength && value[dateLength] == ' ' && spacedTime.Match(value) {
		value[dateLength] = 'T'
	}
	return appendString(out, value)
}

func appendString(out, s []byte) []byte {
	out = append(out, '"')
	for _, c := range s {
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c < ' ':
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}
