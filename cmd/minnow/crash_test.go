//go:build unix

package main

import (
	"bufio"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// SIGQUIT ends a Go program in the same way as a panic or a fatal error does.
func TestACrashDoesNotExitAsAWrongSettingDoes(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	broker := exec.CommandContext(t.Context(), self, "--ephemeral", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	broker.Dir = t.TempDir()
	broker.Env = []string{roleVariable + "=minnow", "TMPDIR=" + broker.Dir}
	output, err := broker.StdoutPipe()
	if err == nil {
		err = broker.Start()
	}
	if err == nil {
		_, err = bufio.NewReader(output).ReadString('\n')
	}
	if err == nil {
		err = broker.Process.Signal(syscall.SIGQUIT)
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := broker.Wait(); !broker.ProcessState.Sys().(syscall.WaitStatus).Signaled() {
		t.Errorf("the broker ended with %v, and not by a signal", err)
	}
}
