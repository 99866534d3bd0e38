package avro

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/avro"

	"github.com/minnow/minnow/internal/registry/schema/decimal"
	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

// scalar is a primitive or fixed type, with its logical type. twmb/avro reads, checks and writes its
// values. This file adds readable JSON for logical types, which Avro's JSON encoding lacks.
type scalar struct {
	codec       *avro.Schema
	logicalType string // Empty unless it is known and suits the type.
	scale       int
	layout      string // The format in which a date or a time is printed.
}

// scalarFor returns the scalar of a type that is written as v. Equal types share one.
// The specification says to ignore a logical type that is unknown or does not suit the type.
func (p *parser) scalarFor(n *typeNode, v *jsontree.Value) (s scalar, err error) {
	text := `"type":"` + n.kind + `"`
	if n.kind == "fixed" {
		text += `,"name":"Fixed","size":` + strconv.Itoa(n.size)
	}
	precision, _ := naturalNumber(v.Get("precision"))
	scale, _ := naturalNumber(v.Get("scale"))
	if written := stringMember(v, "logicalType"); written != nil && n.supportsLogicalType(written.Text, precision, scale) {
		s.logicalType, s.layout = written.Text, timeLayout(written.Text)
		text += `,"logicalType":"` + s.logicalType + `"`
	}
	if s.logicalType == "decimal" {
		s.scale = scale
		text += fmt.Sprintf(`,"precision":%d,"scale":%d`, precision, scale)
	}
	s.codec = p.codecs[text]
	if s.codec == nil {
		s.codec, err = avro.Parse("{" + text + "}")
		p.codecs[text] = s.codec
	}
	return s, err
}

func (n *typeNode) supportsLogicalType(logicalType string, precision, scale int) bool {
	switch logicalType {
	case "date", "time-millis":
		return n.kind == "int"
	case "uuid":
		return n.size == 16
	case "duration":
		return n.size == 12
	case "decimal":
		fits := n.kind == "bytes" || n.size <= decimal.MaxBytes && float64(precision) <= float64(8*n.size-1)*math.Log10(2)
		return fits && 0 < precision && precision <= decimal.MaxDigits && 0 <= scale && scale <= precision
	}
	return n.kind == "long" && timeLayout(logicalType) != ""
}

// timeLayout returns how a logical type prints if it is a date or a time, and "" otherwise.
func timeLayout(logicalType string) string {
	const dateTime = "2006-01-02T15:04:05"
	switch logicalType {
	case "date":
		return time.DateOnly
	case "time-millis":
		return time.TimeOnly + ".000"
	case "time-micros":
		return time.TimeOnly + ".000000"
	case "local-timestamp-millis":
		return dateTime + ".000"
	case "local-timestamp-micros":
		return dateTime + ".000000"
	case "local-timestamp-nanos":
		return dateTime + ".000000000"
	case "timestamp-millis", "timestamp-micros", "timestamp-nanos":
		return timeLayout("local-"+logicalType) + "Z07:00"
	}
	return ""
}

// jsonKind returns the kind of JSON that the type's ordinary values print as.
func (n *typeNode) jsonKind() jsontree.Kind {
	switch {
	case n.logicalType == "decimal":
		return jsontree.Number
	case n.logicalType == "duration":
		return jsontree.Object
	case n.logicalType != "":
		return jsontree.String
	}
	switch n.kind {
	case "null":
		return jsontree.Null
	case "boolean":
		return jsontree.Bool
	case "int", "long", "float", "double":
		return jsontree.Number
	case "array":
		return jsontree.Array
	case "record", "map":
		return jsontree.Object
	}
	return jsontree.String
}

// appendJSON prints a value that the codec has decoded. A date or time outside the range of its format
// is printed as a number.
func (s *scalar) appendJSON(out []byte, value any) ([]byte, error) {
	switch v := value.(type) {
	case string:
		return jsontree.AppendString(out, v), nil
	case float32, float64:
		if text, err := json.Marshal(v); err == nil { // The codec would print a million as 1e+06.
			return append(out, text...), nil
		}
	case *big.Rat:
		return append(out, v.FloatString(s.scale)...), nil
	case [16]byte:
		return fmt.Appendf(out, `"%x-%x-%x-%x-%x"`, v[:4], v[4:6], v[6:8], v[8:10], v[10:]), nil
	case avro.Duration:
		return fmt.Appendf(out, `{"months":%d,"days":%d,"milliseconds":%d}`, v.Months, v.Days, v.Milliseconds), nil
	case time.Duration:
		if 0 <= v && v < 24*time.Hour {
			return s.appendJSON(out, time.Time{}.Add(v))
		}
	case time.Time:
		if 0 <= v.Year() && v.Year() <= 9999 {
			return append(v.AppendFormat(append(out, '"'), s.layout), '"'), nil
		}
	}
	return s.codec.AppendEncodeJSON(out, value)
}

