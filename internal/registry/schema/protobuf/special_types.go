package protobuf

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/minnow/minnow/internal/registry/schema/decimal"
	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

// Two types are printed differently from Protobuf's JSON mapping. A confluent.type.Decimal is shown as
// a number. An Any of an unknown type is shown as {"@type": URL, "value": base64}.
const (
	decimalName = "confluent.type.Decimal"
	anyName     = "google.protobuf.Any"
)

// hasOwnJSON reports whether the message may print as something other than an object of its fields.
func hasOwnJSON(d protoreflect.MessageDescriptor) bool {
	return d.FullName().Parent() == "google.protobuf"
}

// eachMessageIn visits the messages that one member of a message's JSON holds: one, or those of a list or map.
func eachMessageIn(d protoreflect.MessageDescriptor, member *jsontree.Value, visit func(protoreflect.MessageDescriptor, *jsontree.Value) error) error {
	f := d.Fields().ByJSONName(member.Key)
	if f == nil {
		f = d.Fields().ByTextName(member.Key)
	}
	if f == nil || f.Message() == nil || f.IsMap() && f.MapValue().Message() == nil {
		return nil
	}
	var err error
	switch {
	case f.IsMap() && member.Kind == jsontree.Object:
		for i := 0; err == nil && i < len(member.Items); i++ {
			if err = visit(f.MapValue().Message(), &member.Items[i]); err != nil {
				err = jsontree.InField(member.Items[i].Key, err)
			}
		}
	case f.IsList() && member.Kind == jsontree.Array:
		for i := 0; err == nil && i < len(member.Items); i++ {
			if err = visit(f.Message(), &member.Items[i]); err != nil {
				err = jsontree.InItem(i, err)
			}
		}
	case f.Cardinality() != protoreflect.Repeated:
		err = visit(f.Message(), member)
	}
	if err != nil {
		return jsontree.InField(member.Key, err)
	}
	return nil
}

func changeDecimals(d protoreflect.MessageDescriptor, v *jsontree.Value, change func(*jsontree.Value) error) error {
	if d.FullName() == decimalName {
		return change(v)
	}
	for i := 0; v.Kind == jsontree.Object && !hasOwnJSON(d) && i < len(v.Items); i++ {
		err := eachMessageIn(d, &v.Items[i], func(inner protoreflect.MessageDescriptor, item *jsontree.Value) error {
			return changeDecimals(inner, item, change)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// showDecimal replaces a decimal's fields by its number, unless the number would be very long.
func showDecimal(v *jsontree.Value) error {
	unscaled, scaleMember := v.Get("value"), v.Get("scale")
	if unscaled == nil || scaleMember == nil {
		return nil
	}
	data, dataErr := base64.StdEncoding.DecodeString(unscaled.Text)
	scale, scaleErr := strconv.Atoi(scaleMember.Text)
	const maxBytes, maxScale = 128, 100
	if dataErr != nil || scaleErr != nil || len(data) > maxBytes || scale < -maxScale || scale > maxScale {
		return nil
	}
	v.Kind, v.Items, v.Text = jsontree.Number, nil, decimal.Format(decimal.FromBytes(data), max(scale, 0))
	if scale < 0 {
		v.Text += "e" + strconv.Itoa(-scale)
	}
	return nil
}

// expandDecimal replaces a number, in quotes or not, by a decimal's fields. The scale is as written.
func expandDecimal(v *jsontree.Value) error {
	if v.Kind != jsontree.Number && v.Kind != jsontree.String {
		return nil
	}
	if _, ok := decimal.Parse(v.Text); !ok {
		return fmt.Errorf("expected a decimal number, found %s", v.Brief())
	}
	digits, exponentText, _ := strings.Cut(strings.ToLower(v.Text), "e")
	exponent, _ := strconv.Atoi(exponentText)
	_, fraction, _ := strings.Cut(digits, ".")
	number, _ := decimal.Parse(digits)
	unscaled, _ := decimal.Unscaled(number, len(fraction))
	v.Kind, v.Items = jsontree.Object, []jsontree.Value{
		{Key: "value", Kind: jsontree.String, Text: base64.StdEncoding.EncodeToString(decimal.ToBytes(unscaled))},
		{Key: "precision", Kind: jsontree.Number, Text: strconv.Itoa(decimal.Digits(unscaled))},
		{Key: "scale", Kind: jsontree.Number, Text: strconv.Itoa(len(fraction) - exponent)},
	}
	return nil
}

// anyResolver resolves an unknown type to BytesValue. wrapBytes encodes the packed bytes as a BytesValue to match.
type anyResolver struct{ *dynamicpb.Types }

func (r anyResolver) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if known, err := r.Types.FindMessageByURL(url); err == nil {
		return known, nil
	}
	return new(wrapperspb.BytesValue).ProtoReflect().Type(), nil
}

func wrapBytes(packed []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), packed)
}

func unwrapBytes(wrapped []byte) []byte {
	_, _, content, _, _ := cutField(wrapped) // An empty BytesValue has no field.
	return content
}

// changeUnknownAnys changes the packed bytes of each Any whose type is unknown, also inside another Any.
func (s *Schema) changeUnknownAnys(m protoreflect.Message, change func([]byte) []byte) {
	if m.Descriptor().FullName() == anyName {
		s.changeAny(m, change)
		return
	}
	m.Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case f.Message() == nil || f.IsMap() && f.MapValue().Message() == nil:
		case f.IsMap():
			v.Map().Range(func(_ protoreflect.MapKey, item protoreflect.Value) bool {
				s.changeUnknownAnys(item.Message(), change)
				return true
			})
		case f.IsList():
			for i := range v.List().Len() {
				s.changeUnknownAnys(v.List().Get(i).Message(), change)
			}
		default:
			s.changeUnknownAnys(v.Message(), change)
		}
		return true
	})
}

func (s *Schema) changeAny(m protoreflect.Message, change func([]byte) []byte) {
	urlField, packedField := m.Descriptor().Fields().ByNumber(1), m.Descriptor().Fields().ByNumber(2)
	if !m.Has(urlField) {
		return
	}
	packed := m.Get(packedField).Bytes()
	known, err := s.types.FindMessageByURL(m.Get(urlField).String())
	if err != nil {
		m.Set(packedField, protoreflect.ValueOfBytes(change(packed)))
		return
	}
	inner := known.New().Interface()
	if (proto.UnmarshalOptions{Resolver: s.types, AllowPartial: true}).Unmarshal(packed, inner) != nil {
		return // protojson reports it.
	}
	s.changeUnknownAnys(inner.ProtoReflect(), change)
	if packed, err = (proto.MarshalOptions{Deterministic: true, AllowPartial: true}).Marshal(inner); err == nil {
		m.Set(packedField, protoreflect.ValueOfBytes(packed))
	}
}
