// Package jsontree reads JSON into a tree that keeps the order of keys and the digits of numbers,
// and prints it again. encoding/json keeps neither, and a schema's id depends on both.
package jsontree

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

const (
	// MaxDepth is how deeply arrays and objects may nest.
	MaxDepth = 500
	// MaxRecordValues is how many values a record may hold. Each takes 64 bytes.
	MaxRecordValues = 250_000
	// MaxSchemaValues is the same limit for a schema.
	MaxSchemaValues = 120_000
	// maxNumberLength keeps exact arithmetic on numbers quick.
	maxNumberLength = 1100
)

// Kind is one of JSON's six types.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	Bool
	Number
	String
	Array
	Object
)

// String returns the name that JSON Schema has for the kind.
func (k Kind) String() string {
	return [...]string{"null", "boolean", "number", "string", "array", "object"}[k]
}

// Value is a JSON value.
type Value struct {
	Kind  Kind
	Key   string  // The value's key, if it is a member of an object.
	Text  string  // The content of a string, or the literal of any other scalar.
	Items []Value // The items of an array, or the members of an object.
}

// Get returns the member of an object, or nil. It takes linear time.
func (v *Value) Get(key string) *Value {
	if v == nil || v.Kind != Object {
		return nil
	}
	for i := range v.Items {
		if v.Items[i].Key == key {
			return &v.Items[i]
		}
	}
	return nil
}

// Members returns the members of an object by key.
func (v *Value) Members() map[string]*Value {
	members := make(map[string]*Value, len(v.Items))
	for i := range v.Items {
		members[v.Items[i].Key] = &v.Items[i]
	}
	return members
}

// Is reports whether the value exists and is of the kind.
func (v *Value) Is(kind Kind) bool { return v != nil && v.Kind == kind }

// IsIntegerLiteral reports whether the value is a number without a fraction or an exponent.
func (v *Value) IsIntegerLiteral() bool {
	return v.Is(Number) && !strings.ContainsAny(v.Text, ".eE")
}

// Check returns an error that gives the line and column if text is not JSON.
func Check(text []byte) error {
	if json.Valid(text) {
		return nil
	}
	err := json.Unmarshal(text, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := string(text[:min(int(syntax.Offset), len(text))])
		line, column := strings.Count(before, "\n")+1, len(before)-strings.LastIndexByte(before, '\n')-1
		return fmt.Errorf("not JSON: line %d, column %d: %w", line, column, err)
	}
	return fmt.Errorf("not JSON: %w", err)
}

// Parse reads one value. A repeated key keeps its first position and its last value.
func Parse(text string, maxValues int) (*Value, error) {
	if err := Check([]byte(text)); err != nil {
		return nil, err
	}
	p := parser{rest: strings.ToValidUTF8(text, "\uFFFD")}
	if err := p.measure(maxValues); err != nil {
		return nil, err
	}
	value, err := p.value()
	return &value, err
}

// measure checks the limits before anything is built, and counts the items of each array and object.
func (p *parser) measure(maxValues int) error {
	var open []int // Indexes into sizes.
	values, inString := 1, false
	for i := 0; i < len(p.rest); i++ {
		switch c := p.rest[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[' || c == '{':
			open = append(open, len(p.sizes))
			p.sizes = append(p.sizes, 1)
			values++
		case c == ',':
			p.sizes[open[len(open)-1]]++
			values++
		case c == ']' || c == '}':
			open = open[:len(open)-1]
		}
		if len(open) > MaxDepth {
			return fmt.Errorf("the JSON is nested more than %d levels deep", MaxDepth)
		}
		if values > maxValues {
			return fmt.Errorf("the JSON has more than %d values", maxValues)
		}
	}
	return nil
}

// parser walks text that is known to be valid JSON.
type parser struct {
	rest  string
	sizes []int // The item count of each array and object that is still to come. An empty one counts as 1.
}

// peek skips white space and separators, and returns the first byte of the next token.
func (p *parser) peek() byte {
	for {
		switch p.rest[0] {
		case ' ', '\t', '\r', '\n', ',', ':':
			p.rest = p.rest[1:]
		default:
			return p.rest[0]
		}
	}
}

func (p *parser) value() (Value, error) {
	kind := Number
	switch p.peek() {
	case '{':
		return p.container(Object)
	case '[':
		return p.container(Array)
	case '"':
		return Value{Kind: String, Text: p.quoted()}, nil
	case 'n':
		kind = Null
	case 't', 'f':
		kind = Bool
	}
	end := strings.IndexAny(p.rest, " \t\r\n,]}")
	if end < 0 {
		end = len(p.rest)
	}
	literal := p.rest[:end]
	p.rest = p.rest[end:]
	if end > maxNumberLength {
		return Value{}, fmt.Errorf("a number has more than %d digits", maxNumberLength)
	}
	return Value{Kind: kind, Text: literal}, nil
}

func (p *parser) container(kind Kind) (Value, error) {
	p.rest = p.rest[1:]
	container := Value{Kind: kind, Items: make([]Value, 0, p.sizes[0])}
	p.sizes = p.sizes[1:]
	for p.peek() != ']' && p.peek() != '}' {
		key := ""
		if kind == Object {
			key = p.quoted()
		}
		item, err := p.value()
		if err != nil {
			return Value{}, err
		}
		item.Key = key
		container.Items = append(container.Items, item)
	}
	p.rest = p.rest[1:]
	if kind == Object && len(container.Items) > 1 {
		container.Items = mergeRepeatedKeys(container.Items)
	}
	return container, nil
}

func mergeRepeatedKeys(members []Value) []Value {
	positions := map[string]int{}
	merged := members[:0]
	for _, member := range members {
		if position, repeated := positions[member.Key]; repeated {
			merged[position] = member
			continue
		}
		positions[member.Key] = len(merged)
		merged = append(merged, member)
	}
	return merged
}

func (p *parser) quoted() string {
	end, escaped := 1, false
	for ; p.rest[end] != '"'; end++ {
		if p.rest[end] == '\\' {
			end++
			escaped = true
		}
	}
	literal := p.rest[:end+1]
	p.rest = p.rest[end+1:]
	if !escaped {
		return literal[1:end]
	}
	var text string
	_ = json.Unmarshal([]byte(literal), &text) // Check has accepted it.
	return text
}
