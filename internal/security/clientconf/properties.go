package clientconf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
)

// maxFileBytes is a hundred times the file that Kafka ships.
const maxFileBytes = 1 << 20

// ReadProperties reads a Java properties file. It lives here, not in package
// config, because the parser would bring net/http into every embedder's build.
func ReadProperties(path string) (map[string]string, error) {
	values, _, err := ReadNumberedProperties(path)
	return values, err
}

// ReadNumberedProperties also returns the line on which each value begins.
func ReadNumberedProperties(path string) (values map[string]string, lines map[string]int, err error) {
	if values, lines, err = loadProperties(path); err != nil {
		return nil, nil, fmt.Errorf("cannot read the settings file %q: %w", path, err)
	}
	return values, lines, nil
}

// readSmallFile leaves the path out of its errors.
func readSmallFile(path string) (data []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathError.Err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxFileBytes)
	}
	return data, err
}

func loadProperties(path string) (map[string]string, map[string]int, error) {
	data, err := readSmallFile(path)
	switch {
	case err != nil:
		return nil, nil, err
	case bytes.IndexByte(data, 0) >= 0:
		return nil, nil, errors.New("it is UTF-16 or not text: save it as UTF-8")
	}

	// The parser ends a continued line at the LF of a CRLF, and refuses a key or
	// a continuation that ends the file. Java does neither.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(data), "\ufeff")) + "\n"
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(text))
	if err != nil {
		return nil, nil, err
	}
	values, lines := parsed.Map(), make(map[string]int)
	for number, entry := range entries(text) {
		if alone, err := loader.LoadBytes([]byte(entry)); err == nil && alone.Len() == 1 {
			lines[alone.Keys()[0]] = number
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if strings.ContainsRune(values[name], utf8.RuneError) {
			return nil, nil, fmt.Errorf("on line %d, the value of %q is not UTF-8: save the file as UTF-8", lines[name], name)
		}
	}
	return values, lines, nil
}

// entries yields the text of each key and value, with the number of its first line.
func entries(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var entry strings.Builder
		number, first := 0, 0
		for line := range strings.Lines(text) {
			content := strings.TrimLeft(strings.TrimSuffix(line, "\n"), " \t\f")
			if number++; entry.Len() == 0 {
				if content == "" || content[0] == '#' || content[0] == '!' {
					continue
				}
				first = number
			}
			entry.WriteString(line)
			// An odd number of backslashes continues a line.
			if backslashes := len(content) - len(strings.TrimRight(content, `\`)); backslashes%2 == 0 {
				if !yield(first, entry.String()) {
					return
				}
				entry.Reset()
			}
		}
	}
}
