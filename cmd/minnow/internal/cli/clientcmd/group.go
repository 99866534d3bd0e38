package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/wording"
)

// Group returns the commands for consumer groups and share groups.
func Group(p cli.Process) *cobra.Command {
	return cli.Group("group groups", "list groups, show their lag, reset and delete them", groupList(p), groupDescribe(p), groupReset(p), groupDelete(p))
}

func groupList(p cli.Process) *cobra.Command {
	c := newCommand(p, "list", "list the groups, with their lag")
	namesOnly := c.Flags().Bool("names", false, "print only the names")
	return c.run(func(ctx context.Context, client *admin.Client, _ []string) error {
		// This is checked after the list, because a coordinator may be fenced while the list waits for it.
		noteMissing := func() {
			if client.GroupsMayBeMissing(ctx) {
				c.note("Some groups may be missing: a partition of __consumer_offsets has no leader.")
			}
		}
		if *namesOnly {
			names, err := client.GroupNames(ctx)
			if err != nil {
				return err
			}
			noteMissing()
			return c.listNames(names)
		}
		groups, err := client.Groups(ctx)
		if err != nil {
			return err
		}
		noteMissing()
		return c.output.Print(groups, func(w io.Writer) {
			table := cli.NewTable(w, "GROUP", "TYPE", "STATE", "MEMBERS", "LAG", "TOPICS")
			for _, group := range groups {
				table.Row(group.Name, group.Type, group.State, group.MemberCount, lagCell(group), group.Topics)
			}
			table.Flush()
		})
	})
}

func groupDescribe(p cli.Process) *cobra.Command {
	c := newCommand(p, "describe GROUP", "show a group's members, offsets and lag")
	c.completeArguments((*admin.Client).GroupNames)
	return query(c, func(ctx context.Context, client *admin.Client, args []string) (admin.GroupDetail, error) {
		return client.DescribeGroup(ctx, args[0])
	}, writeGroup)
}

func writeGroup(w io.Writer, group admin.GroupDetail) {
	summary := cli.NewTable(w)
	summary.Row("Group:", group.Name)
	summary.Row("Type:", group.Type)
	summary.Row("State:", group.State)
	summary.Row("Assignor:", group.Assignor)
	summary.Row("Coordinator:", group.Coordinator)
	summary.Row("Lag:", lagCell(group.Group))
	summary.Flush()

	clients := make(map[string]string)
	for _, member := range group.Members {
		clients[member.ID] = member.ClientID + "@" + member.Host
	}
	if len(group.Offsets) > 0 {
		fmt.Fprintln(w)
		table := cli.NewTable(w, "TOPIC", "PARTITION", "OFFSET", "END", "LAG", "CLIENT")
		for _, row := range group.Offsets {
			table.Row(row.Topic, row.Partition, row.Offset, row.EndOffset, countCell(row.Lag, row.LagAtMost), clients[row.MemberID])
		}
		table.Flush()
	}
	if len(group.Members) > 0 {
		fmt.Fprintln(w)
		table := cli.NewTable(w, "MEMBER", "INSTANCE", "CLIENT", "PARTITIONS")
		for _, member := range group.Members {
			table.Row(member.ID, member.InstanceID, clients[member.ID], partitionsCell(member.Assignment))
		}
		table.Flush()
	}
}

func partitionsCell(topics []admin.TopicPartitions) string {
	var cells []string
	for _, topic := range topics {
		cells = append(cells, topic.Topic+":"+cli.Join(topic.Partitions))
	}
	return strings.Join(cells, " ")
}

func groupReset(p cli.Process) *cobra.Command {
	c := newCommand(p, "reset GROUP", "move a group's offsets")
	c.Long = `Shows each offset before and after, and then moves them. The group must have no members.
With --topic and --to, it need not exist yet.

` + positionHelp
	c.Example = `minnow group reset billing --to earliest
minnow group reset billing --topic orders --partition 0 --shift 1`
	c.completeArguments((*admin.Client).GroupNames)
	var wanted admin.Reset
	c.positionFlag(&wanted.To, "to", "move the offsets to `POSITION`")
	c.Flags().Int64Var(&wanted.Shift, "shift", 0, "move the offsets on by `N`, or back if it is negative")
	c.Flags().StringArrayVarP(&wanted.Topics, "topic", "t", nil, "only in `TOPIC` (default: all that it has offsets in); repeatable")
	c.Flags().Int32SliceVarP(&wanted.Partitions, "partition", "p", nil, "only in partition `N`; repeatable")
	c.completeFlag("topic", c.connection.Complete((*admin.Client).TopicNames))
	dryRun := c.dryRunFlag()
	confirmation := cli.NewConfirmation(c.Command, p)
	c.check(func([]string) error {
		if wanted.To == "" && wanted.Shift == 0 {
			return errors.New("group reset needs --to POSITION, such as earliest, or --shift N")
		}
		return c.exclusive("to", "shift")
	})
	return c.run(func(ctx context.Context, client *admin.Client, args []string) error {
		name := args[0]
		wanted.DryRun = true
		changes, err := client.ResetGroup(ctx, name, wanted)
		if err != nil {
			return err
		}
		action := fmt.Sprintf("move %s of group %q", wording.Count(len(changes), "offset"), name)
		if group, err := client.DescribeGroup(ctx, name); admin.KindOf(err) == admin.NotFound {
			action = fmt.Sprintf("create group %q with %s", name, wording.Count(len(changes), "offset"))
		} else if err := group.CheckIdle(); err != nil && !*dryRun {
			return err
		}
		return c.confirmAndApply(ctx, confirmation, change{
			action: action, dryRun: *dryRun, result: changes, outcome: "Reset group " + name + ".",
			show: func(w io.Writer) { writeOffsetChanges(w, changes) },
			apply: func() error {
				_, err := client.ResetGroup(ctx, name, admin.Reset{Offsets: changes})
				return err
			},
		})
	})
}

func groupDelete(p cli.Process) *cobra.Command {
	return deleteCommand(p, "delete groups with their offsets", deletable{
		noun: "group", names: (*admin.Client).GroupNames,
		plan: func(ctx context.Context, client *admin.Client, name string, _ bool) (plannedDeletion, error) {
			group, err := client.DescribeGroup(ctx, name)
			if err != nil {
				return plannedDeletion{}, err
			}
			return plannedDeletion{
				loss:  " with " + wording.Count(len(group.Offsets), "offset"),
				apply: func() error { return client.DeleteGroup(ctx, name, admin.ExpectedGroup{Offsets: group.Offsets}) },
			}, group.CheckIdle()
		},
	})
}

// lagCell writes a lag that leaves out hidden topics as ">=300".
func lagCell(group admin.Group) any {
	if group.Lag != nil && group.LagAtLeast {
		return fmt.Sprint(">=", *group.Lag)
	}
	return countCell(group.Lag, group.LagAtMost)
}
