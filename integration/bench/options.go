//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// options is what the command line asks for.
type options struct {
	scenarios, brokers []string
	minnow, chart      string
	rounds             int
	scale              float64
}

// parseOptions finds every mistake that it can, since a run takes many minutes.
func parseOptions(arguments []string) (options, error) {
	var names []string
	for _, known := range scenarios() {
		names = append(names, known.name)
	}
	brokerNames := []string{"minnow", "kafka", "kfake", "bare"}

	var o options
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	only := flags.String("only", strings.Join(names, ","), "the scenarios to run")
	brokers := flags.String("brokers", strings.Join(brokerNames, ","), "the brokers to measure")
	flags.StringVar(&o.minnow, "minnow", "", "a minnow binary, in place of one built from this checkout")
	flags.StringVar(&o.chart, "chart", "", "write the ratios to this SVG `file`")
	flags.IntVar(&o.rounds, "rounds", 5, "how often each row is measured")
	flags.Float64Var(&o.scale, "scale", 1, "the share of the full amount of work")
	_ = flags.Parse(arguments) // It exits on an error.
	o.scenarios, o.brokers = strings.Split(*only, ","), strings.Split(*brokers, ",")

	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag: see -help", flags.Arg(0))
	case o.rounds < 1:
		return o, fmt.Errorf("-rounds must be at least 1, and not %d", o.rounds)
	case o.scale <= 0 || math.IsNaN(o.scale) || math.IsInf(o.scale, 0):
		return o, fmt.Errorf("-scale must be a number above 0, and not %g", o.scale)
	}
	return o, errors.Join(checkChoice("-only", o.scenarios, names), checkChoice("-brokers", o.brokers, brokerNames), o.checkMinnow(), o.checkChart())
}

func checkChoice(flagName string, chosen, known []string) error {
	for i, name := range chosen {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%s takes any of %s, and not %q", flagName, strings.Join(known, ","), name)
		}
		if slices.Contains(chosen[:i], name) {
			return fmt.Errorf("%s names %s twice", flagName, name)
		}
	}
	return nil
}

func (o options) checkMinnow() error {
	if o.minnow == "" {
		return nil
	}
	if _, err := exec.LookPath(o.minnow); err != nil {
		return fmt.Errorf("-minnow cannot be run: %w", err)
	}
	return nil
}

// checkChart leaves an earlier chart as it is, and no file where there was none.
func (o options) checkChart() error {
	if o.chart == "" {
		return nil
	}
	if !slices.Contains(o.brokers, "minnow") || !slices.Contains(o.brokers, "kafka") {
		return errors.New("-chart draws Minnow against Kafka: put both in -brokers")
	}
	// The error is to show where a relative path leads, as make runs this in another directory.
	path, err := filepath.Abs(o.chart)
	if err != nil {
		return err
	}
	_, absence := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("-chart cannot be written: %w", err)
	}
	if err := file.Close(); err != nil || absence == nil {
		return err
	}
	return os.Remove(path)
}
