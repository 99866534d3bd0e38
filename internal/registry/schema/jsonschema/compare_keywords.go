package jsonschema

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

// compareKeywords compares two shapes that are not combinations.
func (c *comparison) compareKeywords(reader, writer *shape) []*problem {
	if reader.kind != writer.kind && (reader.kind != "number" || writer.kind != "integer") {
		return typeChanged(reader, writer)
	}
	r, w := reader.node, writer.node
	switch reader.kind {
	case "enum":
		return c.compareValues(r, r.enum, w.enum)
	case "const":
		return c.compareValues(r, r.constant, w.constant)
	case "not":
		if c.compareNodes(w.not, r.not) != nil {
			return report(r, "NOT_TYPE_EXTENDED", `the reader's "not" excludes more than the writer's`)
		}
	case "number", "integer":
		return compareLimits(r, w, jsontree.Number)
	case "string":
		problems := compareLimits(r, w, jsontree.String)
		if r.pattern != nil && (w.pattern == nil || w.pattern.text != r.pattern.text) {
			problems = merge(problems, report(r, "PATTERN_CHANGED", "the reader has the pattern %.100s, and the writer does not", r.pattern.text))
		}
		return problems
	case "array":
		return merge(compareLimits(r, w, jsontree.Array), c.compareArrays(r, w))
	case "object":
		problems := merge(compareLimits(r, w, jsontree.Object), c.compareProperties(r, w))
		return merge(merge(problems, c.compareRequired(r, w)), c.compareDependencies(r, w))
	}
	return nil
}

func (c *comparison) compareValues(at *subschema, read, written map[string]*jsontree.Value) []*problem {
	first := ""
	for text := range written {
		if c.spend(1+len(text)/64) && read[text] == nil && (first == "" || text < first) {
			first = text
		}
	}
	if first == "" {
		return nil
	}
	return report(at, "ENUM_ARRAY_NARROWED", "the writer allows %s, and the reader does not", written[first].Brief())
}

// ruleName turns maxLength into MAX_LENGTH.
func ruleName(keyword string) string {
	var name strings.Builder
	for _, c := range keyword {
		if unicode.IsUpper(c) {
			name.WriteByte('_')
		}
		name.WriteRune(unicode.ToUpper(c))
	}
	return name.String()
}

func compareLimits(reader, writer *subschema, kind jsontree.Kind) []*problem {
	var problems []*problem
	for _, read := range reader.limits {
		if read.appliesTo != kind || strings.HasSuffix(read.keyword, "Contains") {
			continue
		}
		read.exclusive = false // An equal limit is compatible.
		if written := writer.limit(read.keyword); written == nil {
			problems = merge(problems, report(reader, ruleName(read.keyword)+"_ADDED", "the reader has %q: %s, and the writer has none", read.keyword, read.text))
		} else if !read.allows(written.number) {
			problems = merge(problems, report(reader, ruleName(read.keyword)+"_NARROWED", "the reader has %q: %s, and the writer has %s", read.keyword, read.text, written.text))
		}
	}
	return problems
}

// isOpen reports whether the schema for additional properties or items is absent or true.
func isOpen(additional *subschema) bool { return additional == nil || additional.is("true") }

// compareOptional compares the schemas for a property or an item, where nil allows anything.
func (c *comparison) compareOptional(reader, writer *subschema, what string) []*problem {
	switch {
	case reader == nil || c.shapeOf(reader).kind == "anything":
		return nil
	case isOpen(writer):
		return report(reader, what+"_ADDED_TO_OPEN_CONTENT_MODEL", "the reader restricts it, and the writer does not declare it and so allows any value")
	case reader.is("false") && c.shapeOf(writer).kind != "nothing":
		return report(writer, what+"_REMOVED_FROM_CLOSED_CONTENT_MODEL", "the writer allows it, and the reader allows only what it declares")
	}
	return c.compareNodes(reader, writer)
}

