package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

func TestCertsAddsToADirectoryAndNeverReplacesAKey(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "new", "certs")
	certs := func(wantCode int, want string, arguments ...string) {
		t.Helper()
		var output strings.Builder
		code := run(t.Context(), cli.Process{Arguments: append([]string{"certs", "--dir", directory}, arguments...), Stdout: &output, Stderr: &output})
		if code != wantCode || !strings.Contains(output.String(), want) {
			t.Fatalf("%q: exit %d with %s", arguments, code, output.String())
		}
	}
	certs(cli.ExitSuccess, "made   "+filepath.Join(directory, "client.pem"), "--host", "kafka.test")
	before, _ := os.ReadFile(filepath.Join(directory, "broker.pem"))
	certs(cli.ExitSuccess, "made   "+filepath.Join(directory, "alice.pem"), "--client", "alice", "--host", "kafka.test")
	certs(cli.ExitFailure, "is for other hosts", "--host", "10.0.0.1")
	certs(cli.ExitUsage, "cannot name a client", "--client", "../escape")
	certs(cli.ExitUsage, "cannot name a client", "--client", "CA")
	certs(cli.ExitUsage, "--days is 0", "--days", "0")
	if after, err := os.ReadFile(filepath.Join(directory, "broker.pem")); err != nil || !bytes.Equal(before, after) {
		t.Fatal("the broker's key has changed:", err)
	}
}
