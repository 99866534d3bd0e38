package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/serveflags"
	"github.com/minnow/minnow/cmd/minnow/internal/web/httpapi"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/link/uplink"
	registryservice "github.com/minnow/minnow/internal/registry/service"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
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
	command.Flags().AddFlagSet(serveflags.New())
	return command
}

// serve runs brokers until ctx ends or one of them fails.
func serve(ctx context.Context, p cli.Process, flags *pflag.FlagSet) error {
	logger := slog.New(slog.NewTextHandler(p.Stderr, nil))
	settings, err := serveflags.SettingsToServe(flags, p.Environment, logger)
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
	if running.registryPort != nil {
		ready += " schema-registry=" + running.registryPort.Addr()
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
	// registryPort is nil unless the schema registry has a port of its own.
	registryPort *httpapi.Server
}

// startService returns when a client's first request would succeed.
func startService(ctx context.Context, p cli.Process, flags *pflag.FlagSet, settings *config.Settings, logger *slog.Logger) (*service, error) {
	limitRuntime(settings, p.Environment)

	count, _ := flags.GetInt("brokers")
	plan, err := localcluster.NewPlan(count, settings)
	if err != nil {
		return nil, cli.Usagef("--brokers: %w", err)
	}
	// Listen first, so that health checks are answered during a long recovery, and a port that is
	// in use is reported before the disk is touched.
	s := new(service)
	if s.web, err = listenHTTP(ctx, settings, logger); err != nil {
		return nil, err
	}
	if _, _, isOn := settings.SchemaRegistryAddress(); isOn {
		s.registryPort, err = httpapi.ListenForRegistry(ctx, settings, logger)
	}
	if err == nil {
		s.cluster, err = localcluster.Start(ctx, plan, localcluster.Options{
			Logger: logger, Attach: []func(context.Context, *node.Node){uplink.Attach}, NewSchemaRegistry: registryservice.Factory(release()),
		})
	}
	if err != nil {
		s.closeHTTP()
		return nil, err
	}
	if s.web != nil {
		serveHTTP(s.web, s.cluster)
	}
	if s.registryPort != nil {
		s.registryPort.Serve(httpapi.Options{Nodes: s.cluster.Nodes})
	}
	return s, nil
}

// close stops HTTP first, because a running rebalance needs the brokers in order to remove its
// throttle.
func (s *service) close() error {
	s.closeHTTP()
	return s.cluster.Close()
}

func (s *service) closeHTTP() {
	for _, server := range []*httpapi.Server{s.web, s.registryPort} {
		if server != nil {
			server.Close()
		}
	}
}

// programBytes is what the binary's own pages add to the memory that the Go runtime counts.
const programBytes = 32 << 20

// limitRuntime makes the garbage collector work harder near the memory limit. That setting is
// process-wide, so only the command makes it, and a broker embedded in a Go program does not.
func limitRuntime(settings *config.Settings, environment []string) {
	limit := config.MemoryLimit.Get(settings)
	if limit > 0 && !slices.ContainsFunc(environment, func(entry string) bool { return strings.HasPrefix(entry, "GOMEMLIMIT=") }) {
		// The runtime's limit is soft. A tenth is left for what is allocated while the collector catches up.
		debug.SetMemoryLimit(limit - programBytes - limit/10)
	}
}
