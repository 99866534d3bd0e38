package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

// runToEnd runs a command that ends by itself.
func runToEnd(t *testing.T, environment []string, arguments ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	code = run(t.Context(), cli.Process{Arguments: arguments, Environment: environment, Stdout: &out, Stderr: &errs})
	return code, out.String(), errs.String()
}

func TestHelpAndVersionGoToStandardOutput(t *testing.T) {
	for line, want := range map[string]string{
		"--help":       "--listen HOST:PORT",
		"-h":           "Commands:",
		"help":         "Commands:",
		"help help":    "Commands:",
		"serve --help": "--topic NAME[:PARTITIONS[:REPLICAS]]",
		"help version": "Usage: minnow version",
		"version":      "minnow (devel) go1.",
		"--version":    "minnow (devel) go1.",
	} {
		code, stdout, stderr := runToEnd(t, nil, strings.Fields(line)...)
		if code != cli.ExitSuccess || !strings.Contains(stdout, want) || stderr != "" {
			t.Errorf("minnow %s: exit %d, stdout %q, stderr %q; want %q", line, code, stdout, stderr, want)
		}
	}
}

func TestAMistakeIsOneSentenceAndTouchesNothing(t *testing.T) {
	file := writeFile(t, "num.partitons=3\n")
	t.Chdir(t.TempDir())
	for _, test := range []struct{ variable, line, want string }{
		{"", "sevre", `"sevre" is not a command`},
		{"", "server.properties", "pass a settings file with --config"},
		{"", "serve extra", `serve takes no argument such as "extra"`},
		{"", "--broker 3", "unknown flag: --broker"},
		{"", "--brokers 0", "--brokers: one process runs from 1 to 15 brokers"},
		{"MINNOW_BROKERS=many", "", "MINNOW_BROKERS: invalid argument"},
		{"", "--listen", "flag needs an argument"},
		{"", "--listen 9092", `--listen: cannot listen on "9092", whose address is not HOST:PORT`},
		{"", "--http 8092", "--http: minnow.http is \"8092\", but must be HOST:PORT or off"},
		{"", "--durability fast", "must be one of sync, os"},
		{"", "--data-dir=", "--data-dir: log.dirs"},
		{"", "--topic a:0", `--topic: the topic "a:0"`},
		{"", "--set num.partitions", "--set takes KEY=VALUE"},
		{"", "--config=", "cannot read the settings file"},
		{"MINNOW_CONFIG=" + file, "", file + `: "num.partitons" is not a setting: did you mean num.partitions?`},
		{"MINNOW_NUM_PARTITIONS=0", "", "MINNOW_NUM_PARTITIONS: num.partitions is \"0\", but must be at least 1"},
		{"MINNOW_DURABILTY=os", "", "did you mean MINNOW_DURABILITY?"},
	} {
		code, stdout, stderr := runToEnd(t, []string{test.variable}, strings.Fields(test.line)...)
		if code != cli.ExitUsage || stdout != "" || !strings.Contains(stderr, test.want) || strings.Count(stderr, "\n") != 1 {
			t.Errorf("%+v: exit %d, stdout %q, stderr %q", test, code, stdout, stderr)
		}
	}
	if entries, err := os.ReadDir("."); err != nil || len(entries) > 0 {
		t.Errorf("the working directory holds %v, %v", entries, err)
	}
}

func TestAMistakeDoesNotRepeatAPassword(t *testing.T) {
	for _, line := range []string{"-user=a:hunter2", "--user a:b c:hunter2", "--user a hunter2", "--set ssl.key.password:hunter2"} {
		if code, _, stderr := runToEnd(t, nil, strings.Fields(line)...); code != cli.ExitUsage || strings.Contains(stderr, "hunter2") {
			t.Errorf("minnow %s: exit %d, stderr %q", line, code, stderr)
		}
	}
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
