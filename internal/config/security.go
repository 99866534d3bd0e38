package config

import (
	"fmt"
	"maps"
	"net/netip"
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

func mechanisms() []string {
	return []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI"}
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
		mapped = strings.ToUpper(trim(mapped))
		if !ok || !slices.Contains(protocols(), mapped) {
			return "", keyErrorf(ListenerSecurityProtocolMap, "%s has %s, which is not NAME:PROTOCOL with one of %s",
				ListenerSecurityProtocolMap, quote(pair), strings.Join(protocols(), ", "))
		}
		if strings.EqualFold(trim(listener), name) {
			protocol = mapped
		}
	}
	isMapped := s.isStatic(string(ListenerSecurityProtocolMap))
	switch {
	case protocol == "" && isMapped && !isController:
		return "", keyErrorf(ListenerSecurityProtocolMap, "%s lacks the listener %s: add %[2]s:PLAINTEXT", ListenerSecurityProtocolMap, name)
	case s.HasUsers() && !isMapped && (protocol == "" || protocol == string(Plaintext)):
		return SASLPlaintext, nil
	case s.HasUsers() && !isMapped && protocol == string(SSL) && SSLClientAuth.Get(s.Scoped(Listener{Name: name, Protocol: SSL}, "")) != "required":
		return SASLSSL, nil
	case protocol == "":
		return Plaintext, nil
	}
	return Protocol(protocol), nil
}

// HasUsers reports whether minnow.users or minnow.users.file is set.
func (s *Settings) HasUsers() bool { return Users.Get(s) != "" || UsersFile.Get(s) != "" }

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

