package protobuf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

type typeResolver interface {
	protoregistry.MessageTypeResolver
	protoregistry.ExtensionTypeResolver
}

// descriptorWriter turns a resolved file into a descriptor, as a compiler would. It differs in that
// the entry types of maps come after the declared messages, so that they do not shift message indexes.
type descriptorWriter struct {
	symbols  symbolTable
	types    typeResolver // Nil to leave out custom options.
	isProto2 bool
}

// scalarType returns the type for a scalar's name, and zero for any other name.
func scalarType(name string) descriptorpb.FieldDescriptorProto_Type {
	if name == "message" || name == "enum" || name == "group" || name != strings.ToLower(name) {
		return 0
	}
	return descriptorpb.FieldDescriptorProto_Type(descriptorpb.FieldDescriptorProto_Type_value["TYPE_"+strings.ToUpper(name)])
}

// setOptions fills in an options message. It skips the options that nothing declares, which a registry accepts.
func setOptions[T any, P interface {
	*T
	proto.Message
}](w *descriptorWriter, target *P, options []option, scope string) {
	if w.types == nil {
		options = slices.DeleteFunc(slices.Clone(options), option.isCustom)
	}
	for _, o := range w.symbols.normalizeOptions(options, scope) {
		var p printer
		p.write(inSquareBrackets(o.name), ": ")
		p.value(o.value)
		parsed := P(new(T))
		if (prototext.UnmarshalOptions{Resolver: w.types, AllowPartial: true}).Unmarshal([]byte(p.out.String()), parsed) != nil {
			continue
		}
		if *target == nil {
			*target = new(T)
		}
		proto.Merge(*target, parsed)
	}
}

func (w *descriptorWriter) file(u *resolvedFile) *descriptorpb.FileDescriptorProto {
	f, scope := u.file, u.file.packageName
	d := &descriptorpb.FileDescriptorProto{Name: &u.path}
	if scope != "" {
		d.Package = &scope
	}
	if f.edition != "" {
		d.Syntax, d.Edition = new("editions"), descriptorpb.Edition_EDITION_2023.Enum()
	} else if !w.isProto2 {
		d.Syntax = &f.syntax
	}
	for i, statement := range u.dependencies {
		d.Dependency = append(d.Dependency, statement.path)
		if statement.modifier == "public" {
			d.PublicDependency = append(d.PublicDependency, int32(i))
		}
	}
	setOptions(w, &d.Options, f.options, scope)
	d.MessageType, d.EnumType, d.Extension = w.declarations(&f.declarations, nil, scope)
	for _, s := range f.services {
		described := &descriptorpb.ServiceDescriptorProto{Name: &s.name}
		setOptions(w, &described.Options, s.options, scope)
		described.Method = convert(s.methods, func(m *method) *descriptorpb.MethodDescriptorProto { return w.method(m, scope) })
		d.Service = append(d.Service, described)
	}
	return d
}

func (w *descriptorWriter) method(m *method, scope string) *descriptorpb.MethodDescriptorProto {
	d := &descriptorpb.MethodDescriptorProto{Name: &m.name, InputType: new("." + m.input.resolved.fullName), OutputType: new("." + m.output.resolved.fullName)}
	if m.input.stream {
		d.ClientStreaming = new(true)
	}
	if m.output.stream {
		d.ServerStreaming = new(true)
	}
	setOptions(w, &d.Options, m.options, scope)
	return d
}

func (w *descriptorWriter) declarations(d *declarations, fields []*field, scope string) (
	messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto, extensions []*descriptorpb.FieldDescriptorProto,
) {
	for _, e := range d.extends {
		for _, f := range e.fields {
			extension := w.field(f, scope)
			extension.Extendee, extension.Proto3Optional = new("."+e.resolved.fullName), nil
			extensions = append(extensions, extension)
		}
	}
	enums = convert(d.enums, func(e *enum) *descriptorpb.EnumDescriptorProto { return w.enum(e, scope) })
	return convert(d.withGroups(fields), w.message), enums, extensions
}

func (w *descriptorWriter) message(m *message) *descriptorpb.DescriptorProto {
	scope := m.fullName
	d := &descriptorpb.DescriptorProto{Name: &m.name}
	setOptions(w, &d.Options, m.options, scope)
	d.NestedType, d.EnumType, d.Extension = w.declarations(&m.declarations, m.allFields(), scope)
	if d.GetOptions().GetMapEntry() && m.name != upperCamelCase(m.name) {
		d.Options.MapEntry = nil // Confluent's descriptors have names such as countsEntry, which a map cannot have.
	}
	for _, f := range m.fields {
		d.Field = append(d.Field, w.field(f, scope))
		if f.keyType != "" {
			d.NestedType = append(d.NestedType, w.mapEntry(f))
		}
	}
	for i, o := range m.oneofs {
		described := &descriptorpb.OneofDescriptorProto{Name: &o.name}
		setOptions(w, &described.Options, o.options, scope)
		d.OneofDecl = append(d.OneofDecl, described)
		for _, f := range o.fields {
			member := w.field(f, scope)
			member.OneofIndex = new(int32(i))
			d.Field = append(d.Field, member)
		}
	}
	addSyntheticOneofs(d)
	for _, list := range m.reserved {
		d.ReservedName = append(d.ReservedName, list.names...)
		for _, span := range list.ranges {
			d.ReservedRange = append(d.ReservedRange, &descriptorpb.DescriptorProto_ReservedRange{Start: &span.first, End: span.fieldsEnd()})
		}
	}
	for _, list := range m.extensionRanges {
		var options *descriptorpb.ExtensionRangeOptions
		setOptions(w, &options, list.options, scope)
		for _, span := range list.ranges {
			d.ExtensionRange = append(d.ExtensionRange, &descriptorpb.DescriptorProto_ExtensionRange{Start: &span.first, End: span.fieldsEnd(), Options: options})
		}
	}
	return d
}

