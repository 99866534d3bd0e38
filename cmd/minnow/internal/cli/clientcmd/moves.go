package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/units"
	"github.com/minnow/minnow/internal/platform/wording"
)

const movesHelp = `
Partitions serve while they move. The command waits until they have, and Ctrl-C calls
off the moves that are not finished; running it again goes on from there.`

// planRunner has the flags and the steps that rebalance and drain share.
type planRunner struct {
	command
	throttle     rate
	dryRun       *bool
	confirmation *cli.Confirmation
}

func newPlanRunner(c command) *planRunner {
	m := &planRunner{command: c}
	c.Flags().Var(&m.throttle, "throttle", "copy at most `SIZE` a second to or from each broker, such as 10MiB")
	m.dryRun, m.confirmation = c.dryRunFlag(), cli.NewConfirmation(c.Command, c.process)
	return m
}

func (r *planRunner) execute(ctx context.Context, client *admin.Client, plan admin.Plan, nothingToDo string) error {
	if len(plan.Moves) == 0 {
		return r.output.Print(plan, func(w io.Writer) { printLine(w, "%s", nothingToDo) })
	}
	action := fmt.Sprintf("move %s and copy %s", wording.Count(len(plan.Moves), "partition"), cli.Bytes(plan.Bytes))
	if r.throttle > 0 {
		action += fmt.Sprintf(" at up to %s a second", units.FormatSize(int64(r.throttle)))
	}
	var shrunk int
	for _, move := range plan.Moves {
		if len(move.To) < len(move.From) {
			shrunk++
		}
	}
	if shrunk > 0 {
		action += fmt.Sprintf(", leaving %d with fewer replicas", shrunk)
	}
	return r.confirmAndApply(ctx, r.confirmation, change{
		action: action, dryRun: *r.dryRun, result: plan, outcome: "Moved " + wording.Count(len(plan.Moves), "partition") + ".",
		show: func(w io.Writer) { writePlan(w, plan, *r.dryRun) },
		apply: func() error {
			progress := cli.NewProgress(r.process)
			defer progress.Done()
			var last admin.MoveProgress
			err := client.Execute(ctx, plan, int64(r.throttle), func(now admin.MoveProgress) {
				last = now
				progress.Update("Moved %d of %d partitions, and copied %s of %s", now.Moved, len(plan.Moves), cli.Bytes(now.Copied), cli.Bytes(plan.Bytes))
			})
			if _, cleanupFailed := errors.AsType[*admin.Error](err); errors.Is(err, context.Canceled) && !cleanupFailed {
				return fmt.Errorf("interrupted after %d of %d moves: the others were called off", last.Moved, len(plan.Moves))
			}
			return err
		},
	})
}

func writePlan(w io.Writer, plan admin.Plan, withMoves bool) {
	if withMoves {
		table := cli.NewTable(w, "TOPIC", "PARTITION", "FROM", "TO", "COPY")
		for _, move := range plan.Moves {
			table.Row(move.Topic, move.Partition, move.From, move.To, cli.Bytes(move.Bytes))
		}
		table.Flush()
		fmt.Fprintln(w)
	}
	table := cli.NewTable(w, "BROKER", "REPLICAS", "LEADERS")
	for _, b := range plan.Brokers {
		table.Row(b.ID, fmt.Sprintf("%d -> %d", b.ReplicasBefore, b.ReplicasAfter), fmt.Sprintf("%d -> %d", b.LeadersBefore, b.LeadersAfter))
	}
	table.Flush()
}

func clusterRebalance(p cli.Process) *cobra.Command {
	c := newCommand(p, "rebalance", "even replicas and leaders over the brokers")
	c.Long = "Evens the replicas and leaders of each topic, and of all together, keeping each partition on\nas many racks as it can be.\n" + movesHelp
	c.Example = "minnow cluster rebalance --throttle 20MiB"
	excluded := c.Flags().Int32Slice("exclude", nil, "leave the replicas of broker `ID` as they are, and give it none; repeatable")
	m := newPlanRunner(c)
	return c.run(func(ctx context.Context, client *admin.Client, _ []string) error {
		plan, err := client.PlanRebalance(ctx, *excluded)
		if err != nil {
			return err
		}
		return m.execute(ctx, client, plan, "The cluster is balanced.")
	})
}

func clusterDrain(p cli.Process) *cobra.Command {
	c := newCommand(p, "drain BROKER...", "move every replica off brokers")
	c.Long = "Moves every replica off the brokers, which may be down, to the least loaded of the others.\n" + movesHelp
	shrink := c.Flags().Bool("shrink", false, "drop a replica that no other broker can take")
	m := newPlanRunner(c)
	ids := c.nodeArguments()
	return c.run(func(ctx context.Context, client *admin.Client, _ []string) error {
		plan, err := client.PlanDrain(ctx, *ids, *shrink)
		if err != nil {
			return err
		}
		return m.execute(ctx, client, plan, "There are no replicas to move.")
	})
}

// cancellation is the result of `cluster cancel`.
type cancellation struct {
	Cancelled int `json:"cancelled"`
}

func clusterCancel(p cli.Process) *cobra.Command {
	c := newCommand(p, "cancel", "call off all moves of partitions, and remove their throttles")
	c.Long = "Calls off every move, whichever tool began it, and removes every throttle on replication.\nUse it after a rebalance or a drain was killed."
	confirmation := cli.NewConfirmation(c.Command, p)
	return c.run(func(ctx context.Context, client *admin.Client, _ []string) error {
		if err := confirmation.Ask(ctx, "call off every move of a partition, and remove every throttle on replication"); err != nil {
			return err
		}
		count, err := client.CancelMoves(ctx)
		if err != nil {
			return err
		}
		return c.output.Print(cancellation{count}, func(w io.Writer) { printLine(w, "Called off %s.", wording.Count(count, "move")) })
	})
}

// rate is a flag value in bytes per second.
type rate int64

func (r *rate) String() string { return strconv.FormatInt(int64(*r), 10) }
func (r *rate) Type() string   { return "size" }

func (r *rate) Set(text string) error {
	text = strings.TrimSuffix(text, "/s")
	bytes, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		bytes, err = units.ParseSize(text)
	}
	if err != nil || bytes < 1<<10 || bytes > 1<<50 {
		return errors.New("it must be a size from 1KiB up, such as 500KiB or 10MiB")
	}
	*r = rate(bytes)
	return nil
}
