package recordfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/admin"
)

// parseJSON reads what `minnow consume --json` prints, and a few forms that are
// easier to write: any JSON as a key or a value, an object of headers, and a time
// as text.
func parseJSON(line []byte) (*kgo.Record, error) {
	if !utf8.Valid(line) {
		return nil, errors.New("it is not UTF-8: save the file as UTF-8")
	}
	if !json.Valid(line) {
		return nil, fmt.Errorf("it is not JSON (%w): each line must be one whole object, as jq -c writes", json.Unmarshal(line, new(any)))
	}
	if hasLoneSurrogate(line) {
		return nil, errors.New(`it has half of a surrogate pair, such as \ud83d, which no UTF-8 can hold`)
	}
	var record admin.NewRecord
	seen := make(map[string]bool)
	err := eachField(line, func(name string, raw json.RawMessage) error {
		if seen[name] {
			return fmt.Errorf("it has the field %q twice", name)
		}
		seen[name] = true
		return setField(&record, name, raw)
	})
	if err != nil {
		return nil, err
	}
	if !seen["value"] {
		return nil, errors.New(`it has no "value": write "value":null for a tombstone`)
	}
	return record.Decode()
}

// hasLoneSurrogate looks in valid JSON for the escapes that package json would
// silently turn into a replacement character.
func hasLoneSurrogate(line []byte) bool {
	escapeAt := func(i int) rune {
		if !bytes.HasPrefix(line[i:], []byte(`\u`)) {
			return 0
		}
		code, _ := strconv.ParseUint(string(line[i+2:i+6]), 16, 16)
		return rune(code)
	}
	for i := 0; i < len(line); i++ {
		if line[i] != '\\' {
			continue
		}
		if first := escapeAt(i); utf16.IsSurrogate(first) {
			i += len(`\u0000`)
			if utf16.DecodeRune(first, escapeAt(i)) == utf8.RuneError {
				return true
			}
		}
		i++
	}
	return false
}

// eachField visits the fields of a valid JSON object in their order.
func eachField(object []byte, visit func(name string, raw json.RawMessage) error) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return errors.New(`it is not an object such as {"key":"a","value":"b"}`)
	}
	for decoder.More() {
		token, _ := decoder.Token()
		name, _ := token.(string)
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return err
		}
		if err := visit(name, raw); err != nil {
			return err
		}
	}
	return nil
}

func setField(record *admin.NewRecord, name string, raw json.RawMessage) error {
	must := func(target any, expected string) error {
		if json.Unmarshal(raw, target) != nil {
			return fmt.Errorf("its %s is %.40s, but must be %s", name, raw, expected)
		}
		return nil
	}
	switch name {
	case "key":
		record.Key = content(raw)
	case "value":
		record.Value = content(raw)
	case "keyEncoding":
		return must(&record.KeyEncoding, `"base64"`)
	case "valueEncoding":
		return must(&record.ValueEncoding, `"base64"`)
	case "partition":
		return must(&record.Partition, "a whole number")
	case "timestamp":
		if moment := new(time.Time); raw[0] == '"' && json.Unmarshal(raw, moment) == nil {
			record.Timestamp = new(moment.UnixMilli())
			return nil
		}
		return must(&record.Timestamp, `Unix milliseconds or a time such as "2030-01-02T15:04:05Z"`)
	case "headers":
		return setHeaders(record, raw)
	case "topic", "offset", "keyDecoded", "valueDecoded": // minnow consume --json prints these. They are ignored.
	default:
		return fmt.Errorf("%.40q is not a field of a record, such as key, value or headers: to send each line as it is, leave out --json", name)
	}
	return nil
}

func setHeaders(record *admin.NewRecord, raw json.RawMessage) error {
	if raw[0] == '{' {
		return eachField(raw, func(name string, raw json.RawMessage) error {
			record.Headers = append(record.Headers, admin.Header{Key: name, Value: content(raw)})
			return nil
		})
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&record.Headers) != nil {
		return errors.New(`its headers must be such as {"a":"b"} or [{"key":"a","value":"b"}]`)
	}
	return nil
}

// content returns a string's text, nil for null, and any other JSON as it was written.
func content(raw json.RawMessage) (text *string) {
	if json.Unmarshal(raw, &text) != nil {
		return new(string(raw))
	}
	return text
}
