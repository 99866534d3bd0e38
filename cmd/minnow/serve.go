package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/minnow/minnow/internal/cli"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/httpapi"
	"github.com/minnow/minnow/internal/localcluster"
	"github.com/minnow/minnow/internal/node"
	"github.com/minnow/minnow/internal/uplink"
)

const settingsHelp = `Settings have Kafka's names. Flags beat MINNOW_* variables (MINNOW_NUM_PARTITIONS=3),
which beat the file, which beats the profile. Once clients can connect, standard
output gets the line "ready kafka=HOST:PORT http=HOST:PORT". The log goes to
standard error.`

func serveCommand(p cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "run a broker (the default)",
		Long:  "Runs a broker until it gets a signal.\n\n" + settingsHelp,
		Args:  cli.Arguments(),
		RunE:  func(command *cobra.Command, _ []string) error { return serve(command.Context(), p, command.Flags()) },
	}
	command.Flags().AddFlagSet(newServeFlags())
	return command
}

// serve runs brokers until ctx ends or one of them fails.
func serve(ctx context.Context, p cli.Process, flags *pflag.FlagSet) error {
	logger := slog.New(slog.NewTextHandler(p.Stderr, nil))
	settings, err := gatherSettings(flags, p.Environment, logger)
	if err != nil {
		return cli.WithExitCode(cli.ExitUsage, err)
	}
	running, err := startService(ctx, p, flags, settings, logger)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return nil // A signal came first.
	}
	if err != nil {
		return err
	}
	ready := "ready kafka=" + strings.Join(running.cluster.Addrs(), ",")
	if running.web != nil {
		ready += " http=" + running.web.Addr()
	}
	fmt.Fprintln(p.Stdout, ready)

	select {
	case <-ctx.Done():
	case <-running.cluster.Done():
	}
	return running.close()
}

// service is the brokers of this process, and their HTTP endpoint.
type service struct {
	cluster *localcluster.Cluster
	// web is nil if HTTP is off.
	web *httpapi.Server
}

// startService returns when a client's first request would succeed.
func startService(ctx context.Context, p cli.Process, flags *pflag.FlagSet, settings *config.Settings, logger *slog.Logger) (*service, error) {
	limitRuntime(settings, p.Environment)

	count, _ := flags.GetInt("brokers")
	plan, err := localcluster.NewPlan(count, settings)
	if err != nil {
		return nil, cli.Usagef("--brokers: %w", err)
	}
	// Health is answered during a long recovery, and a taken port leaves the disk untouched.
	web, err := listenHTTP(ctx, settings, logger)
	if err != nil {
		return nil, err
	}
	cluster, err := localcluster.Start(ctx, plan, localcluster.Options{Logger: logger, Attach: []func(context.Context, *node.Node){uplink.Attach}})
	if err != nil {
		if web != nil {
			web.Close()
		}
		return nil, err
	}
	if web != nil {
		serveHTTP(web, cluster)
	}
	return &service{cluster, web}, nil
}

// close ends HTTP first, since a rebalance needs the brokers to take back its throttle.
func (s *service) close() error {
	if s.web != nil {
		s.web.Close()
	}
	return s.cluster.Close()
}

func newServeFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.String("listen", "", "listen on `HOST:PORT` (default localhost:9092; port 0 is any)")
	flags.String("advertise", "", "tell clients to use `HOST:PORT` (default: as --listen)")
	flags.String("http", "", "serve the console, API and metrics on `HOST:PORT`, or off (default localhost:8092)")
	flags.String("data-dir", "", "keep data in `DIR` (default ./minnow-data)")
	flags.Bool("ephemeral", false, "throw-away data: never synced, removed on exit")
	flags.Bool("test-controls", false, "let tests inject faults and stop brokers over HTTP (default: as --ephemeral)")
	flags.String("durability", "", "`sync|os`: acknowledge once on disk (default), or cached")
	flags.String("profile", "", "`dev|kafka|edge`: a set of defaults (default dev)")
	flags.String("disk-budget", "", "keep the data directory within `SIZE`, such as 2GiB")
	flags.String("memory-limit", "", "work within `SIZE` of memory (default: the cgroup's limit)")
	flags.StringArray("topic", nil, "create `NAME[:PARTITIONS[:REPLICAS]]` if missing; repeatable")
	flags.String("seed", "", "create the topics and records of `FILE`, in YAML or JSON")
	flags.Int("brokers", 1, "run a cluster of `N` brokers, on consecutive ports")
	flags.StringArray("user", nil, "require a login, and allow `NAME:PASSWORD`, or those in @FILE; repeatable")
	flags.String("config", "", "read settings from `FILE`, a Kafka server.properties")
	flags.Bool("kafka-env", false, "also read the KAFKA_* variables of Kafka's container images")
	flags.StringArray("set", nil, "set any broker setting, as `KEY=VALUE`; repeatable")
	return flags
}