// fieldsEnd returns the first field number after the range.
func (r numberRange) fieldsEnd() *int32 {
	if r.toMax {
		return new(int32(protowire.MaxValidNumber) + 1)
	}
	return new(r.last + 1)
}

// addSyntheticOneofs puts each optional field of proto3 in a oneof of its own, which is how a
// descriptor marks it as optional.
func addSyntheticOneofs(d *descriptorpb.DescriptorProto) {
	taken := map[string]bool{}
	for _, f := range d.Field {
		taken[f.GetName()] = true
	}
	for _, o := range d.OneofDecl {
		taken[o.GetName()] = true
	}
	for _, f := range d.Field {
		if !f.GetProto3Optional() {
			continue
		}
		name := "_" + f.GetName()
		for taken[name] {
			name = "X" + name
		}
		taken[name] = true
		f.OneofIndex = new(int32(len(d.OneofDecl)))
		d.OneofDecl = append(d.OneofDecl, &descriptorpb.OneofDescriptorProto{Name: &name})
	}
}

func upperCamelCase(name string) string {
	var out strings.Builder
	for word := range strings.SplitSeq(name, "_") {
		if word != "" {
			out.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return out.String()
}

// jsonName returns the name in JSON of a field without the option json_name. Some libraries need it in the descriptor.
func jsonName(name string) string {
	first, rest, _ := strings.Cut(name, "_")
	return first + upperCamelCase(rest)
}

func (w *descriptorWriter) mapEntry(f *field) *descriptorpb.DescriptorProto {
	return &descriptorpb.DescriptorProto{
		Name:    new(upperCamelCase(f.name) + "Entry"),
		Options: &descriptorpb.MessageOptions{MapEntry: new(true)},
		Field: []*descriptorpb.FieldDescriptorProto{
			w.field(&field{name: "key", number: 1, typeName: f.keyType}, ""),
			w.field(&field{name: "value", number: 2, typeName: f.typeName, resolved: f.resolved}, ""),
		},
	}
}

func (w *descriptorWriter) field(f *field, scope string) *descriptorpb.FieldDescriptorProto {
	label, fieldType := descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL, descriptorpb.FieldDescriptorProto_TYPE_MESSAGE
	d := &descriptorpb.FieldDescriptorProto{Name: &f.name, Number: &f.number, Label: &label, Type: &fieldType, JsonName: new(jsonName(f.name))}
	switch {
	case f.label == "repeated" || f.keyType != "":
		label = descriptorpb.FieldDescriptorProto_LABEL_REPEATED
	case f.label == "required":
		label = descriptorpb.FieldDescriptorProto_LABEL_REQUIRED
	case f.label == "optional" && !w.isProto2:
		d.Proto3Optional = new(true)
	}
	switch {
	case f.keyType != "":
		d.TypeName = new("." + join(scope, upperCamelCase(f.name)+"Entry"))
	case f.resolved == nil:
		fieldType = scalarType(f.typeName)
	default:
		d.TypeName = new("." + f.resolved.fullName)
		if f.group != nil {
			fieldType = descriptorpb.FieldDescriptorProto_TYPE_GROUP
		} else if f.resolved.isEnum {
			fieldType = descriptorpb.FieldDescriptorProto_TYPE_ENUM
		}
	}
	var options []option
	for _, o := range f.options {
		switch o.name {
		case "json_name":
			d.JsonName = &o.value.text
		case "default":
			d.DefaultValue = new(defaultText(o.value, f.typeName))
		default:
			options = append(options, o)
		}
	}
	setOptions(w, &d.Options, options, scope)
	return d
}

// defaultText returns a default as a descriptor holds it. Only bytes are escaped.
func defaultText(v value, typeName string) string {
	if typeName != "bytes" {
		return cmp.Or(v.canonical, v.text)
	}
	var escaped []byte
	for _, c := range []byte(v.text) {
		if c < ' ' || c > '~' || strings.IndexByte(`\"'`, c) >= 0 {
			escaped = fmt.Appendf(escaped, `\%03o`, c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

func (w *descriptorWriter) enum(e *enum, scope string) *descriptorpb.EnumDescriptorProto {
	d := &descriptorpb.EnumDescriptorProto{Name: &e.name}
	setOptions(w, &d.Options, e.options, scope)
	constants := e.constants
	// proto3 needs zero first, and normalized text has negative numbers before it.
	if zero := slices.IndexFunc(constants, func(c *constant) bool { return c.number == 0 }); zero > 0 && !w.isProto2 {
		constants = slices.Concat(constants[zero:zero+1], constants[:zero], constants[zero+1:])
	}
	for _, c := range constants {
		described := &descriptorpb.EnumValueDescriptorProto{Name: &c.name, Number: &c.number}
		setOptions(w, &described.Options, c.options, scope)
		d.Value = append(d.Value, described)
	}
	for _, list := range e.reserved {
		d.ReservedName = append(d.ReservedName, list.names...)
		for _, span := range list.ranges {
			if span.toMax {
				span.last = math.MaxInt32
			}
			d.ReservedRange = append(d.ReservedRange, &descriptorpb.EnumDescriptorProto_EnumReservedRange{Start: &span.first, End: &span.last})
		}
	}
	return d
}
