package protobuf

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/scanner"

	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
)

const (
	// maxTokens limits a schema and its imports together. The syntax tree takes about 150 bytes a token.
	maxTokens = 80_000
	// maxOptionValues limits what the options of one file hold in lists, messages and dotted names.
	// Each such value is printed on its own lines, with its indentation.
	maxOptionValues = 8000
	// maxDepth limits the nesting of messages and options, and the parts of a dotted name.
	maxDepth      = 50
	maxNameLength = 512
)

// countTokens refuses text whose syntax tree would be too large or too deep, before it is built.
// Go's tokens are close enough to Protobuf's for that.
func countTokens(text string, tokens *int) error {
	var s scanner.Scanner
	s.Init(strings.NewReader(text))
	s.Mode &^= scanner.SkipComments | scanner.ScanRawStrings
	s.Error = func(*scanner.Scanner, string) {} // The real parser reports these.
	*tokens += strings.Count(text, "\n") / 16   // The parser stores the position of each line.
	depth := 0
	for token := s.Scan(); token != scanner.EOF; token = s.Scan() {
		switch token {
		case '{', '[', '<':
			depth++
		case '}', ']', '>':
			depth = max(depth-1, 0)
		}
		if depth > maxDepth {
			return fmt.Errorf("line %d: the schema is nested more than %d levels deep", s.Line, maxDepth)
		}
		*tokens++
		if *tokens > maxTokens {
			return fmt.Errorf("the schema and its imports have more than %d words, symbols and comments", maxTokens)
		}
	}
	return nil
}

func parseText(text string, tokens *int) (*file, error) {
	if err := countTokens(text, tokens); err != nil {
		return nil, err
	}
	tree, err := parser.Parse("", strings.NewReader(text), reporter.NewHandler(nil))
	if located, ok := errors.AsType[reporter.ErrorWithPos](err); ok {
		position := located.GetPosition()
		return nil, fmt.Errorf("line %d, column %d: %.300s", position.Line, position.Col, located.Unwrap().Error())
	}
	if err != nil {
		return nil, err
	}
	r := treeReader{tree: tree, file: &file{}}
	r.readFile()
	return r.file, r.err
}

// treeReader turns a syntax tree into a file, and keeps the first error.
type treeReader struct {
	tree         *ast.FileNode
	file         *file
	optionValues int
	err          error
}

func (r *treeReader) fail(at ast.Node, format string, arguments ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("line %d: %s", r.tree.NodeInfo(at).Start().Line, fmt.Sprintf(format, arguments...))
	}
}

// countOptionValues reports whether the file is still within maxOptionValues.
func (r *treeReader) countOptionValues(at ast.Node, count int) bool {
	r.optionValues = min(r.optionValues+count, maxOptionValues+1)
	if r.optionValues > maxOptionValues {
		r.fail(at, "the options hold more than %d values", maxOptionValues)
	}
	return r.optionValues <= maxOptionValues
}

func (r *treeReader) name(node ast.IdentValueNode) string {
	name := string(node.AsIdentifier())
	if len(name) > maxNameLength || strings.Count(name, ".") > maxDepth {
		r.fail(node, "a name has more than %d characters or %d parts", maxNameLength, maxDepth)
	}
	return name
}

func (r *treeReader) number(node ast.IntValueNode) int32 {
	number, ok := ast.AsInt32(node, math.MinInt32, math.MaxInt32)
	if !ok {
		r.fail(node, "the number %v does not fit in 32 bits", node.Value())
	}
	return number
}

func (r *treeReader) readFile() {
	f := r.file
	if node := r.tree.Syntax; node != nil {
		f.syntax = node.Syntax.AsString()
		if f.syntax != "proto2" && f.syntax != "proto3" {
			r.fail(node, "the syntax must be proto2 or proto3, not %.40q", f.syntax)
		}
	}
	if node := r.tree.Edition; node != nil {
		f.edition = node.Edition.AsString()
		if f.edition != "2023" {
			r.fail(node, "the only edition known is 2023, not %.40q", f.edition)
		}
	}
	for _, declaration := range r.tree.Decls {
		switch node := declaration.(type) {
		case *ast.PackageNode:
			if f.packageName != "" {
				r.fail(node, "the file has two package statements")
			}
			f.packageName = r.name(node.Name)
		case *ast.ImportNode:
			statement := importStatement{path: node.Name.AsString()}
			if node.Public != nil {
				statement.modifier = "public"
			} else if node.Weak != nil {
				statement.modifier = "weak"
			}
			f.imports = append(f.imports, statement)
		case *ast.OptionNode:
			f.options = append(f.options, r.option(node))
		case *ast.ServiceNode:
			f.services = append(f.services, r.service(node))
		default:
			r.declaration(&f.declarations, node)
		}
	}
}

