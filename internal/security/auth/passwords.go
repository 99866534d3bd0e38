package auth

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/sasl"
)

// withPasswords sets a login up for PLAIN or SCRAM. The directory may be nil.
func (m *mechanism) withPasswords(chosen *login, directory Directory) error {
	passwords, origins := m.passwords()
	if len(passwords) == 0 && (m.name == sasl.Plain || directory == nil) {
		return fmt.Errorf("there are no users: pass --user, or set %s", m.jaasKey())
	}
	saltKey := rand.Text()
	users := sasl.Users{Passwords: passwords, Replaceable: make(map[string]bool), SaltKey: func() string { return saltKey }}
	if directory != nil {
		users.SaltKey, users.Stored = directory.Secret, directory.ScramCredential
	}
	for name, origin := range origins {
		users.Replaceable[name] = origin == Replaceable
		if origin == NodeLogin {
			users.NodeUser = name
		}
	}
	chosen.origins = origins
	if len(m.users) > 0 {
		chosen.firstUser = m.users[0].name
	}
	if m.name == sasl.Plain {
		chosen.start = sasl.NewPlain(users)
	} else {
		chosen.start = sasl.NewScram(m.name, users)
	}
	return nil
}

// passwords returns the users in the settings. They include the node's own user, because
// Minnow has no storage format step that could store its credential (as KIP-900 does).
func (m *mechanism) passwords() (map[string]string, map[string]Origin) {
	passwords, origins := make(map[string]string), make(map[string]Origin)
	for _, u := range m.users {
		passwords[u.name], origins[u.name] = u.password, Replaceable
	}
	if len(m.users) > 0 && nodesLogIn(m.settings) {
		origins[m.users[0].name] = NodeLogin
	}
	moduleOrigin := Replaceable
	if m.name == sasl.Plain {
		moduleOrigin = LoginModule
	}
	own, hasOwn := m.moduleUser()
	if hasOwn {
		passwords[own.name], origins[own.name] = own.password, moduleOrigin
	}
	for option, password := range m.options {
		if name, ok := strings.CutPrefix(option, "user_"); ok {
			passwords[name], origins[name] = password, moduleOrigin
		}
	}
	if hasOwn && nodesLogIn(m.settings) {
		origins[own.name] = LoginModule
	}
	return passwords, origins
}

// nodesLogIn reports whether the node can have peers, and authenticates them with SASL.
func nodesLogIn(settings *config.Settings) bool {
	_, canGrow := settings.ControllerListener()
	isBetweenBrokers := func(l config.Listener) bool { return l.Name == settings.InterBrokerListener() && l.Protocol.UsesSASL() }
	return (canGrow || settings.HasPeers()) &&
		(settings.QuorumListener().Protocol.UsesSASL() || slices.ContainsFunc(settings.Listeners(), isBetweenBrokers))
}

// plainForNodes enables PLAIN for the node's own user only, on an inter-node listener that
// does not offer PLAIN to clients. Another node uses PLAIN if its settings say so, if its
// own listener is on loopback, or if it runs the first release.
func plainForNodes(settings *config.Settings, listener config.Listener) (login, bool) {
	isBetweenNodes := listener.Controller || listener.Name == settings.InterBrokerListener()
	if !isBetweenNodes || !nodesLogIn(settings) || !settings.WithholdsPlain(listener) {
		return login{}, false
	}
	m, err := readMechanism(settings, listener, sasl.Plain)
	if err != nil {
		return login{}, false
	}
	own, _ := m.nodeUser()
	return login{
		start:    sasl.NewPlain(sasl.Users{Passwords: map[string]string{own.name: own.password}}),
		lifetime: config.ConnectionsMaxReauthMs.Duration(m.settings), isForNodesOnly: true,
	}, true
}
