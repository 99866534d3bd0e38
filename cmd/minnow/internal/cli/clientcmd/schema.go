package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/schema"
)

// Schema returns the commands for the schema registry.
func Schema(p cli.Process) *cobra.Command {
	return cli.Group("schema schemas", "list, register, check and compare schemas",
		schemaList(p), schemaShow(p), schemaRegister(p), schemaCheck(p), schemaDiff(p), schemaCompatibility(p), schemaDelete(p), schemaCopy(p))
}

// schemaCommand is a command that works on the broker's schema registry, or on the one that --registry names.
type schemaCommand struct {
	command
	registry *registryFlags
}

func newSchemaCommand(p cli.Process, use, summary string) schemaCommand {
	c := newCommand(p, use, summary)
	if strings.Contains(use, "SUBJECT") {
		c.completeArguments((*admin.Client).SubjectNames)
	}
	count := c.Args
	c.Args = func(inner *cobra.Command, args []string) error {
		if slices.Contains(args, "") {
			return cli.Usagef("an argument of schema %s is empty", inner.Name())
		}
		return count(inner, args)
	}
	return schemaCommand{c, c.otherRegistryFlags()}
}

// printLines prints a text of several lines, and escapes all control characters but the line ends.
func printLines(w io.Writer, text string) {
	for line := range strings.Lines(text) {
		printLine(w, "%s", strings.TrimRight(line, "\r\n"))
	}
}

func schemaList(p cli.Process) *cobra.Command {
	c := newSchemaCommand(p, "list", "list subjects, with their latest versions")
	return c.registry.run(func(ctx context.Context, client *admin.Client, _ []string) error {
		subjects, err := client.Subjects(ctx)
		if err != nil {
			return err
		}
		return c.output.Print(subjects, func(w io.Writer) {
			table := cli.NewTable(w, "SUBJECT", "TYPE", "VERSION", "ID", "TOPIC")
			for _, subject := range subjects {
				if subject.Version == 0 { // The user may not read it.
					table.Row(subject.Name, nil, nil, nil, subject.Topics)
				} else {
					table.Row(subject.Name, subject.Type, subject.Version, subject.ID, subject.Topics)
				}
			}
			table.Flush()
		})
	})
}

func schemaShow(p cli.Process) *cobra.Command {
	c := newSchemaCommand(p, "show [SUBJECT]", "show a subject and its schema")
	c.Aliases = []string{"describe", "get"}
	c.Example = `minnow schema show orders-value
minnow schema show orders-value --version 1 --raw > order.avsc
minnow schema show --id 7`
	var version versionValue
	c.Flags().Var(&version, "version", "show version `N` (default: the latest)")
	idText := c.Flags().String("id", "", "show the schema with this `ID` or GUID, in place of a subject")
	raw := c.Flags().Bool("raw", false, "print only the schema's text, as it is stored")
	var id schema.ID
	c.check(func(args []string) error {
		if (len(args) == 1) == c.anyGiven("id") {
			return errors.New("schema show needs either a SUBJECT or --id")
		}
		if number, notNumber := strconv.ParseUint(*idText, 10, 31); notNumber == nil {
			id.Number = int32(number)
		} else if guid, err := schema.ParseGUID(*idText); err == nil {
			id.GUID = guid
		} else if len(args) == 0 {
			return fmt.Errorf("--id is %q, but must be a number or a GUID", *idText)
		}
		return errors.Join(c.exclusive("id", "version"), c.exclusive("json", "raw"))
	})
	return c.registry.run(func(ctx context.Context, client *admin.Client, args []string) (err error) {
		subject, number := strings.Join(args, ""), int32(version)
		if subject == "" {
			if subject, number, err = client.FindSchema(ctx, id); err != nil {
				return err
			}
		}
		describe := client.DescribeSubject
		if *raw {
			describe = client.SchemaVersion
		}
		detail, err := describe(ctx, subject, number)
		if err != nil {
			return err
		}
		return c.output.Print(detail, func(w io.Writer) {
			switch {
			case !*raw:
				writeSubject(w, detail)
			case cli.IsTerminal(p.Stdout):
				printLines(w, detail.Schema)
			default:
				fmt.Fprintln(w, strings.TrimSuffix(detail.Schema, "\n"))
			}
		})
	})
}

func writeSubject(w io.Writer, detail admin.SubjectDetail) {
	table := cli.NewTable(w)
	table.Row("Subject", detail.Name)
	table.Row("Version", detail.Version)
	table.Row("Versions", detail.Versions)
	table.Row("Id", detail.ID)
	table.Row("GUID", detail.GUID)
	table.Row("Type", detail.Type)
	table.Row("Compatibility", detail.Compatibility)
	table.Row("Topics", detail.Topics)
	for _, reference := range detail.References {
		table.Row("Reference", fmt.Sprintf("%s=%s:%d", reference.Name, reference.Subject, reference.Version))
	}
	table.Flush()
	fmt.Fprintln(w)
	printLines(w, admin.IndentSchema(detail.Schema))
}

