package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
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
	_, err := fmt.Fprintf(p.Stdout, "minnow %s %s %s/%s\n", release(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

// release returns the tag or commit that the Go tool stamped the build with.
func release() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
