// Minnow is a Kafka-compatible broker in one small binary. Run `minnow --help`
// for its commands and flags.
//
// It exits with 0 after a clean shutdown, with 2 for a wrong command line or
// setting, and with 1 for any other failure.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	// A broker must outlive whoever reads its log.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(run(untilSignal(), process{
		arguments:   os.Args[1:],
		environment: os.Environ(),
		stdout:      os.Stdout,
		stderr:      os.Stderr,
	}))
}

// untilSignal returns a context that the first SIGINT or SIGTERM ends. The
// second exits at once, which loses nothing that a crash would not.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		fmt.Fprintln(os.Stderr, "minnow: stopped by a second signal before the shutdown had finished")
		os.Exit(exitFailure)
	}()
	return ctx
}