// readsDefinition makes the command read the schema file in its second argument before it connects.
// The result is filled in then.
func (c schemaCommand) readsDefinition() *registry.Definition {
	flags, definition := c.definitionFlags(), new(registry.Definition)
	c.check(func(args []string) (err error) {
		*definition, err = flags.read(args[1])
		return err
	})
	return definition
}

func schemaRegister(p cli.Process) *cobra.Command {
	c := newSchemaCommand(p, "register SUBJECT FILE", "add a version to a subject")
	c.Aliases = []string{"create", "add"}
	c.Long = "Registers the schema in a file, or on standard input for -, unless the subject has it already."
	c.Example = `minnow schema register orders-value order.avsc
minnow schema register payments-value payment.proto --reference money.proto=money:1`
	definition := c.readsDefinition()
	normalize := c.Flags().Bool("normalize", false, "store the schema in its normal form")
	return c.registry.run(func(ctx context.Context, client *admin.Client, args []string) error {
		result, err := client.RegisterSchema(ctx, args[0], *definition, *normalize)
		if err != nil {
			return err
		}
		return c.output.Print(result, func(w io.Writer) {
			if result.Created {
				printLine(w, "Registered version %d of %s, with id %d.", result.Version, result.Subject, result.ID)
			} else {
				printLine(w, "Version %d of %s has this schema already, with id %d.", result.Version, result.Subject, result.ID)
			}
		})
	})
}

func schemaCheck(p cli.Process) *cobra.Command {
	c := newSchemaCommand(p, "check SUBJECT FILE", "check whether a schema could be the next version")
	c.Long = "Checks a schema under the subject's compatibility level, and registers nothing. If the schema\nis incompatible or invalid, it prints the reasons and exits with 1."
	c.Example = "minnow schema check orders-value order.avsc"
	definition := c.readsDefinition()
	return c.registry.run(func(ctx context.Context, client *admin.Client, args []string) error {
		verdict, err := client.CheckSchema(ctx, args[0], *definition)
		if err != nil {
			return err
		}
		if _, err := client.SubjectVersions(ctx, args[0], false); admin.KindOf(err) == admin.NotFound {
			c.note("The subject %s has no versions, so any valid schema is compatible.", args[0])
		}
		err = c.output.Print(verdict, func(w io.Writer) {
			for _, reason := range verdict.Reasons {
				printLine(w, "%s", reason)
			}
			if verdict.Compatible {
				printLine(w, "The schema is compatible with %s.", args[0])
			}
		})
		if !verdict.Compatible {
			return fmt.Errorf("the schema is not compatible with subject %q", args[0])
		}
		return err
	})
}

func schemaDiff(p cli.Process) *cobra.Command {
	c := newSchemaCommand(p, "diff SUBJECT [VERSION] [VERSION|FILE]", "compare two versions, or a version and a file")
	c.Aliases = []string{"compare"}
	c.Long = "Compares the latest version with the one before it, unless versions are given. One version, or\none file, is compared with the latest. Layout and comments do not count."
	c.Example = `minnow schema diff orders-value
minnow schema diff orders-value 1 3
minnow schema diff orders-value order.avsc`
	flags := c.definitionFlags()
	var versions [2]versionValue
	var path string
	var definition registry.Definition
	c.check(func(args []string) (err error) {
		for i, arg := range args[1:] {
			if err := versions[i].Set(arg); err != nil && i < len(args)-2 {
				return fmt.Errorf("%q is not a version: %w", arg, err)
			} else if err != nil {
				path = arg
			}
		}
		if path != "" {
			definition, err = flags.read(path)
		} else if len(args) == 3 && versions[0] == 0 {
			versions[0] = registry.Latest
		}
		return err
	})
	return c.registry.run(func(ctx context.Context, client *admin.Client, args []string) (err error) {
		var result admin.Comparison
		if path != "" {
			result, err = client.CompareWithSchema(ctx, args[0], int32(versions[0]), path, definition)
		} else {
			result, err = client.CompareVersions(ctx, args[0], int32(versions[0]), int32(versions[1]))
		}
		if err != nil {
			return err
		}
		return c.output.Print(result, func(w io.Writer) {
			printLines(w, result.Diff)
			if result.Diff == "" {
				printLine(w, "There is no difference between %s and %s.", result.From, result.To)
			}
		})
	})
}
