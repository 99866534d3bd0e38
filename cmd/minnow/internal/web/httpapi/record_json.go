package httpapi

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/minnow/minnow/internal/admin"
)

// recordWriter encodes records exactly as encoding/json does, but in small pieces. Escaping can
// make a record six times as long, and encoding/json would buffer all of it. A failed write
// is reported by Flush.
type recordWriter struct{ *bufio.Writer }

func newRecordWriter(w io.Writer) recordWriter { return recordWriter{bufio.NewWriterSize(w, 16<<10)} }

func (w recordWriter) page(page admin.Page) {
	records := page.Records
	page.Records = []admin.Record{}
	empty, _ := json.Marshal(page) // It has only strings and numbers.
	before, after, _ := bytes.Cut(empty, []byte("[]"))
	w.printf("%s[", before)
	for i := range records {
		w.separate(i)
		w.record(&records[i])
	}
	w.printf("]%s\n", after)
}

func (w recordWriter) record(r *admin.Record) {
	w.printf(`{"topic":`)
	w.text(&r.Topic)
	w.printf(`,"partition":%d,"offset":%d,"timestamp":%d,`, r.Partition, r.Offset, r.Timestamp)
	w.keyAndValue(r.Key, r.KeyEncoding, r.Value, r.ValueEncoding)
	w.printf(`,"headers":[`)
	for i, header := range r.Headers {
		w.separate(i)
		w.printf("{")
		w.keyAndValue(&header.Key, header.KeyEncoding, header.Value, header.ValueEncoding)
		w.printf("}")
	}
	w.printf("]")
	w.decoded("keyDecoded", r.KeyDecoded)
	w.decoded("valueDecoded", r.ValueDecoded)
	w.printf("}")
}

// decoded writes a field of a record, unless it is nil.
func (w recordWriter) decoded(name string, decoded *admin.Decoded) {
	if decoded == nil {
		return
	}
	rest := *decoded
	rest.Text = ""
	fields, _ := json.Marshal(rest) // It has only strings, numbers and booleans.
	w.printf(",%q:{", name)
	if decoded.Text != "" {
		w.printf(`"text":`)
		w.text(&decoded.Text)
		w.separate(len(fields) - len("{}"))
	}
	w.printf("%s", fields[1:])
}

func (w recordWriter) keyAndValue(key *string, keyEncoding string, value *string, valueEncoding string) {
	w.printf(`"key":`)
	w.text(key)
	if keyEncoding != "" {
		w.printf(`,"keyEncoding":%q`, keyEncoding)
	}
	w.printf(`,"value":`)
	w.text(value)
	if valueEncoding != "" {
		w.printf(`,"valueEncoding":%q`, valueEncoding)
	}
}

// text writes null, or a string that is UTF-8.
func (w recordWriter) text(text *string) {
	const pieceBytes = 4 << 10
	if text == nil {
		w.printf("null")
		return
	}
	w.printf(`"`)
	for rest := *text; rest != ""; {
		end := min(len(rest), pieceBytes)
		for end < len(rest) && !utf8.RuneStart(rest[end]) {
			end++
		}
		quoted, _ := json.Marshal(rest[:end])
		_, _ = w.Write(quoted[1 : len(quoted)-1])
		rest = rest[end:]
	}
	w.printf(`"`)
}

func (w recordWriter) separate(index int) {
	if index > 0 {
		w.printf(",")
	}
}

func (w recordWriter) printf(format string, arguments ...any) {
	_, _ = fmt.Fprintf(w, format, arguments...)
}
