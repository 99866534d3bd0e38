package datacmd

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/recovery/rebuild"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/log/datadir"
)

// maxNamesShown keeps a large cluster's findings on one screen. --json has them all.
const maxNamesShown = 50

func surveyCommand(p cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "survey",
		Short: "print what a stopped node has on disk, for recover",
		Long: `Reads all of a stopped node's partitions, and prints as JSON how far each goes, for
minnow metadata recover. It changes nothing, and prints no record and no secret.`,
		Args: cli.Arguments(),
	}
	node := newStoppedNode(command, p)
	command.Flags().Bool("json", false, "print JSON, as it does anyway")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return node.withDataDir(func(dir *datadir.Stopped) error {
			survey, err := node.survey(command.Context(), dir)
			if err != nil {
				return err
			}
			return cli.WriteJSON(p.Stdout, survey)
		})
	}
	return command
}

func (n *stoppedNode) survey(ctx context.Context, dir *datadir.Stopped) (*rebuild.Survey, error) {
	progress := cli.NewProgress(n.process)
	defer progress.Done()
	return rebuild.TakeSurvey(ctx, dir, n.keys, partitionProgress(progress))
}

// recovery is the command line of recover.
type recovery struct {
	node         *stoppedNode
	confirmation *cli.Confirmation
	output       *cli.Output
	options      rebuild.Options
	archive      string
	dryRun       bool
}

func recoverCommand(p cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "recover [SURVEY...]",
		Short: "come back from a lost majority, or from lost metadata",
		Long: `Makes new metadata that agrees with the records on disk. It starts from the newest
that a surviving controller has, or from --backup. No record is changed, and a copy of
the old metadata is kept.

A lone broker needs only this command. For a cluster:

  1. Stop every node.
  2. On each that survives:  minnow metadata survey > node-N.json
  3. Copy all the surveys to each, and there run the same:
       minnow metadata recover node-1.json node-2.json --lost 3,4,5
  4. Start the node that it names as the founder, and then the others. Lost nodes
     come back with empty data directories.

A cluster that still has its majority needs none of this: empty the directory of the
node that failed.`,
		Args: cli.Arguments("[SURVEY...]"),
	}
	r, flags := &recovery{}, command.Flags()
	flags.StringVar(&r.archive, "backup", "", "start from the metadata in `FILE`, an archive of minnow backup")
	flags.BoolVar(&r.options.SegmentsOnly, "segments-only", false, "start from nothing, and so without configs, users and ACLs")
	flags.Int32SliceVar(&r.options.Lost, "lost", nil, "the brokers whose disks are gone, as `ID,ID`")
	founder := flags.Int32("founder", 0, "give the metadata to the controller with this `ID` (default: the best)")
	flags.BoolVar(&r.dryRun, "dry-run", false, "show what would happen, and change nothing")
	r.confirmation, r.node, r.output = cli.NewConfirmation(command, p), newStoppedNode(command, p), cli.NewOutput(command, p)
	command.RunE = func(command *cobra.Command, args []string) error {
		if r.archive != "" && r.options.SegmentsOnly {
			return cli.Usagef("pass either --backup or --segments-only")
		}
		r.options.Founder = rebuild.AnyFounder
		if flags.Changed("founder") {
			r.options.Founder = *founder
		}
		return r.node.withDataDir(func(dir *datadir.Stopped) error { return r.run(command.Context(), dir, args) })
	}
	return command
}

func (r *recovery) run(ctx context.Context, dir *datadir.Stopped, surveys []string) error {
	if err := r.readInputs(ctx, dir, surveys); err != nil {
		return err
	}
	plan, err := rebuild.NewPlan(dir, r.options)
	if err != nil {
		return err
	}
	if !r.output.JSON {
		printPlan(r.node.process.Stdout, plan)
		if plan.Findings != nil {
			printCaveats(r.node.process.Stdout, r.options)
		}
	}
	if r.dryRun {
		return r.output.Print(plan, func(w io.Writer) { fmt.Fprintln(w, "Nothing was changed.") })
	}
	if err := r.confirmation.Ask(ctx, "replace the metadata of node %d", plan.NodeID); err != nil {
		return err
	}
	if err := plan.Apply(); err != nil {
		return err
	}
	return r.output.Print(plan, func(w io.Writer) {
		if plan.Kept != "" {
			fmt.Fprintf(w, "The old metadata is kept as %s.\n", cli.Safe(plan.Kept))
		}
		if len(r.options.Surveys) > 1 {
			fmt.Fprintf(w, "Done here. Once it is done on every surveyed node, start node %d, and then the others.\n", plan.Founder)
		} else {
			fmt.Fprintf(w, "Done. Start node %d.\n", plan.Founder)
		}
	})
}

