package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
)

// Transaction returns the commands for transactions.
func Transaction(p cli.Process) *cobra.Command {
	return cli.Group("transaction transactions", "list transactions, and abort one that holds consumers back", transactionList(p), transactionAbort(p))
}

func isClosed(transaction admin.Transaction) bool { return transaction.State != admin.Ongoing }

func transactionList(p cli.Process) *cobra.Command {
	c := newCommand(p, "list", "list the latest transaction of each transactional id")
	open := c.Flags().Bool("open", false, "list only open transactions")
	return c.run(func(ctx context.Context, client *admin.Client, _ []string) error {
		transactions, err := client.Transactions(ctx)
		if err != nil {
			return err
		}
		if client.TransactionsMayBeMissing(ctx) {
			c.note("Some transactions may be missing: a partition of __transaction_state has no leader.")
		}
		if *open {
			transactions = slices.DeleteFunc(transactions, isClosed)
		}
		return c.output.Print(transactions, func(w io.Writer) { writeTransactions(w, transactions...) })
	})
}

func writeTransactions(w io.Writer, transactions ...admin.Transaction) {
	table := cli.NewTable(w, "ID", "STATE", "PRODUCER", "EPOCH", "STARTED", "TIMEOUT", "PARTITIONS")
	for _, t := range transactions {
		table.Row(t.TransactionalID, t.State, t.ProducerID, t.ProducerEpoch, t.StartedAt, time.Duration(t.TimeoutMs)*time.Millisecond, partitionsCell(t.Topics))
	}
	table.Flush()
}

func transactionAbort(p cli.Process) *cobra.Command {
	c := newCommand(p, "abort ID", "abort an open transaction, and fence its producer")
	c.completeArguments(func(client *admin.Client, ctx context.Context) (ids []string, err error) {
		transactions, err := client.Transactions(ctx)
		for _, transaction := range slices.DeleteFunc(transactions, isClosed) {
			ids = append(ids, transaction.TransactionalID)
		}
		return ids, err
	})
	confirmation := cli.NewConfirmation(c.Command, p)
	return c.run(func(ctx context.Context, client *admin.Client, args []string) error {
		transaction, err := client.DescribeTransaction(ctx, args[0])
		if err := cmp.Or(err, transaction.CheckOpen()); err != nil {
			return err
		}
		expected := admin.ExpectedTransaction{ProducerID: transaction.ProducerID, ProducerEpoch: transaction.ProducerEpoch, StartedAt: transaction.StartedAt}
		return c.confirmAndApply(ctx, confirmation, change{
			action: fmt.Sprintf("abort the transaction of %q, and make its producer fail", args[0]),
			result: transaction, outcome: "Aborted the transaction of " + args[0] + ".",
			show:  func(w io.Writer) { writeTransactions(w, transaction) },
			apply: func() error { return client.AbortTransaction(ctx, args[0], expected) },
		})
	})
}
