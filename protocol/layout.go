package protocol

import (
	"bytes"
	"reflect"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Contents has the counts that determine how much memory a decoded request takes. Its encoded size
// does not: an entry can be one byte on the wire and hundreds in memory.
type Contents struct {
	// Entries counts the items of all its lists, and its tagged fields.
	Entries int64
	// TextBytes is the size of the request's strings. A string is counted again for each entry below it,
	// such as a topic's name for each of its partitions, because handlers repeat the name in keys and
	// messages.
	TextBytes int64
}

// Layout is the order of the fields in one version of a request. It lets a broker count a
// request's contents before kmsg allocates them.
type Layout struct {
	fields     []field
	isFlexible bool
}

type fieldKind int8

const (
	fixedField fieldKind = iota
	stringField
	bytesField
	listField
	structField
	nullableStructField
)

type field struct {
	kind fieldKind
	// size is the length in bytes of a fixedField.
	size int
	// parts has the fields of a struct, or the one item of a list.
	parts []field
}

// LayoutOf returns the layout of a version of an API. kmsg does not publish its schemas, but its
// structs have their fields in wire order, and encoding shows which of them a version has.
func LayoutOf(key, version int16) *Layout {
	request := kmsg.RequestForKey(key)
	request.SetVersion(version)
	return &Layout{fields: fieldsOf(request, reflect.ValueOf(request).Elem()), isFlexible: request.IsFlexible()}
}

// fieldsOf returns the untagged fields of a struct within request.
func fieldsOf(request kmsg.Request, value reflect.Value) (fields []field) {
	for definition, part := range value.Fields() {
		isOwnVersion := definition.Name == "Version" && value.Addr().Interface() == request
		if isOwnVersion || definition.Type == reflect.TypeFor[kmsg.Tags]() {
			continue
		}
		if found, isPresent := fieldOf(request, part); isPresent {
			fields = append(fields, found)
		}
	}
	return fields
}

// fieldOf finds out whether this version encodes a value, by changing the value and encoding the
// request again. A tagged field is omitted while it has its default, so changing one adds several
// bytes. That is how tagged fields are recognised and left out.
func fieldOf(request kmsg.Request, value reflect.Value) (found field, isPresent bool) {
	before, kind := request.AppendTo(nil), value.Type()
	switch {
	case kind.Kind() == reflect.Struct:
		parts := fieldsOf(request, value)
		return field{kind: structField, parts: parts}, len(parts) > 0
	case kind.Kind() == reflect.Pointer && kind.Elem().Kind() == reflect.Struct:
		value.Set(reflect.New(kind.Elem()))
		parts := fieldsOf(request, value.Elem())
		return field{kind: nullableStructField, parts: parts}, len(parts) > 0
	case kind.Kind() == reflect.Slice && kind.Elem().Kind() != reflect.Uint8:
		value.Set(reflect.MakeSlice(kind, 1, 1))
		if item, hasDefaults := value.Index(0).Addr().Interface().(interface{ Default() }); hasDefaults {
			item.Default()
		}
		item, isPresent := fieldOf(request, value.Index(0))
		return field{kind: listField, parts: []field{item}}, isPresent
	}
	original := reflect.ValueOf(value.Interface())
	found = changeValue(value)
	after := request.AppendTo(nil)
	value.Set(original)
	return found, !bytes.Equal(before, after) && len(after) <= len(before)+1
}

// changeValue sets a string, a byte slice or a fixed-size field to a different value, whose encoding
// is at most one byte longer. It returns the kind of field that it found.
func changeValue(value reflect.Value) field {
	switch value.Kind() {
	case reflect.String:
		value.SetString("x")
		return field{kind: stringField}
	case reflect.Pointer:
		value.Set(reflect.ValueOf(new("x")))
		return field{kind: stringField}
	case reflect.Slice:
		value.SetBytes([]byte("x"))
		return field{kind: bytesField}
	case reflect.Bool:
		value.SetBool(!value.Bool())
	case reflect.Array:
		changeValue(value.Index(0))
	case reflect.Float64:
		value.SetFloat(value.Float() + 1)
	case reflect.Uint8, reflect.Uint16, reflect.Uint32:
		value.SetUint(value.Uint() + 1)
	default:
		value.SetInt(value.Int() + 1)
	}
	return field{kind: fixedField, size: int(value.Type().Size())}
}

// Count returns the contents of a request's body, or false if the body is malformed. It allocates nothing.
func (l *Layout) Count(body []byte) (Contents, bool) {
	c := counter{reader: kbin.Reader{Src: body}, isFlexible: l.isFlexible}
	c.structure(l.fields)
	return c.Contents, c.reader.Ok()
}

type counter struct {
	Contents
	reader     kbin.Reader
	isFlexible bool
}

func (c *counter) structure(fields []field) {
	entriesBefore, textBytes := c.Entries, 0
	for i := range fields {
		textBytes += c.field(&fields[i])
	}
	c.TextBytes += int64(textBytes) * (1 + c.Entries - entriesBefore)
	if c.isFlexible {
		c.Entries += skipTags(&c.reader)
	}
}

// field passes over one field, and returns its length if it is a string.
func (c *counter) field(f *field) (textBytes int) {
	switch f.kind {
	case fixedField:
		c.reader.Span(f.size)
	case stringField:
		if c.isFlexible {
			return len(c.reader.Span(c.length()))
		}
		return len(c.reader.Span(max(int(c.reader.Int16()), 0)))
	case bytesField:
		c.reader.Span(c.length())
	case listField:
		for count := c.length(); count > 0 && c.reader.Ok(); count-- {
			c.Entries++
			itemBytes := c.field(&f.parts[0])
			c.TextBytes += int64(itemBytes)
		}
	case nullableStructField:
		if c.reader.Int8() != -1 {
			c.structure(f.parts)
		}
	case structField:
		c.structure(f.parts)
	}
	return 0
}

// length decodes the length of a list, of bytes or of a compact string, with 0 for null.
func (c *counter) length() int {
	if c.isFlexible {
		return max(int(int32(c.reader.Uvarint()-1)), 0)
	}
	return max(int(c.reader.Int32()), 0)
}
