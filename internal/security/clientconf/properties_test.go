package clientconf

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestPropertiesAreReadAsJavaReadsThem(t *testing.T) {
	want := map[string]string{"a": "x,y", "b": "${a}:é"}
	for name, content := range map[string]string{
		"plain":                   "a=x,y\nb=${a}:é\n",
		"no final newline":        "a=x,y\nb=${a}:é",
		"byte order mark":         "\ufeffa=x,y\nb=${a}:é\n",
		"UTF-16":                  "\xff\xfea\x00=\x00x\x00,\x00y\x00\n\x00b\x00=\x00$\x00{\x00a\x00}\x00:\x00\xe9\x00",
		"CRLF":                    "a=x,y\r\nb=${a}:é\r\n",
		"CR":                      "a=x,y\rb=${a}:é\r",
		"colon and space":         "a : x,y\n  b ${a}:é\n",
		"comments":                "# caf\xe9\n! a=1\n\na=x,y\nb=${a}:é\n#",
		"continuation":            "a=x,\\\n   y\nb=${a}:é\n",
		"continuation with CRLF":  "a=x,\\\r\n   y\r\nb=${a}:é\r\n",
		"continuation at the end": "a=x,y\nb=${a}:é\\",
		"escapes":                 "a=x,y\nb=${a}\\:\\u00e9\n",
		"the last one wins":       "a=1\na=x,y\nb=${a}:é\n",
	} {
		if got, err := ReadProperties(writeFile(t, content)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestUnreadablePropertiesAreRefusedWithTheCause(t *testing.T) {
	for want, path := range map[string]string{
		"UTF-16":                    writeFile(t, "a\x00=\x001\x00"),
		`"log.dirs" is not UTF-8`:   writeFile(t, "log.dirs=caf\xe9\n"),
		"larger than 1048576 bytes": writeFile(t, strings.Repeat("#\n", 1<<19+1)),
		"Line 2":                    writeFile(t, "a=1\nlog.dirs=C:\\users\n"),
		"absent.properties":         filepath.Join(t.TempDir(), "absent.properties"),
	} {
		if _, err := ReadProperties(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want an error with %q", err, want)
		}
	}
}
