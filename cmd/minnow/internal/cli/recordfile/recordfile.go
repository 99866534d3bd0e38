// Package recordfile reads records from text, one per line: as plain values, as a key and a
// value, or as JSON Lines.
//
// It accepts files as people save them: with or without a byte order mark, in UTF-16 if the
// mark says so, with any line endings, with blank lines, and without a final line ending.
// All other bytes are kept unchanged. A Reader is not safe for concurrent use.
package recordfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/textfile"
)

// maxLineBytes has room for the largest record in base64.
const maxLineBytes = admin.MaxRecordBytes / 2 * 3

// Format says what a line holds. The zero value takes each line as a value.
type Format struct {
	JSON bool
	// KeySeparator, unless empty, ends a key at the start of each line.
	KeySeparator string
	// Whole makes all the input one value, byte for byte.
	Whole bool
}

// Reader reads records.
type Reader struct {
	format  Format
	input   io.Reader
	lines   *bufio.Scanner
	number  int64
	afterCR bool
}

// NewReader returns a Reader that has read nothing yet.
func NewReader(input io.Reader, format Format) *Reader {
	return &Reader{format: format, input: input}
}

// Line returns the number of the line that the last record or error came from.
func (r *Reader) Line() int64 { return r.number }

// Next returns the next record, or io.EOF.
func (r *Reader) Next() (*kgo.Record, error) {
	if r.format.Whole {
		return r.whole()
	}
	line, err := r.nextLine()
	switch {
	case err != nil:
		return nil, err
	case bytes.IndexByte(line, 0) >= 0:
		return nil, errors.New("it has a zero byte, so the input is not text, or is UTF-16 without a byte order mark: save it as UTF-8, or pass --whole")
	case r.format.JSON:
		return parseJSON(line)
	}
	record := &kgo.Record{Partition: admin.AnyPartition, Value: bytes.Clone(line)}
	if r.format.KeySeparator != "" {
		var found bool
		record.Key, record.Value, found = bytes.Cut(record.Value, []byte(r.format.KeySeparator))
		if !found {
			return nil, fmt.Errorf("it has no %q to end its key", r.format.KeySeparator)
		}
	}
	return record, nil
}

func (r *Reader) whole() (*kgo.Record, error) {
	if r.number > 0 {
		return nil, io.EOF
	}
	r.number++
	value, err := io.ReadAll(io.LimitReader(r.input, admin.MaxRecordBytes+1))
	if len(value) > admin.MaxRecordBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", admin.MaxRecordBytes)
	}
	return &kgo.Record{Partition: admin.AnyPartition, Value: value}, err
}

// nextLine returns the next line that is not blank.
func (r *Reader) nextLine() ([]byte, error) {
	if r.lines == nil {
		r.lines = bufio.NewScanner(decoded(r.input))
		r.lines.Buffer(make([]byte, 64<<10), maxLineBytes)
		r.lines.Split(r.splitLines)
	}
	for r.lines.Scan() {
		r.number++
		// Files that were concatenated have a byte order mark at the start of each.
		line := textfile.TrimMark(r.lines.Bytes())
		if len(bytes.TrimSpace(line)) > 0 {
			return line, nil
		}
	}
	err := r.lines.Err()
	if err == nil {
		return nil, io.EOF
	}
	r.number++
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("it is longer than %d bytes", maxLineBytes)
	}
	return nil, err
}

// decoded converts UTF-16 to UTF-8. [textfile.Decode] waits for three bytes, which would
// hold back a first line of one character from a terminal or a pipe. So it is used only if
// the first byte can begin a UTF-16 byte order mark.
func decoded(input io.Reader) io.Reader {
	buffered := bufio.NewReader(input)
	first, err := buffered.Peek(1)
	if err != nil {
		return errorReader{err} // Peek consumed the error, and a terminal reports EOF only once.
	}
	if first[0] >= 0xfe {
		return textfile.Decode(buffered)
	}
	return buffered
}

type errorReader struct{ err error }

func (r errorReader) Read([]byte) (int, error) { return 0, r.err }

// splitLines ends a line at LF, CRLF or CR, as Kafka's console producer does.
func (r *Reader) splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if r.afterCR && len(data) > 0 && data[0] == '\n' {
		advance, data = 1, data[1:]
	}
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end >= 0:
		r.afterCR = data[end] == '\r'
		return advance + end + 1, data[:end], nil
	case atEOF && len(data) > 0 && r.lines.Err() == nil: // After a read error, the last line is incomplete.
		return advance + len(data), data, nil
	}
	return 0, nil, nil
}
