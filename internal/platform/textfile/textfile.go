// Package textfile reads the files that people write in an editor, so that every such
// file is accepted in the same encodings. Its functions are safe for concurrent use.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a leading byte order mark, and converts UTF-16 to UTF-8 if the mark
// says so. Other input passes through unchanged. The first read waits for three bytes
// or the end of the input.
func Decode(input io.Reader) io.Reader {
	return transform.NewReader(input, unicode.BOMOverride(transform.Nop))
}

// TrimMark drops a leading byte order mark from text that is already UTF-8, such as one line of a file
// or a string in a request. It does not copy the text.
func TrimMark[Text string | []byte](text Text) Text {
	const mark = "\uFEFF"
	if len(text) >= len(mark) && string(text[:len(mark)]) == mark {
		return text[len(mark):]
	}
	return text
}

// Read returns the decoded content of a file of at most maxBytes. Its errors leave out
// the path, so that the caller can name the file together with its purpose.
func Read(path string, maxBytes int64) ([]byte, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxBytes+1))
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathError.Err
	}
	if int64(len(data)) > maxBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxBytes)
	}
	return io.ReadAll(Decode(bytes.NewReader(data)))
}
