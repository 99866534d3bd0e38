package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/internal/cli"
)

func versionCommand(p cli.Process) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "print the version",
		Args:  cli.Arguments(),
		RunE:  func(*cobra.Command, []string) error { return version(p) },
	}
}

func version(p cli.Process) error {
	// The Go tool stamps a build with its tag or commit.
	release := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		release = build.Main.Version
	}
	_, err := fmt.Fprintf(p.Stdout, "minnow %s %s %s/%s\n", release, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
