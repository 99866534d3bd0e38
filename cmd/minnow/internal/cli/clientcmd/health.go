package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/platform/wording"
)

const (
	// healthInterval is the pause between two checks of `health --wait`.
	healthInterval = 100 * time.Millisecond
	// registrationWait is how long `health --wait` gives the nodes of the quorum to register as
	// brokers. Those that have not by then are taken to be only controllers.
	registrationWait = 2 * time.Second
)

// Health returns the command that tells by its exit code whether a cluster serves.
func Health(p cli.Process) *cobra.Command {
	c := newCommand(p, "health", "exit with 0 if the cluster is healthy")
	c.Long = `A cluster is healthy if its quorum has a leader, every broker answers at its advertised
address and has room on its disk, and every replica is in sync. It is degraded if a node is
down, a replica is behind or a loss of records has not been acknowledged (see minnow loss), but
all partitions can be read and written. Otherwise it is unhealthy.`
	c.Example = "minnow health --wait 30s"
	wait := new(time.Duration)
	c.Flags().Var((*cli.Duration)(wait), "wait", "keep trying for `DURATION`, as after a start")
	allowDegraded := c.Flags().Bool("allow-degraded", false, "exit with 0 for a degraded cluster too")
	isGood := func(health admin.Health) bool {
		return health.Status == admin.Healthy || *allowDegraded && health.Status == admin.Degraded
	}
	c.RunE = func(*cobra.Command, []string) error {
		ctx := c.Context()
		client, err := c.connection.Open(ctx)
		if err != nil {
			return err
		}
		defer client.Close()
		check := func() (admin.Health, error) {
			if err := client.Ping(ctx); err != nil {
				return admin.Health{}, err
			}
			return client.Health(ctx)
		}
		health, err := awaitHealth(ctx, check, *wait, isGood, cli.NewProgress(p))
		if err != nil {
			return cli.Advise(err)
		}
		if err := c.output.Print(health, func(w io.Writer) { writeHealth(w, health) }); err != nil || isGood(health) {
			return err
		}
		return errors.New("the cluster is " + health.Status)
	}
	return c.Command
}

func awaitHealth(ctx context.Context, check func() (admin.Health, error), wait time.Duration, isGood func(admin.Health) bool, progress *cli.Progress) (admin.Health, error) {
	defer progress.Done()
	deadline := time.Now().Add(wait)
	for lastBad := time.Now(); ; {
		health, err := check()
		switch {
		case err != nil && admin.KindOf(err) != admin.Unavailable, !time.Now().Before(deadline):
			return health, err
		case err != nil:
			lastBad = time.Now()
			progress.Update("Waiting: %v", err)
		case !isGood(health):
			lastBad = time.Now()
			progress.Update("Waiting: %s", health.Problems[0])
		case !health.MayGainBrokers || time.Since(lastBad) >= registrationWait:
			return health, nil
		}
		if err := backoff.Sleep(ctx, healthInterval); err != nil {
			return health, err
		}
	}
}

func writeHealth(w io.Writer, health admin.Health) {
	fmt.Fprintf(w, "%s: %s, %s\n", health.Status, wording.Count(health.Brokers, "broker"), wording.Count(health.PartitionCount, "partition"))
	for _, problem := range health.Problems {
		printLine(w, "  %s", problem)
	}
	if health.Partial {
		printLine(w, "The quorum and the disks were not checked, because this user may not describe the cluster.")
	}
	if len(health.Losses) > 0 {
		printLine(w, "See the lost records with minnow loss list, and then run minnow loss acknowledge.")
	}
}
