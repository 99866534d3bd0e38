package dropin

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/integration/harness"
)

// Each example runs by the command that the examples' README gives for it.
func TestTheExamplesPassUnderMinnowRun(t *testing.T) {
	t.Parallel()
	for name, example := range map[string]struct {
		// tool has the environment with the example's libraries.
		tool func(t *testing.T) *exec.Cmd
		// passed is what shows that both tests ran, on standard output or in a report.
		passed, report string
	}{
		"pytest": {func(t *testing.T) *exec.Cmd { return harness.Python(t) }, " 2 passed", ""},
		"node":   {func(t *testing.T) *exec.Cmd { return harness.Node(t) }, " pass 2", ""},
		"junit": {func(t *testing.T) *exec.Cmd {
			maven := harness.Program(t, "mvn", "Maven (apt-get install maven)")
			maven.Env = append(os.Environ(), "JAVA_TOOL_OPTIONS="+os.Getenv("JAVA_TOOL_OPTIONS")+" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
			return maven
		}, "Tests run: 2, Failures: 0", "target/surefire-reports/OrdersTest.txt"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			examples := t.TempDir()
			harness.Output(t, exec.Command("cp", "-R", filepath.Join(harness.Root(t), "examples", "seed.yaml"), filepath.Join(harness.Root(t), "examples", name), examples))
			line := regexp.MustCompile(`\(` + name + "\\).*`minnow (run .*)`").FindStringSubmatch(readFile(t, harness.Root(t), "examples/README.md"))[1]
			command := exec.Command(harness.MinnowBinary(t), strings.Fields(line)...)
			command.Dir, command.Env = filepath.Join(examples, name), example.tool(t).Env
			process := harness.Start(t, command)
			process.WaitUpTo(15 * time.Minute) // Maven may have everything to download.
			output := process.Succeed()
			if example.report != "" {
				output = readFile(t, command.Dir, example.report)
			}
			wantText(t, output, example.passed)
		})
	}
}
