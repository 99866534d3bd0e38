package config

import (
	"cmp"
	"errors"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Listener is an address to listen on, together with the address that is advertised for it.
type Listener struct {
	Name string // in upper case
	Host string // without brackets; empty for every interface
	Port int    // 0 for any free port

	Protocol Protocol

	// AdvertisedHost is empty if a single broker listens on a wildcard address and advertises
	// none. Each client is then given the local address of its own connection.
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
		return keyErrorf(Listeners, "listeners has only controller listeners: add one for clients")
	case first >= 0 && !s.IsBroker():
		return keyErrorf(Listeners, "listeners has %s, but a node that is only a controller serves no clients: list only its controller listener", listeners[first].Name)
	}
	if err := s.advertise(listeners); err != nil {
		return err
	}
	if err := s.applyShorthands(&listeners[max(first, 0)]); err != nil {
		return err
	}
	if s.isStatic(string(Listen)) || s.isStatic(string(Advertise)) {
		s.rewriteListenerKeys(listeners)
	}
	for i := range listeners {
		l := &listeners[i]
		if slices.ContainsFunc(listeners[:i], l.clashes) {
			return keyErrorf(Listeners, "listeners uses port %d twice: give each listener its own", l.Port)
		}
		if l.AdvertisedHost == "" && !isWildcard(l.Host) {
			l.AdvertisedHost = l.Host
		}
		l.AdvertisedPort = cmp.Or(l.AdvertisedPort, l.Port)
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
			return nil, keyErrorf(key, "%s has %s, which is not NAME://HOST:PORT", key, quote(item))
		}
		host, port, err := splitAddress(address)
		if err != nil {
			return nil, keyErrorf(key, "%s has %s, %w", key, quote(item), err)
		}
		name = strings.ToUpper(name)
		if indexOfListener(listeners, name) >= 0 {
			return nil, keyErrorf(key, "%s names the listener %s twice", key, name)
		}
		listeners = append(listeners, Listener{Name: name, Host: host, Port: port})
	}
	return listeners, nil
}

func indexOfListener(listeners []Listener, name string) int {
	return slices.IndexFunc(listeners, func(l Listener) bool { return l.Name == name })
}

// advertise applies advertised.listeners.
func (s *Settings) advertise(listeners []Listener) error {
	advertised, err := s.parseListeners(AdvertisedListeners)
	if err != nil {
		return err
	}
	for _, address := range advertised {
		i := indexOfListener(listeners, address.Name)
		if i < 0 {
			return keyErrorf(AdvertisedListeners, "advertised.listeners names %s, which is not in listeners", address.Name)
		}
		if address.Host != "" && isWildcard(address.Host) {
			return keyErrorf(AdvertisedListeners, "advertised.listeners has %s, which no client can dial: give a host name or a real address", address.Host)
		}
		listeners[i].AdvertisedHost, listeners[i].AdvertisedPort = address.Host, address.Port
	}
	return nil
}

// applyShorthands applies minnow.listen and minnow.advertise, which are the flags --listen
// and --advertise.
func (s *Settings) applyShorthands(l *Listener) error {
	if s.isStatic(string(Listen)) {
		host, port, err := splitAddress(Listen.Get(s))
		if err != nil {
			return keyErrorf(Listen, "cannot listen on %s, %w", quote(Listen.Get(s)), err)
		}
		// If the advertised port was the same as the old port, it follows the new one.
		if l.AdvertisedPort == l.Port {
			l.AdvertisedPort = 0
		}
		l.Host, l.Port = host, port
	}
	if s.isStatic(string(Advertise)) {
		host, port, err := splitAddress(Advertise.Get(s))
		if err != nil {
			return keyErrorf(Advertise, "cannot advertise %s, %w", quote(Advertise.Get(s)), err)
		}
		if host != "" && isWildcard(host) {
			return keyErrorf(Advertise, "cannot advertise %s, which no client can dial: give a host name or a real address", host)
		}
		l.AdvertisedHost, l.AdvertisedPort = host, port
	}
	return nil
}

// rewriteListenerKeys rewrites listeners and advertised.listeners, so that DescribeConfigs shows the
// effect of --listen and --advertise.
func (s *Settings) rewriteListenerKeys(listeners []Listener) {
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

// splitAddress parses HOST:PORT. Its error is a clause that follows the quoted address in a
// message.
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

// HTTPSecurity returns the settings from which HTTPS takes its key and certificate, or nil
// if HTTP is served without TLS.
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

// ListenerMaxConnections returns listener.name.LISTENER.max.connections, which applies in
// addition to the broker's max.connections (KIP-402).
func (s *Settings) ListenerMaxConnections(listener string) int32 {
	name := "listener.name." + strings.ToLower(listener) + "." + string(MaxConnections)
	for _, source := range []map[string]string{s.thisBroker, s.clusterWide, s.static} {
		if text, found := source[name]; found {
			if limit, err := brokerTable.byName[string(MaxConnections)].parse(text); err == nil {
				return int32(limit.integer)
			}
		}
	}
	return math.MaxInt32
}

// ConnectionsPerHost returns max.connections.per.ip.overrides, by address or host name.
func (s *Settings) ConnectionsPerHost() map[string]int32 {
	limits := make(map[string]int32)
	for _, item := range splitList(MaxConnectionsPerIPOverrides.Get(s)) {
		at := strings.LastIndexByte(item, ':')
		// A number that is out of range is parsed as math.MaxInt32.
		limit, _ := strconv.ParseInt(item[at+1:], 10, 32)
		limits[strings.Trim(item[:at], "[] ")] = int32(limit)
	}
	return limits
}

func isListenerLimit(name string) bool {
	k := listenerOverride(name)
	return k != nil && name == strings.ToLower(name) && k.name == string(MaxConnections)
}
