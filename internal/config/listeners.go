package config

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Listener is an address to listen on, with the one that its clients are told.
type Listener struct {
	Name string // in upper case
	Host string // without brackets; empty for every interface
	Port int    // 0 for any free port

	Protocol Protocol

	// AdvertisedHost is empty if a lone broker's listener is on a wildcard and has
	// no advertised address: each client is told the address on which it arrived.
	AdvertisedHost string
	// AdvertisedPort is 0 for the port that the listener is bound to.
	AdvertisedPort int

	// Controller marks a listener for the quorum's traffic, not for clients.
	Controller bool
}

func (s *Settings) resolveListeners() error {
	listeners, err := s.parseListeners(Listeners)
	if err != nil {
		return err
	}
	for i := range listeners {
		l := &listeners[i]
		l.Controller = slices.ContainsFunc(ControllerListenerNames.Get(s), func(name string) bool { return strings.EqualFold(name, l.Name) })
		if l.Protocol, err = s.protocolOf(l.Name, l.Controller); err != nil {
			return err
		}
	}
	first := slices.IndexFunc(listeners, func(l Listener) bool { return !l.Controller })
	switch {
	case first < 0 && s.IsBroker():
		return blame(Listeners, "listeners has only controller listeners: add one for clients")
	case first >= 0 && !s.IsBroker():
		return blame(Listeners, "listeners has %s, but a node that is only a controller serves no clients: list only its controller listener", listeners[first].Name)
	}
	if err := s.advertise(listeners); err != nil {
		return err
	}
	if err := s.applyShorthands(&listeners[max(first, 0)]); err != nil {
		return err
	}
	if s.isStatic(string(Listen)) || s.isStatic(string(Advertise)) {
		s.restate(listeners)
	}
	for i := range listeners {
		l := &listeners[i]
		if slices.ContainsFunc(listeners[:i], l.clashes) {
			return blame(Listeners, "listeners uses port %d twice: give each listener its own", l.Port)
		}
		if l.AdvertisedHost == "" && !isWildcard(l.Host) {
			l.AdvertisedHost = l.Host
		}
		if l.AdvertisedPort == 0 {
			l.AdvertisedPort = l.Port
		}
	}
	s.listeners = listeners
	return nil
}

// parseListeners reads a list of NAME://HOST:PORT.
func (s *Settings) parseListeners(key List) ([]Listener, error) {
	var listeners []Listener
	for _, item := range key.Get(s) {
		name, address, ok := strings.Cut(item, "://")
		if !ok || !consistsOf(name, letters+digits+"._-") {
			return nil, blame(key, "%s has %s, which is not NAME://HOST:PORT", key, quote(item))
		}
		host, port, err := splitAddress(address)
		if err != nil {
			return nil, blame(key, "%s has %s, %w", key, quote(item), err)
		}
		name = strings.ToUpper(name)
		if indexOfListener(listeners, name) >= 0 {
			return nil, blame(key, "%s names the listener %s twice", key, name)
		}
		listeners = append(listeners, Listener{Name: name, Host: host, Port: port})
	}
	return listeners, nil
}

func indexOfListener(listeners []Listener, name string) int {
	return slices.IndexFunc(listeners, func(l Listener) bool { return l.Name == name })
}

// advertise gives listeners the addresses in advertised.listeners.
func (s *Settings) advertise(listeners []Listener) error {
	advertised, err := s.parseListeners(AdvertisedListeners)
	if err != nil {
		return err
	}
	for _, address := range advertised {
		i := indexOfListener(listeners, address.Name)
		if i < 0 {
			return blame(AdvertisedListeners, "advertised.listeners names %s, which is not in listeners", address.Name)
		}
		if address.Host != "" && isWildcard(address.Host) {
			return blame(AdvertisedListeners, "advertised.listeners has %s, which no client can dial: give a host name or a real address", address.Host)
		}
		listeners[i].AdvertisedHost, listeners[i].AdvertisedPort = address.Host, address.Port
	}
	return nil
}

