package auth

import (
	"slices"

	"github.com/minnow/minnow/internal/config"
)

// Origin says where the settings give a user's password, which decides whether a
// stored password can take its place.
type Origin string

// The origins.
const (
	// Replaceable is a password that works only while none is stored for its user.
	Replaceable Origin = "replaceable"
	// NodeLogin is that of the first of minnow.users, where nodes log in to each other
	// with it. They do so before they have any metadata, so nothing stored applies.
	NodeLogin Origin = "node-login"
	// LoginModule is one in a login module that is for PLAIN, or for nodes. As in Kafka,
	// it is independent of what is stored for other mechanisms.
	LoginModule Origin = "login-module"
)

// Accounts is what a node's settings say about users.
type Accounts struct {
	// Origins has the users that the settings give a password, by name.
	Origins        map[string]Origin
	administrators []string
}

// Accounts returns those of all the gates of the node.
func (g *Gate) Accounts() Accounts { return g.accounts }

// Accounts returns those of the node that the client is connected to.
func (s *Session) Accounts() Accounts { return s.gate.accounts }

// ShareAccounts tells each gate of a node about the users of all of them. It must be
// called before any of them is used.
func ShareAccounts(settings *config.Settings, gates []*Gate) {
	accounts := Accounts{Origins: make(map[string]Origin), administrators: settings.SuperUsers()}
	for _, gate := range gates {
		for _, enabled := range gate.logins {
			for name, origin := range enabled.origins {
				if known := accounts.Origins[name]; known == "" || known == Replaceable || origin == NodeLogin {
					accounts.Origins[name] = origin
				}
			}
			if len(accounts.administrators) == 0 && enabled.firstUser != "" {
				accounts.administrators = []string{Principal(enabled.firstUser)}
			}
		}
	}
	for _, gate := range gates {
		gate.accounts = accounts
	}
}

// IsAdministrator reports whether a principal is one of super.users or, if there
// are none, the first of minnow.users.
func (a Accounts) IsAdministrator(principal string) bool {
	return slices.Contains(a.administrators, principal)
}

// Principal returns the name that ACLs have for a user.
func Principal(user string) string { return userPrefix + user }
