package clientcmd

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
)

// Topic returns the commands for topics.
func Topic(p cli.Process) *cobra.Command {
	return cli.Group("topic topics", "list, create, describe, alter, truncate and delete topics",
		topicList(p), topicCreate(p), topicDescribe(p), topicAlter(p), topicTruncate(p), topicDelete(p))
}

func topicList(p cli.Process) *cobra.Command {
	c := newCommand(p, "list", "list the topics, with their sizes")
	internal := c.Flags().Bool("internal", false, "include the cluster's own topics")
	namesOnly := c.Flags().Bool("names", false, "print only the names")
	return c.run(func(ctx context.Context, client *admin.Client, _ []string) error {
		list := client.Topics
		if *namesOnly {
			list = client.TopicOutlines
		}
		topics, err := list(ctx)
		if err != nil {
			return err
		}
		topics = slices.DeleteFunc(topics, func(topic admin.Topic) bool { return topic.Internal && !*internal })
		if *namesOnly {
			names := []string{}
			for _, topic := range topics {
				names = append(names, topic.Name)
			}
			return c.listNames(names)
		}
		return c.output.Print(topics, func(w io.Writer) {
			table := cli.NewTable(w, "TOPIC", "PARTITIONS", "REPLICAS", "RECORDS", "SIZE", "CLEANUP", "STATE")
			for _, topic := range topics {
				table.Row(topic.Name, topic.PartitionCount, topic.ReplicationFactor, countCell(topic.Records, topic.RecordsAtMost), sizeCell(topic.Bytes), topic.CleanupPolicy,
					stateOf(topic.Offline, topic.Unresponsive, topic.UnderReplicated))
			}
			table.Flush()
		})
	})
}

// countCell writes an upper bound as "<=120", which stays one column.
func countCell(count *int64, atMost bool) any {
	if count != nil && atMost {
		return fmt.Sprint("<=", *count)
	}
	return count
}

func stateOf(offline, unresponsive, underReplicated int) string {
	var faults []string
	if offline > 0 {
		faults = append(faults, fmt.Sprintf("%d offline", offline))
	}
	if unresponsive > 0 {
		faults = append(faults, fmt.Sprintf("%d not answering", unresponsive))
	}
	if underReplicated > 0 {
		faults = append(faults, fmt.Sprintf("%d under-replicated", underReplicated))
	}
	if len(faults) == 0 {
		return "ok"
	}
	return strings.Join(faults, ", ")
}

func topicDescribe(p cli.Process) *cobra.Command {
	c := newCommand(p, "describe TOPIC", "show a topic's partitions, offsets and configs")
	c.completeArguments((*admin.Client).TopicNames)
	all := c.Flags().Bool("all-configs", false, "show the configs that the topic does not set, too")
	return query(c, func(ctx context.Context, client *admin.Client, args []string) (admin.TopicDetail, error) {
		return client.DescribeTopic(ctx, args[0])
	}, func(w io.Writer, topic admin.TopicDetail) { writeTopic(w, topic, *all) })
}

func writeTopic(w io.Writer, topic admin.TopicDetail, allConfigs bool) {
	summary := cli.NewTable(w)
	summary.Row("Topic:", topic.Name)
	summary.Row("ID:", topic.ID)
	summary.Row("Records:", countCell(topic.Records, topic.RecordsAtMost))
	summary.Row("Size:", sizeCell(topic.Bytes))
	summary.Row("State:", stateOf(topic.Offline, topic.Unresponsive, topic.UnderReplicated))
	summary.Flush()

	fmt.Fprintln(w)
	partitions := cli.NewTable(w, "PARTITION", "LEADER", "EPOCH", "REPLICAS", "ISR", "START", "STABLE", "END", "SIZE")
	for _, p := range topic.Partitions {
		var leader any = p.Leader
		if p.Leader < 0 {
			leader = "none"
		}
		partitions.Row(p.Partition, leader, p.LeaderEpoch, p.Replicas, p.ISR, p.StartOffset, p.StableOffset, p.EndOffset, sizeCell(p.Bytes))
	}
	partitions.Flush()

	configs := slices.DeleteFunc(slices.Clone(topic.Configs), func(config admin.Config) bool { return !allConfigs && config.Source != admin.SourceTopic })
	if len(configs) > 0 {
		fmt.Fprintln(w)
		table := cli.NewTable(w, "CONFIG", "VALUE", "SOURCE")
		for _, config := range configs {
			table.Row(config.Name, config.Value, config.Source)
		}
		table.Flush()
	}
}
