// Package avro parses, prints and compares Avro schemas as a schema registry does, and converts
// records between Avro's binary encoding and JSON. A Schema is safe for concurrent use.
//
// twmb/avro reads and writes the values of primitive, fixed and logical types. This package reads
// records, arrays, maps and unions itself, because the library does not limit its memory: it takes 86
// MB for an array of 250 KB of small records, and 49 MB for one byte under a schema of 2 KB. Schemas
// are parsed and compared here too. The library drops the order of properties, on which a schema's id
// depends, refuses defaults and changes of decimals that a registry must accept, and takes exponential
// time to check a default in nested unions.
package avro

import (
	"fmt"
	"strings"

	"github.com/twmb/avro"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

// Schema is a parsed Avro schema with the named types of its references.
type Schema struct {
	root *typeNode
	text string
}

// name is the name of a record, enum or fixed type. For an unnamed type, namespace is empty and local is its kind.
type name struct{ namespace, local string }

// qualify resolves a name as it is written inside a namespace.
func qualify(written, namespace string) name {
	if dot := strings.LastIndexByte(written, '.'); dot >= 0 {
		return name{written[:dot], written[dot+1:]}
	}
	return name{namespace, written}
}

func (n name) String() string {
	if n.namespace == "" {
		return n.local
	}
	return n.namespace + "." + n.local
}

// typeNode is one type. Named types are shared, so nodes can form cycles.
type typeNode struct {
	kind       string // A primitive's name, or record, enum, fixed, array, map or union.
	name       name
	aliases    []name
	doc        *jsontree.Value
	properties []jsontree.Value
	referenced bool // It is defined in another schema.

	isError     bool // The record is declared as "error".
	fields      []*field
	symbols     []string
	enumDefault *jsontree.Value
	size        int
	element     *typeNode // An array's items, or a map's values.
	branches    []*typeNode
	positions   map[string]int           // The index of each field, symbol or branch, by name.
	printedAs   [jsontree.Object + 1]int // How many branches of a union print as each kind of JSON.

	scalar // Zero unless it is a primitive or fixed type.
}

type field struct {
	name         string
	node         *typeNode
	doc          *jsontree.Value
	defaultValue *jsontree.Value
	order        string
	aliases      []string
	properties   []jsontree.Value
}

func (n *typeNode) isNamed() bool { return n.kind == "record" || n.kind == "enum" || n.kind == "fixed" }

// String describes the type for a message.
func (n *typeNode) String() string {
	switch {
	case n.isNamed():
		return n.kind + " " + n.name.String()
	case n.kind == "union":
		var names []string
		for _, branch := range n.branches[:min(len(n.branches), 20)] {
			names = append(names, branch.name.String())
		}
		return "union [" + jsontree.Shorten(strings.Join(names, ", ")) + "]"
	}
	return n.kind
}

// Parse parses a schema, which may use the named types that its references define.
// With strict set, it also checks the spelling of names and the types of defaults.
func Parse(text string, references []string, strict bool) (*Schema, error) {
	p := parser{named: map[name]*typeNode{}, primitives: map[string]*typeNode{}, codecs: map[string]*avro.Schema{}}
	for i, reference := range references {
		if _, err := p.document(reference); err != nil {
			return nil, fmt.Errorf("reference %d: %w", i+1, err)
		}
		for _, definition := range p.definitions {
			definition.referenced = true
		}
	}
	p.strict = strict
	root, err := p.document(text)
	if err != nil {
		return nil, err
	}
	s := &Schema{root: root}
	s.text, err = (&printer{}).format(root)
	return s, err
}

// Text returns the text that the registry stores.
func (s *Schema) Text() string { return s.text }

// Name returns the full name of the schema's type, if it is a named one.
func (s *Schema) Name() string {
	if !s.root.isNamed() {
		return ""
	}
	return s.root.name.String()
}

// Key returns the text with properties and aliases sorted. A look-up ignores their order.
func (s *Schema) Key() string {
	text, _ := (&printer{sorted: true}).format(s.root) // This cannot fail, because Parse has printed Text, which is nested as deeply.
	return text
}

// Normalized returns Key with one spelling for each default.
func (s *Schema) Normalized() string {
	text, _ := (&printer{sorted: true, normalizeDefaults: true}).format(s.root) // As in Key.
	return text
}

// Formatted returns the text with the referenced types written out if format is "resolved", and Text otherwise.
func (s *Schema) Formatted(format string) (string, error) {
	if format != "resolved" {
		return s.text, nil
	}
	return (&printer{resolved: true}).format(s.root)
}
