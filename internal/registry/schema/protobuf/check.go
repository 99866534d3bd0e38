package protobuf

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

const (
	// maxRecordDepth is the limit of Protobuf's Java and C++ libraries.
	maxRecordDepth = 100
	// maxDecodeMemory limits the estimate of the memory for a decoded message and its JSON, apart from its strings.
	maxDecodeMemory = 24 << 20
	messageMemory   = 400
	valueMemory     = 48
)

var errMalformed = errors.New("the bytes are cut short, or are not Protobuf")

// checker checks encoded bytes against a message type without building the message. Two bytes can
// stand for a message that takes hundreds in memory, so it runs before anything is unmarshalled.
// Like any Protobuf reader, it skips fields whose numbers it does not know.
type checker struct {
	types     typeResolver
	maxDepth  int
	maxMemory int // Zero for no limit.
	memory    int
}

func (c *checker) spend(memory int) error {
	if c.maxMemory == 0 {
		return nil
	}
	c.memory += memory
	if c.memory > c.maxMemory {
		return fmt.Errorf("it has so many values that decoding would take more than %d bytes", c.maxMemory)
	}
	return nil
}

func (c *checker) enter(d protoreflect.MessageDescriptor, depth int) error {
	if depth > c.maxDepth {
		return fmt.Errorf("messages are nested more than %d levels deep", c.maxDepth)
	}
	memory := messageMemory
	for i := 0; c.maxMemory > 0 && i < d.Fields().Len(); i++ {
		memory += len(d.Fields().Get(i).Name()) + 8 // The JSON has the fields with default values too.
	}
	return c.spend(memory)
}

func (c *checker) message(d protoreflect.MessageDescriptor, data []byte, depth int) error {
	if err := c.enter(d, depth); err != nil {
		return err
	}
	if d.FullName() == anyName {
		if err := c.packedInAny(data, depth); err != nil {
			return err
		}
	}
	var required map[protowire.Number]bool
	if d.RequiredNumbers().Len() > 0 {
		required = map[protowire.Number]bool{}
	}
	for len(data) > 0 {
		number, wireType, content, rest, err := cutField(data)
		if err != nil {
			return err
		}
		data = rest
		f := c.findField(d, number)
		if f == nil {
			continue
		}
		if err := c.field(f, wireType, content, depth); err != nil {
			return jsontree.InField(string(f.Name()), err)
		}
		if required != nil {
			required[number] = true
		}
	}
	for i := range d.RequiredNumbers().Len() {
		if number := d.RequiredNumbers().Get(i); !required[number] {
			return jsontree.InField(string(d.Fields().ByNumber(number).Name()), errors.New("it is required, and missing"))
		}
	}
	return nil
}

func (c *checker) findField(d protoreflect.MessageDescriptor, number protowire.Number) protoreflect.FieldDescriptor {
	if f := d.Fields().ByNumber(number); f != nil || !d.ExtensionRanges().Has(number) {
		return f
	}
	extension, err := c.types.FindExtensionByNumber(d.FullName(), number)
	if err != nil {
		return nil
	}
	return extension.TypeDescriptor()
}

// cutField splits off the first field. content is set for a group and for a value with a length.
func cutField(data []byte) (number protowire.Number, wireType protowire.Type, content, rest []byte, err error) {
	number, wireType, size := protowire.ConsumeTag(data)
	if size < 0 || number > protowire.MaxValidNumber {
		return 0, 0, nil, nil, errMalformed
	}
	data = data[size:]
	switch wireType {
	case protowire.BytesType:
		content, size = protowire.ConsumeBytes(data)
	case protowire.StartGroupType:
		content, size = protowire.ConsumeGroup(number, data)
	default:
		size = protowire.ConsumeFieldValue(number, wireType, data)
	}
	if size < 0 {
		return 0, 0, nil, nil, errMalformed
	}
	return number, wireType, content, data[size:], nil
}

// packedInAny checks the message inside a google.protobuf.Any, if its type is known.
func (c *checker) packedInAny(data []byte, depth int) error {
	var url, packed []byte
	for len(data) > 0 {
		number, wireType, content, rest, err := cutField(data)
		if err != nil {
			return err
		}
		data = rest
		if wireType != protowire.BytesType {
			continue
		}
		switch number {
		case 1:
			url = content
		case 2:
			packed = content
		}
	}
	packedType, err := c.types.FindMessageByURL(string(url))
	if err != nil {
		return nil // It is shown as bytes.
	}
	if err := c.spend(len(packed)); err != nil { // Unmarshalling copies the bytes at each level of nesting.
		return err
	}
	return c.message(packedType.Descriptor(), packed, depth+1)
}

func wireTypeOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	}
	return protowire.VarintType
}

func (c *checker) field(f protoreflect.FieldDescriptor, wireType protowire.Type, content []byte, depth int) error {
	expected := wireTypeOf(f.Kind())
	memory := valueMemory
	if f.Enum() != nil {
		memory *= 2 // It is printed as a name.
	}
	switch {
	case wireType == expected && f.Message() != nil:
		return c.message(f.Message(), content, depth+1)
	case wireType == expected && f.Kind() == protoreflect.StringKind && !utf8.Valid(content):
		return errors.New("a string is not UTF-8")
	case wireType == expected:
		return c.spend(memory)
	case wireType != protowire.BytesType || !f.IsList() || f.Message() != nil:
		return fmt.Errorf("a value of wire type %d cannot be a %s", wireType, f.Kind())
	}
	for len(content) > 0 { // Packed numbers.
		size := protowire.ConsumeFieldValue(f.Number(), expected, content)
		if size < 0 {
			return errMalformed
		}
		if err := c.spend(memory); err != nil {
			return err
		}
		content = content[size:]
	}
	return nil
}
