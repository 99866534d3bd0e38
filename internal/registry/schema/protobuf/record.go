package protobuf

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

// CutIndexes splits a payload into its message indexes and the encoded message. The indexes are the
// path to a message in the file: their count and then each one, as zigzag varints. A count of zero means [0].
func CutIndexes(payload []byte) (indexes []int64, rest []byte, err error) {
	errIndexes := errors.New("the record does not start with Protobuf message indexes")
	count, size := binary.Varint(payload)
	if size <= 0 || count < 0 || count > maxDepth {
		return nil, nil, errIndexes
	}
	rest = payload[size:]
	indexes = make([]int64, max(count, 1))
	for i := range count {
		indexes[i], size = binary.Varint(rest)
		if size <= 0 {
			return nil, nil, errIndexes
		}
		rest = rest[size:]
	}
	return indexes, rest, nil
}

func appendIndexes(out []byte, message protoreflect.MessageDescriptor) []byte {
	var indexes []int
	for d := protoreflect.Descriptor(message); d.Parent() != nil; d = d.Parent() {
		indexes = append(indexes, d.Index())
	}
	if slices.Equal(indexes, []int{0}) {
		return append(out, 0)
	}
	out = binary.AppendVarint(out, int64(len(indexes)))
	for _, index := range slices.Backward(indexes) {
		out = binary.AppendVarint(out, int64(index))
	}
	return out
}

// splitPayload returns the message type that a payload names, and the encoded message.
func (s *Schema) splitPayload(payload []byte) (protoreflect.MessageDescriptor, []byte, error) {
	if s.linkErr != nil {
		return nil, nil, s.errNotLinked()
	}
	indexes, data, err := CutIndexes(payload)
	if err != nil {
		return nil, nil, err
	}
	var found protoreflect.MessageDescriptor
	messages := s.descriptor.Messages()
	for _, index := range indexes {
		if index < 0 || index >= int64(messages.Len()) {
			return nil, nil, fmt.Errorf("the schema has no message at the indexes %v", indexes)
		}
		found = messages.Get(int(index))
		messages = found.Messages()
	}
	return found, data, nil
}

func (s *Schema) errNotLinked() error { return fmt.Errorf("the schema is not valid: %w", s.linkErr) }

// findMessage finds a message by its full name, or by the end of it if that is unique. An empty name means the first.
func (s *Schema) findMessage(name string) (protoreflect.MessageDescriptor, error) {
	if s.linkErr != nil {
		return nil, s.errNotLinked()
	}
	if name == "" && s.descriptor.Messages().Len() > 0 {
		return s.descriptor.Messages().Get(0), nil
	}
	name = strings.TrimPrefix(name, ".")
	all := s.Messages()
	if len(all) == 0 {
		return nil, errors.New("the schema has no messages")
	}
	matches := slices.DeleteFunc(slices.Clone(all), func(full string) bool { return !strings.HasSuffix(full, "."+name) })
	if i := slices.IndexFunc(all, func(full string) bool { return full == name || full == join(s.main.file.packageName, name) }); i >= 0 {
		matches = all[i : i+1]
	}
	if len(matches) == 0 {
		return nil, fmt.Errorf("the schema has no message %.100q: it has %.500s", name, strings.Join(all, ", "))
	}
	if len(matches) > 1 {
		return nil, fmt.Errorf("several messages are named %.100q: choose one of %.500s", name, strings.Join(matches, ", "))
	}
	found, err := s.types.FindMessageByName(protoreflect.FullName(matches[0]))
	if err != nil {
		return nil, libraryError(err)
	}
	return found.Descriptor(), nil
}

// Validate checks a payload, which starts with message indexes.
func (s *Schema) Validate(payload []byte) error {
	d, data, err := s.splitPayload(payload)
	if err != nil {
		return err
	}
	return (&checker{types: s.types, maxDepth: maxRecordDepth}).message(d, data, 0)
}

// Decode returns a payload, which starts with message indexes, in Protobuf's JSON mapping. Fields have
// the names that the schema gives them, and those without presence are shown even if they are zero.
func (s *Schema) Decode(payload []byte) ([]byte, error) {
	return s.DecodeWithin(payload, maxDecodeMemory)
}

// DecodeWithin is Decode with a lower limit on the memory of the decoded message.
func (s *Schema) DecodeWithin(payload []byte, maxBytes int64) ([]byte, error) {
	d, data, err := s.splitPayload(payload)
	if err != nil {
		return nil, err
	}
	return s.decode(d, data, int(min(maxBytes, maxDecodeMemory)))
}

