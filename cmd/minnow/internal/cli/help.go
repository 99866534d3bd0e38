package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// sectionAnnotation marks a flag that help lists under a heading of its own.
const sectionAnnotation = "section"

// installHelp replaces cobra's help for two reasons. Its templates use reflection, which stops the
// linker from dropping unused methods, and its help command succeeds for any word.
func installHelp(root *cobra.Command) {
	root.SetHelpFunc(func(command *cobra.Command, _ []string) { writeHelp(command.OutOrStdout(), command) })
	root.SetHelpCommand(&cobra.Command{
		Use:   "help [COMMAND...]",
		Short: "print this help, or that of a command",
		RunE: func(help *cobra.Command, args []string) error {
			command, rest, _ := root.Find(args)
			if len(rest) > 0 {
				return NotACommand(command, rest[0])
			}
			if command == help {
				command = root
			}
			return command.Help()
		},
	})
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(completionCommand(root))
	keepFlagOrder(root)
}

func keepFlagOrder(command *cobra.Command) {
	command.Flags().SortFlags = false
	for _, child := range command.Commands() {
		keepFlagOrder(child)
	}
}

func visibleCommands(parent *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(parent.Commands()), func(command *cobra.Command) bool { return command.Hidden })
}

func writeHelp(w io.Writer, command *cobra.Command) {
	usage := command.Use
	if command.HasParent() {
		usage = command.Parent().CommandPath() + " " + usage
	}
	sections, order := flagSections(command)
	if len(order) > 0 {
		usage += " [FLAGS]"
	}
	description := strings.TrimSpace(command.Long)
	if description == "" && command.Short != "" {
		description = strings.ToUpper(command.Short[:1]) + command.Short[1:] + "."
	}
	fmt.Fprintf(w, "Usage: %s\n\n%s\n", usage, description)
	writeCommands(w, command)
	if command.Example != "" {
		fmt.Fprintf(w, "\nExamples:\n  %s\n", strings.ReplaceAll(strings.TrimSpace(command.Example), "\n", "\n  "))
	}
	for _, heading := range order {
		fmt.Fprintf(w, "\n%s:\n", heading)
		writeFlags(w, sections[heading])
	}
}

func writeFlags(w io.Writer, flags []*pflag.Flag) {
	columns := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, flag := range flags {
		short := "    "
		if flag.Shorthand != "" {
			short = "-" + flag.Shorthand + ", "
		}
		value, usage := pflag.UnquoteUsage(flag)
		if flag.Value.Type() == "bool" {
			value = ""
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
			usage += " (default " + strings.Trim(flag.DefValue, "[]") + ")"
		}
		fmt.Fprintf(columns, "  %s--%s\t%s\n", short, strings.TrimSpace(flag.Name+" "+value), usage)
	}
	_ = columns.Flush() // There is nowhere to report a failure to write help.
}

func writeCommands(w io.Writer, parent *cobra.Command) {
	commands := visibleCommands(parent)
	for _, group := range slices.Concat(parent.Groups(), []*cobra.Group{{Title: "Commands"}}) {
		heading := "\n" + group.Title + ":\n"
		for _, command := range commands {
			if command.GroupID == group.ID {
				fmt.Fprintf(w, "%s  %-12s %s\n", heading, command.Name(), command.Short)
				heading = ""
			}
		}
	}
}

// flagSections groups a command's flags by heading. The command's own flags come first.
func flagSections(command *cobra.Command) (sections map[string][]*pflag.Flag, order []string) {
	own := "Flags"
	if !command.HasParent() {
		own = "Flags of serve"
	}
	sections = make(map[string][]*pflag.Flag)
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name == "help" || flag.Hidden {
			return
		}
		heading, position := own, 0
		if section := flag.Annotations[sectionAnnotation]; section != nil {
			heading, position = section[0], len(order)
		}
		if sections[heading] == nil {
			order = slices.Insert(order, position, heading)
		}
		sections[heading] = append(sections[heading], flag)
	})
	return sections, order
}

func completionCommand(root *cobra.Command) *cobra.Command {
	shells := []string{"bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "print the completion script for bash, zsh, fish or powershell",
		Long:  "Prints a script that completes commands, flags, and the names of topics and groups.",
		Example: `source <(minnow completion bash)
minnow completion fish > ~/.config/fish/completions/minnow.fish`,
		Args:      Arguments("SHELL"),
		ValidArgs: shells,
		RunE: func(command *cobra.Command, args []string) error {
			switch w := command.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(w, true)
			case "zsh":
				return root.GenZshCompletion(w)
			case "fish":
				return root.GenFishCompletion(w, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(w)
			}
			return Usagef("%q is not a shell that minnow knows: choose one of %s", args[0], strings.Join(shells, ", "))
		},
	}
}
