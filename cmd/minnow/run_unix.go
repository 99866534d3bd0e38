//go:build unix

package main

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// takeOverSignals keeps signals from stopping the broker, because the child command may still need the
// broker while it shuts down.
func takeOverSignals() <-chan os.Signal {
	taken := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}
	if !signal.Ignored(syscall.SIGHUP) { // Subscribing to SIGHUP would undo nohup.
		taken = append(taken, syscall.SIGHUP)
	}
	signals := make(chan os.Signal, len(taken))
	signal.Ignore(taken...) // This ends main's subscription. Unlike signal.Reset, it leaves no moment in which a signal would kill the process.
	signal.Notify(signals, taken...)
	// A command inherits an ignored signal, but not a handled one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

// forward passes a signal on to the command, unless the terminal has already sent it there. Many
// programs treat a second Ctrl-C as an order to skip their clean-up.
func forward(received os.Signal, child *exec.Cmd) {
	if terminal, isFile := child.Stdin.(*os.File); isFile && (received == os.Interrupt || received == syscall.SIGQUIT) {
		foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
		if group, _ := unix.Getpgid(child.Process.Pid); err == nil && foreground == group {
			return
		}
	}
	_ = child.Process.Signal(received) // It fails only if the command has just ended.
}

// exitCodeOf reports a death by signal as a shell does.
func exitCodeOf(state *os.ProcessState) int {
	const exitSignalBase = 128
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitSignalBase + int(status.Signal())
	}
	return state.ExitCode()
}