func (r *treeReader) declaration(d *declarations, declaration ast.Node) {
	switch node := declaration.(type) {
	case *ast.MessageNode:
		d.messages = append(d.messages, r.message(node.Name, node.Decls))
	case *ast.EnumNode:
		d.enums = append(d.enums, r.enum(node))
	case *ast.ExtendNode:
		e := &extend{typeName: r.name(node.Extendee)}
		for _, element := range node.Decls {
			e.fields = r.appendField(e.fields, element, false)
		}
		d.extends = append(d.extends, e)
	}
}

func (r *treeReader) message(name *ast.IdentNode, elements []ast.MessageElement) *message {
	m := &message{name: r.name(name)}
	for _, element := range elements {
		switch node := element.(type) {
		case *ast.OptionNode:
			m.options = append(m.options, r.option(node))
		case *ast.ReservedNode:
			m.reserved = append(m.reserved, r.reserved(node))
		case *ast.ExtensionRangeNode:
			if node.Options != nil { // Normalizing repeats the options for each range.
				size := min(len(r.tree.NodeInfo(node.Options).RawText())/4+1, maxOptionValues)
				r.countOptionValues(node, (len(node.Ranges)-1)*size)
			}
			m.extensionRanges = append(m.extensionRanges, rangeList{ranges: r.ranges(node.Ranges), options: r.options(node.Options)})
		case *ast.OneofNode:
			m.oneofs = append(m.oneofs, r.oneof(node))
		default:
			m.fields = r.appendField(m.fields, node, false)
			r.declaration(&m.declarations, node)
		}
	}
	return m
}

func (r *treeReader) oneof(node *ast.OneofNode) *oneof {
	o := &oneof{name: r.name(node.Name)}
	for _, element := range node.Decls {
		if setting, ok := element.(*ast.OptionNode); ok {
			o.options = append(o.options, r.option(setting))
		}
		o.fields = r.appendField(o.fields, element, true)
	}
	return o
}

// appendField appends the element if it is a field, a map or a group.
func (r *treeReader) appendField(fields []*field, element ast.Node, inOneof bool) []*field {
	var f *field
	var label ast.FieldLabel
	var tag *ast.UintLiteralNode
	switch node := element.(type) {
	case *ast.FieldNode:
		f = &field{typeName: r.name(node.FldType), name: r.name(node.Name), options: r.options(node.Options)}
		label, tag = node.Label, node.Tag
	case *ast.MapFieldNode:
		f = &field{keyType: node.MapType.KeyType.Val, typeName: r.name(node.MapType.ValueType), name: r.name(node.Name), options: r.options(node.Options)}
		tag = node.Tag
	case *ast.GroupNode:
		f = &field{typeName: node.Name.Val, name: strings.ToLower(node.Name.Val), options: r.options(node.Options), group: r.message(node.Name, node.Decls)}
		label, tag = node.Label, node.Tag
	default:
		return fields
	}
	if label.IsPresent() {
		f.label = label.Val
	}
	isProto2 := r.file.syntax != "proto3" && r.file.edition == ""
	switch {
	case tag == nil:
		r.fail(element, "the field %s has no number", f.name)
		return fields
	case isProto2 && f.label == "" && f.keyType == "" && !inOneof:
		r.fail(element, `the field %s needs optional, required or repeated, unless the file starts with syntax = "proto3";`, f.name)
	case !isProto2 && (f.label == "required" || f.group != nil):
		r.fail(element, "the field %s: only proto2 has required fields and groups", f.name)
	}
	f.number = r.number(tag)
	// default and json_name only look like options, and are printed after the real ones.
	rank := map[string]int{"default": 1, "json_name": 2}
	slices.SortStableFunc(f.options, func(a, b option) int { return rank[a.name] - rank[b.name] })
	return append(fields, f)
}

