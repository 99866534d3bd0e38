package broker

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASeedWithExpiredRecordsIsRefusedOnlyWhenTheyWouldBeWritten(t *testing.T) {
	directory := t.TempDir()
	path := filepath.Join(directory, "seed.yaml")
	start := func(fields string) error {
		file := "topics:\n- name: t\n  records:\n  - {value: a, timestamp: 2020-01-02T15:04:05Z}\n" + fields
		if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		server, err := Start(t.Context(), Config{Settings: map[string]string{
			"minnow.listen": "127.0.0.1:0", "log.dirs": filepath.Join(directory, "data"), "minnow.seed": path,
		}})
		if err != nil {
			return err
		}
		return server.Close()
	}
	if err := start(""); err == nil || !strings.Contains(err.Error(), "line 4") || !strings.Contains(err.Error(), "allowExpired: true") {
		t.Fatalf("the first start ended with %v", err)
	}
	// The second start has nothing left to write.
	for _, fields := range []string{"  allowExpired: true\n", ""} {
		if err := start(fields); err != nil {
			t.Errorf("with %q: %v", fields, err)
		}
	}
}
