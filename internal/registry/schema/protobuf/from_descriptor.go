package protobuf

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// decodeDescriptor reads a file descriptor in base64. It returns nil if the text is not base64.
func decodeDescriptor(text string) (*descriptorpb.FileDescriptorProto, error) {
	data, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil || len(data) == 0 {
		return nil, nil // It is .proto text.
	}
	descriptor := new(descriptorpb.FileDescriptorProto)
	noTypes := new(protoregistry.Types)
	c := checker{types: noTypes, maxDepth: maxDepth, maxMemory: maxDecodeMemory}
	if err = c.message(descriptor.ProtoReflect().Descriptor(), data, 0); err == nil {
		err = proto.UnmarshalOptions{Resolver: noTypes}.Unmarshal(data, descriptor)
	}
	if err != nil {
		return nil, fmt.Errorf("the text is neither a .proto file nor a descriptor in base64: %w", libraryError(err))
	}
	return descriptor, nil
}

// descriptorReader turns a descriptor into a file to print.
type descriptorReader struct {
	types            typeResolver // Nil to leave out custom options.
	hasCustomOptions bool
	syntax           string
}

func (r *descriptorReader) file(d *descriptorpb.FileDescriptorProto) *file {
	r.syntax = cmp.Or(d.GetSyntax(), "proto2")
	f := &file{syntax: d.GetSyntax(), packageName: d.GetPackage(), options: r.options(d.Options)}
	if f.syntax == "editions" {
		f.syntax, f.edition = "", strings.TrimPrefix(d.GetEdition().String(), "EDITION_")
	}
	f.imports = convert(d.Dependency, func(path string) importStatement { return importStatement{path: path} })
	for _, index := range d.PublicDependency {
		if index >= 0 && int(index) < len(f.imports) {
			f.imports[index].modifier = "public"
		}
	}
	f.declarations, _ = r.declarations(d.MessageType, d.EnumType, d.Extension, nil)
	for _, s := range d.Service {
		f.services = append(f.services, &service{s.GetName(), r.options(s.Options), convert(s.Method, func(m *descriptorpb.MethodDescriptorProto) *method {
			return &method{
				name:    m.GetName(),
				input:   methodType{stream: m.GetClientStreaming(), typeName: m.GetInputType()},
				output:  methodType{stream: m.GetServerStreaming(), typeName: m.GetOutputType()},
				options: r.options(m.Options),
			}
		})})
	}
	return f
}

// declarations also converts the fields of the scope, since a group takes its message out of the declarations.
func (r *descriptorReader) declarations(
	messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto, extensions, fields []*descriptorpb.FieldDescriptorProto,
) (declarations, []*field) {
	d := declarations{messages: convert(messages, r.message), enums: convert(enums, r.enum)}
	unused := map[string]*message{}
	for _, m := range d.messages {
		unused[m.name] = m
	}
	groups := map[*message]bool{}
	readField := func(described *descriptorpb.FieldDescriptorProto) *field {
		f := r.field(described)
		if described.GetType() == descriptorpb.FieldDescriptorProto_TYPE_GROUP {
			name := string(protoreflect.FullName(f.typeName).Name())
			f.group, groups[unused[name]] = unused[name], true
			delete(unused, name)
		}
		return f
	}
	extends := map[string]*extend{}
	for _, extension := range extensions {
		name := extension.GetExtendee()
		if extends[name] == nil {
			extends[name] = &extend{typeName: name}
			d.extends = append(d.extends, extends[name])
		}
		extends[name].fields = append(extends[name].fields, readField(extension))
	}
	converted := convert(fields, readField)
	d.messages = slices.DeleteFunc(d.messages, func(m *message) bool { return groups[m] })
	return d, converted
}

func (r *descriptorReader) message(d *descriptorpb.DescriptorProto) *message {
	m := &message{name: d.GetName(), options: r.options(d.Options)}
	m.oneofs = convert(d.OneofDecl, func(o *descriptorpb.OneofDescriptorProto) *oneof {
		return &oneof{name: o.GetName(), options: r.options(o.Options)}
	})
	var fields []*field
	m.declarations, fields = r.declarations(d.NestedType, d.EnumType, d.Extension, d.Field)
	for i, f := range fields {
		described := d.Field[i]
		index := int(described.GetOneofIndex())
		if described.OneofIndex == nil || described.GetProto3Optional() || index < 0 || index >= len(m.oneofs) {
			m.fields = append(m.fields, f)
			continue
		}
		f.label = ""
		m.oneofs[index].fields = append(m.oneofs[index].fields, f)
	}
	m.oneofs = slices.DeleteFunc(m.oneofs, func(o *oneof) bool { return len(o.fields) == 0 })
	const maxField = int32(protowire.MaxValidNumber)
	for _, span := range d.ReservedRange {
		m.reserved = append(m.reserved, oneRange(span.GetStart(), span.GetEnd()-1, maxField))
	}
	m.reserved = append(m.reserved, convert(d.ReservedName, oneName)...)
	for _, span := range d.ExtensionRange {
		list := oneRange(span.GetStart(), span.GetEnd()-1, maxField)
		list.options = r.options(span.Options)
		m.extensionRanges = append(m.extensionRanges, list)
	}
	return m
}

