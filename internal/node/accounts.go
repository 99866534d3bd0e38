package node

import (
	"context"
	"slices"

	"github.com/minnow/minnow/internal/auth"
	"github.com/minnow/minnow/internal/report"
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

func (n *Node) reportUsers(context.Context) (any, error) {
	users := report.Users{Origins: make(map[string]string), MetadataOffset: n.Image().Offset()}
	for name, origin := range n.Accounts().Origins {
		users.Origins[name] = string(origin)
	}
	return users, nil
}
