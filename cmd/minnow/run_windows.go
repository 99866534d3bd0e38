package main

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// takeOverSignals keeps Ctrl-C from stopping the broker, because the child command may still need the
// broker while it shuts down.
func takeOverSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Reset(os.Interrupt, syscall.SIGTERM)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	return signals
}

// forward has nothing to do: a console sends its events to all of its processes.
func forward(os.Signal, *exec.Cmd) {}

func exitCodeOf(state *os.ProcessState) int { return state.ExitCode() }
