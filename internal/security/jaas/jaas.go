// Package jaas parses Java's login configuration, in which Kafka takes the users
// and keytabs of its SASL mechanisms:
//
//	KafkaServer {                      a section, in a file only
//	    a.b.PlainLoginModule required  a module and its flag
//	        user_alice="secret";       its options
//	};
//
// The text holds passwords, so an error gives a line number and never quotes it.
package jaas

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Module is one login module.
type Module struct {
	// Class is the Java class's name without its package.
	Class   string
	Options map[string]string
}

// ParseModules parses the value of sasl.jaas.config.
func ParseModules(text string) ([]Module, error) {
	s := newScanner(text)
	modules := s.modules()
	s.expect(end, "a login module")
	return modules, s.err
}

// ParseFile returns a file's sections by name.
func ParseFile(text string) (map[string][]Module, error) {
	s := newScanner(text)
	sections := make(map[string][]Module)
	for s.err == nil && s.kind != end {
		name := s.expect(word, "a section's name")
		s.expect('{', "{")
		sections[name] = s.modules()
		s.expect('}', "a login module or }")
		s.expect(';', ";")
	}
	return sections, s.err
}

func (s *scanner) modules() (modules []Module) {
	for s.err == nil && s.kind == word {
		class := s.expect(word, "a login module")
		module := Module{Class: class[strings.LastIndex(class, ".")+1:], Options: make(map[string]string)}
		const flags = "required, requisite, sufficient or optional"
		if !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(s.text)) {
			s.fail(flags)
		}
		s.expect(word, flags)
		for s.err == nil && s.kind == word {
			name := s.expect(word, "an option")
			s.expect('=', "=")
			module.Options[name] = s.expect(word, "an option's value")
		}
		s.expect(';', "an option or ;")
		modules = append(modules, module)
	}
	return modules
}

// The kinds of token, besides the punctuation that stands for itself.
const (
	end  = 0
	word = 'w' // bare or quoted
)

// scanner holds the current token, and the first error.
type scanner struct {
	source, rest string
	kind         byte
	text         string
	err          error
}

func newScanner(source string) *scanner {
	s := &scanner{source: source, rest: source}
	s.next()
	return s
}

func (s *scanner) fail(wanted string) {
	if s.err == nil {
		s.err = fmt.Errorf("line %d lacks %s", 1+strings.Count(s.source[:len(s.source)-len(s.rest)], "\n"), wanted)
	}
}

// expect consumes a token of a kind, and returns its text.
func (s *scanner) expect(kind byte, wanted string) string {
	if s.kind != kind {
		s.fail(wanted)
	}
	text := s.text
	s.next()
	return text
}

const space = " \t\r\n\f"

func (s *scanner) next() {
	s.skipBlanks()
	s.text = ""
	switch {
	case s.rest == "":
		s.kind = end
	case strings.IndexByte("{};=", s.rest[0]) >= 0:
		s.kind, s.rest = s.rest[0], s.rest[1:]
	case s.rest[0] == '"' || s.rest[0] == '\'':
		s.kind, s.text = word, s.quoted()
	default:
		length := strings.IndexAny(s.rest, space+`{};="'`)
		if length < 0 {
			length = len(s.rest)
		}
		s.kind, s.text, s.rest = word, s.rest[:length], s.rest[length:]
	}
}

func (s *scanner) skipBlanks() {
	for {
		s.rest = strings.TrimLeft(s.rest, space)
		switch {
		case strings.HasPrefix(s.rest, "//"):
			_, s.rest, _ = strings.Cut(s.rest, "\n")
		case strings.HasPrefix(s.rest, "/*"):
			_, s.rest, _ = strings.Cut(s.rest[2:], "*/")
		default:
			return
		}
	}
}

// quoted consumes a string. A backslash escapes as in Java, and otherwise stands
// for the character after it.
func (s *scanner) quoted() string {
	var text strings.Builder
	quote := s.rest[0]
	for s.rest = s.rest[1:]; s.rest != "" && s.rest[0] != '\n'; {
		char, length := s.rest[0], 1
		if char == quote {
			s.rest = s.rest[1:]
			return text.String()
		}
		if char == '\\' && len(s.rest) > 1 {
			char, length = s.rest[1], 2
			if strings.IndexByte("abfnrtv", char) >= 0 {
				control, _, _, _ := strconv.UnquoteChar(s.rest, quote)
				char = byte(control)
			}
		}
		text.WriteByte(char)
		s.rest = s.rest[length:]
	}
	s.fail("a closing quote")
	return ""
}