// Scoped returns the settings that apply to one listener: listener.name.LISTENER.KEY
// overrides KEY (KIP-103). If mechanism is not empty, listener.name.LISTENER.MECHANISM.KEY
// overrides both.
func (s *Settings) Scoped(listener Listener, mechanism string) *Settings {
	scoped := *s
	scoped.values = maps.Clone(s.values)
	if listener.Protocol == SASLSSL {
		delete(scoped.values, string(SSLClientAuth)) // As in Kafka, only the listener's own key counts here (KIP-684).
	}
	if s.WithholdsPlain(listener) {
		scoped.override(string(SASLEnabledMechanisms), "SCRAM-SHA-256,SCRAM-SHA-512")
	} else if s.HasUsers() && !s.isStatic(string(SASLEnabledMechanisms)) {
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

// WithholdsPlain reports whether PLAIN is left out of the mechanisms that minnow.users
// gives a listener, because it would carry passwords over a network in the clear.
func (s *Settings) WithholdsPlain(listener Listener) bool {
	if !s.HasUsers() || listener.Protocol != SASLPlaintext || isLoopback(listener.Host) {
		return false
	}
	for name := range s.static {
		if name == string(SASLEnabledMechanisms) || strings.EqualFold(name, listenerPrefix+listener.Name+"."+string(SASLEnabledMechanisms)) {
			return false
		}
	}
	return true
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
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

// checkSecurity refuses security settings that look effective but would protect nothing.
func (s *Settings) checkSecurity() error {
	if s.HasUsers() && !slices.ContainsFunc(s.listeners, func(l Listener) bool { return l.Protocol.UsesSASL() }) {
		return keyErrorf(Users, "there are users, but no listener asks for a login: map one to SASL_PLAINTEXT or SASL_SSL in %s", ListenerSecurityProtocolMap)
	}
	if s.isStatic(string(SASLJAASConfig)) {
		return keyErrorf(SASLJAASConfig, "%s needs a listener and a mechanism: set listener.name.LISTENER.MECHANISM.%[1]s", SASLJAASConfig)
	}
	for _, name := range slices.Sorted(maps.Keys(s.static)) {
		if err := s.checkSecurityOverride(name); err != nil {
			return &keyError{name, err}
		}
	}
	// A listener with a misspelt protocol as its name, such as SASL_SLL, would be plaintext.
	unused := s.unusedSecurity()
	for _, l := range s.listeners {
		if len(unused) > 0 && !l.Controller && !s.isMapped(l.Name) {
			return keyErrorf(Listeners, "%s protects nothing, because the listener %s is not named after a protocol: rename it, or give it one in %s",
				unused[0], l.Name, ListenerSecurityProtocolMap)
		}
	}
	return nil
}

func (s *Settings) isMapped(listener string) bool {
	return slices.ContainsFunc(splitList(ListenerSecurityProtocolMap.Get(s)), func(pair string) bool {
		name, _, _ := strings.Cut(pair, ":")
		return strings.EqualFold(trim(name), listener)
	})
}

// splitOverride returns the LISTENER and the MECHANISM, if any, of a name that
// overrides k. Both are in upper case.
func splitOverride(name string, k *key) (listener, mechanism string) {
	between := strings.TrimSuffix(strings.TrimPrefix(name, listenerPrefix), "."+k.name)
	listener, mechanism, _ = strings.Cut(strings.ToUpper(between), ".")
	return listener, mechanism
}

// checkSecurityOverride refuses a security key whose listener or mechanism prefix would
// make it unused.
func (s *Settings) checkSecurityOverride(name string) error {
	k := listenerOverride(name)
	if k != nil && isNodeWideSecurityKey(k) {
		return fmt.Errorf("%s cannot be set for one listener: set %s", quote(name), k.name)
	}
	if !isListenerSecurity(name) {
		return nil
	}
	switch listener, mechanism := splitOverride(name, k); {
	case indexOfListener(append(s.Listeners(), s.QuorumListener()), listener) < 0 && !s.isMapped(listener):
		return fmt.Errorf("%s is for the listener %s, which does not exist", quote(name), listener)
	case mechanism == "":
		return nil
	case !slices.Contains(mechanisms(), mechanism):
		return fmt.Errorf("%s is for the mechanism %s, which is not one of %s", quote(name), quote(mechanism), strings.Join(mechanisms(), ", "))
	case strings.HasPrefix(k.name, "ssl."), k.name == string(SASLEnabledMechanisms), k.name == string(SASLServerMaxReceiveSize):
		return fmt.Errorf("%s cannot be set for one mechanism: set %s%s.%s", quote(name), listenerPrefix, strings.ToLower(listener), k.name)
	}
	return nil
}

func isNodeWideSecurityKey(k *key) bool {
	return slices.Contains([]String{
		Users, UsersFile, AuthorizerClassName, SuperUsers, String(AllowEveryoneIfNoACLFound), EncryptionKeyFile,
		SecurityInterBrokerProtocol, SASLMechanismInterBrokerProtocol, SASLMechanismControllerProtocol,
	}, String(k.name))
}

// isListenerSecurity reports whether name sets a key of TLS or SASL for one listener.
func isListenerSecurity(name string) bool {
	k := listenerOverride(name)
	return k != nil && protocolsFor(k) != nil
}

// protocolsFor returns a function that reports whether a protocol uses a key. It returns
// nil unless the key is about TLS or SASL.
func protocolsFor(k *key) func(Protocol) bool {
	switch {
	case k.name == string(JAASFile):
		return Protocol.UsesSASL
	case !isAuthenticationKey(k):
		return nil
	case strings.HasPrefix(k.name, "ssl."):
		return Protocol.UsesTLS
	default:
		return Protocol.UsesSASL
	}
}

// unusedSecurity returns the TLS and SASL keys that are set, but that no listener uses.
func (s *Settings) unusedSecurity() (unused []string) {
	for _, name := range slices.Sorted(maps.Keys(s.static)) {
		k, listener := brokerTable.byName[name], ""
		if isListenerSecurity(name) {
			k = listenerOverride(name)
			listener, _ = splitOverride(name, k)
		}
		if k == nil || protocolsFor(k) == nil {
			continue
		}
		reads := func(l Listener) bool { return (listener == "" || l.Name == listener) && protocolsFor(k)(l.Protocol) }
		isForHTTPS := s.HTTPSecurity() == s && strings.HasPrefix(name, "ssl.") && name != string(SSLClientAuth)
		if !slices.ContainsFunc(s.listeners, reads) && !reads(s.QuorumListener()) && !isForHTTPS {
			unused = append(unused, name)
		}
	}
	return unused
}

// securityNotes warns of settings that Kafka also accepts, but that protect less than they seem to.
func (s *Settings) securityNotes() (notes []string) {
	if unused := s.unusedSecurity(); len(unused) > 0 {
		notes = append(notes, "these settings protect nothing, because no listener that they are for has their protocol: "+strings.Join(unused, ", "))
	}
	for _, l := range s.listeners {
		if s.WithholdsPlain(l) && !l.Controller {
			notes = append(notes, fmt.Sprintf("the listener %s offers SCRAM but not PLAIN, which would send passwords over the network in the clear: "+
				"for clients that need PLAIN, use TLS or set %s", l.Name, SASLEnabledMechanisms))
		}
		if l.Protocol == SASLSSL && SSLClientAuth.Get(s) != "none" && !SSLClientAuth.IsSet(s.Scoped(l, "")) {
			notes = append(notes, fmt.Sprintf("%s has no effect on a SASL_SSL listener: set %s%s.%[1]s", SSLClientAuth, listenerPrefix, strings.ToLower(l.Name)))
		}
	}
	return notes
}

func isAuthenticationKey(k *key) bool {
	return k != nil && k.help != "" && (strings.HasPrefix(k.name, "ssl.") || strings.HasPrefix(k.name, "sasl.") || k.name == string(ConnectionsMaxReauthMs))
}

// checkDynamicSecurity allows one dynamic change to TLS: setting a store's location to its
// current value, which is how Kafka's users trigger a reload.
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

// splitPrincipals splits at semicolons only, because a certificate's subject contains commas.
func splitPrincipals(text string) (list []string) {
	for principal := range strings.SplitSeq(text, ";") {
		if principal := trim(principal); principal != "" {
			list = append(list, principal)
		}
	}
	return list
}

// HasAuthorizer reports whether ACLs are on.
func (s *Settings) HasAuthorizer() bool { return AuthorizerClassName.Get(s) != "" }

// SuperUsers returns the principals that may do everything.
func (s *Settings) SuperUsers() []string { return splitPrincipals(SuperUsers.Get(s)) }

// DeniesByDefault reports whether a principal has only the rights that it was given.
func (s *Settings) DeniesByDefault() bool {
	return s.HasAuthorizer() && !AllowEveryoneIfNoACLFound.Get(s)
}
