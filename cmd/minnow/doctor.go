package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/wording"
)

func doctorCommand(p cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "say why records are not arriving",
		Long: "Say why records are not arriving, from what the brokers have seen of their clients.\n" +
			"Run it while the client is trying, or within ten minutes after.\n" +
			"The exit code is 0 only if nothing was found.",
		Args: cli.Arguments(),
	}
	output := cli.NewOutput(command, p)
	command.RunE = cli.NewConnection(command, p).Run(func(ctx context.Context, client *admin.Client, _ []string) error {
		found, err := client.Doctor(ctx)
		if err != nil {
			return err
		}
		if err := output.Print(found, func(w io.Writer) { writeFindings(w, found) }); err != nil || len(found.Findings) == 0 {
			return err
		}
		return fmt.Errorf("found %s", wording.Count(len(found.Findings)+found.Omitted, "problem"))
	})
	return command
}

func writeFindings(w io.Writer, found report.Findings) {
	if len(found.Findings) == 0 {
		fmt.Fprintf(w, "No problems found on %s.\n", wording.Count(len(found.Brokers), "broker"))
		fmt.Fprintln(w, "A client that has only just started may need 15 seconds to show a problem.")
		fmt.Fprintln(w, "One that never reached a broker leaves no trace: check its bootstrap address.")
	}
	for _, finding := range found.Findings {
		fmt.Fprintf(w, "%s: %s\n", cli.Safe(finding.Severity), cli.Safe(finding.Title))
		writeParagraph(w, "  seen: ", cli.Safe(finding.Evidence))
		writeParagraph(w, "  fix:  ", cli.Safe(finding.Remedy))
		fmt.Fprintln(w)
	}
	if found.Incomplete {
		fmt.Fprintln(w, "Part of the cluster did not answer, so there may be more problems than these.")
	}
	if found.Omitted > 0 {
		fmt.Fprintf(w, "%d more of these kinds are not shown.\n", found.Omitted)
	}
}

// writeParagraph wraps text beside a label. It breaks no command, so that one can be copied.
func writeParagraph(w io.Writer, label, text string) {
	const width = 100
	line, room := label, width-len(label)
	for text != "" {
		end := nextBreak(text)
		word := text[:end]
		if len(word) > room && len(line) > len(label) {
			fmt.Fprintln(w, line)
			line, room, word = strings.Repeat(" ", len(label)), width-len(label), strings.TrimPrefix(word, " ")
		}
		line, room, text = line+word, room-len(word), text[end:]
	}
	fmt.Fprintln(w, line)
}

// nextBreak returns the position of the first space, after the start, that is outside backquotes.
func nextBreak(text string) int {
	isQuoted := false
	for i := range len(text) {
		if text[i] == '`' {
			isQuoted = !isQuoted
		} else if text[i] == ' ' && i > 0 && !isQuoted {
			return i
		}
	}
	return len(text)
}
