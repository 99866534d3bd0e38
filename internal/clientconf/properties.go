package clientconf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
	values, err := loadProperties(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the settings file %q: %w", path, err)
	}
	return values, nil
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

func loadProperties(path string) (map[string]string, error) {
	data, err := readSmallFile(path)
	switch {
	case err != nil:
		return nil, err
	case bytes.IndexByte(data, 0) >= 0:
		return nil, errors.New("it is UTF-16 or not text: save it as UTF-8")
	}

	// The parser ends a continued line at the LF of a CRLF, and refuses a key or
	// a continuation that ends the file. Java does neither.
	data = append(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), '\n')
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes(data)
	if err != nil {
		return nil, err
	}
	values := parsed.Map()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if strings.ContainsRune(values[name], utf8.RuneError) {
			return nil, fmt.Errorf("the value of %q is not UTF-8: save the file as UTF-8", name)
		}
	}
	return values, nil
}
