package avro

import (
	"fmt"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

const (
	maxMessages     = 20
	maxRecordPairs  = 50_000
	maxCompareDepth = 2000
)

// Incompatibilities says why the reader cannot read all that the writer can write, by the rules of
// "Schema Resolution" in Avro's specification. Namespaces and logical types do not matter.
func Incompatibilities(reader, writer *Schema) []string {
	c := comparison{records: map[[2]*typeNode][]string{}}
	messages := c.compare(reader.root, writer.root, location{})
	if c.gaveUp {
		return []string{"the schemas are too complex to compare: simplify their unions, or set the compatibility level to NONE"}
	}
	return messages
}

type comparison struct {
	// records holds the result for each pair of records. A pair that is still being compared counts
	// as compatible, which ends the recursion.
	records      map[[2]*typeNode][]string
	steps, depth int
	gaveUp       bool
}

// location is the reader's field that is being compared. It is zero at the top of the schema.
type location struct {
	record *typeNode
	field  *field
}

func (p location) report(rule, format string, arguments ...any) []string {
	where := "the schema"
	if p.record != nil {
		where = "field " + p.record.name.local + "." + p.field.name
	}
	return []string{fmt.Sprintf("%s: %s (%s)", where, fmt.Sprintf(format, arguments...), rule)}
}

func addMessages(messages, more []string) []string {
	for _, message := range more {
		if len(messages) < maxMessages && !slices.Contains(messages, message) {
			messages = append(messages, message)
		}
	}
	return messages
}

func canPromote(reader, writer string) bool {
	switch writer {
	case "int":
		return reader == "long" || reader == "float" || reader == "double"
	case "long":
		return reader == "float" || reader == "double"
	case "float":
		return reader == "double"
	case "string":
		return reader == "bytes"
	}
	return writer == "bytes" && reader == "string"
}

func namesMatch(reader, writer *typeNode) bool {
	return reader.name.local == writer.name.local || slices.Contains(reader.aliases, writer.name)
}

// spend adds to the count of steps, and reports whether the comparison is still within its limits.
func (c *comparison) spend(steps int) bool {
	c.steps += steps
	c.gaveUp = c.gaveUp || c.steps > 4*maxSteps || c.depth > maxCompareDepth || len(c.records) > maxRecordPairs
	return !c.gaveUp
}

func (c *comparison) compare(reader, writer *typeNode, at location) []string {
	c.depth++
	defer func() { c.depth-- }()
	switch {
	case !c.spend(10 + len(reader.aliases)):
		return nil
	case writer.kind == "union":
		var messages []string
		for _, branch := range writer.branches {
			messages = addMessages(messages, c.compare(reader, branch, at))
		}
		return messages
	case reader.kind == "union":
		return c.compareWithUnion(reader, writer, at)
	case canPromote(reader.kind, writer.kind):
		return nil
	case reader.kind != writer.kind:
		return at.report("TYPE_MISMATCH", "the reader's %s cannot read the writer's %s", reader, writer)
	case !namesMatch(reader, writer):
		return at.report("NAME_MISMATCH", "the reader's %s has neither the name of the writer's %s nor an alias for it", reader, writer)
	case reader.size != writer.size:
		return at.report("FIXED_SIZE_MISMATCH", "the reader's %s has %d bytes, and the writer's has %d", reader, reader.size, writer.size)
	case reader.element != nil:
		return c.compare(reader.element, writer.element, at)
	case reader.kind == "record":
		return c.compareRecords(reader, writer)
	case reader.kind == "enum" && reader.enumDefault == nil && c.spend(len(writer.symbols)):
		return compareSymbols(reader, writer, at)
	}
	return nil
}

func compareSymbols(reader, writer *typeNode, at location) []string {
	var missing []string
	for _, symbol := range writer.symbols {
		if _, known := reader.positions[symbol]; !known && len(missing) < maxMessages {
			missing = append(missing, symbol)
		}
	}
	if missing == nil {
		return nil
	}
	return at.report("MISSING_ENUM_SYMBOLS", "the reader's %s has no default, and lacks the writer's symbols %s",
		reader, jsontree.Shorten(strings.Join(missing, ", ")))
}

func (c *comparison) compareWithUnion(reader, writer *typeNode, at location) []string {
	var closest []string
	for _, branch := range reader.branches {
		if !c.spend(1+len(branch.aliases)) || canPromote(branch.kind, writer.kind) {
			return nil
		}
		if branch.kind == writer.kind && namesMatch(branch, writer) {
			closest = c.compare(branch, writer, at)
			if closest == nil {
				return nil
			}
		}
	}
	if closest != nil {
		return closest
	}
	return at.report("MISSING_UNION_BRANCH", "the reader's %s has no branch for the writer's %s", reader, writer)
}

func (c *comparison) compareRecords(reader, writer *typeNode) []string {
	pair := [2]*typeNode{reader, writer}
	messages, known := c.records[pair]
	if known {
		return messages
	}
	c.records[pair] = nil
	for _, f := range reader.fields {
		if !c.spend(1+len(f.aliases)) || len(messages) == maxMessages {
			break
		}
		at := location{reader, f}
		if written := writtenField(f, writer); written != nil {
			messages = addMessages(messages, c.compare(f.node, written.node, at))
		} else if f.defaultValue == nil {
			messages = addMessages(messages, at.report("READER_FIELD_MISSING_DEFAULT_VALUE",
				"the writer does not have this field, and the reader has no default for it"))
		}
	}
	c.records[pair] = messages
	return messages
}

func writtenField(f *field, writer *typeNode) *field {
	for _, candidate := range append([]string{f.name}, f.aliases...) {
		if position, known := writer.positions[candidate]; known {
			return writer.fields[position]
		}
	}
	return nil
}
