package auth

import (
	"fmt"
	"slices"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/sasl"
)

// Origin says which setting has a user's password. It decides whether a SCRAM credential
// stored in the metadata overrides that password.
type Origin string

// The origins.
const (
	// Replaceable is a password that works only while none is stored for its user.
	Replaceable Origin = "replaceable"
	// NodeLogin is the password of the first of minnow.users, if nodes log in to each other.
	// They do so before they have any metadata, so a stored credential cannot override it.
	NodeLogin Origin = "node-login"
	// LoginModule is a password in a JAAS login module, either PLAIN's or the one that nodes
	// log in with. As in Kafka, credentials stored for other mechanisms do not affect it.
	LoginModule Origin = "login-module"
)

// NodeLoginAdvice says why no password can be stored for a user whose origin is NodeLogin.
func NodeLoginAdvice(user string) string {
	return fmt.Sprintf("the nodes log in to each other as %q, the first user of --user: change the password there, and restart every node", user)
}

// Accounts is what a node's settings say about users.
type Accounts struct {
	// Origins has the users that the settings give a password, by name.
	Origins        map[string]Origin
	administrators []string
}

// Accounts returns the users in the settings of all the node's listeners.
func (a *Authenticator) Accounts() Accounts { return a.accounts }

// Accounts returns the users in the settings of the node that the client is connected to.
func (s *Session) Accounts() Accounts { return s.authenticator.accounts }

// ShareAccounts gives each of a node's authenticators the users of all its listeners. Call
// it before any of them is used.
func ShareAccounts(settings *config.Settings, authenticators []*Authenticator) {
	accounts := Accounts{Origins: make(map[string]Origin), administrators: settings.SuperUsers()}
	for _, authenticator := range authenticators {
		for _, enabled := range authenticator.logins {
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
	for _, authenticator := range authenticators {
		authenticator.accounts = accounts
	}
}

// IsAdministrator reports whether a principal is one of super.users or, if there
// are none, the first of minnow.users.
func (a Accounts) IsAdministrator(principal string) bool {
	return slices.Contains(a.administrators, principal)
}

// ReplacedUsers returns the users whose password in the settings is ignored, because one is stored.
func (a Accounts) ReplacedUsers(directory Directory) (names []string) {
	for name, origin := range a.Origins {
		if origin == Replaceable && sasl.ReadSnapshot(directory.ScramCredential, name).HasCredential() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// CheckNodePassword returns an error if nodes would log in with a password that a stored
// credential has replaced. That would make the old password valid again, for clients too.
func (a Accounts) CheckNodePassword(settings *config.Settings, directory Directory) error {
	users, err := readUsers(settings)
	if err != nil || len(users) == 0 {
		return err
	}
	first := users[0]
	if a.Origins[first.name] == NodeLogin && sasl.ReadSnapshot(directory.ScramCredential, first.name).HasOtherPassword(first.password) {
		return fmt.Errorf("the password of %q has been changed, but with a controller listener only the one in --user would count: "+
			"give the current password there, or put another user first", first.name)
	}
	return nil
}

// Principal returns a user's name as it appears in ACLs.
func Principal(user string) string { return userPrefix + user }
