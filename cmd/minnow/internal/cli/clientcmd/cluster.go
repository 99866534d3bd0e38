package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
)

// Cluster returns the commands for brokers and the quorum.
func Cluster(p cli.Process) *cobra.Command {
	return cli.Group("cluster", "show the brokers, even their load, drain and remove one",
		clusterStatus(p), clusterRebalance(p), clusterDrain(p), clusterCancel(p), clusterPromote(p), clusterRemove(p), clusterElectUnclean(p))
}

func clusterStatus(p cli.Process) *cobra.Command {
	c := newCommand(p, "status", "show the brokers and the quorum")
	return query(c, func(ctx context.Context, client *admin.Client, _ []string) (admin.Cluster, error) {
		return client.Cluster(ctx)
	}, writeCluster)
}

func writeCluster(w io.Writer, cluster admin.Cluster) {
	summary := cli.NewTable(w)
	summary.Row("Cluster:", cluster.ID)
	summary.Row("Topics:", cluster.TopicCount)
	summary.Row("Partitions:", cluster.PartitionCount)
	unresponsive := 0
	for _, broker := range cluster.Brokers {
		if broker.Unresponsive {
			unresponsive += broker.Leaders
		}
	}
	summary.Row("State:", stateOf(cluster.Offline, unresponsive, cluster.UnderReplicated))
	if cluster.QuorumLost {
		summary.Row("Quorum:", "it has no leader, so the rest may be out of date")
	} else if cluster.Quorum == nil {
		summary.Row("Quorum:", "not known: no broker answers, or this user may not describe the cluster")
	}
	if cluster.Moving != nil && *cluster.Moving > 0 {
		summary.Row("Moving:", cluster.Moving)
	}
	summary.Flush()

	fmt.Fprintln(w)
	table := cli.NewTable(w, "NODE", "ADDRESS", "RACK", "STATE", "QUORUM", "LEADERS", "REPLICAS", "SIZE")
	for _, broker := range cluster.Brokers {
		state := "up"
		if broker.Fenced {
			state = "down"
		} else if broker.Unresponsive {
			state = "unresponsive"
		}
		table.Row(broker.ID, broker.Address, broker.Rack, state, quorumRole(cluster.Quorum, broker.ID), broker.Leaders, broker.Replicas, sizeCell(broker.Bytes))
	}
	if cluster.Quorum != nil {
		for _, node := range cluster.Quorum.Nodes {
			if node.Voter && !slices.ContainsFunc(cluster.Brokers, func(broker admin.Broker) bool { return broker.ID == node.ID }) {
				state := "up"
				if node.Unresponsive {
					state = "unresponsive"
				}
				table.Row(node.ID, "", "", state, quorumRole(cluster.Quorum, node.ID), "", "", "")
			}
		}
	}
	table.Flush()
}

func quorumRole(quorum *admin.Quorum, id int32) string {
	if quorum == nil {
		return ""
	}
	switch index := slices.IndexFunc(quorum.Nodes, func(node admin.QuorumNode) bool { return node.ID == id }); {
	case id == quorum.Leader:
		return "leader"
	case index < 0:
		return ""
	case quorum.Nodes[index].Voter:
		return "voter"
	}
	return "observer"
}

// nodeArguments makes a command take node ids. The result is filled in before the command runs.
func (c command) nodeArguments() *[]int32 {
	ids := new([]int32)
	c.completeArguments(brokerIDs)
	c.check(func(args []string) error {
		for _, arg := range args {
			id, err := strconv.ParseUint(arg, 10, 31)
			if err != nil {
				return fmt.Errorf("%q is not a node's id: see minnow cluster status", arg)
			}
			*ids = append(*ids, int32(id))
		}
		return nil
	})
	return ids
}

func brokerIDs(client *admin.Client, ctx context.Context) (ids []string, err error) { //nolint:revive // The Client comes first, as in a method expression.
	cluster, err := client.Cluster(ctx)
	for _, broker := range cluster.Brokers {
		ids = append(ids, strconv.Itoa(int(broker.ID)))
	}
	return ids, err
}

func clusterPromote(p cli.Process) *cobra.Command {
	c := newCommand(p, "promote NODE", "give an observer a vote in the quorum")
	c.Long = "Makes a running node that has the controller role a voter, once it has caught up with the metadata."
	ids := c.nodeArguments()
	return query(c, func(ctx context.Context, client *admin.Client, _ []string) (*admin.Quorum, error) {
		return client.Promote(ctx, (*ids)[0])
	}, func(w io.Writer, _ *admin.Quorum) { printLine(w, "Node %d is a voter.", (*ids)[0]) })
}

func clusterRemove(p cli.Process) *cobra.Command {
	c := newCommand(p, "remove NODE", "take a drained node out of the cluster")
	c.Long = `Takes a node's vote in the quorum, and makes the cluster forget its broker. The node must
have no replicas. A broker can be forgotten only once it has stopped, so a running voter
only loses its vote: stop it then, and run the command again.`
	dryRun := c.dryRunFlag()
	confirmation := cli.NewConfirmation(c.Command, p)
	ids := c.nodeArguments()
	return c.run(func(ctx context.Context, client *admin.Client, _ []string) error {
		removal, err := client.PlanRemoval(ctx, (*ids)[0])
		if err != nil {
			return err
		}
		var steps []string
		if removal.UpgradeQuorum {
			steps = append(steps, "raise kraft.version to 1 for good")
		}
		if removal.RemoveVote {
			steps = append(steps, fmt.Sprintf("take the vote of node %d", removal.Node))
		}
		if removal.Unregister {
			steps = append(steps, fmt.Sprintf("unregister broker %d", removal.Node))
		}
		outcome := fmt.Sprintf("Removed node %d. Take it out of the other nodes' settings.", removal.Node)
		if removal.Running {
			outcome = fmt.Sprintf("Node %d no longer votes. Stop it, and run minnow cluster remove %[1]d again.", removal.Node)
		}
		return c.confirmAndApply(ctx, confirmation, change{
			action: strings.Join(steps, " and "), dryRun: *dryRun, result: removal, outcome: outcome,
			apply: func() error { return client.Remove(ctx, removal) },
		})
	})
}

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
		printLine(w, "No partition needs an unclean election.")
		return
	}
	table := cli.NewTable(w, "TOPIC", "PARTITION", "OUTCOME")
	for _, election := range elections {
		table.Row(election.Topic, election.Partition, cmp.Or(election.Error, "elected"))
	}
	table.Flush()
}
