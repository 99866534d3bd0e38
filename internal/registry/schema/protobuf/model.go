package protobuf

import "slices"

// These types hold a .proto file as it was written. A descriptor cannot: it loses the spelling of
// type names and numbers, the order of options, and the options that nothing declares.

type file struct {
	syntax, edition string
	packageName     string
	imports         []importStatement
	options         []option
	declarations
	services []*service
}

type importStatement struct {
	path     string
	modifier string // "public", "weak" or empty.
}

// declarations are what both a file and a message can hold.
type declarations struct {
	messages []*message
	enums    []*enum
	extends  []*extend
}

type message struct {
	name, fullName  string
	reserved        []rangeList
	options         []option
	fields          []*field // The fields that are not in a oneof.
	oneofs          []*oneof
	extensionRanges []rangeList
	declarations
}

type field struct {
	label    string // As written, so it can be empty.
	keyType  string // Set for a map, whose values have typeName.
	typeName string
	name     string
	number   int32
	options  []option // These include default and json_name.
	group    *message
	resolved *symbol // Nil for a scalar.
}

type oneof struct {
	name    string
	options []option
	fields  []*field
}

type extend struct {
	typeName string
	resolved *symbol
	fields   []*field
}

// rangeList is one reserved or extensions statement.
type rangeList struct {
	ranges  []numberRange
	names   []string
	options []option
}

// numberRange includes both ends.
type numberRange struct {
	first, last int32
	toMax       bool
}

type enum struct {
	name      string
	reserved  []rangeList
	options   []option
	constants []*constant
}

type constant struct {
	name    string
	number  int32
	options []option
}

type service struct {
	name    string
	options []option
	methods []*method
}

type method struct {
	name          string
	input, output methodType
	options       []option
}

type methodType struct {
	stream   bool
	typeName string
	resolved *symbol
}

// option is an option, or a field in an option's value.
type option struct {
	name  string   // An extension's name is in parentheses, or in square brackets inside a value.
	path  []string // The parts after the first in a name such as (rule).each.min.
	value value
}

type valueKind uint8

const (
	literalValue valueKind = iota // A number or an identifier.
	stringValue
	listValue
	messageValue
)

type value struct {
	kind      valueKind
	text      string
	canonical string   // A number in its usual spelling.
	items     []option // The items of a list, without names, or the fields of a message.
	partial   bool     // The message stands for a dotted name, and merges with others of that name.
}

func findOption(options []option, name string) *value {
	for i := range options {
		if options[i].name == name {
			return &options[i].value
		}
	}
	return nil
}

func (m *message) allFields() []*field {
	fields := slices.Clone(m.fields)
	for _, o := range m.oneofs {
		fields = append(fields, o.fields...)
	}
	return fields
}

// groupsOf returns the messages that the fields declare as groups.
func groupsOf(fields []*field) []*message {
	var groups []*message
	for _, f := range fields {
		if f.group != nil {
			groups = append(groups, f.group)
		}
	}
	return groups
}

// withGroups returns the declared messages, followed by the groups among the fields and extensions.
func (d *declarations) withGroups(fields []*field) []*message {
	messages := slices.Concat(d.messages, groupsOf(fields))
	for _, e := range d.extends {
		messages = append(messages, groupsOf(e.fields)...)
	}
	return messages
}

// isMapEntry reports whether the message is the entry type of a map, written out.
func (m *message) isMapEntry() bool {
	if len(m.fields) != 2 || m.fields[0].number != 1 || m.fields[1].number != 2 || m.fields[0].resolved != nil {
		return false
	}
	setting := findOption(m.options, "map_entry")
	return setting != nil && setting.text == "true"
}

// asMap returns a repeated field of map entries in the form map<K, V>, and any other field as it is.
func (f *field) asMap() *field {
	if f.label != "repeated" || f.resolved == nil || f.resolved.message == nil || !f.resolved.message.isMapEntry() {
		return f
	}
	key, values := f.resolved.message.fields[0], f.resolved.message.fields[1]
	return &field{keyType: key.typeName, typeName: values.typeName, resolved: values.resolved, name: f.name, number: f.number, options: f.options}
}
