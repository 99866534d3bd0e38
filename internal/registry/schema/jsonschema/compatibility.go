package jsonschema

import (
	"fmt"
	"slices"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

const (
	maxMessages     = 20
	maxComparisons  = 50_000
	maxCompareSteps = 10_000_000
)

// shape is a subschema as the comparison sees it: one kind of constraint, or a combination of them.
// A list of types is an anyOf, and several kinds of constraint side by side are an allOf.
type shape struct {
	kind     string // A type's name, anything, nothing, enum, const, not, if, allOf, anyOf or oneOf.
	node     *subschema
	branches []*shape
}

// problem is one incompatibility. It is formatted only if it is shown.
type problem struct {
	at           *subschema
	rule, format string
	arguments    []any
}

func report(at *subschema, rule, format string, arguments ...any) []*problem {
	return []*problem{{at, rule, format, arguments}}
}

func merge(problems, more []*problem) []*problem {
	for _, p := range more {
		if len(problems) < maxMessages && !slices.Contains(problems, p) {
			problems = append(slices.Clip(problems), p)
		}
	}
	return problems
}

type comparison struct {
	lenient bool
	shapes  map[*subschema]*shape
	// results holds the problems of each pair of reader and writer. A pair that is still being compared
	// counts as compatible, which ends the recursion.
	results      map[[2]*shape][]*problem
	steps, depth int
	gaveUp       bool
}

// Incompatibilities says why the reader may refuse a record that the writer allows. Like Confluent's
// registry it compares keyword by keyword, so it can refuse a change that is safe.
func Incompatibilities(reader, writer *Schema, lenient bool) []string {
	c := comparison{lenient: lenient, shapes: map[*subschema]*shape{}, results: map[[2]*shape][]*problem{}}
	problems := c.compareNodes(reader.root, writer.root)
	if c.gaveUp {
		return []string{"the schemas are too complex to compare: simplify their oneOf, anyOf and allOf, or set the compatibility level to NONE"}
	}
	var messages []string
	for _, p := range problems {
		messages = append(messages, fmt.Sprintf("%s: %s (%s)", p.at.location(), fmt.Sprintf(p.format, p.arguments...), p.rule))
	}
	return messages
}

// spend adds to the count of steps, and reports whether the comparison is still within its limits.
func (c *comparison) spend(steps int) bool {
	c.steps += steps
	c.gaveUp = c.gaveUp || c.steps > maxCompareSteps || c.depth > maxRecursion || len(c.results) > maxComparisons
	return !c.gaveUp
}

// impliedTypes infers a subschema's types from its keywords. For example, "pattern" implies a string.
func (n *subschema) impliedTypes() []string {
	has := [jsontree.Object + 1]bool{
		jsontree.String: n.pattern != nil,
		jsontree.Array:  n.tuple != nil || n.items != nil || n.uniqueItems || n.contains != nil,
		jsontree.Object: n.source.Get("properties") != nil || n.patternProperties != nil || n.additionalProperties != nil ||
			n.required != nil || n.dependencies != nil || n.propertyNames != nil,
	}
	for _, l := range n.limits {
		has[l.appliesTo] = true
	}
	var types []string
	for kind, present := range has {
		if present {
			types = append(types, jsontree.Kind(kind).String())
		}
	}
	return types
}

func (c *comparison) shapeOf(n *subschema) *shape {
	if known := c.shapes[n]; known != nil {
		return known
	}
	parts := c.partsOf(n)
	s := &shape{kind: "allOf", node: n, branches: parts}
	switch {
	case n.is("false"):
		s.kind = "nothing"
	case len(parts) == 0:
		s.kind = "anything"
	case len(parts) == 1:
		s = parts[0]
	}
	c.shapes[n] = s
	return s
}

func (c *comparison) partsOf(n *subschema) []*shape {
	var parts []*shape
	if n.ref != nil {
		parts = append(parts, c.shapeOf(n.ref))
	}
	add := func(kind string, present bool, branches []*subschema) {
		if present || branches != nil {
			part := &shape{kind: kind, node: n}
			for _, branch := range branches {
				part.branches = append(part.branches, c.shapeOf(branch))
			}
			parts = append(parts, part)
		}
	}
	add("enum", n.enum != nil, nil)
	add("const", n.constant != nil, nil)
	add("not", n.not != nil, nil)
	add("if", n.condition != nil, nil)
	add("allOf", false, n.allOf)
	add("anyOf", false, n.anyOf)
	add("oneOf", false, n.oneOf)
	types, first := n.types, len(parts)
	if types == nil {
		types = n.impliedTypes()
	}
	for _, name := range types {
		add(name, true, nil)
	}
	if len(n.types) > 1 {
		return append(parts[:first:first], &shape{kind: "anyOf", node: n, branches: parts[first:]})
	}
	return parts
}

func (c *comparison) compareNodes(reader, writer *subschema) []*problem {
	return c.compare(c.shapeOf(reader), c.shapeOf(writer))
}

func (c *comparison) compare(reader, writer *shape) []*problem {
	if !c.spend(5) || reader.kind == "anything" || writer.kind == "nothing" {
		return nil
	}
	pair := [2]*shape{reader, writer}
	problems, known := c.results[pair]
	if known {
		return problems
	}
	c.results[pair] = nil
	c.depth++
	if reader.branches != nil || writer.branches != nil {
		problems = c.compareCombinations(reader, writer)
	} else {
		problems = c.compareKeywords(reader, writer)
	}
	c.depth--
	c.results[pair] = problems
	if c.depth > 0 && reader.kind != "object" && reader.kind != "array" && reader.branches == nil && writer.branches == nil {
		delete(c.results, pair) // Do not cache a cheap comparison, because large unions produce very many of them.
	}
	return problems
}

func (s *shape) isUnion() bool { return s.kind == "anyOf" || s.kind == "oneOf" }

func (s *shape) describe() string {
	if s.branches != nil && s.node.anyOf == nil && s.kind == "anyOf" {
		return fmt.Sprint(s.node.types)
	}
	return s.kind
}

func typeChanged(reader, writer *shape) []*problem {
	return report(reader.node, "TYPE_CHANGED", "the reader takes %s, and the writer allows %s", reader.describe(), writer.describe())
}

func (c *comparison) compareCombinations(reader, writer *shape) []*problem {
	reads := func(branch *shape) bool { return c.compare(branch, writer) == nil }
	switch {
	case writer.branches == nil && len(reader.branches) == 1:
		return c.compare(reader.branches[0], writer)
	case reader.branches == nil && len(writer.branches) == 1:
		return c.compare(reader, writer.branches[0])
	case writer.branches == nil && reader.isUnion() && slices.ContainsFunc(reader.branches, reads),
		reader.branches == nil && writer.kind == "allOf" && slices.ContainsFunc(writer.branches, func(branch *shape) bool { return c.compare(reader, branch) == nil }),
		reader.isUnion() && slices.ContainsFunc(reader.branches, func(branch *shape) bool { return branch.branches != nil && reads(branch) }):
		return nil
	case reader.branches == nil || writer.branches == nil:
		return typeChanged(reader, writer)
	}
	read, written := len(reader.branches), len(writer.branches)
	widens := reader.kind == "anyOf" || written == 1 && (read == 1 || reader.kind == "oneOf") || read == 1 && writer.kind == "allOf"
	switch {
	case reader.kind != writer.kind && !widens:
		return report(reader.node, "COMBINED_TYPE_CHANGED", "the reader has %s where the writer has %s", reader.kind, writer.kind)
	case reader.kind == "allOf" && read > written:
		return report(reader.node, "PRODUCT_TYPE_EXTENDED", "the reader has %d constraints that must all hold, and the writer only %d", read, written)
	case writer.isUnion() && read < written:
		return report(reader.node, "SUM_TYPE_NARROWED", "the writer has %d alternatives, and the reader only %d", written, read)
	}
	return c.matchBranches(reader, writer)
}

// matchBranches pairs each branch of the writer with its own compatible branch of the reader. This is
// bipartite matching with augmenting paths.
func (c *comparison) matchBranches(reader, writer *shape) []*problem {
	partners := make([]*shape, len(reader.branches))
	var assign func(written *shape, start int, visited []bool) bool
	assign = func(written *shape, start int, visited []bool) bool {
		for offset := range reader.branches {
			i := (start + offset) % len(partners) // Most branches keep their position.
			if !c.spend(1) || visited[i] || c.compare(reader.branches[i], written) != nil {
				continue
			}
			visited[i] = true
			if partners[i] == nil || assign(partners[i], i, visited) {
				partners[i] = written
				return true
			}
		}
		return false
	}
	var unmatched []*shape
	for i, written := range writer.branches {
		if c.spend(len(partners)/64) && !assign(written, i, make([]bool, len(partners))) {
			unmatched = append(unmatched, written)
		}
	}
	if len(unmatched) <= max(0, len(writer.branches)-len(partners)) {
		return nil
	}
	for i, branch := range reader.branches {
		if partners[i] == nil && branch.kind == unmatched[0].kind {
			if problems := c.compare(branch, unmatched[0]); problems != nil {
				return problems
			}
		}
	}
	return report(reader.node, "COMBINED_TYPE_SUBSCHEMAS_CHANGED", "the writer's branch of type %s has no branch of its own in the reader", unmatched[0].describe())
}
