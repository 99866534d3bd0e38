// Minnow is a Kafka-compatible broker in one small binary. Run `minnow --help`
// for its commands and flags.
//
// It exits with 0 after a clean shutdown, with 2 for a wrong command line or
// setting, and with 1 for any other failure. The commands that talk to a cluster
// have further codes, which package cli lists.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

// duplicateSignalWindow is how long further signals are treated as duplicates of the first.
// Wrappers such as timeout(1) signal both a process and its process group.
const duplicateSignalWindow = 500 * time.Millisecond

func main() {
	// Go would end a crash with exit code 2, which here means a wrong setting, and tells a
	// service manager not to restart the broker. This ends it with SIGABRT instead.
	debug.SetTraceback("crash")
	// The broker must keep running if the reader of its log exits.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(run(untilSignal(), cli.Process{
		Arguments:   os.Args[1:],
		Environment: os.Environ(),
		Stdin:       os.Stdin,
		Stdout:      os.Stdout,
		Stderr:      os.Stderr,
	}))
}

// untilSignal returns a context that is cancelled by the first SIGINT, SIGTERM or SIGHUP. A second
// signal exits at once, which is as safe as a crash.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // Subscribing to SIGHUP would undo nohup.
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		awaitSignals(signals, cancel)
		fmt.Fprintln(os.Stderr, "minnow: stopped by a second signal before the shutdown had finished")
		os.Exit(cli.ExitFailure)
	}()
	return ctx
}

// awaitSignals calls stop at the first signal, and returns at the next one that is not a duplicate.
func awaitSignals(signals <-chan os.Signal, stop func()) {
	<-signals
	first := time.Now()
	stop()
	for range signals {
		if time.Since(first) > duplicateSignalWindow {
			return
		}
	}
}
