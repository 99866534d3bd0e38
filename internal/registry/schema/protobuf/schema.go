// Package protobuf parses, prints and compares Protobuf schemas as a schema registry does, and
// converts records between Protobuf's binary encoding and JSON. A Schema is safe for concurrent use.
//
// protocompile parses the text into the types of model.go, which are printed, normalized and
// compared. Descriptors built from them decode and encode records with dynamicpb.
package protobuf

import (
	"encoding/base64"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// mainPath is the name of the schema's own file, as in Confluent's descriptors.
const mainPath = "default"

// Schema is a parsed .proto file with its imports.
type Schema struct {
	loader *loader
	main   *resolvedFile
	text   string

	// descriptor and types are nil, and linkErr is set, for a stored schema that a Protobuf compiler would reject.
	descriptor protoreflect.FileDescriptor
	types      *dynamicpb.Types
	linkErr    error
}

// recoverError turns a panic in the Protobuf libraries into an error. They assume, for example,
// that a message named google.protobuf.Timestamp has the usual fields, and a schema can define its own.
func recoverError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the Protobuf library cannot handle this schema: %.200s", fmt.Sprint(cause))
	}
}

// Parse parses .proto text or a file descriptor in base64. references holds text by import path.
// With strict set, it refuses what a compiler would refuse, and editions.
func Parse(text string, references map[string]string, strict bool) (s *Schema, err error) {
	defer recoverError(&err)
	if text, err = descriptorToText(text, references); err != nil {
		return nil, err
	}
	if s, err = load(text, references); err != nil {
		return nil, err
	}
	switch {
	case !strict:
		return s, nil
	case s.text == "":
		return nil, errors.New("the schema is empty")
	case s.main.file.edition != "":
		return nil, errors.New("a new schema cannot use editions, as in Confluent's registry: use proto2 or proto3, or turn off validateNewSchemas")
	case s.linkErr != nil:
		return nil, s.linkErr
	}
	return s, nil
}

// descriptorToText converts a descriptor in base64 to .proto text, and returns any other text unchanged.
func descriptorToText(text string, references map[string]string) (string, error) {
	descriptor, err := decodeDescriptor(text)
	if descriptor == nil {
		return text, err
	}
	var r descriptorReader
	text = printFile(r.file(descriptor))
	if !r.hasCustomOptions {
		return text, nil
	}
	// Custom options can be read only once the extensions that declare them are known.
	s, err := load(text, references)
	if err != nil || s.linkErr != nil {
		return text, err
	}
	r.types = s.types
	return printFile(r.file(descriptor)), nil
}

func load(text string, references map[string]string) (*Schema, error) {
	s := &Schema{loader: newLoader(references)}
	f, err := parseText(text, &s.loader.tokens)
	if err != nil {
		return nil, err
	}
	path := mainPath
	for references[path] != "" {
		path += "_"
	}
	if s.main, err = s.loader.add(path, f); err != nil {
		return nil, err
	}
	s.text = printFile(f)
	files, err := s.loader.link()
	s.linkErr = err
	if err == nil {
		s.types = dynamicpb.NewTypes(files)
		s.descriptor, s.linkErr = files.FindFileByPath(path)
	}
	return s, nil
}

// Text returns the text that the registry stores.
func (s *Schema) Text() string { return s.text }

// Key returns Text, since a look-up ignores only comments and layout.
func (s *Schema) Key() string { return s.text }

// Normalized returns the text with qualified type names, and with fields, options and imports sorted.
func (s *Schema) Normalized() string { return printFile(s.loader.symbols.normalize(s.main.file)) }

// Name returns the full name of the first message, if there is one.
func (s *Schema) Name() string {
	if len(s.main.file.messages) == 0 {
		return ""
	}
	return s.main.file.messages[0].fullName
}

// Messages returns the full names of the messages, nested ones included, in the order of the text.
func (s *Schema) Messages() []string {
	var names []string
	var add func([]*message)
	add = func(messages []*message) {
		for _, m := range messages {
			if !m.isMapEntry() {
				names = append(names, m.fullName)
				add(m.messages)
			}
		}
	}
	add(s.main.file.messages)
	return names
}

// Formatted returns a descriptor in base64 for the format "serialized", the text without extensions
// and custom options for "ignore_extensions", and Text for any other.
func (s *Schema) Formatted(format string) (text string, err error) {
	defer recoverError(&err)
	switch format {
	case "ignore_extensions":
		return (&printer{omitsExtensions: true}).file(s.main.file), nil
	case "serialized":
		var types typeResolver
		if s.linkErr == nil {
			types = s.types
		}
		data, err := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(s.loader.describe(s.main, types))
		return base64.StdEncoding.EncodeToString(data), err
	}
	return s.text, nil
}
