package jsontree

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Style says how to print a tree. The zero Style keeps the order of keys and the numbers as written.
type Style struct {
	SortKeys bool
	Number   func(literal string) string
}

// Append appends the value as compact JSON.
func (s Style) Append(out []byte, v *Value) []byte {
	switch {
	case v.Kind == String:
		return AppendString(out, v.Text)
	case v.Kind == Number && s.Number != nil:
		return append(out, s.Number(v.Text)...)
	case v.Kind != Array && v.Kind != Object:
		return append(out, v.Text...)
	}
	items, brackets := v.Items, "[]"
	if v.Kind == Object {
		items, brackets = s.Order(items), "{}"
	}
	out = append(out, brackets[0])
	for i := range items {
		if i > 0 {
			out = append(out, ',')
		}
		if v.Kind == Object {
			out = append(AppendString(out, items[i].Key), ':')
		}
		out = s.Append(out, &items[i])
	}
	return append(out, brackets[1])
}

// Order returns the members of an object in the order in which the style prints them.
func (s Style) Order(members []Value) []Value {
	if !s.SortKeys || len(members) < 2 {
		return members
	}
	members = slices.Clone(members)
	slices.SortFunc(members, func(a, b Value) int { return strings.Compare(a.Key, b.Key) })
	return members
}

// AppendString appends a JSON string. It escapes only what JSON requires, with upper-case hex digits.
func AppendString[T string | []byte](out []byte, text T) []byte {
	out = append(out, '"')
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c >= ' ':
			out = append(out, c)
		case strings.IndexByte("\b\t\n\f\r", c) >= 0:
			out = append(out, '\\', "btn.fr"[c-'\b'])
		default:
			out = fmt.Appendf(out, `\u%04X`, c)
		}
	}
	return append(out, '"')
}

// Brief describes the value in a few bytes, for an error message.
func (v *Value) Brief() string {
	switch v.Kind {
	case Array, Object:
		return "an " + v.Kind.String()
	case String:
		return string(AppendString(nil, Shorten(v.Text)))
	}
	return Shorten(v.Text)
}

// Shorten cuts text from a schema or a record to a length that suits an error message.
func Shorten(text string) string {
	end := 120
	if len(text) <= end {
		return text
	}
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "..."
}

// FieldError is an error in one place of a record.
type FieldError struct {
	steps []string // The path to the field, innermost part first.
	cause error
}

// InField adds the name of the enclosing field to an error.
func InField(name string, err error) error { return addStep("."+Shorten(name), err) }

// InItem adds the position in the enclosing array to an error.
func InItem(index int, err error) error { return addStep(fmt.Sprintf("[%d]", index), err) }

func addStep(step string, err error) error {
	located, ok := err.(*FieldError) //nolint:errorlint // A wrapped FieldError is part of another error's text.
	if !ok {
		located = &FieldError{cause: err}
	}
	located.steps = append(located.steps, step)
	return located
}

// Error names the field, as in "field lines[2].price: ...".
func (e *FieldError) Error() string {
	const maxSteps = 20
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	if len(steps) > maxSteps {
		steps = append(steps[:maxSteps], "...")
	}
	return "field " + strings.TrimPrefix(strings.Join(steps, ""), ".") + ": " + e.cause.Error()
}

// Unwrap returns the error without its place.
func (e *FieldError) Unwrap() error { return e.cause }