func (r *recovery) readInputs(ctx context.Context, dir *datadir.Stopped, surveys []string) error {
	r.options.Keys, r.options.Settings = r.node.keys, r.node.settings
	if r.archive != "" {
		archive, err := verifyArchive(ctx, r.node.process, r.archive)
		if err != nil {
			return err
		}
		r.options.Backup = archive.ForRecovery(r.node.keys)
	}
	if len(surveys) == 0 {
		own, err := r.node.survey(ctx, dir)
		r.options.Surveys = []*rebuild.Survey{own}
		return err
	}
	for _, path := range surveys {
		file, err := openInput(path)
		if err != nil {
			return err
		}
		survey, err := rebuild.ReadSurvey(file)
		file.Close()
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		r.options.Surveys = append(r.options.Surveys, survey)
	}
	return nil
}

// printCaveats warns of losses that cannot be listed, because the metadata that would show
// them is gone.
func printCaveats(w io.Writer, options rebuild.Options) {
	if options.Backup != nil {
		fmt.Fprintln(w, "Configs, users and ACLs go back to the backup's.")
	}
	if len(options.Lost) > 0 && (options.Backup != nil || options.SegmentsOnly) {
		fmt.Fprintln(w, "Nothing tells which replicas the lost brokers had at the end, so any partition may lack records that only they had.")
	}
}

func printPlan(w io.Writer, plan *rebuild.Plan) {
	findings := plan.Findings
	if findings == nil {
		fmt.Fprintf(w, "Node %d is the founder. This one, node %d, keeps its records and gets the metadata from there.\n", plan.Founder, plan.NodeID)
		return
	}
	fmt.Fprintf(w, "This node, %d, is the founder. Producer ids go on from %d.\n", plan.NodeID, findings.NextProducerID)
	if plan.BackupUnrelated {
		fmt.Fprintln(w, "The backup has none of the topics on disk. If it is another cluster's, this one gets that cluster's id, users and ACLs.")
	}
	list := func(heading string, names []string) {
		shown := strings.Join(names[:min(len(names), maxNamesShown)], " ")
		if len(names) > maxNamesShown {
			shown += fmt.Sprintf(" and %d more, which --json lists", len(names)-maxNamesShown)
		}
		if len(names) > 0 {
			fmt.Fprintf(w, "%s:\n  %s\n", heading, cli.Safe(shown))
		}
	}
	var leftOut []string
	for _, id := range findings.TopicsLeftOut {
		leftOut = append(leftOut, fmt.Sprintf("%x", id[:]))
	}
	list("Topics found on disk, which delete nothing until you set their configs again", findings.TopicsAdded)
	list("Topics with more partitions on disk", findings.TopicsGrown)
	list("Topic ids that stay on disk unserved, since they have no name or a later topic has it", leftOut)
	list("Partitions that begin empty, since all their replicas are lost", findings.PartitionsEmptied)
	list("Partitions that may lack records, since all their in-sync replicas are lost", findings.PartitionsBehind)
	printHeld(w, findings.TopicsHeld)
}

// printHeld lists every topic without a limit, because the operator must decide on each.
func printHeld(w io.Writer, topics []rebuild.HeldTopic) {
	if len(topics) > 0 {
		fmt.Fprintln(w, "These topics delete and compact nothing for now, since their configs may have changed after the backup.\n"+
			"Where the backup's are still right, put them back once the cluster runs:")
	}
	for _, held := range topics {
		command := []string{"  minnow topic alter", held.Topic}
		for _, key := range slices.Sorted(maps.Keys(held.BackupConfigs)) {
			if value := held.BackupConfigs[key]; value == nil {
				command = append(command, "--unset", key)
			} else {
				command = append(command, "--config", key+"="+wording.ShellQuote(*value))
			}
		}
		fmt.Fprintln(w, cli.Safe(strings.Join(command, " ")))
	}
}