// DecodeMessage is Decode for data without message indexes.
func (s *Schema) DecodeMessage(data []byte, name string) ([]byte, error) {
	d, err := s.findMessage(name)
	if err != nil {
		return nil, err
	}
	return s.decode(d, data, maxDecodeMemory)
}

func (s *Schema) decode(d protoreflect.MessageDescriptor, data []byte, maxMemory int) (text []byte, err error) {
	defer recoverError(&err)
	if err := (&checker{types: s.types, maxDepth: maxRecordDepth, maxMemory: maxMemory}).message(d, data, 0); err != nil {
		return nil, err
	}
	m := dynamicpb.NewMessage(d)
	if err := (proto.UnmarshalOptions{Resolver: s.types, DiscardUnknown: true}).Unmarshal(data, m); err != nil {
		return nil, libraryError(err)
	}
	s.changeUnknownAnys(m, wrapBytes)
	text, err = protojson.MarshalOptions{Resolver: anyResolver{s.types}, UseProtoNames: true, EmitDefaultValues: true}.Marshal(m)
	if err != nil {
		return nil, libraryError(err)
	}
	if s.loader.symbols[decimalName] != nil {
		if tree, err := jsontree.Parse(string(text), jsontree.MaxRecordValues); err == nil {
			_ = changeDecimals(d, tree, showDecimal) // showDecimal does not fail.
			return jsontree.Style{}.Append(nil, tree), nil
		}
	}
	// protojson varies its spaces on purpose.
	var compact bytes.Buffer
	err = json.Compact(&compact, text)
	return compact.Bytes(), err
}

// Encode turns JSON into a payload for the first message.
func (s *Schema) Encode(text []byte) ([]byte, error) { return s.EncodeMessage(text, "") }

// EncodeMessage turns JSON into a payload that starts with the indexes of the named message.
func (s *Schema) EncodeMessage(text []byte, name string) (payload []byte, err error) {
	defer recoverError(&err)
	d, err := s.findMessage(name)
	if err != nil {
		return nil, err
	}
	tree, err := jsontree.Parse(string(text), jsontree.MaxRecordValues)
	if err != nil {
		return nil, err
	}
	if err := changeDecimals(d, tree, expandDecimal); err != nil {
		return nil, err
	}
	if limit := maxDecodeMemory / messageMemory; countObjects(tree) > limit {
		return nil, fmt.Errorf("the JSON has more than %d objects", limit)
	}
	m, err := s.unmarshalJSON(d, tree)
	if err != nil {
		return nil, s.locateError(d, tree, err)
	}
	s.changeUnknownAnys(m, unwrapBytes)
	if payload, err = (proto.MarshalOptions{Deterministic: true, AllowPartial: true}).MarshalAppend(appendIndexes(nil, d), m); err != nil {
		return nil, libraryError(err)
	}
	if err := s.Validate(payload); err != nil { // Validate reports a missing required field by name.
		return nil, err
	}
	return payload, nil
}

func countObjects(v *jsontree.Value) (count int) {
	if v.Kind == jsontree.Object {
		count++
	}
	for i := range v.Items {
		count += countObjects(&v.Items[i])
	}
	return count
}

func (s *Schema) unmarshalJSON(d protoreflect.MessageDescriptor, v *jsontree.Value) (*dynamicpb.Message, error) {
	m := dynamicpb.NewMessage(d)
	options := protojson.UnmarshalOptions{Resolver: anyResolver{s.types}, AllowPartial: true, RecursionLimit: maxRecordDepth + 1}
	return m, options.Unmarshal(jsontree.Style{}.Append(nil, v), m)
}

// locateError finds the field that protojson refused, by unmarshalling one member at a time.
func (s *Schema) locateError(d protoreflect.MessageDescriptor, v *jsontree.Value, cause error) error {
	for i := 0; v.Kind == jsontree.Object && !hasOwnJSON(d) && i < len(v.Items); i++ {
		member := &v.Items[i]
		_, memberErr := s.unmarshalJSON(d, &jsontree.Value{Kind: jsontree.Object, Items: v.Items[i : i+1]})
		if memberErr == nil {
			continue
		}
		err := eachMessageIn(d, member, func(inner protoreflect.MessageDescriptor, item *jsontree.Value) error {
			if _, err := s.unmarshalJSON(inner, item); err != nil {
				return s.locateError(inner, item, err)
			}
			return nil
		})
		if err == nil {
			err = jsontree.InField(member.Key, withoutPosition(memberErr))
		}
		return err
	}
	return withoutPosition(cause)
}

// withoutPosition drops protojson's line and column, which are not those of the user's text.
func withoutPosition(err error) error {
	err = libraryError(err)
	if _, after, found := strings.Cut(err.Error(), "): "); found {
		return errors.New(after)
	}
	return err
}
