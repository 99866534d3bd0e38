package main

import (
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/serveflags"
	"github.com/minnow/minnow/internal/config"
)

// effectiveSetting is one row of what minnow config prints.
type effectiveSetting struct {
	Name string `json:"name"`
	// Value is null if there is none, or if it is sensitive.
	Value     *string `json:"value"`
	Source    string  `json:"source"`
	Sensitive bool    `json:"sensitive"`
	HasEffect bool    `json:"hasEffect"`
}

func configCommand(p cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "config [WORD...]",
		Short: "print the settings that serve would use, and where each comes from",
		Long: `Checks the settings that serve would start with, given the same flags and
environment, and prints each value and where it comes from. With words, it prints
only the keys that contain one. It opens no port and no data, so it does not know
of dynamic configs. Passwords are hidden.`,
		Args: cli.Arguments("[WORD...]"),
	}
	output := cli.NewOutput(command, p)
	onlyChanged := command.Flags().Bool("changed", false, "leave out the keys that are at their defaults")
	command.Flags().AddFlagSet(serveflags.New())
	command.RunE = func(command *cobra.Command, words []string) error {
		logger := slog.New(slog.NewTextHandler(p.Stderr, nil))
		settings, err := serveflags.SettingsToServe(command.Flags(), p.Environment, logger)
		if err != nil {
			return cli.WithExitCode(cli.ExitUsage, err)
		}
		for _, note := range settings.Notes() {
			logger.Warn(note)
		}
		rows, err := effectiveSettings(settings, words, *onlyChanged)
		if err != nil {
			return err
		}
		return output.Print(rows, func(w io.Writer) { printSettings(w, rows) })
	}
	return command
}

func effectiveSettings(settings *config.Settings, words []string, onlyChanged bool) ([]effectiveSetting, error) {
	entries := settings.DescribeBroker()
	for _, word := range words {
		if !slices.ContainsFunc(entries, func(entry config.Entry) bool { return strings.Contains(entry.Name, word) }) {
			return nil, cli.Usagef("no key contains %q", word)
		}
	}
	rows := []effectiveSetting{}
	for _, entry := range entries {
		row := effectiveSetting{entry.Name, entry.Value, settings.SourceOf(entry.Name), entry.Sensitive, config.HasEffect(entry.Name)}
		isNamed := slices.ContainsFunc(words, func(word string) bool { return strings.Contains(entry.Name, word) })
		isChanged := row.Source != config.DefaultSource
		if (isNamed || len(words) == 0 && (row.HasEffect || isChanged)) && (isChanged || !onlyChanged) {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// printSettings puts the value in the last column, because some values are long.
func printSettings(w io.Writer, rows []effectiveSetting) {
	table := cli.NewTable(w, "KEY", "FROM", "VALUE")
	for _, row := range rows {
		value := ""
		if row.Value != nil {
			value = *row.Value
		} else if row.Sensitive && row.Source != config.DefaultSource {
			value = "(hidden)"
		}
		if !row.HasEffect {
			value = strings.TrimSpace(value + " (no effect)")
		}
		table.Row(row.Name, row.Source, value)
	}
	table.Flush()
}
