package node

import (
	"context"
	"slices"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/security/auth"
)

// Accounts returns what the settings say about users.
func (n *Node) Accounts() auth.Accounts { return n.Gates()[0].Accounts() }

func (n *Node) shareAccounts() {
	gates := n.Gates()
	if l := n.network.controller; l != nil && !slices.Contains(gates, l.gate) {
		gates = append(gates, l.gate)
	}
	auth.ShareAccounts(n.settings.Load(), gates)
}

// checkStoredPasswords compares the users in the settings with the stored ones. Only a
// lone broker can be stopped by it: a cluster stores no password for the nodes' own user,
// and changes that password in the settings.
func (n *Node) checkStoredPasswords() error {
	const maxNamesInLog = 10
	accounts, directory := n.Accounts(), userDirectory{n.Image}
	if names := accounts.ReplacedUsers(directory); len(names) > 0 {
		n.logger.Warn("ignoring the passwords that the settings give these users, because they have stored ones: change those with minnow user password",
			"users", names[:min(len(names), maxNamesInLog)], "count", len(names))
	}
	if n.Settings().HasPeers() || len(n.Image().Brokers()) > 1 {
		return nil
	}
	return accounts.CheckNodePassword(n.Settings(), directory)
}

func (n *Node) reportUsers(context.Context) (any, error) {
	users := report.Users{Origins: make(map[string]string), MetadataOffset: n.Image().Offset()}
	for name, origin := range n.Accounts().Origins {
		users.Origins[name] = string(origin)
	}
	return users, nil
}
