package clientconf

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"

	"github.com/minnow/minnow/internal/platform/textfile"
)

// maxFileBytes limits a properties file, to a hundred times the size of the one that Kafka ships.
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

func loadProperties(path string) (map[string]string, error) {
	data, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("it is not text, or is UTF-16 without a byte order mark: save it as UTF-8")
	}

	// Unlike Java, the library ends a continued line at the LF of a CRLF, and refuses a
	// key or a continuation at the very end of the file. So normalize the line ends.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)) + "\n"
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(text))
	if err != nil {
		return nil, err
	}
	values := parsed.Map()
	for _, name := range parsed.Keys() {
		if strings.ContainsRune(values[name], utf8.RuneError) {
			return nil, fmt.Errorf("the value of %q is not UTF-8: save the file as UTF-8", name)
		}
	}
	return values, nil
}
