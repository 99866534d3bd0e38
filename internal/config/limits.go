package config

import (
	"math"
	"strconv"
	"strings"
)

// ListenerMaxConnections returns listener.name.LISTENER.max.connections, which
// holds besides the limit of the whole broker.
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
		// Past the range, this is the largest number.
		limit, _ := strconv.ParseInt(item[at+1:], 10, 32)
		limits[strings.Trim(item[:at], "[] ")] = int32(limit)
	}
	return limits
}

func isListenerLimit(name string) bool {
	k := listenerOverride(name)
	return k != nil && name == strings.ToLower(name) && k.name == string(MaxConnections)
}
