package main

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/clientcmd"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/datacmd"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/serveflags"
)

// section is the commands that help lists under one heading.
type section struct {
	heading  string
	commands []func(cli.Process) *cobra.Command
}

func sections() []section {
	return []section{
		{"Run a broker", []func(cli.Process) *cobra.Command{
			serveCommand,
			runCommand,
			configCommand,
			certsCommand,
		}},
		{"Talk to Minnow or Kafka", []func(cli.Process) *cobra.Command{
			clientcmd.Topic,
			clientcmd.Produce,
			clientcmd.Consume,
			clientcmd.Schema,
			clientcmd.Group,
			clientcmd.Transaction,
			clientcmd.ACL,
			clientcmd.User,
			clientcmd.Cluster,
			clientcmd.Health,
		}},
		{"Inspect and recover", []func(cli.Process) *cobra.Command{
			doctorCommand,
			clientcmd.Loss,
			datacmd.Backup,
			datacmd.Restore,
			datacmd.Check,
			datacmd.Metadata,
			uplinkCommand,
		}},
	}
}

// run runs the command that the arguments name, and returns the exit code.
func run(ctx context.Context, p cli.Process) int {
	if len(p.Arguments) > 0 && p.Arguments[0] == "--version" {
		p.Arguments = append([]string{"version"}, p.Arguments[1:]...)
	}
	return cli.Run(ctx, p, rootCommand(p))
}

// rootCommand returns the serve command, with all other commands as its subcommands.
func rootCommand(p cli.Process) *cobra.Command {
	root := serveCommand(p)
	root.Use = "minnow [COMMAND]"
	root.Long = "Minnow is a Kafka-compatible broker. Without a command, it serves.\n\n" + settingsHelp
	root.Args = func(root *cobra.Command, args []string) error {
		if len(args) > 0 && !strings.HasPrefix(p.Arguments[0], "-") {
			return cli.NotACommand(root, args[0])
		}
		return cli.Arguments()(root, args)
	}
	// A misspelt command must be reported before the flags that it would have had.
	root.Flags().SetInterspersed(false)

	if onlyServes(p.Arguments) {
		return root // Building the other commands would add a tenth to the start-up time.
	}
	for _, section := range sections() {
		root.AddGroup(&cobra.Group{ID: section.heading, Title: section.heading})
		for _, construct := range section.commands {
			command := construct(p)
			command.GroupID = section.heading
			root.AddCommand(command)
		}
	}
	root.AddCommand(versionCommand(p))
	return root
}

// onlyServes reports whether the arguments are nothing but a broker's flags.
func onlyServes(arguments []string) bool {
	flags := serveflags.New()
	flags.SetOutput(io.Discard)
	return flags.Parse(arguments) == nil && flags.NArg() == 0
}

func versionCommand(p cli.Process) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "print the version",
		Args:  cli.Arguments(),
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintf(p.Stdout, "minnow %s %s %s/%s\n", release(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}

// release returns the tag or commit that the Go tool stamped the build with.
func release() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
