package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
)

func clusterElectUnclean(p cli.Process) *cobra.Command {
	c := newCommand(p, "elect-unclean [TOPIC...]", "go on without the records of replicas that will not return")
	c.Long = `Holds an unclean election in each partition that has no leader or a read-only one. The most
complete running replica leads, and acknowledged records that only the others had are lost.
A follower that has kept committed records which its leader lacks gives them up. Other
partitions do not change. Without a topic, this covers every topic, the internal ones too.`
	confirmation := cli.NewConfirmation(c.Command, p)
	return c.run(func(ctx context.Context, client *admin.Client, topics []string) error {
		topics = distinct(topics)
		where := cmp.Or(strings.Join(topics, ", "), "any topic")
		if err := confirmation.Ask(ctx, "give up acknowledged records of %s that the elected replicas lack", where); err != nil {
			return err
		}
		elections, err := client.ElectUnclean(ctx, topics)
		if err != nil {
			return err
		}
		if err := c.output.Print(elections, func(w io.Writer) { writeElections(w, elections) }); err != nil {
			return err
		}
		for _, election := range elections {
			if election.Error != "" {
				return fmt.Errorf("%s-%d got no leader: %s", election.Topic, election.Partition, election.Error)
			}
		}
		return nil
	})
}

func writeElections(w io.Writer, elections []admin.Election) {
	if len(elections) == 0 {
		say(w, "No partition needs an unclean election.")
		return
	}
	table := cli.NewTable(w, "TOPIC", "PARTITION", "OUTCOME")
	for _, election := range elections {
		table.Row(election.Topic, election.Partition, cmp.Or(election.Error, "elected"))
	}
	table.Flush()
}
