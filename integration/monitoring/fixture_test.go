package monitoring

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// serve starts an ephemeral broker, and returns its two addresses.
func serve(t *testing.T, flags ...string) (kafka, http string) {
	t.Helper()
	return serveWith(t, append([]string{"--ephemeral"}, flags...)...)
}

// directoryWithALoss returns a data directory whose list of lost records is damaged, which is itself listed as a loss.
func directoryWithALoss(t *testing.T) string {
	path := t.TempDir()
	first := harness.Start(t, exec.Command(harness.MinnowBinary(t), "serve", "--data-dir", path, "--listen", "127.0.0.1:0", "--http", "off"))
	first.AwaitLine("ready ")
	first.Stop()
	harness.Must(t, os.WriteFile(filepath.Join(path, "minnow.losses"), []byte("damaged"), 0o600))
	return path
}

func serveWith(t *testing.T, flags ...string) (kafka, http string) {
	t.Helper()
	arguments := append([]string{"serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, flags...)
	fields := strings.Fields(harness.Start(t, exec.Command(harness.MinnowBinary(t), arguments...)).AwaitLine("ready "))
	return strings.TrimPrefix(fields[0], "kafka="), strings.TrimPrefix(fields[1], "http=")
}

func withInput(command *exec.Cmd, input string) *exec.Cmd {
	command.Stdin = strings.NewReader(input)
	return command
}
