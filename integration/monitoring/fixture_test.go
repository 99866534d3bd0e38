package monitoring

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// serve starts an ephemeral broker, and returns its two addresses.
func serve(t *testing.T, flags ...string) (kafka, http string) {
	t.Helper()
	arguments := append([]string{"serve", "--ephemeral", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, flags...)
	fields := strings.Fields(harness.Start(t, exec.Command(harness.MinnowBinary(t), arguments...)).AwaitLine("ready "))
	return strings.TrimPrefix(fields[0], "kafka="), strings.TrimPrefix(fields[1], "http=")
}

func withInput(command *exec.Cmd, input string) *exec.Cmd {
	command.Stdin = strings.NewReader(input)
	return command
}