func (r *treeReader) reserved(node *ast.ReservedNode) rangeList {
	list := rangeList{ranges: r.ranges(node.Ranges)}
	for _, name := range node.Names {
		list.names = append(list.names, name.AsString())
	}
	for _, name := range node.Identifiers {
		list.names = append(list.names, name.Val)
	}
	return list
}

func (r *treeReader) ranges(nodes []*ast.RangeNode) []numberRange {
	var ranges []numberRange
	for _, node := range nodes {
		first := r.number(node.StartVal)
		span := numberRange{first: first, last: first, toMax: node.Max != nil}
		if node.EndVal != nil {
			span.last = r.number(node.EndVal)
		}
		ranges = append(ranges, span)
	}
	return ranges
}

func (r *treeReader) enum(node *ast.EnumNode) *enum {
	e := &enum{name: r.name(node.Name)}
	for _, element := range node.Decls {
		switch node := element.(type) {
		case *ast.OptionNode:
			e.options = append(e.options, r.option(node))
		case *ast.ReservedNode:
			e.reserved = append(e.reserved, r.reserved(node))
		case *ast.EnumValueNode:
			e.constants = append(e.constants, &constant{r.name(node.Name), r.number(node.Number), r.options(node.Options)})
		}
	}
	return e
}

func (r *treeReader) service(node *ast.ServiceNode) *service {
	s := &service{name: r.name(node.Name)}
	for _, element := range node.Decls {
		switch node := element.(type) {
		case *ast.OptionNode:
			s.options = append(s.options, r.option(node))
		case *ast.RPCNode:
			m := &method{
				name:   r.name(node.Name),
				input:  methodType{stream: node.Input.Stream != nil, typeName: r.name(node.Input.MessageType)},
				output: methodType{stream: node.Output.Stream != nil, typeName: r.name(node.Output.MessageType)},
			}
			for _, element := range node.Decls {
				if setting, ok := element.(*ast.OptionNode); ok {
					m.options = append(m.options, r.option(setting))
				}
			}
			s.methods = append(s.methods, m)
		}
	}
	return s
}

func (r *treeReader) options(node *ast.CompactOptionsNode) []option {
	var options []option
	for _, setting := range node.GetElements() {
		options = append(options, r.option(setting))
	}
	return options
}

func (r *treeReader) option(node *ast.OptionNode) option {
	if len(node.Name.Parts) > maxDepth {
		r.fail(node, "an option's name has more than %d parts", maxDepth)
	}
	r.countOptionValues(node, len(node.Name.Parts)-1)
	o := option{name: node.Name.Parts[0].Value(), value: r.value(node.Val)}
	for _, part := range node.Name.Parts[1:] {
		o.path = append(o.path, part.Value())
	}
	return o
}

func (r *treeReader) value(literal ast.ValueNode) value {
	var v value
	switch node := literal.(type) {
	case ast.StringValueNode:
		return value{kind: stringValue, text: node.AsString()}
	case *ast.ArrayLiteralNode:
		v.kind = listValue
		if !r.countOptionValues(node, len(node.Elements)) {
			return v
		}
		for _, element := range node.Elements {
			v.items = append(v.items, option{value: r.value(element)})
		}
	case *ast.MessageLiteralNode:
		v.kind = messageValue
		if !r.countOptionValues(node, len(node.Elements)) {
			return v
		}
		for _, element := range node.Elements {
			v.items = append(v.items, option{name: element.Name.Value(), value: r.value(element.Val)})
		}
	case ast.CompositeNode: // A sign and a number, or a dotted name.
		for _, child := range node.Children() {
			v.text += r.tree.NodeInfo(child).RawText()
		}
	default:
		v.text = r.tree.NodeInfo(node).RawText()
	}
	switch number := literal.Value().(type) {
	case int64, uint64:
		v.canonical = fmt.Sprint(number)
	case float64:
		v.canonical = formatFloat(number, 64)
	}
	return v
}

func formatFloat(number float64, bits int) string {
	if size := math.Abs(number); size == 0 || 1e-4 <= size && size < 1e15 {
		return strconv.FormatFloat(number, 'f', -1, bits)
	}
	return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(number, 'g', -1, bits), "+"))
}
