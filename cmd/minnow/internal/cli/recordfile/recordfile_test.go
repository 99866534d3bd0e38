package recordfile

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

// read returns "LINE KEY VALUE HEADERS" for each record, and then any error.
func read(input io.Reader, format Format) string {
	var got []string
	show := func(data []byte) string {
		if data == nil {
			return "null"
		}
		return "'" + string(data) + "'"
	}
	for reader := NewReader(input, format); ; {
		record, err := reader.Next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				got = append(got, fmt.Sprint(reader.Line(), " ", err))
			}
			return strings.Join(got, "; ")
		}
		line := fmt.Sprint(reader.Line(), " ", show(record.Key), " ", show(record.Value))
		for _, header := range record.Headers {
			line += " " + header.Key + "=" + show(header.Value)
		}
		if record.Partition >= 0 {
			line += fmt.Sprint(" in ", record.Partition, " at ", record.Timestamp.UnixMilli())
		}
		got = append(got, line)
	}
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	const plain = "1 'a' 'é'; 2 'b' ' 2:'"
	for input, want := range map[string]string{
		"a:é\nb: 2:\n":               plain,
		"a:é\nb: 2:":                 plain,
		"a:é\r\nb: 2:\r\n":           plain,
		"a:é\rb: 2:\r":               plain,
		"\ufeffa:é\n\ufeffb: 2:\n\n": plain,
		"\xff\xfea\x00:\x00\xe9\x00\r\x00\n\x00b\x00:\x00 \x002\x00:\x00": plain,
		"\xfe\xff\x00a\x00:\x00\xe9\x00\n\x00b\x00:\x00 \x002\x00:":       plain,
		"\r\n \t\r\na:1\r\n\r\n:\r\n":                                     "3 'a' '1'; 5 '' ''",
		"\xffa:\xe9\n":                                                    "1 '\xffa' '\xe9'",
		"":                                                                "",
		"\ufeff":                                                          "",
		"a:1\r\n\r\nb\r\n":                                                `1 'a' '1'; 3 it has no ":" to end its key`,
	} {
		for _, reader := range []io.Reader{strings.NewReader(input), iotest.OneByteReader(strings.NewReader(input))} {
			if got := read(reader, Format{KeySeparator: ":"}); got != want {
				t.Errorf("%q: got %q, want %q", input, got, want)
			}
		}
	}
}

func TestJSONLinesKeepTheirBytes(t *testing.T) {
	for input, want := range map[string]string{
		`{"value":"a\n"}`:                                                   "1 null 'a\n'",
		`{"value":"\ud83d\ude00\\ud83d"}`:                                   `1 null '😀\ud83d'`,
		`{"key":"","value":null}`:                                           "1 '' null",
		`{"key":7,"value":{"n": 12345678901234567890}}`:                     `1 '7' '{"n": 12345678901234567890}'`,
		`{"value":"/w==","valueEncoding":"base64","topic":"t","offset":3}`:  "1 null '\xff'",
		`{"value":"","headers":{"b":"1","a":null,"b":2}}`:                   "1 null '' b='1' a=null b='2'",
		`{"value":"","headers":[{"key":"a","value":""}]}`:                   "1 null '' a=''",
		`{"value":"","partition":2,"timestamp":5}`:                          "1 null '' in 2 at 5",
		`{"value":"","partition":0,"timestamp":"1970-01-01T00:00:01.5Z"}  `: "1 null '' in 0 at 1500",
	} {
		if got := read(strings.NewReader(input), Format{JSON: true}); got != want {
			t.Errorf("%s: got %q, want %q", input, got, want)
		}
	}
}

func TestABadLineIsNamedWithItsCause(t *testing.T) {
	for input, want := range map[string]string{
		`{`:                                         "as jq -c writes",
		`{"value":1} {"value":2}`:                   "it is not JSON",
		`["a"]`:                                     "it is not an object",
		`{"total":3}`:                               "leave out --json",
		`{"key":"a"}`:                               `it has no "value"`,
		`{"value":1,"value":2}`:                     "twice",
		"{\"value\":\"\xe9\"}":                      "not UTF-8",
		`{"value":"\ud83d"}`:                        "half of a surrogate pair",
		"{\x00":                                     "zero byte",
		`{"value":"!","valueEncoding":"base64"}`:    "the value is not base64",
		`{"value":"","valueEncoding":"hex"}`:        `can only be "base64"`,
		`{"value":"","partition":"1"}`:              "must be a whole number",
		`{"value":"","partition":-1}`:               "cannot be negative",
		`{"value":"","timestamp":"today"}`:          "must be Unix milliseconds",
		`{"value":"","timestamp":1893596645000000}`: "not a time in Unix milliseconds",
		`{"value":"","headers":[{"name":"a"}]}`:     "its headers must be",
	} {
		if got := read(strings.NewReader("\n"+input), Format{JSON: true}); !strings.HasPrefix(got, "2 ") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", input, got, want)
		}
	}
}

func TestALineThatAFailedReadCutShortIsNoRecord(t *testing.T) {
	input := io.MultiReader(strings.NewReader("a\nb"), iotest.ErrReader(errors.New("the disk failed")))
	if got := read(input, Format{}); got != "1 null 'a'; 2 the disk failed" {
		t.Errorf("got %q", got)
	}
}

func TestAWholeInputIsOneRecord(t *testing.T) {
	if got := read(strings.NewReader("\ufeff\x00\r\n\n"), Format{Whole: true}); got != "1 null '\ufeff\x00\r\n\n'" {
		t.Errorf("got %q", got)
	}
}
