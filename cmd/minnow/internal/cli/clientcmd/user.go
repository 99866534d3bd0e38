package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/wording"
)

// User returns the commands for the users that a cluster stores.
func User(p cli.Process) *cobra.Command {
	return cli.Group("user users", "list, create and delete SCRAM users, and change their passwords",
		userList(p), userSet(p, true), userSet(p, false), userDelete(p))
}

func userNames(client *admin.Client, ctx context.Context) (names []string, err error) { //nolint:revive // The Client comes first, as in a method expression.
	users, err := client.Users(ctx)
	for _, user := range users {
		names = append(names, user.Name)
	}
	return names, err
}

func userList(p cli.Process) *cobra.Command {
	c := newCommand(p, "list", "list the stored users")
	c.Long = "Lists the users that the cluster stores. Those in a broker's settings are not among them."
	return query(c, func(ctx context.Context, client *admin.Client, _ []string) ([]admin.User, error) {
		return client.Users(ctx)
	}, func(w io.Writer, users []admin.User) {
		table := cli.NewTable(w, "USER", "MECHANISM", "ITERATIONS")
		for _, user := range users {
			for _, credential := range user.Credentials {
				table.Row(user.Name, credential.Mechanism, credential.Iterations)
			}
		}
		table.Flush()
	})
}

// userSet returns the command `user create` or `user password`. The first refuses an existing user
// and the second a missing one, so a mistyped name cannot do the wrong thing.
func userSet(p cli.Process, isNew bool) *cobra.Command {
	c, outcome := newCommand(p, "create USER", "create a user"), "Created user %s."
	if !isNew {
		c, outcome = newCommand(p, "password USER", "change a user's password"), "Changed the password of %s."
		c.completeArguments(userNames)
	}
	c.Long = "Asks for the password at the terminal, or takes the first line of standard input."
	c.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return cli.Usagef("user %s takes only the user's name: the password comes from the terminal or standard input", c.Name())
		}
		return nil
	}
	var wanted admin.NewUser
	c.Flags().StringSliceVar(&wanted.Mechanisms, "scram", nil, "store it only for `MECHANISM`: SCRAM-SHA-256 or SCRAM-SHA-512")
	c.Flags().Int32Var(&wanted.Iterations, "iterations", 0, "hash it `N` times, from 4096 to 16384 (default 4096, or as before)")
	c.completeFlag("scram", oneOf("SCRAM-SHA-256", "SCRAM-SHA-512"))
	return c.run(func(ctx context.Context, client *admin.Client, args []string) error {
		wanted.Name = args[0]
		old, err := client.DescribeUser(ctx, wanted.Name)
		if !isNew && admin.KindOf(err) == admin.NotFound {
			if origin, _ := client.UserOrigin(ctx, wanted.Name); origin != "" {
				err = nil // The password is in a broker's settings.
			}
		}
		switch {
		case isNew && err == nil:
			return fmt.Errorf("user %q exists: change its password with minnow user password %s", wanted.Name, wording.ShellQuote(wanted.Name))
		case err != nil && (!isNew || admin.KindOf(err) != admin.NotFound):
			return err
		}
		for _, credential := range old.Credentials {
			if !c.Flags().Changed("scram") {
				wanted.Mechanisms = append(wanted.Mechanisms, credential.Mechanism)
			}
			if !c.Flags().Changed("iterations") {
				wanted.Iterations = max(wanted.Iterations, credential.Iterations)
			}
		}
		wanted.Password, err = readNewPassword(ctx, p, wanted.Name)
		if err != nil {
			return err
		}
		user, err := client.SetUser(ctx, wanted)
		if err != nil {
			return err
		}
		return c.output.Print(user, func(w io.Writer) { printLine(w, outcome, user.Name) })
	})
}

func readNewPassword(ctx context.Context, p cli.Process, name string) (string, error) {
	password, err := cli.ReadPassword(ctx, p, fmt.Sprintf("New password of %s: ", name))
	if err == nil && password == "" {
		return "", cli.Usagef("the password is empty: type it, or pipe it to standard input")
	}
	if err != nil || !cli.IsTerminal(p.Stdin) {
		return password, err
	}
	again, err := cli.ReadPassword(ctx, p, "Once more: ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ, so nothing was changed")
	}
	return password, err
}

func userDelete(p cli.Process) *cobra.Command {
	return deleteCommand(p, "delete users; their ACLs stay", deletable{
		noun: "user", names: userNames,
		plan: func(ctx context.Context, client *admin.Client, name string, _ bool) (plannedDeletion, error) {
			if err := client.CheckUserDeletable(ctx, name); err != nil {
				return plannedDeletion{}, err
			}
			_, err := client.DescribeUser(ctx, name)
			return plannedDeletion{apply: func() error { return client.DeleteUser(ctx, name) }}, err
		},
	})
}
