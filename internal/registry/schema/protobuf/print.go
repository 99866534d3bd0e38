package protobuf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// printer writes a file in the layout that Confluent's registry stores, since a schema's GUID is made from that text.
type printer struct {
	out             strings.Builder
	depth           int
	bareReserved    bool // Editions write reserved names without quotes.
	omitsExtensions bool // For format=ignore_extensions.
}

func printFile(f *file) string { return new(printer).file(f) }

func (p *printer) write(parts ...string) {
	for _, part := range parts {
		p.out.WriteString(part)
	}
}

// line starts a new line.
func (p *printer) line(parts ...string) {
	p.write("\n", strings.Repeat("  ", p.depth))
	p.write(parts...)
}

// section prints items one level deeper, and then starts a line. That line holds the closing
// brace, or stays blank if another section follows.
func section[T any](p *printer, items []T, printItem func(T)) {
	if len(items) == 0 {
		return
	}
	p.depth++
	for _, item := range items {
		p.line()
		printItem(item)
	}
	p.depth--
	p.line()
}

// commaSection is section with commas between the items.
func (p *printer) commaSection(items []option, printItem func(option)) {
	left := len(items)
	section(p, items, func(item option) {
		printItem(item)
		left--
		if left > 0 {
			p.write(",")
		}
	})
}

// printFuncs returns one function for each item that prints it, so that a section can hold items of several types.
func printFuncs[T any](items []T, printItem func(T)) []func() {
	var list []func()
	for _, item := range items {
		list = append(list, func() { printItem(item) })
	}
	return list
}

func (p *printer) mixedSection(lists ...[]func()) {
	section(p, slices.Concat(lists...), func(step func()) { step() })
}

func (p *printer) file(f *file) string {
	if f.syntax != "" {
		p.write("syntax = ", quote(f.syntax), ";\n")
	}
	p.bareReserved = f.edition != ""
	if p.bareReserved {
		p.write("edition = ", quote(f.edition), ";\n")
	}
	if f.packageName != "" {
		p.write("package ", f.packageName, ";\n")
	}
	imports := slices.Clone(f.imports)
	slices.SortStableFunc(imports, func(a, b importStatement) int { return strings.Compare(a.modifier, b.modifier) })
	for _, group := range [][]func(){
		printFuncs(imports, p.importStatement),
		printFuncs(p.shown(f.options), p.optionStatement),
		slices.Concat(printFuncs(f.messages, p.message), printFuncs(f.enums, p.enum)),
		p.extends(f.extends),
		printFuncs(f.services, p.service),
	} {
		for _, step := range group {
			p.line()
			step()
		}
		if len(group) > 0 {
			p.line()
		}
	}
	return p.out.String()
}

func (p *printer) importStatement(statement importStatement) {
	p.write(strings.TrimSpace("import "+statement.modifier), " ", quote(statement.path), ";")
}

func (p *printer) message(m *message) {
	p.write("message ", m.name)
	p.messageBody(m)
}

func (p *printer) messageBody(m *message) {
	p.write(" {")
	section(p, m.reserved, p.reserved)
	section(p, p.shown(m.options), p.optionStatement)
	plain, groups := splitGroups(m.fields)
	section(p, plain, p.field)
	section(p, m.oneofs, p.oneof)
	section(p, groups, p.field)
	if !p.omitsExtensions {
		section(p, m.extensionRanges, func(list rangeList) { p.rangeList("extensions ", list) })
	}
	p.mixedSection(p.extends(m.extends))
	p.mixedSection(printFuncs(m.messages, p.message), printFuncs(m.enums, p.enum))
	p.write("}")
}

func splitGroups(fields []*field) (plain, groups []*field) {
	for _, f := range fields {
		if f.group == nil {
			plain = append(plain, f)
		} else {
			groups = append(groups, f)
		}
	}
	return plain, groups
}

func (p *printer) oneof(o *oneof) {
	p.write("oneof ", o.name, " {")
	section(p, p.shown(o.options), p.optionStatement)
	plain, groups := splitGroups(o.fields)
	section(p, plain, p.field)
	section(p, groups, p.field)
	p.write("}")
}

func (p *printer) extends(extends []*extend) []func() {
	if p.omitsExtensions {
		return nil
	}
	return printFuncs(extends, func(e *extend) {
		p.write("extend ", e.typeName, " {")
		section(p, e.fields, p.field)
		p.write("}")
	})
}

