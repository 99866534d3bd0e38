package protobuf

import (
	"cmp"
	"fmt"
	"slices"
)

const maxMessages = 20

// Incompatibilities says why the reader cannot read all that the writer can write.
// It matches messages by name and fields by number.
func Incompatibilities(reader, writer *Schema) []string {
	readerFile, writerFile := reader.main.file, writer.main.file
	c := comparison{queued: map[*message]bool{}}
	if readerFile.packageName != writerFile.packageName {
		c.report("PACKAGE_CHANGED", "the package", "the reader's is %q, and the writer's is %q", readerFile.packageName, writerFile.packageName)
		return c.messages
	}
	c.matchMessages(readerFile.messages, writerFile.messages)
	for i := 0; i < len(c.queue); i++ { //nolint:intrange // The queue grows during the loop.
		c.compareMessages(c.queue[i][0], c.queue[i][1])
	}
	return c.messages
}

type comparison struct {
	queue    [][2]*message // The reader's and the writer's message of one name.
	queued   map[*message]bool
	messages []string
}

func (c *comparison) report(rule, where, format string, arguments ...any) {
	if len(c.messages) < maxMessages {
		c.messages = append(c.messages, fmt.Sprintf("%s: %s (%s)", where, fmt.Sprintf(format, arguments...), rule))
	}
}

func (c *comparison) enqueue(reader, writer *message) {
	if reader != nil && writer != nil && !c.queued[writer] {
		c.queued[writer] = true
		c.queue = append(c.queue, [2]*message{reader, writer})
	}
}

func (c *comparison) matchMessages(readers, writers []*message) {
	byName := map[string]*message{}
	for _, m := range readers {
		byName[m.name] = m
	}
	for _, m := range writers {
		switch {
		case m.isMapEntry():
		case byName[m.name] == nil:
			c.report("MESSAGE_REMOVED", "message "+m.fullName, "the writer has it, and the reader does not")
		default:
			c.enqueue(byName[m.name], m)
		}
	}
}

func byNumber(fields []*field) map[int32]*field {
	numbered := map[int32]*field{}
	for _, f := range fields {
		numbered[f.number] = f
	}
	return numbered
}

func describeField(m *message, f *field) string {
	return fmt.Sprintf("field %s.%s = %d", m.fullName, f.name, f.number)
}

func (c *comparison) compareMessages(reader, writer *message) {
	c.matchMessages(reader.messages, writer.messages)
	read, written := byNumber(reader.allFields()), byNumber(writer.allFields())
	for _, f := range reader.allFields() {
		if other := written[f.number]; other != nil {
			c.compareFields(describeField(reader, f), f.asMap(), other.asMap())
		} else if f.label == "required" {
			c.report("REQUIRED_FIELD_ADDED", describeField(reader, f), "the reader requires it, and the writer does not have it")
		}
	}
	for _, f := range writer.fields {
		if f.label == "required" && read[f.number] == nil {
			c.report("REQUIRED_FIELD_REMOVED", describeField(writer, f), "the writer requires it, and the reader does not have it")
		}
	}
	c.compareOneofs(reader, writer, written)
}

// encoding returns the same name for all types that can read each other's values.
func encoding(typeName string, resolved *symbol) string {
	switch {
	case resolved != nil && resolved.isEnum:
		return "int32"
	case resolved != nil:
		return "message"
	}
	switch typeName {
	case "int64", "uint32", "uint64", "bool":
		return "int32"
	case "sint64":
		return "sint32"
	case "sfixed32":
		return "fixed32"
	case "sfixed64":
		return "fixed64"
	case "bytes":
		return "string"
	}
	return typeName
}

func (f *field) describeType() string {
	name := f.typeName
	if f.resolved != nil {
		name = f.resolved.fullName
	}
	if f.keyType != "" {
		return "map<" + f.keyType + ", " + name + ">"
	}
	return name
}

func (c *comparison) compareFields(where string, reader, writer *field) {
	mismatch := func(rule string) {
		c.report(rule, where, "the reader's %s cannot read the writer's %s", reader.describeType(), writer.describeType())
	}
	read, written := encoding(reader.typeName, reader.resolved), encoding(writer.typeName, writer.resolved)
	switch {
	case (reader.keyType == "") != (writer.keyType == ""), (reader.group == nil) != (writer.group == nil), (read == "message") != (written == "message"):
		mismatch("FIELD_KIND_CHANGED")
	case read != written || encoding(reader.keyType, nil) != encoding(writer.keyType, nil):
		mismatch("FIELD_SCALAR_KIND_CHANGED")
	case read == "message" && reader.resolved.fullName != writer.resolved.fullName:
		mismatch("FIELD_NAMED_TYPE_CHANGED")
	case read == "message":
		c.enqueue(reader.resolved.message, writer.resolved.message) // It may be in an import.
	case read != "string" && reader.label != "" && writer.label != "" && reader.label != writer.label:
		c.report("FIELD_NUMERIC_LABEL_CHANGED", where, "the number is %s for the reader, and %s for the writer", reader.label, writer.label)
	}
}

func (c *comparison) compareOneofs(reader, writer *message, written map[int32]*field) {
	writerOneofs, oneofOf := map[string]*oneof{}, map[int32]string{}
	for _, o := range writer.oneofs {
		writerOneofs[o.name] = o
		for _, f := range o.fields {
			oneofOf[f.number] = o.name
		}
	}
	for _, o := range reader.oneofs {
		moved := slices.DeleteFunc(slices.Clone(o.fields), func(f *field) bool { return written[f.number] == nil || oneofOf[f.number] == o.name })
		if existing := writerOneofs[o.name]; existing != nil {
			c.compareOneof(reader, o, existing, moved)
			continue
		}
		// A new oneof is safe if the writer can set at most one of its fields at a time.
		origin := func(f *field) string { return cmp.Or(oneofOf[f.number], formatNumber(f.number)) }
		if i := slices.IndexFunc(moved, func(f *field) bool { return origin(f) != origin(moved[0]) }); i >= 0 {
			c.report("MULTIPLE_FIELDS_MOVED_TO_ONEOF", describeField(reader, moved[i]),
				"the writer can set it together with %s, and the reader has both in the oneof %s", moved[0].name, o.name)
		}
	}
}

func (c *comparison) compareOneof(m *message, reader, writer *oneof, moved []*field) {
	for _, f := range moved {
		c.report("FIELD_MOVED_TO_EXISTING_ONEOF", describeField(m, f), "the reader has it in the oneof %s, and the writer has it outside", reader.name)
	}
	read := byNumber(reader.fields)
	for _, f := range writer.fields {
		if read[f.number] == nil {
			c.report("ONEOF_FIELD_REMOVED", describeField(m, f), "the writer has it in the oneof %s, and the reader does not", writer.name)
		}
	}
}
