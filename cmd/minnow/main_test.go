//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// roleVariable makes the test binary a child that signals can be sent to.
const roleVariable = "ROLE_OF_TEST_BINARY"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "minnow":
		main()
	case "endless shutdown":
		ctx := untilSignal()
		fmt.Println("running")
		<-ctx.Done()
		fmt.Println("shutting down")
		select {}
	}
	m.Run()
}

func startChild(t *testing.T, role string, arguments ...string) (*exec.Cmd, *bufio.Reader) {
	t.Helper()
	child := exec.CommandContext(t.Context(), os.Args[0], arguments...)
	child.Env, child.Stderr = []string{roleVariable + "=" + role}, t.Output()
	stdout, err := child.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	return child, bufio.NewReader(stdout)
}

func TestASignalShutsDownCleanly(t *testing.T) {
	dataDir := t.TempDir()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		child, stdout := startChild(t, "minnow", "--listen", "127.0.0.1:0", "--data-dir", dataDir)
		readyAddress(t, stdout)
		if err := errors.Join(child.Process.Signal(signal), child.Wait()); err != nil {
			t.Errorf("%v: %v", signal, err)
		}
	}
}

func TestASecondSignalExitsAtOnce(t *testing.T) {
	child, stdout := startChild(t, "endless shutdown")
	for range 2 {
		_, err := stdout.ReadString('\n')
		if err := errors.Join(err, child.Process.Signal(os.Interrupt)); err != nil {
			t.Fatal(err)
		}
	}
	if err := child.Wait(); child.ProcessState.ExitCode() != exitFailure {
		t.Errorf("the child ended with %v", err)
	}
}
