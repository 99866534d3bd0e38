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

// maxSearchedBytes is the largest file that is parsed again and again to find a bad line.
const maxSearchedBytes = 1 << 20

// documents returns the top node of each document of a file.
func documents(data []byte) ([]*yaml.Node, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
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
	var tops []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return tops, nil
		} else if err != nil {
			return nil, syntaxError(data, err)
		}
		tops = append(tops, document.Content...)
	}
}

// checkEncoding finds the line that the parser would not name. The parser itself
// takes UTF-16, given a byte order mark.
func checkEncoding(data []byte) error {
	if bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff}) {
		return nil
	}
	number := 0
	for line := range bytes.Lines(data) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return fmt.Errorf("line %d: this is not UTF-8: save the file as UTF-8", number)
		}
	}
	return nil
}

// syntaxError names the line at fault. The parser mostly names the one where the
// enclosing list or map began, and sometimes none.
func syntaxError(data []byte, err error) error {
	var syntax *json.SyntaxError
	if start := bytes.TrimSpace(data); (bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("//"))) && errors.As(json.Unmarshal(data, new(any)), &syntax) {
		return fmt.Errorf("line %d: this is not JSON: %w", 1+bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n")), syntax)
	}
	problem, line := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if _, scanErr := fmt.Sscanf(problem, "line %d:", &line); scanErr == nil {
		_, problem, _ = strings.Cut(problem, ": ")
	}
	if len(data) > maxSearchedBytes {
		return fmt.Errorf("line %d or after: this is not YAML: %.200s", line, problem)
	}
	// The fault is in the first line with which the file has that same problem.
	var ends []int
	end := 0
	for line := range bytes.Lines(data) {
		end += len(line)
		ends = append(ends, end)
	}
	low, high := 0, len(ends)-1
	for low < high {
		if middle := (low + high) / 2; firstError(data[:ends[middle]]) == err.Error() {
			high = middle
		} else {
			low = middle + 1
		}
	}
	if low > 0 && bytes.HasPrefix(bytes.TrimLeft(data[ends[low-1]:], " "), []byte("\t")) {
		problem = "indent with spaces, not tabs"
	}
	if at := bytes.LastIndex(data[:ends[low]], []byte(":\u00a0")); at >= 0 && bytes.Count(data[at:ends[low]], []byte("\n")) <= 2 {
		low, problem = bytes.Count(data[:at], []byte("\n")), "a no-break space follows the colon: type a plain one"
	}
	return fmt.Errorf("line %d: this is not YAML: %.200s", low+1, problem)
}

func firstError(data []byte) string {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		if err := decoder.Decode(new(yaml.Node)); err != nil {
			return err.Error()
		}
	}
}

// jsonReader gives valid JSON the shape of parsed YAML, lines included.
type jsonReader struct {
	decoder *json.Decoder
	data    []byte
	// line is the one that the byte at offset is on.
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
		if node.Kind = yaml.MappingNode; token == '[' {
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
