// Package clientcmd has the commands that connect to Minnow or Kafka as a client: topic, produce,
// consume, schema, group, transaction, acl, user, cluster, health and loss.
//
// The operations themselves are in package admin. A command here parses flags, asks for
// confirmation before it destroys anything, and prints the result. It validates its command line
// before it connects, and looks up every name that it was given before it changes anything.
package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
)

// command is a command that connects and prints a result.
type command struct {
	*cobra.Command
	process    cli.Process
	connection *cli.Connection
	output     *cli.Output
}

// newCommand takes the names of the arguments from use, as in "describe TOPIC". It gives list and
// delete their short aliases.
func newCommand(p cli.Process, use, summary string) command {
	inner := &cobra.Command{Use: use, Short: summary, Args: cli.Arguments(strings.Fields(use)[1:]...), ValidArgsFunction: cobra.NoFileCompletions}
	inner.Aliases = map[string][]string{"list": {"ls"}, "delete": {"rm"}}[inner.Name()]
	return command{Command: inner, process: p, connection: cli.NewConnection(inner, p), output: cli.NewOutput(inner, p)}
}

// check sets the validation that runs before connecting. Its errors exit with ExitUsage.
func (c command) check(check func(args []string) error) {
	c.PreRunE = func(_ *cobra.Command, args []string) error {
		if err := check(args); err != nil {
			return cli.WithExitCode(cli.ExitUsage, err)
		}
		return nil
	}
}

// run sets the function that does the command's work, and returns the finished command.
func (c command) run(work func(ctx context.Context, client *admin.Client, args []string) error) *cobra.Command {
	c.RunE = c.connection.Run(work)
	return c.Command
}

// query completes a command that fetches one result and prints it.
func query[Result any](c command, fetch func(ctx context.Context, client *admin.Client, args []string) (Result, error), write func(io.Writer, Result)) *cobra.Command {
	return c.run(func(ctx context.Context, client *admin.Client, args []string) error {
		result, err := fetch(ctx, client, args)
		if err != nil {
			return err
		}
		return c.output.Print(result, func(w io.Writer) { write(w, result) })
	})
}

type lister = func(*admin.Client, context.Context) ([]string, error)

