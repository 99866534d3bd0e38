package datacmd

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/recovery/audit"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/log/datadir"
)

// Check returns the command "check".
func Check(p cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "check [ARCHIVE]",
		Short: "audit a stopped node's data directory, or an archive",
		Long: `Reads every file of a stopped node: each checksum, the indexes against the segments,
and the metadata against the partitions. It changes nothing, says what --repair would
do and which offsets it would give up, and exits with 1 if there is damage.

Given an ARCHIVE of minnow backup, it checks that instead.`,
		Args: cli.Arguments("[ARCHIVE]"),
	}
	repair := command.Flags().Bool("repair", false, "repair what is found, asking first if that gives up records")
	c := &checker{confirmation: cli.NewConfirmation(command, p), node: newStoppedNode(command, p), output: cli.NewOutput(command, p)}
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return c.node.withDataDir(func(dir *datadir.Stopped) error { return c.check(command.Context(), dir, *repair) })
		}
		if *repair || command.Flags().Changed("data-dir") {
			return cli.Usagef("--repair and --data-dir are for a data directory, and take no ARCHIVE")
		}
		archive, err := verifyArchive(command.Context(), p, args[0])
		if err != nil {
			return err
		}
		return c.output.Print(archive, func(w io.Writer) { fmt.Fprintf(w, "The archive is whole: %s.\n", describeArchive(archive)) })
	}
	return command
}

type checker struct {
	node         *stoppedNode
	confirmation *cli.Confirmation
	output       *cli.Output
}

func (c *checker) check(ctx context.Context, dir *datadir.Stopped, repair bool) error {
	p := c.node.process
	progress := cli.NewProgress(p)
	report, err := audit.Check(ctx, dir, audit.Options{Settings: c.node.settings, Keys: c.node.keys, Progress: partitionProgress(progress)})
	progress.Done()
	if err != nil {
		return err
	}
	// Print the report first, so that the user sees what would be lost before confirming.
	if !c.output.JSON {
		printReport(p.Stdout, report)
	}
	repairable, manual := report.Count(audit.Rebuild, audit.Refill, audit.Quarantine), report.Count(audit.Manual)
	if repair && repairable > 0 {
		if len(report.Losses) > 0 {
			err = c.confirmation.Ask(ctx, "give up records of %s", wording.Count(len(report.Losses), "partition"))
		} else if report.Count(audit.Quarantine) > 0 {
			err = c.confirmation.Ask(ctx, "give up the damaged part of the journal")
		}
		if err == nil {
			err = report.Repair(ctx)
		}
	}
	err = errors.Join(err, c.output.Print(report, func(w io.Writer) {
		if report.Repaired {
			fmt.Fprintf(w, "Repaired %s.\n", wording.Count(repairable, "problem"))
		}
	}))
	switch {
	case err != nil:
		return err
	case repairable > 0 && !report.Repaired:
		return fmt.Errorf("found %s, of which minnow check --repair can fix %d", wording.Count(repairable+manual, "problem"), repairable)
	case manual > 0:
		return fmt.Errorf("found %s that --repair cannot fix", wording.Count(manual, "problem"))
	}
	return nil
}

func printReport(w io.Writer, report *audit.Report) {
	remedies := map[audit.Remedy]string{
		audit.None:       "no damage",
		audit.Rebuild:    "damage; a repair loses nothing",
		audit.Refill:     "damage; a repair restores the replica from the others",
		audit.Quarantine: "damage; a repair gives up records",
		audit.Manual:     "damage; --repair cannot fix it",
	}
	for _, problem := range report.Problems {
		fmt.Fprintf(w, "%s (%s)\n  %s\n", cli.Safe(problem.Path), remedies[problem.Remedy], cli.Safe(problem.Detail))
	}
	for _, loss := range report.Losses {
		name := fmt.Sprintf("%s-%d", cli.Safe(loss.Topic), loss.Partition)
		for _, offsets := range loss.Offsets {
			fmt.Fprintf(w, "A repair gives up %s of %s: %s.\n", wording.Count(offsets.Last-offsets.First+1, "offset"), name, offsets)
		}
		for _, transaction := range loss.Transactions {
			fmt.Fprintf(w, "A repair aborts producer %d's transaction from offset %d of %s, whose marker may be lost.\n",
				transaction.ProducerID, transaction.FirstOffset, name)
		}
		if len(loss.OtherReplicas) > 0 {
			fmt.Fprintf(w, "The out-of-sync replicas of %s, on %s, may have those records: consider an unclean election first.\n",
				name, cli.Join(loss.OtherReplicas))
		}
	}
	verdict := "no damage"
	if damage := len(report.Problems) - report.Count(audit.None); damage > 0 {
		verdict = wording.Count(damage, "problem")
	}
	fmt.Fprintf(w, "Checked %s with %s of records, and found %s.\n", wording.Count(report.Partitions, "partition"), cli.Bytes(report.Bytes), verdict)
}
