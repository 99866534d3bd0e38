package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/wording"
)

// compatibilityLevel is the result of `schema compatibility`.
type compatibilityLevel struct {
	// Subject is absent for the registry's default.
	Subject       string `json:"subject,omitempty"`
	Compatibility string `json:"compatibility"`
}

func schemaCompatibility(p cli.Process) *cobra.Command {
	levels := []string{"NONE", "BACKWARD", "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE"}
	c := newSchemaCommand(p, "compatibility [SUBJECT]", "show or set a compatibility level")
	c.Long = "Prints the level in force for a subject. Without a subject it is the registry's default.\nThe levels are " + strings.Join(levels, ", ") + "."
	c.Example = "minnow schema compatibility orders-value --set full"
	level := c.Flags().String("set", "", "set the `LEVEL`")
	c.completeFlag("set", oneOf(levels...))
	c.check(func([]string) error {
		given := *level
		*level = strings.ToUpper(strings.ReplaceAll(given, "-", "_"))
		if c.anyGiven("set") && !slices.Contains(levels, *level) {
			return fmt.Errorf("--set is %q, but must be one of %s", given, strings.Join(levels, ", "))
		}
		return nil
	})
	return c.registry.run(func(ctx context.Context, client *admin.Client, args []string) (err error) {
		result := compatibilityLevel{Subject: strings.Join(args, ""), Compatibility: *level}
		if *level != "" {
			err = client.SetCompatibility(ctx, result.Subject, *level)
		} else {
			result.Compatibility, err = client.Compatibility(ctx, result.Subject)
		}
		if err != nil {
			return err
		}
		// A level may be set before the first version, so a subject without versions only gets a note.
		if isSubject := result.Subject != "" && !strings.HasSuffix(result.Subject, ":"); isSubject {
			if _, err := client.SubjectVersions(ctx, result.Subject, false); admin.KindOf(err) == admin.NotFound {
				c.note("The subject %s has no versions yet.", result.Subject)
			}
		}
		return c.output.Print(result, func(w io.Writer) { printLine(w, "%s", result.Compatibility) })
	})
}

// schemaDeletion is the result of `schema delete`.
type schemaDeletion struct {
	Subject   string  `json:"subject"`
	Versions  []int32 `json:"versions"`
	Permanent bool    `json:"permanent"`
}

func schemaDelete(p cli.Process) *cobra.Command {
	c := newSchemaCommand(p, "delete SUBJECT", "delete a subject, or one of its versions")
	c.Long = "A deleted version is hidden, but records that have its schema can still be decoded. After\n--permanent they cannot."
	c.Example = "minnow schema delete orders-value --version 1"
	var version versionValue
	c.Flags().Var(&version, "version", "delete only version `N`, or latest")
	permanent := c.Flags().Bool("permanent", false, "also remove the schemas and their ids")
	ifExists := c.Flags().Bool("if-exists", false, "pass over a subject or version that does not exist")
	dryRun, confirmation := c.dryRunFlag(), cli.NewConfirmation(c.Command, p)
	// find returns the versions to delete.
	find := func(ctx context.Context, client *admin.Client, subject string) ([]int32, error) {
		isLatest := c.anyGiven("version") && version == 0
		numbers, err := client.SubjectVersions(ctx, subject, *permanent && !isLatest)
		switch {
		case err != nil || !c.anyGiven("version"):
			return numbers, err
		case isLatest && len(numbers) > 0:
			return numbers[len(numbers)-1:], nil
		case slices.Contains(numbers, int32(version)):
			return []int32{int32(version)}, nil
		}
		return nil, &admin.Error{Kind: admin.NotFound, Message: fmt.Sprintf("subject %q has no version %d", subject, version)}
	}
	return c.registry.run(func(ctx context.Context, client *admin.Client, args []string) error {
		subject := args[0]
		numbers, err := find(ctx, client, subject)
		if admin.KindOf(err) == admin.NotFound && *ifExists {
			return c.output.Print(schemaDeletion{subject, []int32{}, *permanent}, func(w io.Writer) { printLine(w, "Nothing to delete.") })
		} else if err != nil {
			return err
		}
		what, only := fmt.Sprintf("subject %q with %s", subject, wording.Count(len(numbers), "version")), int32(0)
		if c.anyGiven("version") {
			what, only = fmt.Sprintf("version %d of subject %q", numbers[0], subject), numbers[0]
		}
		action := "delete " + what
		if *permanent {
			action += " permanently, so that records with those schemas may no longer be decoded"
		}
		return c.confirmAndApply(ctx, confirmation, change{
			action: action, dryRun: *dryRun, result: schemaDeletion{subject, numbers, *permanent}, outcome: "Deleted " + what + ".",
			apply: func() error {
				if now, err := find(ctx, client, subject); err != nil {
					return err
				} else if !slices.Equal(now, numbers) {
					return fmt.Errorf("the versions of subject %q have changed since they were shown, and nothing was deleted", subject)
				}
				return client.DeleteSchemas(ctx, subject, only, *permanent)
			},
		})
	})
}

func schemaCopy(p cli.Process) *cobra.Command {
	c := newSchemaCommand(p, "copy [SUBJECT...]", "copy schemas to another registry, with their ids")
	c.Long = `Copies the subjects, or all of them, with every version and all that those reference. Ids and
version numbers stay the same, so the other registry can decode the same records. Nothing is
replaced there, and a second run copies only what is new.`
	c.Example = `minnow schema copy --to https://registry.example.com/contexts/.site1
minnow schema copy orders-value --registry http://old:8081 --to http://localhost:8092`
	to := c.registryFlags("to", "copy to the schema registry at `URL`")
	c.check(func([]string) error {
		if !to.isGiven() {
			return errors.New("schema copy needs --to")
		}
		return nil
	})
	return c.registry.run(func(ctx context.Context, client *admin.Client, args []string) error {
		target, err := to.open()
		if err != nil {
			return err
		}
		defer target.Close()
		result, err := client.CopySchemas(ctx, target, distinct(args))
		if copied := wording.Count(len(result.Copied), "version"); err != nil && len(result.Copied) > 0 {
			return cli.WithExitCode(exitCodeOf(err), fmt.Errorf("%w (%s copied)", err, copied))
		} else if err != nil {
			return err
		}
		return c.output.Print(result, func(w io.Writer) {
			printLine(w, "Copied %s. The target had %d already.", wording.Count(len(result.Copied), "version"), result.Present)
		})
	})
}
