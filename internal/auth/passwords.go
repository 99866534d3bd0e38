package auth

import (
	"fmt"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/auth/sasl"
	"github.com/minnow/minnow/internal/config"
)

// withPasswords sets a login up for PLAIN or SCRAM.
func (m *mechanism) withPasswords(chosen *login, directory Directory) error {
	passwords, origins := m.passwords()
	if len(passwords) == 0 && (m.name == sasl.Plain || m.listener.Controller) {
		return fmt.Errorf("there are no users: pass --user, or set %s", m.jaasKey())
	}
	users := sasl.Users{Passwords: passwords, Replaceable: make(map[string]bool), SaltKey: directory.Secret, Stored: directory.ScramCredential}
	for name, origin := range origins {
		users.Replaceable[name] = origin == Replaceable
	}
	if chosen.origins = origins; len(m.users) > 0 {
		chosen.firstUser = m.users[0].name
	}
	if origins[chosen.firstUser] == NodeLogin {
		users.NeverStored = chosen.firstUser
	}
	if m.name == sasl.Plain {
		chosen.start = sasl.NewPlain(users)
	} else {
		chosen.start = sasl.NewScram(m.name, users)
	}
	return nil
}

// passwords returns the users that the settings name. The node's own is among
// them, since no format step could have stored it.
func (m *mechanism) passwords() (map[string]string, map[string]Origin) {
	passwords, origins := make(map[string]string), make(map[string]Origin)
	for _, u := range m.users {
		passwords[u.name], origins[u.name] = u.password, Replaceable
	}
	if len(m.users) > 0 && nodesLogIn(m.settings) {
		origins[m.users[0].name] = NodeLogin
	}
	inModule := Replaceable
	if m.name == sasl.Plain {
		inModule = LoginModule
	}
	if name, password := m.options["username"], m.options["password"]; name != "" && password != "" {
		if passwords[name], origins[name] = password, inModule; nodesLogIn(m.settings) {
			origins[name] = LoginModule
		}
	}
	for option, password := range m.options {
		if name, ok := strings.CutPrefix(option, "user_"); ok {
			if passwords[name] = password; origins[name] != LoginModule {
				origins[name] = inModule
			}
		}
	}
	return passwords, origins
}

// nodesLogIn reports whether the node can have peers, and knows them by SASL.
func nodesLogIn(settings *config.Settings) bool {
	_, canGrow := settings.ControllerListener()
	isBetweenBrokers := func(l config.Listener) bool { return l.Name == settings.InterBrokerListener() && l.Protocol.UsesSASL() }
	return (canGrow || settings.HasPeers()) &&
		(settings.QuorumListener().Protocol.UsesSASL() || slices.ContainsFunc(settings.Listeners(), isBetweenBrokers))
}

// plainForNodes returns PLAIN for the node's own user, on a listener between nodes that
// by default does not offer it. Nodes of the first release log in with PLAIN, and so does
// one whose own listener is on loopback.
func plainForNodes(settings *config.Settings, listener config.Listener) (login, bool) {
	isBetweenNodes := listener.Controller || listener.Name == settings.InterBrokerListener()
	if !isBetweenNodes || !nodesLogIn(settings) || !settings.WithholdsPlain(listener) {
		return login{}, false
	}
	m, err := readMechanism(settings, listener, sasl.Plain)
	if err != nil {
		return login{}, false
	}
	own, _ := m.own()
	return login{
		start:    sasl.NewPlain(sasl.Users{Passwords: map[string]string{own.name: own.password}}),
		lifetime: config.ConnectionsMaxReauthMs.Duration(m.settings), isForNodesOnly: true,
	}, true
}
