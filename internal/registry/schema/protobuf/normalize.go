package protobuf

import (
	"cmp"
	"slices"
	"strings"
)

// normalize returns a copy of a resolved file in a canonical order and spelling. Messages keep their
// order, because records name them by index.
func (t symbolTable) normalize(f *file) *file {
	n := *f
	if n.syntax == "proto2" {
		n.syntax = ""
	}
	n.imports = slices.Compact(slices.SortedFunc(slices.Values(f.imports), func(a, b importStatement) int {
		return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(a.modifier, b.modifier))
	}))
	scope := f.packageName
	n.options = t.normalizeOptions(f.options, scope)
	n.declarations = t.normalizeDeclarations(f.declarations, scope)
	n.services = convert(f.services, func(s *service) *service {
		return &service{s.name, t.normalizeOptions(s.options, scope), convert(s.methods, func(m *method) *method {
			c := *m
			c.input.typeName, c.output.typeName = "."+m.input.resolved.fullName, "."+m.output.resolved.fullName
			c.options = t.normalizeOptions(m.options, scope)
			return &c
		})}
	})
	return &n
}

func convert[From, To any](items []From, conversion func(From) To) []To {
	var converted []To
	for _, item := range items {
		converted = append(converted, conversion(item))
	}
	return converted
}

func (t symbolTable) normalizeDeclarations(d declarations, scope string) declarations {
	var n declarations
	for _, m := range d.messages {
		if !m.isMapEntry() {
			n.messages = append(n.messages, t.normalizeMessage(m))
		}
	}
	n.enums = convert(d.enums, func(e *enum) *enum {
		constants := convert(e.constants, func(c *constant) *constant {
			return &constant{c.name, c.number, t.normalizeOptions(c.options, scope)}
		})
		slices.SortStableFunc(constants, func(a, b *constant) int {
			return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.name, b.name))
		})
		return &enum{e.name, t.normalizeRanges(e.reserved, scope), t.normalizeOptions(e.options, scope), constants}
	})
	n.extends = convert(d.extends, func(e *extend) *extend {
		return &extend{typeName: "." + e.resolved.fullName, fields: t.normalizeFields(e.fields, scope)}
	})
	return n
}

func (t symbolTable) normalizeMessage(m *message) *message {
	scope := m.fullName
	n := &message{
		name:            m.name,
		reserved:        t.normalizeRanges(m.reserved, scope),
		options:         t.normalizeOptions(m.options, scope),
		fields:          t.normalizeFields(m.fields, scope),
		extensionRanges: t.normalizeRanges(m.extensionRanges, scope),
		declarations:    t.normalizeDeclarations(m.declarations, scope),
	}
	for _, o := range m.oneofs {
		if len(o.fields) > 0 {
			n.oneofs = append(n.oneofs, &oneof{o.name, t.normalizeOptions(o.options, scope), t.normalizeFields(o.fields, scope)})
		}
	}
	slices.SortStableFunc(n.oneofs, func(a, b *oneof) int { return cmp.Compare(a.fields[0].number, b.fields[0].number) })
	return n
}

func (t symbolTable) normalizeFields(fields []*field, scope string) []*field {
	normalized := convert(fields, func(f *field) *field {
		n := *f.asMap()
		n.options = t.normalizeOptions(n.options, scope)
		if n.group != nil {
			n.group = t.normalizeMessage(n.group)
		} else if n.resolved != nil {
			n.typeName = "." + n.resolved.fullName
		}
		return &n
	})
	slices.SortStableFunc(normalized, func(a, b *field) int { return cmp.Compare(a.number, b.number) })
	return normalized
}

// normalizeRanges gives each range and each name its own statement, with the numbers first.
func (t symbolTable) normalizeRanges(lists []rangeList, scope string) []rangeList {
	var split []rangeList
	var names []string
	for _, list := range lists {
		options := t.normalizeOptions(list.options, scope)
		for _, span := range list.ranges {
			split = append(split, rangeList{ranges: []numberRange{span}, options: options})
		}
		names = append(names, list.names...)
	}
	slices.SortStableFunc(split, func(a, b rangeList) int { return cmp.Compare(a.ranges[0].first, b.ranges[0].first) })
	slices.Sort(names)
	for _, name := range names {
		split = append(split, rangeList{names: []string{name}})
	}
	return split
}

// normalizeOptions qualifies and sorts options, and turns dotted names into message values.
func (t symbolTable) normalizeOptions(options []option, scope string) []option {
	expanded := convert(options, func(o option) option {
		if o.isCustom() {
			if extension := t.find(strings.Trim(o.name, "()"), scope, true); extension != nil {
				o.name = "(" + extension.fullName + ")"
			}
		}
		for _, part := range slices.Backward(o.path) {
			o.value = value{kind: messageValue, partial: true, items: []option{{name: inSquareBrackets(part), value: o.value}}}
		}
		return option{name: o.name, value: o.value}
	})
	var normalized []option
	for _, group := range groupByName(expanded) {
		for _, o := range mergePartial(group) {
			normalized = append(normalized, option{name: o.name, value: normalizeValue(o.value)})
		}
	}
	return normalized
}

// inSquareBrackets turns an extension's name in parentheses into the form that it has inside a value.
func inSquareBrackets(name string) string {
	if !strings.HasPrefix(name, "(") {
		return name
	}
	return "[" + strings.Trim(name, "(.)") + "]"
}

// groupByName sorts options in place, and returns the runs that have one name.
func groupByName(options []option) [][]option {
	slices.SortStableFunc(options, func(a, b option) int {
		return cmp.Or(cmp.Compare(strings.Trim(a.name, "()"), strings.Trim(b.name, "()")), cmp.Compare(a.name, b.name))
	})
	var groups [][]option
	for start, i := 0, 1; i <= len(options); i++ {
		if i == len(options) || options[i].name != options[start].name {
			groups = append(groups, options[start:i])
			start = i
		}
	}
	return groups
}

// mergePartial joins options of one name if they set parts of the same message.
func mergePartial(group []option) []option {
	if !slices.ContainsFunc(group, func(o option) bool { return o.value.partial }) ||
		slices.ContainsFunc(group, func(o option) bool { return o.value.kind != messageValue }) {
		return group
	}
	merged := value{kind: messageValue}
	for _, o := range group {
		merged.items = append(merged.items, o.value.items...)
	}
	return []option{{name: group[0].name, value: merged}}
}

// normalizeValue sorts a message's fields, and writes a repeated field as a list unless it has one item.
func normalizeValue(v value) value {
	if v.kind != messageValue {
		v.text = cmp.Or(v.canonical, v.text)
		return v
	}
	normalized := value{kind: messageValue}
	for _, group := range groupByName(slices.Clone(v.items)) {
		list := value{kind: listValue}
		for _, o := range mergePartial(group) {
			items := []option{o}
			if o.value.kind == listValue {
				items = o.value.items
			}
			list.items = append(list.items, convert(items, func(item option) option { return option{value: normalizeValue(item.value)} })...)
		}
		if len(list.items) == 1 {
			list = list.items[0].value
		}
		normalized.items = append(normalized.items, option{name: group[0].name, value: list})
	}
	return normalized
}