func (p *printer) field(f *field) {
	if f.label != "" {
		p.write(f.label, " ")
	}
	switch {
	case f.group != nil:
		p.write("group ", f.group.name)
	case f.keyType != "":
		p.write("map<", f.keyType, ", ", f.typeName, "> ", f.name)
	default:
		p.write(f.typeName, " ", f.name)
	}
	p.write(" = ", formatNumber(f.number))
	p.inlineOptions(f.options)
	if f.group != nil {
		p.messageBody(f.group)
	} else {
		p.write(";")
	}
}

func formatNumber(number int32) string { return strconv.Itoa(int(number)) }

func (p *printer) reserved(list rangeList) { p.rangeList("reserved ", list) }

func (p *printer) rangeList(keyword string, list rangeList) {
	var parts []string
	for _, span := range list.ranges {
		part := formatNumber(span.first)
		if span.toMax {
			part += " to max"
		} else if span.last != span.first {
			part += " to " + formatNumber(span.last)
		}
		parts = append(parts, part)
	}
	for _, name := range list.names {
		if !p.bareReserved || !protoreflect.Name(name).IsValid() {
			name = quote(name)
		}
		parts = append(parts, name)
	}
	p.write(keyword, strings.Join(parts, ", "))
	p.inlineOptions(list.options)
	p.write(";")
}

func (p *printer) enum(e *enum) {
	p.write("enum ", e.name, " {")
	p.mixedSection(printFuncs(e.reserved, p.reserved), printFuncs(p.shown(e.options), p.optionStatement), printFuncs(e.constants, func(c *constant) {
		p.write(c.name, " = ", formatNumber(c.number))
		p.inlineOptions(c.options)
		p.write(";")
	}))
	p.write("}")
}

func (p *printer) service(s *service) {
	describe := func(t methodType) string {
		if t.stream {
			return "(stream " + t.typeName + ")"
		}
		return "(" + t.typeName + ")"
	}
	p.write("service ", s.name, " {")
	section(p, p.shown(s.options), p.optionStatement)
	section(p, s.methods, func(m *method) {
		p.write("rpc ", m.name, " ", describe(m.input), " returns ", describe(m.output))
		if options := p.shown(m.options); len(options) > 0 {
			p.write(" {")
			section(p, options, p.optionStatement)
			p.write("}")
		}
		p.write(";")
	})
	p.write("}")
}

// shown returns the options to print.
func (p *printer) shown(options []option) []option {
	if !p.omitsExtensions {
		return options
	}
	return slices.DeleteFunc(slices.Clone(options), func(o option) bool { return o.isCustom() && !strings.HasPrefix(o.name, "(confluent.") })
}

func (o option) isCustom() bool { return strings.HasPrefix(o.name, "(") }

func (p *printer) optionStatement(o option) {
	p.write("option ")
	p.option(o)
	p.write(";")
}

func (p *printer) inlineOptions(options []option) {
	options = p.shown(options)
	if len(options) == 0 {
		return
	}
	p.write(" [")
	if len(options) == 1 {
		p.option(options[0])
	} else {
		p.commaSection(options, p.option)
	}
	p.write("]")
}

func (p *printer) option(o option) {
	p.write(o.name)
	for _, part := range o.path {
		p.write(".", part)
	}
	p.write(" = ")
	p.value(o.value)
}

func (p *printer) value(v value) {
	switch v.kind {
	case literalValue:
		p.write(v.text)
	case stringValue:
		p.write(quote(v.text))
	case listValue:
		p.write("[")
		p.commaSection(v.items, func(item option) { p.value(item.value) })
		p.write("]")
	case messageValue:
		p.write("{")
		p.commaSection(v.items, func(item option) {
			p.write(item.name, ": ")
			p.value(item.value)
		})
		p.write("}")
	}
}

func quote(text string) string {
	out := []byte{'"'}
	for len(text) > 0 {
		c, size := utf8.DecodeRuneInString(text)
		switch escape := strings.IndexRune("\a\b\f\n\r\t\v\\\"", c); {
		case escape >= 0:
			out = append(out, '\\', `abfnrtv\"`[escape])
		case c < ' ' || c == utf8.RuneError && size == 1:
			out = fmt.Appendf(out, `\%03o`, text[0])
		default:
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
	return string(append(out, '"'))
}
