//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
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
	// A child inherits an ignored SIGHUP, as under nohup, but not a handled one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	defer signal.Reset(syscall.SIGHUP)
	dataDir := t.TempDir()
	for _, sent := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		child, stdout := startChild(t, "minnow", "--listen", "127.0.0.1:0", "--http", "off", "--data-dir", dataDir)
		readyAddress(t, stdout)
		if err := errors.Join(child.Process.Signal(sent), child.Wait()); err != nil {
			t.Errorf("%v: %v", sent, err)
		}
	}
}

func TestALaterSignalExitsAtOnce(t *testing.T) {
	child, stdout := startChild(t, "endless shutdown")
	if _, err := stdout.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	exited := make(chan error)
	go func() { exited <- child.Wait() }()
	for repeat := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-repeat:
			_ = child.Process.Signal(os.Interrupt) // It fails once the child has gone.
		case err := <-exited:
			if child.ProcessState.ExitCode() != cli.ExitFailure {
				t.Errorf("the child ended with %v", err)
			}
			return
		}
	}
}

func TestOnlyASignalAfterTheEchoesOfTheFirstForcesAnExit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, stops, forced := make(chan os.Signal), 0, false
		go func() {
			awaitSignals(signals, func() { stops++ })
			forced = true
		}()
		signals <- syscall.SIGTERM
		signals <- syscall.SIGTERM
		if synctest.Wait(); stops != 1 || forced {
			t.Fatalf("after an echo: %d stops, forced %v", stops, forced)
		}
		<-time.After(2 * duplicateSignalWindow)
		signals <- syscall.SIGTERM
		if synctest.Wait(); !forced {
			t.Fatal("a later signal did not force an exit")
		}
	})
}
