package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/pflag"
)

func version(_ context.Context, p process) error {
	flags := pflag.NewFlagSet("version", pflag.ContinueOnError)
	if err := parseFlags(flags, p, "Usage: minnow version\n"); err != nil {
		return err
	}
	// The Go tool stamps a build with its tag or commit.
	release := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		release = build.Main.Version
	}
	_, err := fmt.Fprintf(p.stdout, "minnow %s %s %s/%s\n", release, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
