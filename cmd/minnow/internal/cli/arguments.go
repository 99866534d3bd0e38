package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// Group returns a command that only holds other commands. names has its name and then any
// aliases, separated by spaces, as in "topic topics".
func Group(names, summary string, commands ...*cobra.Command) *cobra.Command {
	words := strings.Fields(names)
	group := &cobra.Command{
		Use:     words[0] + " COMMAND",
		Aliases: words[1:],
		Short:   summary,
		Args:    cobra.ArbitraryArgs,
		RunE: func(group *cobra.Command, args []string) error {
			if len(args) > 0 {
				return NotACommand(group, args[0])
			}
			var names []string
			for _, command := range visibleCommands(group) {
				names = append(names, command.Name())
			}
			return Usagef("%s needs a command: one of %s", pathOf(group), strings.Join(names, ", "))
		},
	}
	// A misspelt command must be reported before the flags that it would have had.
	group.Flags().SetInterspersed(false)
	group.AddCommand(commands...)
	return group
}

// NotACommand returns the error for a word that names none of parent's commands.
func NotACommand(parent *cobra.Command, word string) error {
	parent.SuggestionsMinimumDistance = 2
	if similar := parent.SuggestionsFor(word); len(similar) > 0 && word != "" {
		return Usagef("%q is not a command: did you mean %s %s?", word, parent.CommandPath(), similar[0])
	}
	return Usagef("%q is not a command%s", word, hintFor(parent, word))
}

// Arguments checks a command's arguments against their names: "FILE" is needed,
// "[FILE]" is optional, and a last name with "..." may repeat. With no names, the
// command takes only flags.
func Arguments(names ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return Usagef("%s needs %s%s", pathOf(command), strings.TrimSuffix(names[len(args)], "..."), seeHelp(command))
		}
		if len(args) <= len(names) || len(names) > 0 && strings.Contains(names[len(names)-1], "...") {
			return nil
		}
		further := ""
		if len(names) > 0 {
			further = "further "
		}
		if command.Flags().Changed("user") {
			return Usagef("%s takes no %sargument, and this one may be a password: give each user as --user NAME:PASSWORD", pathOf(command), further)
		}
		stray := args[len(names)]
		return Usagef("%s takes no %sargument such as %q%s", pathOf(command), further, stray, hintFor(command, stray))
	}
}

// pathOf returns a command's words without the program's name.
func pathOf(command *cobra.Command) string {
	return strings.TrimPrefix(command.CommandPath(), command.Root().Name()+" ")
}

func seeHelp(command *cobra.Command) string {
	return fmt.Sprintf(": see %s --help", command.CommandPath())
}

// hintFor returns the end of the error for an unexpected argument. A .properties file gets its own
// hint, because Kafka's start script takes its settings as an argument.
func hintFor(command *cobra.Command, argument string) string {
	if strings.HasSuffix(argument, ".properties") && command.Flags().Lookup("config") != nil {
		return ": pass a settings file with --config"
	}
	return seeHelp(command)
}

func explainFlagError(command *cobra.Command, err error) error {
	if strings.HasPrefix(err.Error(), "unknown shorthand flag") {
		withoutValue, _, _ := strings.Cut(err.Error(), "=") // The value may be a password.
		return Usagef("%s: a flag begins with two dashes", withoutValue)
	}
	return Usagef("%w%s", err, seeHelp(command))
}