// applyShorthands applies minnow.listen and minnow.advertise.
func (s *Settings) applyShorthands(l *Listener) error {
	if s.isStatic(string(Listen)) {
		host, port, err := splitAddress(Listen.Get(s))
		if err != nil {
			return blame(Listen, "cannot listen on %s, %w", quote(Listen.Get(s)), err)
		}
		// An advertised port that only repeated the old one moves with it.
		if l.AdvertisedPort == l.Port {
			l.AdvertisedPort = 0
		}
		l.Host, l.Port = host, port
	}
	if s.isStatic(string(Advertise)) {
		host, port, err := splitAddress(Advertise.Get(s))
		if err != nil {
			return blame(Advertise, "cannot advertise %s, %w", quote(Advertise.Get(s)), err)
		}
		if host != "" && isWildcard(host) {
			return blame(Advertise, "cannot advertise %s, which no client can dial: give a host name or a real address", host)
		}
		l.AdvertisedHost, l.AdvertisedPort = host, port
	}
	return nil
}

// restate writes listeners back under Kafka's keys, so that DescribeConfigs
// shows what the shorthands made of them.
func (s *Settings) restate(listeners []Listener) {
	var bound, advertised []string
	for _, l := range listeners {
		bound = append(bound, l.Name+"://"+net.JoinHostPort(l.Host, strconv.Itoa(l.Port)))
		if l.AdvertisedHost != "" || l.AdvertisedPort != 0 {
			port := cmp.Or(l.AdvertisedPort, l.Port)
			advertised = append(advertised, l.Name+"://"+net.JoinHostPort(l.AdvertisedHost, strconv.Itoa(port)))
		}
	}
	listenSource := s.sources[string(Listen)]
	s.sources[string(Listeners)] = cmp.Or(listenSource, s.sources[string(Listeners)])
	s.sources[string(AdvertisedListeners)] = cmp.Or(s.sources[string(Advertise)], s.sources[string(AdvertisedListeners)], listenSource)
	s.static[string(Listeners)] = strings.Join(bound, ",")
	delete(s.static, string(AdvertisedListeners))
	if len(advertised) > 0 {
		s.static[string(AdvertisedListeners)] = strings.Join(advertised, ",")
	}
}

// clashes reports whether two listeners share a port. As in Kafka, one IPv4 and
// one IPv6 address may.
func (l *Listener) clashes(other Listener) bool {
	if l.Port == 0 || l.Port != other.Port {
		return false
	}
	a, errA := netip.ParseAddr(l.Host)
	b, errB := netip.ParseAddr(other.Host)
	return errA != nil || errB != nil || a.Is4() == b.Is4()
}

func isWildcard(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "" || err == nil && address.IsUnspecified()
}

// splitAddress reads HOST:PORT. Its error goes on from a quotation of the text.
func splitAddress(address string) (string, int, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil || len(host) > 255 || host != "" && !consistsOf(host, letters+digits+"._-:%") {
		return "", 0, errors.New("whose address is not HOST:PORT (an IPv6 host goes in brackets)")
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return "", 0, errors.New("whose port is not a number from 0 to 65535")
	}
	return host, int(port), nil
}

// HTTPAddress returns where HTTP is served, unless it is off.
func (s *Settings) HTTPAddress() (host string, port int, isOn bool) {
	host, port, err := splitAddress(HTTP.Get(s))
	return host, port, err == nil
}

// HTTPSecurity returns the settings that hold the key of HTTPS, or nil if HTTP is
// served without TLS.
func (s *Settings) HTTPSecurity() *Settings {
	secured := slices.IndexFunc(s.listeners, func(l Listener) bool { return l.Protocol.UsesTLS() && l.Controller != s.IsBroker() })
	switch mode := HTTPTLS.Get(s); {
	case mode != HTTPOff && secured >= 0:
		return s.Scoped(s.listeners[secured], "")
	case mode == "on":
		return s
	}
	return nil
}
