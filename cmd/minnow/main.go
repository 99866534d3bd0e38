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

// echoWindow is how long further signals count as copies of the first. Wrappers
// such as timeout(1) signal both a process and its group.
const echoWindow = 500 * time.Millisecond

func main() {
	// Go would end a crash with exit code 2, which here means a wrong setting, and tells a
	// service manager not to restart the broker. This ends it with SIGABRT instead.
	debug.SetTraceback("crash")
	// A broker must outlive whoever reads its log.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(run(untilSignal(), cli.Process{
		Arguments:   os.Args[1:],
		Environment: os.Environ(),
		Stdin:       os.Stdin,
		Stdout:      os.Stdout,
		Stderr:      os.Stderr,
	}))
}

// untilSignal returns a context that the first SIGINT, SIGTERM or SIGHUP ends. A
// later one exits at once, which loses nothing that a crash would not.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // Asking for it would undo nohup.
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		awaitSignals(signals, cancel)
		fmt.Fprintln(os.Stderr, "minnow: stopped by a second signal before the shutdown had finished")
		os.Exit(cli.ExitFailure)
	}()
	return ctx
}

// awaitSignals calls stop at the first signal, and returns at the next that is
// not a copy of it.
func awaitSignals(signals <-chan os.Signal, stop func()) {
	<-signals
	first := time.Now()
	stop()
	for range signals {
		if time.Since(first) > echoWindow {
			return
		}
	}
}
