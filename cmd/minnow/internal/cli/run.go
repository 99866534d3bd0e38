package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// The exit codes. Scripts depend on them.
const (
	ExitSuccess = 0
	// ExitFailure is any failure without a code of its own.
	ExitFailure = 1
	// ExitUsage means a mistake in the command line, the environment or a settings file.
	ExitUsage = 2
	// ExitUnavailable means that no broker answered, or not in time.
	ExitUnavailable = 3
	// ExitDenied means that a login or an ACL refused the command.
	ExitDenied = 4
	// ExitNotFound means that what the command names does not exist.
	ExitNotFound = 5
)

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// WithExitCode returns an error that ends the process with code.
func WithExitCode(code int, err error) error { return exitError{err, code} }

// Usagef returns an error that ends the process with ExitUsage.
func Usagef(format string, args ...any) error {
	return WithExitCode(ExitUsage, fmt.Errorf(format, args...))
}

// Run runs the command under root that the arguments name, prints its failure as
// one line, and returns the exit code.
func Run(ctx context.Context, p Process, root *cobra.Command) int {
	root.SetArgs(append([]string{}, p.Arguments...)) // Given nil, cobra reads os.Args.
	root.SetOut(p.Stdout)
	root.SetErr(p.Stderr)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(explainFlagError)
	installHelp(root)

	err := root.ExecuteContext(ctx)
	if err == nil || isClosedPipe(err) {
		return ExitSuccess
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil && err.Error() == context.Canceled.Error() {
		err = errors.New("interrupted")
	}
	fmt.Fprintf(p.Stderr, "%s: %s\n", root.Name(), Safe(strings.ReplaceAll(err.Error(), "\n", "; ")))
	return ExitCodeOf(err)
}

// ExitCodeOf returns the code with which an error ends the process.
func ExitCodeOf(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	return ExitFailure
}

// isClosedPipe reports whether the reader of standard output has closed it, as head(1) does.
func isClosedPipe(err error) bool {
	write, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(write, syscall.EPIPE)
}
