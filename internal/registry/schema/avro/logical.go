package avro

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/minnow/minnow/internal/registry/schema/decimal"
	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

const secondsPerDay = 24 * 60 * 60

// readLogicalType notes the logical type if it suits the type. The specification says to ignore any other.
func (n *typeNode) readLogicalType(v *jsontree.Value) {
	written := stringMember(v, "logicalType")
	if written == nil {
		return
	}
	suits := false
	switch written.Text {
	case "date", "time-millis":
		suits = n.kind == "int"
	case "time-micros", "timestamp-millis", "timestamp-micros", "timestamp-nanos",
		"local-timestamp-millis", "local-timestamp-micros", "local-timestamp-nanos":
		suits = n.kind == "long"
	case "uuid":
		suits = n.size == 16
	case "duration":
		suits = n.size == 12
	case "decimal":
		n.precision, _ = naturalNumber(v.Get("precision"))
		n.scale, _ = naturalNumber(v.Get("scale"))
		suits = (n.kind == "bytes" || 0 < n.size && n.size <= decimal.MaxBytes) &&
			0 < n.precision && n.precision <= decimal.MaxDigits && 0 <= n.scale && n.scale <= n.precision
	}
	if suits {
		n.logicalType = written.Text
	}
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

// timeFormat returns the layout of a date or time, and how many of its units make a second.
func (n *typeNode) timeFormat() (layout string, perSecond int64) {
	family, unit, _ := strings.Cut(strings.TrimPrefix(n.logicalType, "local-"), "-")
	fraction := ""
	switch unit {
	case "millis":
		fraction, perSecond = ".000", 1e3
	case "micros":
		fraction, perSecond = ".000000", 1e6
	case "nanos":
		fraction, perSecond = ".000000000", 1e9
	default:
		return time.DateOnly, 1
	}
	switch {
	case family == "time":
		return time.TimeOnly + fraction, perSecond
	case strings.HasPrefix(n.logicalType, "local-"):
		return "2006-01-02T15:04:05" + fraction, perSecond
	}
	return "2006-01-02T15:04:05" + fraction + "Z07:00", perSecond
}

func (n *typeNode) isTimeOfDay() bool { return strings.HasPrefix(n.logicalType, "time-") }

// appendTime prints a date or time as text, or as the plain number if the text could not hold it.
func (n *typeNode) appendTime(out []byte, number int64) []byte {
	const firstSecond, lastSecond = -62167219200, 253402300799 // Of the years 0 to 9999.
	layout, perSecond := n.timeFormat()
	seconds := number / perSecond
	if n.logicalType == "date" {
		seconds *= secondsPerDay
	}
	if seconds <= firstSecond || seconds > lastSecond || n.isTimeOfDay() && (number < 0 || seconds >= secondsPerDay) {
		return strconv.AppendInt(out, number, 10)
	}
	moment := time.Unix(seconds, number%perSecond*(1e9/perSecond)).UTC()
	return append(moment.AppendFormat(append(out, '"'), layout), '"')
}

func (n *typeNode) parseTime(text string) (int64, error) {
	layout, perSecond := n.timeFormat()
	anyFraction := strings.NewReplacer(".000000000", "", ".000000", "", ".000", "").Replace(layout)
	moment, err := time.Parse(anyFraction, text)
	if err != nil {
		example := time.Date(2030, 12, 31, 23, 59, 0, 0, time.UTC).Format(layout)
		return 0, fmt.Errorf("expected a %s such as %q, or a number, found %q", n.logicalType, example, jsontree.Shorten(text))
	}
	nanosPerUnit := 1e9 / perSecond
	seconds := moment.Unix()
	switch {
	case int64(moment.Nanosecond())%nanosPerUnit != 0:
		return 0, fmt.Errorf("%q is more precise than a %s", jsontree.Shorten(text), n.logicalType)
	case n.logicalType == "date":
		return seconds / secondsPerDay, nil
	case n.isTimeOfDay():
		seconds = int64(moment.Hour()*3600 + moment.Minute()*60 + moment.Second())
	case nanosPerUnit == 1 && (moment.Before(time.Unix(0, math.MinInt64)) || moment.After(time.Unix(0, math.MaxInt64))):
		return 0, fmt.Errorf("%q is outside the range of a %s", jsontree.Shorten(text), n.logicalType)
	}
	return seconds*perSecond + int64(moment.Nanosecond())/nanosPerUnit, nil
}

// appendBytes prints a bytes or fixed value. Without a logical type, each byte is one character,
// as in Avro's JSON encoding.
func (n *typeNode) appendBytes(out, data []byte) []byte {
	switch n.logicalType {
	case "decimal":
		return append(out, decimal.Format(decimal.FromBytes(data), n.scale)...)
	case "uuid":
		return fmt.Appendf(out, `"%x-%x-%x-%x-%x"`, data[:4], data[4:6], data[6:8], data[8:10], data[10:])
	case "duration":
		part := binary.LittleEndian.Uint32
		return fmt.Appendf(out, `{"months":%d,"days":%d,"milliseconds":%d}`, part(data), part(data[4:]), part(data[8:]))
	}
	const digits = "0123456789ABCDEF"
	out = append(out, '"')
	for _, c := range data {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			out = append(out, '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
		} else {
			out = append(out, c)
		}
	}
	return append(out, '"')
}

// parseBytes reads what appendBytes prints. With plain set, a string is always one byte a character.
func (n *typeNode) parseBytes(v *jsontree.Value, plain bool) ([]byte, error) {
	if n.logicalType == "decimal" {
		if _, numeric := decimal.Parse(v.Text); numeric && (v.Kind == jsontree.Number || !plain) {
			return n.parseDecimal(v.Text)
		}
	}
	switch {
	case n.logicalType == "duration" && v.Kind == jsontree.Object:
		return parseDuration(v)
	case v.Kind != jsontree.String:
		return nil, mismatch(n, v)
	case n.logicalType == "uuid" && len(v.Text) == 36:
		data, err := hex.DecodeString(strings.ReplaceAll(v.Text, "-", ""))
		if err != nil {
			return nil, fmt.Errorf("%s is not a UUID", v.Brief())
		}
		return data, nil
	}
	data := make([]byte, 0, len(v.Text))
	for _, c := range v.Text {
		if c > 0xFF {
			return nil, fmt.Errorf(`each character stands for one byte, from \u0000 to \u00FF, and %q is not one`, c)
		}
		data = append(data, byte(c))
	}
	if n.logicalType == "decimal" && !n.holdsDecimal(data) {
		return nil, fmt.Errorf("expected a decimal number of at most %d digits, found %s", n.precision, v.Brief())
	}
	return data, nil
}

func (n *typeNode) holdsDecimal(data []byte) bool {
	return len(data) <= decimal.MaxBytes && decimal.Digits(decimal.FromBytes(data)) <= n.precision
}

func (n *typeNode) parseDecimal(text string) ([]byte, error) {
	number, _ := decimal.Parse(text)
	unscaled, exact := decimal.Unscaled(number, n.scale)
	if !exact || decimal.Digits(unscaled) > n.precision {
		return nil, fmt.Errorf("%s does not fit a decimal of %d digits, %d of them after the point", jsontree.Shorten(text), n.precision, n.scale)
	}
	return decimal.ToBytes(unscaled, n.size), nil
}

func parseDuration(v *jsontree.Value) ([]byte, error) {
	errShape := errors.New("a duration has three whole numbers: months, days and milliseconds")
	var data []byte
	for _, key := range []string{"months", "days", "milliseconds"} {
		member := v.Get(key)
		if !member.Is(jsontree.Number) || len(v.Items) != 3 {
			return nil, errShape
		}
		number, err := strconv.ParseUint(member.Text, 10, 32)
		if err != nil {
			return nil, errShape
		}
		data = binary.LittleEndian.AppendUint32(data, uint32(number))
	}
	return data, nil
}
