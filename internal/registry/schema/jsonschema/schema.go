// Package jsonschema parses, prints and compares JSON Schemas of drafts 4 to 2020-12 as a schema
// registry does, and validates records. A Schema is safe for concurrent use.
//
// Records are validated here, on the graph that the comparison needs anyway, because the libraries
// cannot limit their work: with a recursive anyOf, google/jsonschema-go and kaptinlin/jsonschema take
// over a second and 160 MB for a record of 97 bytes, and twice that for each 6 bytes more.
// santhosh-tekuri/jsonschema adds 1.5 ms (v5) to 5 ms (v6) and over 1 MB to every launch.
package jsonschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

// Schema is a parsed JSON Schema with its references.
type Schema struct {
	tree            *jsontree.Value
	root            *subschema
	text            string
	usesUnevaluated bool
}

// Parse parses a schema. A $ref may lead only into the schema itself or into references, which holds text by name.
func Parse(text string, references map[string]string) (*Schema, error) {
	l := newLoader()
	tree, root, err := l.load(text, references)
	if err != nil {
		return nil, err
	}
	printed := jsontree.Style{Number: javaDecimal}.Append(nil, tree)
	return &Schema{tree: tree, root: root, text: string(printed), usesUnevaluated: l.usesUnevaluated}, nil
}

// Text returns the text that the registry stores.
func (s *Schema) Text() string { return s.text }

// Key returns Text, since a look-up ignores only white space.
func (s *Schema) Key() string { return s.text }

// Formatted returns Text for any format.
func (s *Schema) Formatted(string) (string, error) { return s.text, nil }

// Normalized returns the text with sorted keys.
func (s *Schema) Normalized() string {
	return string(jsontree.Style{SortKeys: true, Number: javaDecimal}.Append(nil, s.tree))
}

// Name returns the title, if there is one.
func (s *Schema) Name() string {
	if title := s.tree.Get("title"); title != nil {
		return title.Text
	}
	return ""
}

// Decode returns the record without white space. It does not validate it, so that an invalid record can be read.
func (s *Schema) Decode(payload []byte) ([]byte, error) {
	if !utf8.Valid(payload) {
		return nil, errors.New("not JSON: the bytes are not UTF-8")
	}
	var compact bytes.Buffer
	if json.Compact(&compact, payload) != nil {
		return nil, jsontree.Check(payload)
	}
	return compact.Bytes(), nil
}

// Encode validates the JSON, and returns it without white space.
func (s *Schema) Encode(text []byte) ([]byte, error) {
	if err := s.Validate(text); err != nil {
		return nil, err
	}
	return s.Decode(text)
}

// Validate checks a record against the schema. The format keyword is only an annotation.
func (s *Schema) Validate(payload []byte) error {
	return s.ValidateWithin(payload, jsontree.MaxRecordValues)
}

// ValidateWithin is Validate with a lower limit on the number of JSON values.
func (s *Schema) ValidateWithin(payload []byte, maxValues int) error {
	if !utf8.Valid(payload) {
		return errors.New("not JSON: the bytes are not UTF-8")
	}
	tree, err := jsontree.Parse(string(payload), min(maxValues, jsontree.MaxRecordValues))
	if err != nil {
		return err
	}
	c := validator{tracksEvaluated: s.usesUnevaluated, stepsLeft: min(100_000+500*int64(len(payload)), 20_000_000)}
	err = c.check(s.root, tree, nil)
	if c.stepsLeft < 0 {
		return errTooComplex
	}
	return err
}

// splitNumber returns a JSON number as digits * 10^exponent, without leading zeros. Zero has no sign and no digits.
func splitNumber(literal string) (sign, digits string, exponent int64) {
	mantissa, power, _ := strings.Cut(strings.ToLower(literal), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	exponent, _ = strconv.ParseInt(power, 10, 32) // An absent exponent is 0, and a huge one is clamped.
	digits = strings.TrimLeft(whole+fraction, "-0")
	if digits != "" && literal[0] == '-' {
		sign = "-"
	}
	return sign, digits, exponent - int64(len(fraction))
}

// javaDecimal prints a number as Java's BigDecimal does.
func javaDecimal(literal string) string {
	sign, digits, exponent := splitNumber(literal)
	if digits == "" {
		digits = "0"
	}
	adjusted := exponent + int64(len(digits)) - 1
	switch {
	case adjusted < -1e9 || adjusted > 1e9:
		return literal
	case exponent == 0:
		return sign + digits
	case exponent < 0 && adjusted >= -6:
		digits = strings.Repeat("0", int(max(0, -adjusted))) + digits
		point := len(digits) + int(exponent)
		return sign + digits[:point] + "." + digits[point:]
	case len(digits) > 1:
		digits = digits[:1] + "." + digits[1:]
	}
	if adjusted >= 0 {
		return sign + digits + "E+" + strconv.FormatInt(adjusted, 10)
	}
	return sign + digits + "E" + strconv.FormatInt(adjusted, 10)
}

// canonicalNumber returns the same text for equal numbers. The text contains "e-" only if the number
// has a fraction.
func canonicalNumber(literal string) string {
	sign, digits, exponent := splitNumber(literal)
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return "0"
	}
	return sign + significant + "e" + strconv.FormatInt(exponent+int64(len(digits)-len(significant)), 10)
}

func isInteger(v *jsontree.Value) bool {
	return v.IsIntegerLiteral() || v.Kind == jsontree.Number && !strings.Contains(canonicalNumber(v.Text), "e-")
}

// canonical returns the same text for values that JSON Schema considers equal.
func canonical(v *jsontree.Value) string {
	return string(jsontree.Style{SortKeys: true, Number: canonicalNumber}.Append(nil, v))
}
