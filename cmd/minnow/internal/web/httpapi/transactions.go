package httpapi

import "github.com/minnow/minnow/internal/admin"

// transactionList is the transactional ids that the caller may see.
type transactionList struct {
	Transactions []admin.Transaction `json:"transactions"`
	// Incomplete says that a partition of __transaction_state has no leader, so its ids are not listed.
	Incomplete bool `json:"incomplete"`
}

func listTransactions(c *apiCall) (any, error) {
	transactions, err := c.admin.Transactions(c.ctx)
	return transactionList{transactions, err == nil && c.admin.TransactionsMayBeMissing(c.ctx)}, err
}

func describeTransaction(c *apiCall) (any, error) {
	return c.admin.DescribeTransaction(c.ctx, c.name("transaction"))
}

func abortTransaction(c *apiCall, expected admin.ExpectedTransaction) (any, error) {
	return nil, c.admin.AbortTransaction(c.ctx, c.name("transaction"), expected)
}
