package seed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The tags that tell the kinds of scalar apart.
const (
	nullTag   = "!!null"
	boolTag   = "!!bool"
	intTag    = "!!int"
	floatTag  = "!!float"
	stringTag = "!!str"
	binaryTag = "!!binary"
	mergeTag  = "!!merge"
)

// documents returns the top node of each document of a file.
func documents(data []byte) ([]*yaml.Node, error) {
	if err := checkEncoding(data); err != nil {
		return nil, err
	}
	// YAML would read most JSON, but not the surrogate pairs that Python writes.
	if json.Valid(data) {
		r := jsonReader{decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
		r.decoder.UseNumber()
		top, err := r.node()
		return []*yaml.Node{top}, err
	}
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, syntaxError(err)
		}
		roots = append(roots, document.Content...)
	}
}

// checkEncoding refuses text that is not UTF-8, which the JSON decoder would change in silence.
func checkEncoding(data []byte) error {
	for index, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return fmt.Errorf("line %d: this is not UTF-8: save the file as UTF-8", index+1)
		}
	}
	return nil
}

// syntaxError rewords an error of the YAML parser. The parser often names the line where the
// enclosing list or map begins, and sometimes no line, so the mistake may be further down.
func syntaxError(err error) error {
	place, problem := "line 1", strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(problem, "line ") {
		place, problem, _ = strings.Cut(problem, ": ")
	}
	return fmt.Errorf("%s or after: this is not YAML or JSON: %.200s (look for wrong indentation, a tab or a no-break space)", place, problem)
}

// jsonReader converts valid JSON to YAML nodes, with line numbers.
type jsonReader struct {
	decoder *json.Decoder
	data    []byte
	// line is the line number of the byte at offset.
	line   int
	offset int64
}

func (r *jsonReader) node() (*yaml.Node, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, err
	}
	end := r.decoder.InputOffset()
	r.line, r.offset = r.line+bytes.Count(r.data[r.offset:end], []byte("\n")), end
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case nil:
		node.Tag = nullTag
	case bool:
		node.Tag, node.Value = boolTag, fmt.Sprint(token)
	case json.Number:
		node.Tag, node.Value = floatTag, token.String()
	case string:
		node.Tag, node.Value = stringTag, token
	case json.Delim:
		node.Kind = yaml.MappingNode
		if token == '[' {
			node.Kind = yaml.SequenceNode
		}
		for r.decoder.More() {
			child, err := r.node()
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = r.decoder.Token()
	}
	return node, err
}
