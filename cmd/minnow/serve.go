package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/pflag"

	"github.com/minnow/minnow/broker"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/localcluster"
)

// service is one broker or a cluster of them.
type service interface {
	Done() <-chan struct{}
	Close() error
}

// serve runs brokers until ctx ends or one of them fails.
func serve(ctx context.Context, p process) error {
	flags := newServeFlags()
	if err := parseFlags(flags, p, serveUsage()); err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(p.stderr, nil))
	settings, err := gatherSettings(flags, p.environment, logger)
	if err != nil {
		return usageError{err}
	}

	count, _ := flags.GetInt("brokers")
	running, addresses, err := start(ctx, count, settings, logger)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return nil // A signal came first.
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(p.stdout, "ready kafka=%s\n", strings.Join(addresses, ","))

	select {
	case <-ctx.Done():
	case <-running.Done():
	}
	return running.Close()
}

// start returns the running brokers, and the address of each.
func start(ctx context.Context, count int, settings *config.Settings, logger *slog.Logger) (service, []string, error) {
	if count == 1 {
		one, err := broker.Start(ctx, broker.Config{Settings: settings.Static(), Logger: logger})
		if err != nil {
			return nil, nil, err
		}
		return one, []string{one.Addr()}, nil
	}
	plan, err := localcluster.NewPlan(count, settings)
	if err != nil {
		return nil, nil, usagef("--brokers: %w", err)
	}
	cluster, err := localcluster.Start(ctx, plan, logger)
	if err != nil {
		return nil, nil, err
	}
	return cluster, cluster.Addrs(), nil
}

func serveUsage() string {
	var usage strings.Builder
	usage.WriteString("Minnow is a Kafka-compatible broker.\n\nUsage: minnow [COMMAND] [FLAGS]\n\nCommands:\n")
	for _, c := range commands() {
		fmt.Fprintf(&usage, "  %-9s %s\n", c.name, c.summary)
	}
	usage.WriteString(`
Settings have Kafka's names. Flags beat MINNOW_* variables (MINNOW_NUM_PARTITIONS=3),
which beat the file, which beats the profile. Once clients can connect, standard
output gets the line "ready kafka=HOST:PORT". The log goes to standard error.

Flags of serve:
`)
	return usage.String()
}

func newServeFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.String("listen", "", "listen on `HOST:PORT` (default localhost:9092; port 0 is any)")
	flags.String("advertise", "", "tell clients to use `HOST:PORT` (default: as --listen)")
	flags.String("http", "", "only `off`: this version serves no HTTP")
	flags.String("data-dir", "", "keep data in `DIR` (default ./minnow-data)")
	flags.Bool("ephemeral", false, "throw-away data: never synced, removed on exit")
	flags.String("durability", "", "`sync|os`: acknowledge once on disk (default), or cached")
	flags.String("profile", "", "`dev|kafka|edge`: a set of defaults (default dev)")
	flags.StringArray("topic", nil, "create `NAME[:PARTITIONS[:REPLICAS]]` if missing; repeatable")
	flags.Int("brokers", 1, "run a cluster of `N` brokers, on consecutive ports")
	flags.StringArray("user", nil, "require a login, and allow `NAME:PASSWORD`, or those in @FILE; repeatable")
	flags.String("config", "", "read settings from `FILE`, a Kafka server.properties")
	flags.StringArray("set", nil, "set any broker setting, as `KEY=VALUE`; repeatable")
	return flags
}
