package config

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/minnow/minnow/internal/platform/units"
)

// kind is a key's type, numbered as in DescribeConfigs replies.
type kind int8

const (
	kindUnknown kind = iota
	kindBool
	kindString
	kindInt
	kindShort
	kindLong
	kindDouble
	kindList
	kindClass
	kindPassword
)

// value is a setting's value, parsed once.
type value struct {
	null    bool
	text    string // as Kafka would print it
	integer int64
	real    float64 // also set for integers
	items   []string
}

// parse reads text as Kafka reads a value of this kind.
func (k kind) parse(text string) (value, bool) {
	text = trim(text)
	switch k {
	case kindBool:
		text = strings.ToLower(text)
		return value{text: text}, text == "true" || text == "false"
	case kindShort:
		return parseInteger(text, 16)
	case kindInt:
		return parseInteger(text, 32)
	case kindLong:
		return parseInteger(text, 64)
	case kindDouble:
		return parseDouble(text)
	case kindList:
		items := splitList(text)
		return value{text: strings.Join(items, ","), items: items}, true
	default:
		return value{text: text}, true
	}
}

// expected describes the valid values of a kind, to complete the message "it must be ...".
func (k kind) expected() string {
	switch k {
	case kindBool:
		return "true or false"
	case kindShort:
		return "a whole number that fits 16 bits"
	case kindInt:
		return "a whole number that fits 32 bits"
	case kindLong:
		return "a whole number that fits 64 bits"
	case kindList:
		return "a comma-separated list without empty items"
	default:
		return "a number"
	}
}

// trim removes what Java's String.trim does.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' })
}

func splitList(text string) []string {
	if trim(text) == "" {
		return nil
	}
	items := strings.Split(text, ",")
	for i, item := range items {
		items[i] = trim(item)
	}
	return items
}

func parseInteger(text string, bits int) (value, bool) {
	n, err := strconv.ParseInt(text, 10, bits)
	return integerValue(n), err == nil
}

func integerValue(n int64) value {
	return value{text: strconv.FormatInt(n, 10), integer: n, real: float64(n)}
}

// parseDouble follows Java where Go differs: a type suffix is allowed, an
// overflow is infinite, and NaN and Infinity have one spelling each.
func parseDouble(text string) (value, bool) {
	if word := strings.TrimLeft(text, "+-"); word != "NaN" && word != "Infinity" {
		if end := len(text) - 1; end > 0 && strings.ContainsRune("dDfF", rune(text[end])) {
			text = text[:end]
		}
		if strings.ContainsAny(text, "_iInN") {
			return value{}, false
		}
	}
	number, err := strconv.ParseFloat(text, 64)
	return value{text: javaDouble(number), real: number}, err == nil || errors.Is(err, strconv.ErrRange)
}

// javaDouble prints as Java's Double.toString does, since tools compare the
// text of described values.
func javaDouble(number float64) string {
	withPoint := func(text string) string {
		if strings.Contains(text, ".") {
			return text
		}
		return text + ".0"
	}
	switch size := math.Abs(number); {
	case math.IsNaN(number):
		return "NaN"
	case math.IsInf(number, 1):
		return "Infinity"
	case math.IsInf(number, -1):
		return "-Infinity"
	case size == 0 || size >= 1e-3 && size < 1e7:
		return withPoint(plainNumber(number))
	}
	mantissa, exponent, _ := strings.Cut(strconv.FormatFloat(number, 'E', -1, 64), "E")
	sign := strings.TrimPrefix(exponent[:1], "+")
	return withPoint(mantissa) + "E" + sign + strings.TrimLeft(exponent[1:], "0")
}

func plainNumber(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) }

// quote makes a user's text safe and short enough for one line of an error.
func quote(text string) string {
	const limit = 200
	if len(text) > limit {
		return strconv.Quote(strings.ToValidUTF8(text[:limit], "")) + "..."
	}
	return strconv.Quote(text)
}

// parseSize reads a number of bytes, or a size with a unit such as 1.5GiB.
func parseSize(text string) (value, bool) {
	if v, isNumber := parseInteger(trim(text), 64); isNumber {
		return v, true
	}
	bytes, err := units.ParseSize(text)
	return integerValue(bytes), err == nil
}