func oneRange(first, last, highest int32) rangeList {
	return rangeList{ranges: []numberRange{{first, last, last >= highest && first != last}}}
}

func oneName(name string) rangeList { return rangeList{names: []string{name}} }

func (r *descriptorReader) field(d *descriptorpb.FieldDescriptorProto) *field {
	f := &field{name: d.GetName(), number: d.GetNumber(), options: r.options(d.Options)}
	f.typeName = cmp.Or(d.GetTypeName(), strings.ToLower(strings.TrimPrefix(d.GetType().String(), "TYPE_")))
	if d.GetLabel() != descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL || r.syntax == "proto2" || d.GetProto3Optional() {
		f.label = strings.ToLower(strings.TrimPrefix(d.GetLabel().String(), "LABEL_"))
	}
	if d.DefaultValue != nil {
		v := value{text: d.GetDefaultValue()}
		switch f.typeName {
		case "string":
			v.kind = stringValue
		case "bytes":
			v.text = `"` + v.text + `"` // It is already escaped.
		}
		f.options = append(f.options, option{name: "default", value: v})
	}
	if d.JsonName != nil && d.Extendee == nil {
		f.options = append(f.options, option{name: "json_name", value: value{kind: stringValue, text: d.GetJsonName()}})
	}
	return f
}

func (r *descriptorReader) enum(d *descriptorpb.EnumDescriptorProto) *enum {
	e := &enum{name: d.GetName(), options: r.options(d.Options)}
	for _, c := range d.Value {
		e.constants = append(e.constants, &constant{c.GetName(), c.GetNumber(), r.options(c.Options)})
	}
	for _, span := range d.ReservedRange {
		e.reserved = append(e.reserved, oneRange(span.GetStart(), span.GetEnd(), math.MaxInt32))
	}
	e.reserved = append(e.reserved, convert(d.ReservedName, oneName)...)
	return e
}

func (r *descriptorReader) options(described proto.Message) []option {
	m := described.ProtoReflect()
	if !m.IsValid() {
		return nil
	}
	if custom := m.GetUnknown(); len(custom) > 0 {
		r.hasCustomOptions = true
		// A value that does not fit its declaration is left out, like one that has no declaration.
		c := checker{types: r.types, maxDepth: maxDepth, maxMemory: maxDecodeMemory}
		if r.types != nil && c.message(m.Descriptor(), custom, 0) == nil {
			m.SetUnknown(nil)
			_ = proto.UnmarshalOptions{Resolver: r.types, Merge: true, AllowPartial: true}.Unmarshal(custom, described)
		}
	}
	var options []option
	for _, o := range fieldsOf(m, "(%s)") {
		if o.value.kind != listValue {
			options = append(options, o)
			continue
		}
		for _, item := range o.value.items {
			options = append(options, option{name: o.name, value: item.value})
		}
	}
	return options
}

// fieldsOf returns the fields that are set, in the order of their declaration, and then the extensions.
func fieldsOf(m protoreflect.Message, extensionFormat string) []option {
	var fields []protoreflect.FieldDescriptor
	m.Range(func(d protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		fields = append(fields, d)
		return true
	})
	rank := func(d protoreflect.FieldDescriptor) int {
		if d.IsExtension() {
			return maxTokens + int(d.Number())
		}
		return d.Index()
	}
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return rank(a) - rank(b) })
	return convert(fields, func(d protoreflect.FieldDescriptor) option {
		o := option{name: d.TextName(), value: fieldValue(d, m.Get(d))}
		if d.IsExtension() {
			o.name = fmt.Sprintf(extensionFormat, d.FullName())
		}
		return o
	})
}

func fieldValue(d protoreflect.FieldDescriptor, v protoreflect.Value) value {
	list := value{kind: listValue}
	switch {
	case d.IsList():
		for i := range v.List().Len() {
			list.items = append(list.items, option{value: singleValue(d, v.List().Get(i))})
		}
	case d.IsMap():
		v.Map().Range(func(key protoreflect.MapKey, item protoreflect.Value) bool {
			entry := []option{{name: "key", value: singleValue(d.MapKey(), key.Value())}, {name: "value", value: singleValue(d.MapValue(), item)}}
			list.items = append(list.items, option{name: key.String(), value: value{kind: messageValue, items: entry}})
			return true
		})
		slices.SortFunc(list.items, func(a, b option) int { return strings.Compare(a.name, b.name) })
	default:
		return singleValue(d, v)
	}
	return list
}

func singleValue(d protoreflect.FieldDescriptor, v protoreflect.Value) value {
	switch typed := v.Interface().(type) {
	case protoreflect.Message:
		return value{kind: messageValue, items: fieldsOf(typed, "[%s]")}
	case string:
		return value{kind: stringValue, text: typed}
	case []byte:
		return value{kind: stringValue, text: string(typed)}
	case float32:
		return value{text: formatFloat(v.Float(), 32)}
	case float64:
		return value{text: formatFloat(typed, 64)}
	case protoreflect.EnumNumber:
		if named := d.Enum().Values().ByNumber(typed); named != nil {
			return value{text: string(named.Name())}
		}
	}
	return value{text: v.String()}
}
