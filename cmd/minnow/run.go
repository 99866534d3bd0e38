package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/serveflags"
	"github.com/minnow/minnow/internal/config"
)

// bootstrapVariable and cli.URLVariable tell a command where its broker is.
const bootstrapVariable = "KAFKA_BOOTSTRAP_SERVERS"

// The exit codes that a shell gives for a command that it cannot start.
const (
	exitNotExecutable = 126
	exitNoCommand     = 127
)

func runCommand(p cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "run [FLAGS] -- COMMAND [ARGUMENT...]",
		Short: "run a command, such as a test suite, with a broker of its own",
		Long: `Starts an ephemeral broker on free ports, runs the command, and stops the broker when
the command has ended. The command finds it in KAFKA_BOOTSTRAP_SERVERS and MINNOW_URL.
Signals go to the command, and its exit code is passed on. The flags are those of serve.`,
		Args: cli.Arguments("COMMAND", "[ARGUMENT...]"),
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	verbose := flags.Bool("verbose", false, "show the broker's whole log, not only its warnings")
	flags.AddFlagSet(serveflags.New())
	flags.Lookup("listen").Usage = "listen on `HOST:PORT` (default: a free port)"
	flags.Lookup("http").Usage = "serve the console, API and controls on `HOST:PORT`, or off (default: a free port)"
	flags.Lookup("ephemeral").Usage = "throw the data away (the default; --ephemeral=false keeps it)"
	command.RunE = func(command *cobra.Command, line []string) error {
		level := slog.LevelWarn
		if *verbose {
			level = slog.LevelInfo
		}
		return runWithBrokers(command.Context(), p, flags, line, slog.New(slog.NewTextHandler(p.Stderr, &slog.HandlerOptions{Level: level})))
	}
	return command
}

// runWithBrokers starts brokers, runs a command line, and stops the brokers when it ends.
func runWithBrokers(ctx context.Context, p cli.Process, flags *pflag.FlagSet, line []string, logger *slog.Logger) error {
	settings, err := serveflags.Settings(flags, p.Environment, logger, config.Layer{Source: "minnow run", Values: map[string]string{
		string(config.Ephemeral): "true", string(config.Listen): "127.0.0.1:0", string(config.HTTP): "127.0.0.1:0",
	}})
	if err != nil {
		return cli.WithExitCode(cli.ExitUsage, err)
	}
	running, err := startService(ctx, p, flags, settings, logger)
	if err != nil {
		return err
	}

	child := exec.Command(line[0], line[1:]...)
	child.Stdin, child.Stdout, child.Stderr = p.Stdin, p.Stdout, p.Stderr
	child.Env = running.environment(p.Environment)
	signals := takeOverSignals()
	err = ctx.Err()
	if err == nil {
		err = supervise(child, signals)
	}
	// The command's error takes precedence. A broker's failure is in the log as well.
	if closeErr := running.close(); err == nil {
		return closeErr
	}
	return err
}

// environment adds the service's addresses to an environment, replacing any that an enclosing
// `minnow run` has set.
func (s *service) environment(inherited []string) []string {
	environment := slices.DeleteFunc(slices.Clone(inherited), func(entry string) bool {
		return strings.HasPrefix(entry, bootstrapVariable+"=") || strings.HasPrefix(entry, cli.URLVariable+"=")
	})
	if s.web != nil {
		environment = append(environment, cli.URLVariable+"="+s.web.URL())
	}
	return append(environment, bootstrapVariable+"="+strings.Join(s.cluster.Addrs(), ","))
}

// supervise runs a command to its end, and passes signals on to it.
func supervise(child *exec.Cmd, signals <-chan os.Signal) error {
	name := child.Args[0]
	switch err := child.Start(); {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return cli.WithExitCode(exitNoCommand, fmt.Errorf("there is no command %q", name))
	case err != nil:
		return cli.WithExitCode(exitNotExecutable, fmt.Errorf("cannot run %q: %w", name, err))
	}
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	for {
		select {
		case received := <-signals:
			forward(received, child)
		case err := <-ended:
			if _, isOutcome := errors.AsType[*exec.ExitError](err); !isOutcome {
				return err
			}
			return cli.WithExitCode(exitCodeOf(child.ProcessState), fmt.Errorf("%s ended with %v", name, child.ProcessState))
		}
	}
}
