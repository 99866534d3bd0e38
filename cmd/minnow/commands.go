package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
)

const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

// process is what a command may use of the operating system's process.
type process struct {
	arguments      []string // without the program's and the command's name
	environment    []string
	stdout, stderr io.Writer
}

type command struct {
	name    string
	summary string
	run     func(context.Context, process) error
}

func commands() []command {
	return []command{
		{"serve", "run a broker (the default)", serve},
		{"certs", "make an authority and certificates for trying out TLS", certs},
		{"version", "print the version", version},
		{"help", "print this help, or that of a command", help},
	}
}

// usageError is a failure that the command line, the environment or a settings
// file is to blame for.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// run runs the command that the arguments name, and returns the exit code.
func run(ctx context.Context, p process) int {
	err := dispatch(ctx, p)
	if err == nil || errors.Is(err, pflag.ErrHelp) {
		return exitSuccess
	}
	fmt.Fprintf(p.stderr, "minnow: %v\n", err)
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitFailure
}

func dispatch(ctx context.Context, p process) error {
	name := "serve"
	if len(p.arguments) > 0 {
		switch first := p.arguments[0]; {
		case first == "--version":
			name, p.arguments = "version", p.arguments[1:]
		case !strings.HasPrefix(first, "-"):
			name, p.arguments = first, p.arguments[1:]
		}
	}
	for _, c := range commands() {
		if c.name == name {
			return c.run(ctx, p)
		}
	}
	return usagef("%q is not a command%s", name, hintFor(name))
}

// hintFor ends an error about a stray argument. Kafka's start script takes its
// settings file that way.
func hintFor(argument string) string {
	if strings.HasSuffix(argument, ".properties") {
		return ": pass a settings file with --config"
	}
	return ": see minnow --help"
}

func help(ctx context.Context, p process) error {
	if len(p.arguments) > 0 && p.arguments[0] != "help" {
		p.arguments = []string{p.arguments[0], "--help"}
	} else {
		p.arguments = []string{"--help"}
	}
	return dispatch(ctx, p)
}

// parseFlags parses the arguments of a command that takes only flags. For
// --help it prints usage and the flags, and returns pflag.ErrHelp.
func parseFlags(flags *pflag.FlagSet, p process, usage string) error {
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	switch err := flags.Parse(p.arguments); {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Fprint(p.stdout, usage, flags.FlagUsages())
		return err
	case err != nil && strings.HasPrefix(err.Error(), "unknown shorthand flag"):
		withoutValue, _, _ := strings.Cut(err.Error(), "=") // The value may be a password.
		return usagef("%s: a flag begins with two dashes", withoutValue)
	case err != nil:
		return usagef("%w: see minnow --help", err)
	case flags.NArg() > 0 && flags.Changed("user"):
		return usagef("%s takes no argument, and this one may be a password: give each user as --user NAME:PASSWORD", flags.Name())
	case flags.NArg() > 0:
		return usagef("%s takes no argument such as %q%s", flags.Name(), flags.Arg(0), hintFor(flags.Arg(0)))
	}
	return nil
}
