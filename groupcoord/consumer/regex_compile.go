package consumer

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// A few bytes of a regular expression can compile to megabytes, and take as many steps for each
// character of a topic's name. Past these limits a subscription gets INVALID_REGULAR_EXPRESSION.
const (
	maxRegexBytes = 16 << 10
	// maxRepeatedSize is how much counted repeats, such as x{1,249}, may add to an expression's size.
	maxRepeatedSize = 2000
	// maxOperators bounds the terms that are not plain text. Each takes hundreds of bytes to parse and to match.
	maxOperators = 2000
	// maxUnicodeTerms bounds Unicode classes and characters, which can each stand for thousands
	// of characters. Topic names are ASCII, so they never match.
	maxUnicodeTerms = 32
)

// matcher is a compiled expression that matches whole topic names only.
type matcher struct {
	compiled *regexp.Regexp
	// size is about how many steps one character of a name can take.
	size int
}

func compileRegex(expression string) (*matcher, error) {
	if len(expression) > maxRegexBytes {
		return nil, fmt.Errorf("the expression has %d bytes, and may have %d", len(expression), maxRegexBytes)
	}
	if unicodeTerms(expression) > maxUnicodeTerms {
		return nil, fmt.Errorf("the expression has more than %d Unicode classes and characters; topic names are ASCII", maxUnicodeTerms)
	}
	if operators(expression) > maxOperators {
		return nil, fmt.Errorf("the expression has more than %d operators, such as . * | and (", maxOperators)
	}
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, err
	}
	written, expanded := sizeOf(parsed)
	if expanded-written > maxRepeatedSize {
		return nil, fmt.Errorf("the expression's counted repeats expand to more than %d terms: use * or + instead", maxRepeatedSize)
	}
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return nil, err
	}
	// Prefer the longest match, so that a match of the whole name is found if there is one.
	compiled.Longest()
	return &matcher{compiled: compiled, size: expanded}, nil
}

// operators counts the characters that can begin a term other than plain text. An escaped dot is plain text.
func operators(expression string) (count int) {
	for _, operator := range `.*+?{([|^$\` {
		count += strings.Count(expression, string(operator))
	}
	return count - 2*strings.Count(expression, `\.`)
}

func unicodeTerms(expression string) int {
	count := strings.Count(expression, `\p`) + strings.Count(expression, `\P`) + strings.Count(expression, `\x{`)
	for _, char := range expression {
		if char >= utf8.RuneSelf {
			count++
		}
	}
	return count
}

// sizeOf returns the terms of an expression as it is written, and with its counted repeats expanded.
func sizeOf(expression *syntax.Regexp) (written, expanded int) {
	written = 1
	if expression.Op == syntax.OpLiteral {
		written = len(expression.Rune)
	}
	expanded = written
	for _, part := range expression.Sub {
		partWritten, partExpanded := sizeOf(part)
		written, expanded = written+partWritten, expanded+partExpanded
	}
	if expression.Op == syntax.OpRepeat {
		expanded *= max(expression.Min, expression.Max, 1) // The parser keeps the product of nested counts within 1,000.
	}
	return written, expanded
}

func (m *matcher) matches(name string) bool {
	span := m.compiled.FindStringIndex(name)
	return span != nil && span[0] == 0 && span[1] == len(name)
}