// compareAdditional compares additionalProperties, or what may follow a tuple.
func (c *comparison) compareAdditional(reader, writer *subschema, what string) []*problem {
	switch {
	case isOpen(reader) || writer.is("false"):
		return nil
	case isOpen(writer) || reader.is("false"):
		return report(reader, "ADDITIONAL_"+what+"_NARROWED", "the writer allows additional %s that the reader does not", strings.ToLower(what))
	}
	return c.compareNodes(reader, writer)
}

func (c *comparison) compareArrays(reader, writer *subschema) []*problem {
	var problems []*problem
	if reader.uniqueItems && !writer.uniqueItems {
		problems = report(reader, "UNIQUE_ITEMS_ADDED", "the reader needs unique items, and the writer does not")
	}
	switch {
	case reader.tuple == nil && writer.tuple == nil:
		return merge(problems, c.compareOptional(reader.items, writer.items, "ITEM"))
	case writer.tuple == nil: // Confluent's registry does not relate a tuple to the items of a list.
		writer = &subschema{}
	}
	item := func(n *subschema, i int) *subschema {
		if i < len(n.tuple) {
			return n.tuple[i]
		}
		return n.items
	}
	for i := 0; i < max(len(reader.tuple), len(writer.tuple)) && c.spend(1); i++ {
		problems = merge(problems, c.compareOptional(item(reader, i), item(writer, i), "ITEM"))
	}
	return merge(problems, c.compareAdditional(reader.items, writer.items, "ITEMS"))
}

// undeclared returns the schema for a property that the node does not declare.
func (c *comparison) undeclared(n *subschema, name string) *subschema {
	for _, p := range n.patternProperties {
		if c.spend(1+len(name)*p.pattern.size/128) && p.pattern.compiled != nil && p.pattern.compiled.MatchString(name) {
			return p.node
		}
	}
	return n.additionalProperties
}

func (c *comparison) compareProperties(reader, writer *subschema) []*problem {
	var problems []*problem
	if !c.spend(4 * (len(reader.properties) + len(writer.properties))) {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(reader.properties)) {
		if written := writer.properties[name]; written != nil {
			problems = merge(problems, c.compareNodes(reader.properties[name], written))
		} else if !c.lenient {
			problems = merge(problems, c.compareOptional(reader.properties[name], c.undeclared(writer, name), "PROPERTY"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(writer.properties)) {
		if reader.properties[name] == nil && !c.lenient {
			problems = merge(problems, c.compareOptional(c.undeclared(reader, name), writer.properties[name], "PROPERTY"))
		}
	}
	if c.lenient && reader.additionalProperties.is("false") {
		return problems
	}
	return merge(problems, c.compareAdditional(reader.additionalProperties, writer.additionalProperties, "PROPERTIES"))
}

func (c *comparison) notIn(names, others []string) []string {
	if !c.spend(len(names)+len(others)) || len(names) == 0 {
		return nil
	}
	known := map[string]bool{}
	for _, name := range others {
		known[name] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return known[name] })
}

func (c *comparison) compareRequired(reader, writer *subschema) []*problem {
	var problems []*problem
	for _, name := range c.notIn(reader.required, writer.required) {
		if property := reader.properties[name]; property != nil && c.spend(len(property.source.Items)) && property.source.Get("default") == nil {
			problems = merge(problems, report(property, "REQUIRED_ATTRIBUTE_ADDED", "the reader requires it and has no default, and the writer does not require it"))
		}
	}
	return problems
}

func (c *comparison) compareDependencies(reader, writer *subschema) []*problem {
	var problems []*problem
	for _, read := range reader.dependencies {
		if !c.spend(1 + len(writer.dependencies)) {
			break
		}
		var written dependency
		if i := slices.IndexFunc(writer.dependencies, func(d dependency) bool {
			return d.property == read.property && (d.node == nil) == (read.node == nil)
		}); i >= 0 {
			written = writer.dependencies[i]
		}
		if written.node != nil {
			problems = merge(problems, c.compareNodes(read.node, written.node))
		} else if read.node != nil || len(c.notIn(read.required, written.required)) > 0 {
			problems = merge(problems, report(reader, "DEPENDENCY_ADDED", "the reader demands more than the writer of an object that has %.100q", read.property))
		}
	}
	return problems
}
