//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// minnowRun returns the command "minnow run", as a process of its own with a
// temporary directory that it must leave empty.
func minnowRun(t *testing.T, arguments ...string) *exec.Cmd {
	temporary := t.TempDir()
	t.Cleanup(func() {
		if left, _ := os.ReadDir(temporary); len(left) > 0 {
			t.Errorf("%v is left behind", left)
		}
	})
	command := exec.CommandContext(t.Context(), os.Args[0], append([]string{"run"}, arguments...)...)
	command.Dir = temporary
	command.Env = []string{roleVariable + "=minnow", "TMPDIR=" + temporary, "PATH=" + os.Getenv("PATH"), "MINNOW_URL=outer"}
	return command
}

func TestRunPassesOnHowTheCommandEnded(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		line   []string
		code   int
		output string
	}{
		{[]string{"--", "sh", "-c", `read -r word; echo "$word $0"`, "--help"}, 0, "input --help\n"},
		{[]string{"--http", "off", "sh", "-c", `echo "${MINNOW_URL-none}"; exit 7`}, 7, "none\nminnow: sh ended with exit status 7\n"},
		{[]string{"sh", "-c", "kill -PIPE $$"}, 141, "minnow: sh ended with signal: broken pipe\n"},
		{[]string{"no-such-command"}, 127, "minnow: there is no command \"no-such-command\"\n"},
		{[]string{"/dev/null"}, 126, "minnow: cannot run \"/dev/null\""},
		{nil, 2, "minnow: run needs COMMAND"},
	} {
		command := minnowRun(t, c.line...)
		command.Stdin = strings.NewReader("input\n")
		if output, _ := command.CombinedOutput(); command.ProcessState.ExitCode() != c.code || !strings.HasPrefix(string(output), c.output) {
			t.Errorf("%q: exit %d and %q, want %d and %q", c.line, command.ProcessState.ExitCode(), output, c.code, c.output)
		}
	}
}

func TestRunKeepsTheBrokersThroughSignalsUntilTheCommandEnds(t *testing.T) {
	t.Parallel()
	const script = `for name in INT TERM USR1; do trap "echo $name" $name; done
		echo "$KAFKA_BOOTSTRAP_SERVERS $MINNOW_URL"
		exec 3<&0; cat <&3 & until wait; do :; done; exit 3`
	command := minnowRun(t, "--brokers", "2", "--", "sh", "-c", script)
	command.Stderr = t.Output()
	input, _ := command.StdinPipe()
	pipe, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	var brokers, url string
	output := bufio.NewReader(pipe)
	if _, err := fmt.Fscanln(output, &brokers, &url); err != nil || strings.Count(brokers, ",") != 1 {
		t.Fatalf("the command was given %q and %q: %v", brokers, url, err)
	}

	for want, sent := range map[string]os.Signal{"INT\n": os.Interrupt, "TERM\n": syscall.SIGTERM, "USR1\n": syscall.SIGUSR1} {
		if err := command.Process.Signal(sent); err != nil {
			t.Fatal(err)
		}
		if got, err := output.ReadString('\n'); got != want {
			t.Fatalf("the command got %q, want %q: %v", got, want, err)
		}
	}
	response, err := http.Get(url + "/readyz")
	if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
		t.Errorf("the brokers are not ready: %v, %v", response, err)
	}
	for address := range strings.SplitSeq(brokers, ",") {
		if connection, err := net.Dial("tcp", address); err != nil || connection.Close() != nil {
			t.Errorf("%s: %v", address, err)
		}
	}

	_ = input.Close()
	_, _ = io.Copy(io.Discard, output)
	if _ = command.Wait(); command.ProcessState.ExitCode() != 3 {
		t.Errorf("it ended with %v", command.ProcessState)
	}
}
