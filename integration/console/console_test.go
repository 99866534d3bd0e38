package console

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

var only = flag.String("only", "", "run the browser tests whose names match this pattern")

func chromium(t *testing.T) string {
	t.Helper()
	for _, name := range []string{os.Getenv("CHROMIUM"), "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatal("this test needs Chromium or Chrome: install it (apt-get install chromium), or set CHROMIUM to its path")
	return ""
}

func TestInChromium(t *testing.T) {
	command := harness.Node(t, "--test-reporter=spec", "--test-name-pattern="+*only+".*", "testdata/main.js")
	command.Env = append(command.Env, "MINNOW_BINARY="+harness.MinnowBinary(t), "CHROMIUM="+chromium(t), "NO_COLOR=1")
	result := harness.Start(t, command).WaitUpTo(3 * harness.WaitTimeout)
	t.Log("\n" + result.Stdout + result.Stderr)
	if result.ExitCode != 0 || !regexp.MustCompile(`(?m) pass [1-9]\d*$`).MatchString(result.Stdout) {
		t.Fatalf("the browser tests exited with %d", result.ExitCode)
	}
}
