package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/log/datadir"
)

// Loss returns the commands for lost records.
func Loss(p cli.Process) *cobra.Command {
	return cli.Group("loss losses", "list lost records, and acknowledge their loss", lossList(p), lossAcknowledge(p))
}

func lossList(p cli.Process) *cobra.Command {
	c := newCommand(p, "list", "list the lost records that no operator has acknowledged")
	return c.run(func(ctx context.Context, client *admin.Client, _ []string) error {
		found, err := client.Losses(ctx)
		if err != nil {
			return err
		}
		for _, id := range found.SilentBrokers {
			c.note("Broker %d did not answer, and may know of more.", id)
		}
		return c.output.Print(found.Losses, func(w io.Writer) { writeLosses(w, found.Losses) })
	})
}

func writeLosses(w io.Writer, losses []datadir.Loss) {
	table := cli.NewTable(w, "ID", "TIME", "BROKER", "TOPIC", "PARTITION", "OFFSETS", "CAUSE", "DETAIL")
	for _, loss := range losses {
		table.Row(loss.ID, loss.Time, loss.Broker, loss.Topic, loss.Partition, loss.Offsets(), loss.Cause, loss.Detail)
	}
	table.Flush()
}

func lossAcknowledge(p cli.Process) *cobra.Command {
	c := newCommand(p, "acknowledge [ID...]", "stop reporting losses; this brings no record back")
	c.Aliases = []string{"ack"}
	c.Example = "minnow loss acknowledge --all"
	all := c.Flags().Bool("all", false, "acknowledge every loss that is listed")
	c.completeArguments(func(client *admin.Client, ctx context.Context) ([]string, error) {
		found, err := client.Losses(ctx)
		return lossIDs(found.Losses), err
	})
	c.check(func(args []string) error {
		if *all == (len(args) > 0) {
			return errors.New("give either --all or the ids that minnow loss list shows")
		}
		return nil
	})
	confirmation := cli.NewConfirmation(c.Command, p)
	return c.run(func(ctx context.Context, client *admin.Client, args []string) error {
		found, err := client.Losses(ctx)
		if err != nil {
			return err
		}
		chosen, listed := found.Losses, lossIDs(found.Losses)
		for _, id := range args {
			if !slices.Contains(listed, id) {
				return cli.WithExitCode(cli.ExitNotFound, fmt.Errorf("no loss with the id %.40q is listed: see minnow loss list", id))
			}
		}
		if !*all {
			chosen = slices.DeleteFunc(chosen, func(loss datadir.Loss) bool { return !slices.Contains(args, loss.ID) })
		}
		if len(chosen) == 0 {
			return c.output.Print(chosen, func(w io.Writer) { printLine(w, "Nothing to acknowledge.") })
		}
		ranges := wording.Count(len(chosen), "lost range")
		return c.confirmAndApply(ctx, confirmation, change{
			action: "stop reporting " + ranges, result: chosen, outcome: "Acknowledged " + ranges + ".",
			show:  func(w io.Writer) { writeLosses(w, chosen) },
			apply: func() error { return client.AcknowledgeLosses(ctx, lossIDs(chosen)) },
		})
	})
}

func lossIDs(losses []datadir.Loss) (ids []string) {
	for _, loss := range losses {
		ids = append(ids, loss.ID)
	}
	return ids
}
