package controls

import (
	"os/exec"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

func TestPythonNeedsOnlyHTTPAndItsKafkaClient(t *testing.T) {
	python := harness.Python(t, "-m", "unittest", "--verbose", "testdata/test_controls.py")
	command := exec.CommandContext(harness.Context(t), harness.MinnowBinary(t), append([]string{"run", "--brokers", "3", "--"}, python.Args...)...)
	command.Env = python.Env
	output, err := command.CombinedOutput()
	t.Logf("%s", output)
	harness.Must(t, err)
}