// appendScalar encodes what appendJSON prints, or Avro's JSON encoding.
func (n *typeNode) appendScalar(out []byte, v *jsontree.Value, inDefault bool) ([]byte, error) {
	value, err := n.parseScalar(v, inDefault)
	if err != nil {
		return out, err
	}
	encoded, err := n.codec.AppendEncode(out, value)
	if err != nil {
		return out, invalidValue(n, v, err)
	}
	return encoded, nil
}

// parseScalar returns a value for the codec. In a default, a decimal's string is always its bytes.
func (n *typeNode) parseScalar(v *jsontree.Value, inDefault bool) (value any, err error) {
	isString, isNumber := v.Kind == jsontree.String, v.Kind == jsontree.Number
	if n.logicalType == "decimal" && (isNumber || !inDefault) {
		if number, ok := decimal.Parse(v.Text); ok {
			return number, nil
		}
	}
	switch {
	case n.kind == "float" || n.kind == "double":
		return n.parseFloat(v, inDefault)
	case isNumber && (n.kind == "int" || n.kind == "long"):
		return json.Number(v.Text), nil
	case isString && n.layout != "":
		return n.parseTime(v.Text)
	case isString && (n.kind == "string" || n.logicalType == "uuid" && len(v.Text) == 36):
		return v.Text, nil
	case v.Kind == jsontree.Object && n.logicalType == "duration":
		return parseDuration(v)
	case v.Kind != n.jsonKind() && (!isString || n.kind != "bytes" && n.kind != "fixed"):
		return nil, mismatch(n, v)
	}
	if err := n.codec.DecodeJSON(jsontree.Style{}.Append(nil, v), &value); err != nil {
		return nil, invalidValue(n, v, err)
	}
	return value, nil
}

// parseFloat refuses a number that is too large, which the codec would turn into infinity.
func (n *typeNode) parseFloat(v *jsontree.Value, inDefault bool) (any, error) {
	isSpecial := v.Text == "NaN" || v.Text == "Infinity" || v.Text == "-Infinity"
	if v.Kind != jsontree.Number && !isSpecial && !inDefault {
		return nil, mismatch(n, v)
	}
	number, err := strconv.ParseFloat(v.Text, n.bits())
	if err != nil {
		return nil, invalidValue(n, v, errors.Unwrap(err))
	}
	return number, nil
}

func (s *scalar) parseTime(text string) (any, error) {
	anyFraction := strings.NewReplacer(".000000000", "", ".000000", "", ".000", "").Replace(s.layout)
	moment, err := time.Parse(anyFraction, text)
	if err != nil {
		example := time.Date(2030, 12, 31, 23, 59, 0, 0, time.UTC).Format(s.layout)
		return nil, fmt.Errorf("expected a %s such as %q, or a number, found %q", s.logicalType, example, jsontree.Shorten(text))
	}
	if kept, _ := time.Parse(s.layout, moment.Format(s.layout)); !kept.Equal(moment) {
		return nil, fmt.Errorf("%q is more precise than a %s", jsontree.Shorten(text), s.logicalType)
	}
	return moment, nil
}

func parseDuration(v *jsontree.Value) (duration avro.Duration, err error) {
	decoder := json.NewDecoder(bytes.NewReader(jsontree.Style{}.Append(nil, v)))
	decoder.DisallowUnknownFields()
	if len(v.Items) != 3 || decoder.Decode(&duration) != nil {
		err = errors.New("a duration has three whole numbers: months, days and milliseconds")
	}
	return duration, err
}

func (n *typeNode) typeName() string { return cmp.Or(n.logicalType, n.String()) }

func mismatch(n *typeNode, v *jsontree.Value) error {
	return fmt.Errorf("expected %s, found %s", n.typeName(), v.Brief())
}

func invalidValue(n *typeNode, v *jsontree.Value, cause error) error {
	return fmt.Errorf("%s does not fit %s: %w", v.Brief(), n.typeName(), codecError(cause))
}

// codecError drops the Go types and the prefix from one of the codec's errors.
func codecError(err error) error {
	if _, short := errors.AsType[*avro.ShortBufferError](err); short {
		return errTruncated
	}
	if semantic, ok := errors.AsType[*avro.SemanticError](err); ok {
		err = cmp.Or(semantic.Err, errors.New("it has the wrong size or form"))
	}
	return errors.New(jsontree.Shorten(strings.TrimPrefix(strings.TrimPrefix(err.Error(), "avro json: "), "avro: ")))
}
