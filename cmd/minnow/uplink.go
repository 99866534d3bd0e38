package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/link/uplink"
	"github.com/minnow/minnow/internal/platform/wording"
)

// shownEvents is how many of each broker's events are listed without --all.
const shownEvents = 10

func uplinkCommand(p cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "uplink",
		Short: "show what waits to be forwarded upstream, and why",
		Long: "Shows each broker's uplink: its state, its backlog and the age of that, its last error, the partitions\n" +
			"that are not current, and what the upstream's readers may have to know of.",
		Args: cli.Arguments(),
	}
	connection, output := cli.NewConnection(command, p), cli.NewOutput(command, p)
	showsAll := command.Flags().Bool("all", false, "list the partitions that are current too, and every event")
	checks := command.Flags().Bool("check", false, "exit with 1 unless every uplink is connected and in no loop, and no partition is stopped")
	command.RunE = connection.Run(func(ctx context.Context, client *admin.Client, _ []string) error {
		answers, err := client.Reports(ctx, uplink.ReportName)
		if err != nil {
			return err
		}
		reports, err := decodeUplinks(answers)
		if err != nil {
			return err
		}
		err = output.Print(answers, func(w io.Writer) { printUplinks(w, answers, reports, *showsAll) })
		hasProblem := func(r uplink.Report) bool {
			return r.StoppedPartitions > 0 || r.Loop != "" || r.State != uplink.StateIdle && r.State != uplink.StateForwarding
		}
		if err == nil && *checks && slices.ContainsFunc(reports, hasProblem) {
			return errors.New("not everything is being forwarded")
		}
		return err
	})
	return command
}

// decodeUplinks decodes each broker's answer. A broker that did not answer gets the zero Report.
func decodeUplinks(answers []report.Answer) ([]uplink.Report, error) {
	reports := make([]uplink.Report, len(answers))
	for i, answer := range answers {
		if answer.Error != "" {
			continue
		}
		if err := json.Unmarshal(answer.Report, &reports[i]); err != nil {
			return nil, fmt.Errorf("cannot read the report of broker %d: %w", answer.Broker, err)
		}
	}
	return reports, nil
}

func printUplinks(w io.Writer, answers []report.Answer, reports []uplink.Report, showsAll bool) {
	for i, r := range reports {
		if i > 0 {
			fmt.Fprintln(w)
		}
		switch broker := answers[i].Broker; {
		case answers[i].Error != "":
			fmt.Fprintf(w, "Broker %d did not answer: %s\n", broker, cli.Safe(answers[i].Error))
		case r.State == uplink.StateOff:
			fmt.Fprintf(w, "Broker %d has no uplink: %s is not set.\n", broker, config.UplinkBootstrapServers)
		default:
			printUplinkSummary(w, broker, r)
			printUplinkPartitions(w, r, showsAll)
			printUplinkEvents(w, r.Events, showsAll)
		}
	}
}

func backlogAge(backlog uplink.Backlog) string {
	const longest = 200 * 365 * 24 * time.Hour // A wrong timestamp must not overflow the duration.
	return (time.Duration(min(backlog.BacklogAgeMs, longest.Milliseconds())) * time.Millisecond).Round(time.Second).String()
}

func printUplinkSummary(w io.Writer, broker int32, r uplink.Report) {
	table := cli.NewTable(w)
	table.Row("Broker", broker)
	table.Row("Upstream", fmt.Sprintf("%s (%s)", strings.Join(r.Upstream, ","), r.Delivery))
	state, backlog := r.State, "none"
	if r.StoppedPartitions > 0 {
		state += ", " + wording.Count(r.StoppedPartitions, "partition") + " stopped"
	}
	if r.BacklogRecords > 0 {
		backlog = fmt.Sprintf("%s, %s, the oldest %s old", wording.Count(r.BacklogRecords, "record"), cli.Bytes(r.BacklogBytes), backlogAge(r.Backlog))
	}
	table.Row("State", state)
	table.Row("Backlog", backlog)
	table.Row("Forwarded", fmt.Sprintf("%s since the start, with %s sent and %s received",
		wording.Count(r.ForwardedRecords, "record"), cli.Bytes(r.SentBytes), cli.Bytes(r.ReceivedBytes)))
	if r.Loop != "" {
		table.Row("Loop", r.Loop)
	}
	if r.RestampedRecords > 0 {
		table.Row("Restamped", wording.Count(r.RestampedRecords, "record"))
	}
	if r.DeadLetterRecords > 0 {
		table.Row("Dead letters", r.DeadLetterRecords)
	}
	if r.LostRecords > 0 {
		table.Row("Lost", wording.Count(r.LostRecords, "record"))
	}
	if r.LastError != nil {
		status := " (has passed) "
		if r.LastError.Ongoing {
			status = " (ongoing) "
		}
		table.Row("Last error", r.LastError.Time.Format(time.RFC3339)+status+r.LastError.Message)
	}
	table.Flush()
}

func printUplinkPartitions(w io.Writer, r uplink.Report, showsAll bool) {
	shown := slices.DeleteFunc(slices.Clone(r.Partitions), func(p uplink.Partition) bool { return !showsAll && p.State == uplink.StateCurrent })
	if len(shown) == 0 {
		return
	}
	fmt.Fprintln(w)
	table := cli.NewTable(w, "TOPIC", "PARTITION", "STATE", "NEXT", "BACKLOG", "SIZE", "AGE", "ERROR")
	for _, p := range shown {
		table.Row(p.Topic, p.Partition, p.State, p.NextOffset, p.BacklogRecords, cli.Bytes(p.BacklogBytes), backlogAge(p.Backlog), p.Error)
	}
	table.Flush()
	if r.OmittedPartitions > 0 && len(shown) == len(r.Partitions) {
		fmt.Fprintf(w, "and %s that are no worse\n", wording.Count(r.OmittedPartitions, "partition"))
	}
}

func printUplinkEvents(w io.Writer, events []uplink.Event, showsAll bool) {
	if len(events) == 0 {
		return
	}
	if !showsAll {
		events = events[:min(len(events), shownEvents)]
	}
	fmt.Fprintln(w)
	table := cli.NewTable(w, "TIME", "EVENT", "TOPIC", "PARTITION", "DETAIL")
	for _, event := range events {
		var partition any = event.Partition
		if event.Partition < 0 {
			partition = ""
		}
		table.Row(event.Time, event.Kind, event.Topic, partition, event.Message)
	}
	table.Flush()
}
