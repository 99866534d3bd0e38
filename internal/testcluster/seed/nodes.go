package seed

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// reader extracts values from parsed YAML nodes. It keeps the first error, and returns zero
// values from then on.
type reader struct {
	err error
	// budgetBytes is how much may still be read. An alias counts each time that it is used.
	budgetBytes int
}

func (r *reader) fail(at *yaml.Node, format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("line %d: %s", at.Line, fmt.Sprintf(format, args...))
	}
}

// resolve returns a node, or its target if it is an alias. It returns nil for a null, and after an error.
func (r *reader) resolve(node *yaml.Node) *yaml.Node {
	const nodeBytes = 16
	if node == nil || r.err != nil {
		return nil
	}
	target := node
	if node.Kind == yaml.AliasNode {
		target = node.Alias
	}
	r.budgetBytes -= nodeBytes + len(target.Value)
	if r.budgetBytes < 0 {
		r.fail(node, "with its aliases written out, the file is over %d times as large", maxExpansion)
		return nil
	}
	if target.Kind == yaml.ScalarNode && target.ShortTag() == nullTag {
		return nil
	}
	return target
}

func (r *reader) list(node *yaml.Node, what string) []*yaml.Node {
	node = r.resolve(node)
	if node == nil {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		r.fail(node, "%s must be a list, with a dash before each", what)
		return nil
	}
	return node.Content
}

// entry is one pair of a map.
type entry struct {
	name      string
	at, value *yaml.Node
}

// entries returns a map's pairs in order, and then those that it merges in with <<.
func (r *reader) entries(node *yaml.Node, what string, depth int) []entry {
	node = r.resolve(node)
	if node == nil {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		r.fail(node, "%s must be a map of NAME: VALUE, with a space after each colon", what)
		return nil
	}
	if depth > maxDepth {
		r.fail(node, "%s is nested more than %d deep", what, maxDepth)
	}
	var own, merged []entry
	seen := make(map[string]bool)
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].ShortTag() == mergeTag {
			sources := pair[1:]
			if pair[1].Kind == yaml.SequenceNode {
				sources = pair[1].Content
			}
			for _, source := range sources {
				merged = append(merged, r.entries(source, what, depth+1)...)
			}
			continue
		}
		name := pair[0].Value // A name such as null is text like any other.
		if pair[0].ShortTag() != nullTag {
			name = r.text(pair[0], "a name")
		}
		if seen[name] {
			r.fail(pair[0], "%s has %s twice", what, quote(name))
		}
		own, seen[name] = append(own, entry{name, pair[0], pair[1]}), true
	}
	for _, e := range merged {
		if !seen[e.name] {
			own, seen[e.name] = append(own, e), true
		}
	}
	return own
}

// fields returns the values of a map that may have only the given names.
func (r *reader) fields(node *yaml.Node, what string, names ...string) map[string]*yaml.Node {
	values := make(map[string]*yaml.Node)
	for _, e := range r.entries(node, what, 0) {
		if !slices.Contains(names, e.name) {
			r.fail(e.at, "%s has no field %s: use %s", what, quote(e.name), strings.Join(names, ", "))
		}
		values[e.name] = e.value
	}
	return values
}

// text returns a scalar as it was typed, so that "007" does not become a number, nor "no" a boolean.
func (r *reader) text(node *yaml.Node, what string) string {
	node = r.resolve(node)
	if node == nil {
		return ""
	}
	if node.Kind != yaml.ScalarNode {
		r.fail(node, "%s must be text, not a list or a map", what)
	}
	return node.Value
}

// integer returns fallback for a missing field.
func (r *reader) integer(node *yaml.Node, what string, least, most, fallback int64) int64 {
	if r.resolve(node) == nil {
		return fallback
	}
	text := r.text(node, what)
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil || number < least || number > most {
		r.fail(node, "%s is %s, but must be a whole number from %d to %d", what, quote(text), least, most)
		return fallback
	}
	return number
}

// payload returns the bytes of a key, a value or a header: nil for null, text as
// it was typed, and a list or a map as JSON.
func (r *reader) payload(node *yaml.Node, what string) []byte {
	switch opened := r.resolve(node); {
	case opened == nil:
		return nil
	case opened.Kind != yaml.ScalarNode:
		var encoded bytes.Buffer
		r.writeJSON(&encoded, opened, what, 0)
		return encoded.Bytes()
	case opened.ShortTag() == binaryTag:
		return r.base64(opened, what)
	case !strings.HasPrefix(opened.ShortTag(), "!!"):
		r.fail(opened, "%s begins with %s, which YAML takes for a tag: put it in quotes", what, quote(opened.Tag))
		return nil
	default:
		return append([]byte{}, opened.Value...)
	}
}

func (r *reader) base64(node *yaml.Node, what string) []byte {
	if r.resolve(node) == nil {
		return nil
	}
	text := strings.TrimRight(strings.Join(strings.Fields(r.text(node, what)), ""), "=")
	decoded, err := base64.RawStdEncoding.AppendDecode([]byte{}, []byte(text))
	if err != nil {
		r.fail(node, "%s is not base64", what)
	}
	return decoded
}

// writeJSON keeps the order of a map, and the digits of a number.
func (r *reader) writeJSON(out *bytes.Buffer, node *yaml.Node, what string, depth int) {
	if depth > maxDepth {
		r.fail(node, "%s is nested more than %d deep", what, maxDepth)
	}
	switch node := r.resolve(node); {
	case node == nil:
		out.WriteString("null")
	case node.Kind == yaml.SequenceNode:
		out.WriteByte('[')
		for i, item := range node.Content {
			if i > 0 {
				out.WriteByte(',')
			}
			r.writeJSON(out, item, what, depth+1)
		}
		out.WriteByte(']')
	case node.Kind == yaml.MappingNode:
		out.WriteByte('{')
		for i, e := range r.entries(node, what, depth) {
			if i > 0 {
				out.WriteByte(',')
			}
			if node.Style == yaml.FlowStyle && e.at.Style == 0 && e.value.Value == "" && e.value.ShortTag() == nullTag && strings.Contains(e.name, ":") {
				r.fail(e.at, "%s has the name %s and no value: put a space after the colon", what, quote(e.name))
			}
			writeString(out, e.name)
			out.WriteByte(':')
			r.writeJSON(out, e.value, what, depth+1)
		}
		out.WriteByte('}')
	case node.ShortTag() == boolTag:
		out.WriteString(strings.ToLower(node.Value))
	case (node.ShortTag() == intTag || node.ShortTag() == floatTag) && json.Valid([]byte(node.Value)):
		out.WriteString(node.Value)
	default:
		writeString(out, node.Value)
	}
}

func writeString(out *bytes.Buffer, text string) {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Every string can be encoded.
	out.Truncate(out.Len() - len("\n"))
}

// quote makes a user's text safe and short enough for one line of an error.
func quote(text string) string { return fmt.Sprintf("%.100q", text) }