// completeArguments offers names for the first argument, or for all if it repeats.
func (c command) completeArguments(names lister) {
	complete := c.connection.Complete(names)
	c.ValidArgsFunction = func(inner *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		switch words := strings.Fields(c.Use); {
		case len(args) == 0 || strings.HasSuffix(words[1], "..."):
			return complete(inner, args, prefix)
		case strings.Contains(c.Use, "FILE"):
			return nil, cobra.ShellCompDirectiveDefault
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeFlag sets a flag's shell completion. It panics if there is no such flag, which any test
// of the command would catch.
func (c command) completeFlag(name string, complete cobra.CompletionFunc) {
	if err := c.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err)
	}
}

func oneOf(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// positionFlag adds a flag whose value is an admin.Position.
func (c command) positionFlag(target *admin.Position, name, usage string) {
	c.Flags().Var((*positionValue)(target), name, usage)
	c.completeFlag(name, oneOf(string(admin.Earliest), string(admin.Latest)))
}

type positionValue admin.Position

func (p *positionValue) String() string { return string(*p) }
func (p *positionValue) Type() string   { return "position" }

func (p *positionValue) Set(text string) error {
	*p = positionValue(text)
	if strings.TrimSpace(text) == "" {
		return errors.New("it is empty")
	}
	return admin.Position(text).Check()
}

const positionHelp = `A POSITION is earliest, latest, an offset, -COUNT for that many before the end of each
partition, offsets by partition such as 0:42,1:17, a time such as 2030-01-02T15:04:05Z
or @1893596645000, or an age such as 15m or "7 days".`

func (c command) dryRunFlag() *bool {
	return c.Flags().Bool("dry-run", false, "show what would happen, and change nothing")
}

// exclusive returns an error if more than one of some flags was given.
func (c command) exclusive(names ...string) error {
	var given []string
	for _, name := range names {
		if flag := c.Flags().Lookup(name); flag.Changed && (flag.Value.Type() != "bool" || flag.Value.String() == "true") {
			given = append(given, "--"+name)
		}
	}
	if len(given) > 1 {
		return fmt.Errorf("%s and %s cannot be used together", given[0], given[1])
	}
	return nil
}

// note prints a remark on standard error.
func (c command) note(format string, args ...any) { printLine(c.process.Stderr, format, args...) }

// printLine writes one line, escaping whatever a terminal would interpret.
func printLine(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, cli.Safe(fmt.Sprintf(format, args...)))
}

// change is an operation that is previewed, and then applied if the user confirms it.
type change struct {
	// action completes "This will", as in "delete topic orders".
	action string
	show   func(io.Writer)
	dryRun bool
	apply  func() error
	// Once the change is made, result is printed with --json, and outcome without it.
	result  any
	outcome string
}

// confirmAndApply shows a change, asks for confirmation, applies it, and prints the outcome. A dry
// run only shows it.
func (c command) confirmAndApply(ctx context.Context, confirmation *cli.Confirmation, change change) error {
	switch {
	case change.show == nil:
	case !c.output.JSON:
		change.show(c.process.Stdout)
	case !change.dryRun && !confirmation.Given && cli.IsTerminal(c.process.Stdin):
		change.show(c.process.Stderr)
	}
	if change.dryRun {
		change.outcome = fmt.Sprintf("This would %s. Nothing was changed.", change.action)
	} else if err := confirmation.Ask(ctx, "%s", change.action); err != nil {
		return err
	} else if err := change.apply(); err != nil {
		return err
	}
	return c.output.Print(change.result, func(w io.Writer) { printLine(w, "%s", change.outcome) })
}

// deletion is the result of deleting things by name.
type deletion struct {
	Deleted []string `json:"deleted"`
}

// deletable is a kind of thing that is deleted by name.
type deletable struct {
	noun  string
	names lister
	// plan describes the deletion of one, or returns why it cannot be deleted. If willAsk
	// is set, the user is going to see the description and confirm it.
	plan func(ctx context.Context, client *admin.Client, name string, willAsk bool) (plannedDeletion, error)
}

// plannedDeletion is the deletion of one topic, group or user.
type plannedDeletion struct {
	// loss is added after the name in the confirmation prompt, as in " with 2 records".
	loss string
	// apply deletes it, unless it has changed since it was described.
	apply func() error
}

func deleteCommand(p cli.Process, summary string, kind deletable) *cobra.Command {
	c := newCommand(p, "delete "+strings.ToUpper(kind.noun)+"...", summary)
	c.completeArguments(kind.names)
	ifExists := c.Flags().Bool("if-exists", false, "pass over a "+kind.noun+" that does not exist")
	confirmation := cli.NewConfirmation(c.Command, p)
	return c.run(func(ctx context.Context, client *admin.Client, args []string) error {
		result, losses := deletion{Deleted: []string{}}, []string{}
		var plans []plannedDeletion
		for _, name := range distinct(args) {
			plan, err := kind.plan(ctx, client, name, !confirmation.Given)
			if admin.KindOf(err) == admin.NotFound && *ifExists {
				continue
			} else if err != nil {
				return err
			}
			result.Deleted, losses = append(result.Deleted, name), append(losses, fmt.Sprintf("%s %q%s", kind.noun, name, plan.loss))
			plans = append(plans, plan)
		}
		if len(losses) == 0 {
			return c.output.Print(result, func(w io.Writer) { printLine(w, "Nothing to delete.") })
		}
		return c.confirmAndApply(ctx, confirmation, change{
			action: "delete " + strings.Join(losses, ", and "), result: result, outcome: "Deleted " + strings.Join(result.Deleted, ", ") + ".",
			apply: func() error {
				for i, plan := range plans {
					if err := plan.apply(); err != nil {
						return afterPartialWork(err, "deleted", result.Deleted[:i])
					}
				}
				return nil
			},
		})
	})
}

// afterPartialWork adds to an error the names that had been processed before it occurred.
func afterPartialWork(err error, verb string, names []string) error {
	if len(names) == 0 {
		return err
	}
	return fmt.Errorf("%s %s, but then: %w", verb, strings.Join(names, ", "), err)
}

func distinct(names []string) (kept []string) {
	seen := make(map[string]bool)
	for _, name := range names {
		if !seen[name] {
			seen[name], kept = true, append(kept, name)
		}
	}
	return kept
}

// assignments parses the values of a flag that takes KEY=VALUE.
func assignments(flag string, given []string) (map[string]string, error) {
	values := make(map[string]string)
	for _, assignment := range given {
		name, value, found := strings.Cut(assignment, "=")
		name = strings.TrimSpace(name)
		if !found || name == "" {
			return nil, fmt.Errorf("--%s takes KEY=VALUE, not %q", flag, assignment)
		}
		if _, repeated := values[name]; repeated {
			return nil, fmt.Errorf("--%s sets %s twice", flag, name)
		}
		values[name] = value
	}
	return values, nil
}

// unescape lets a separator such as a tab be typed as \t.
func unescape(separator string) string {
	if text, err := strconv.Unquote(`"` + separator + `"`); err == nil {
		return text
	}
	return separator
}

func sizeCell(bytes *int64) string {
	if bytes == nil {
		return ""
	}
	return cli.Bytes(*bytes)
}

func writeOffsetChanges(w io.Writer, changes []admin.OffsetChange) {
	table := cli.NewTable(w, "TOPIC", "PARTITION", "FROM", "TO", "CHANGE")
	for _, change := range changes {
		difference := ""
		if change.From != nil {
			difference = fmt.Sprintf("%+d", change.To-*change.From)
		}
		table.Row(change.Topic, change.Partition, change.From, change.To, difference)
	}
	table.Flush()
}

// listNames prints only names, one a line.
func (c command) listNames(names []string) error {
	return c.output.Print(names, func(w io.Writer) {
		for _, name := range names {
			printLine(w, "%s", name)
		}
	})
}
