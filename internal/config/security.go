package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Protocol is how a listener is secured, by Kafka's name for it.
type Protocol string

// The protocols.
const (
	Plaintext     Protocol = "PLAINTEXT"
	SSL           Protocol = "SSL"
	SASLPlaintext Protocol = "SASL_PLAINTEXT"
	SASLSSL       Protocol = "SASL_SSL"
)

func protocols() []string {
	return []string{string(Plaintext), string(SSL), string(SASLPlaintext), string(SASLSSL)}
}

// UsesTLS reports whether connections are encrypted.
func (p Protocol) UsesTLS() bool { return p == SSL || p == SASLSSL }

// UsesSASL reports whether clients log in.
func (p Protocol) UsesSASL() bool { return p == SASLPlaintext || p == SASLSSL }

// protocolOf returns the protocol of a listener, which need not be this node's.
func (s *Settings) protocolOf(name string, isController bool) (Protocol, error) {
	protocol := ""
	for _, pair := range splitList(ListenerSecurityProtocolMap.Get(s)) {
		listener, mapped, ok := strings.Cut(pair, ":")
		if mapped = strings.ToUpper(trim(mapped)); !ok || !slices.Contains(protocols(), mapped) {
			return "", blame(ListenerSecurityProtocolMap, "%s has %s, which is not NAME:PROTOCOL with one of %s",
				ListenerSecurityProtocolMap, quote(pair), strings.Join(protocols(), ", "))
		}
		if strings.EqualFold(trim(listener), name) {
			protocol = mapped
		}
	}
	isMapped := s.isStatic(string(ListenerSecurityProtocolMap))
	switch {
	case protocol == "" && isMapped && !isController:
		return "", blame(ListenerSecurityProtocolMap, "%s lacks the listener %s: add %[2]s:PLAINTEXT", ListenerSecurityProtocolMap, name)
	case s.hasUsers() && !isMapped && (protocol == "" || protocol == string(Plaintext)):
		return SASLPlaintext, nil
	case protocol == "":
		return Plaintext, nil
	}
	return Protocol(protocol), nil
}

func (s *Settings) hasUsers() bool { return Users.Get(s) != "" || UsersFile.Get(s) != "" }

// QuorumListener returns the name and protocol of the listener on which this node
// reaches the controllers, whether or not it has one itself.
func (s *Settings) QuorumListener() Listener {
	if own, ok := s.ControllerListener(); ok {
		return own
	}
	name := strings.ToUpper(ControllerListenerNames.Get(s)[0])
	protocol, _ := s.protocolOf(name, true) // The map was checked with the listeners.
	return Listener{Name: name, Protocol: protocol, Controller: true}
}

// Scoped returns the settings as a listener sees them, with its own
// listener.name.LISTENER.KEY in place of KEY. Unless mechanism is empty,
// listener.name.LISTENER.MECHANISM.KEY beats both.
func (s *Settings) Scoped(listener Listener, mechanism string) *Settings {
	scoped := *s
	scoped.values = maps.Clone(s.values)
	if listener.Protocol == SASLSSL {
		delete(scoped.values, string(SSLClientAuth)) // As in Kafka, where it once had no effect there.
	}
	if s.hasUsers() && !s.isStatic(string(SASLEnabledMechanisms)) {
		scoped.override(string(SASLEnabledMechanisms), "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512")
	}
	prefixes := []string{listenerPrefix + strings.ToLower(listener.Name) + "."}
	if mechanism != "" {
		prefixes = append(prefixes, prefixes[0]+strings.ToLower(mechanism)+".")
	}
	for _, prefix := range prefixes {
		for name, text := range s.static {
			if key, ok := strings.CutPrefix(strings.ToLower(name), prefix); ok {
				scoped.override(key, text)
			}
		}
	}
	return &scoped
}

const listenerPrefix = "listener.name."

func (s *Settings) override(name, text string) {
	if k := brokerTable.byName[name]; k != nil {
		if v, err := k.parse(text); err == nil {
			s.values[name] = &v
		}
	}
}

// IsSet reports whether a key has a value other than by default.
func (k String) IsSet(s *Settings) bool { return s.values[string(k)] != nil }

// checkSecurity refuses settings that would seem to protect what they do not.
func (s *Settings) checkSecurity() error {
	inUse := append(s.Listeners(), s.QuorumListener())
	if s.hasUsers() && !slices.ContainsFunc(s.listeners, func(l Listener) bool { return l.Protocol.UsesSASL() }) {
		return blame(Users, "there are users, but no listener asks for a login: map one to SASL_PLAINTEXT or SASL_SSL in %s", ListenerSecurityProtocolMap)
	}
	if s.isStatic(string(SASLJAASConfig)) {
		return blame(SASLJAASConfig, "%s needs a listener and a mechanism: set listener.name.LISTENER.MECHANISM.%[1]s", SASLJAASConfig)
	}
	for _, name := range slices.Sorted(maps.Keys(s.static)) {
		rest, isOverride := strings.CutPrefix(name, listenerPrefix)
		listener, _, _ := strings.Cut(rest, ".")
		isKnown := indexOfListener(inUse, strings.ToUpper(listener)) >= 0 ||
			strings.Contains(","+strings.ToUpper(strings.ReplaceAll(ListenerSecurityProtocolMap.Get(s), " ", "")), ","+strings.ToUpper(listener)+":")
		if isOverride && isAuthenticationKey(listenerOverride(name)) && !isKnown {
			return blame(name, "%s is for the listener %s, which does not exist", quote(name), strings.ToUpper(listener))
		}
	}
	return nil
}

// unusedSecurity returns a note if keys are set for a protocol that no listener has.
func (s *Settings) unusedSecurity() []string {
	inUse := append(s.Listeners(), s.QuorumListener())
	var unused []string
	for _, name := range slices.Sorted(maps.Keys(s.static)) {
		uses := map[string]func(Protocol) bool{"ssl": Protocol.UsesTLS, "sasl": Protocol.UsesSASL}[strings.Split(name, ".")[0]]
		if uses != nil && !slices.ContainsFunc(inUse, func(l Listener) bool { return uses(l.Protocol) }) {
			unused = append(unused, name)
		}
	}
	if len(unused) == 0 {
		return nil
	}
	return []string{"these settings protect nothing, because no listener has their protocol: " + strings.Join(unused, ", ")}
}

func isAuthenticationKey(k *key) bool {
	return k != nil && k.help != "" && (strings.HasPrefix(k.name, "ssl.") || strings.HasPrefix(k.name, "sasl.") || k.name == string(ConnectionsMaxReauthMs))
}

// checkDynamicSecurity allows only what Kafka's users do to have a store read
// again: setting its location to what it is.
func (s *Settings) checkDynamicSecurity(name, text string, k *key) error {
	if k.name != string(SSLKeystoreLocation) && k.name != string(SSLTruststoreLocation) {
		return fmt.Errorf("%s cannot be changed while the broker runs", quote(name))
	}
	for _, l := range s.listeners {
		if strings.EqualFold(name, listenerPrefix+l.Name+"."+k.name) && String(k.name).Get(s.Scoped(l, "")) == text {
			return nil
		}
	}
	return fmt.Errorf("%s cannot be changed while the broker runs: replace the file, which the broker then reads again", quote(name))
}
