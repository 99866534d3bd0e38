package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/lograte"
)

// lookUpTimeout limits the DNS lookups for the hosts in max.connections.per.ip.overrides.
const lookUpTimeout = 2 * time.Second

// connectionLimits counts the open connections against max.connections and its relatives, as Kafka's
// ConnectionQuotas does (KIP-402).
type connectionLimits struct {
	settings func() *config.Settings
	warnings *lograte.Logger
	// maxOpen is how many connections the process has descriptors and memory for.
	maxOpen int32
	// exempt is the inter-broker listener, to which max.connections does not apply. It is empty if
	// that is the only listener.
	exempt    string
	overrides atomic.Pointer[hostLimits]

	mu             sync.Mutex
	lastConnection uint64
	open           int32
	openByHost     map[string]int32
	openByListener map[string]int32
}

// hostLimits is one value of max.connections.per.ip.overrides. Its host names are resolved when first
// needed.
type hostLimits struct {
	text      string
	byAddress func() map[string]int32
}

func newConnectionLimits(settings func() *config.Settings, all []*listener, maxOpen int32, warnings *lograte.Logger) *connectionLimits {
	c := &connectionLimits{
		settings: settings, warnings: warnings, maxOpen: maxOpen,
		openByHost: make(map[string]int32), openByListener: make(map[string]int32),
	}
	// As in Kafka, clients on another listener cannot crowd out replication.
	for _, l := range all {
		if interBroker := settings().InterBrokerListener(); l.Name != interBroker {
			c.exempt = interBroker
		}
	}
	return c
}

// acquire counts a new connection and returns its id, or returns the limit that it would exceed.
func (c *connectionLimits) acquire(listener, host string) (id uint64, err error) {
	settings := c.settings()
	hostKey, hostLimit := string(config.MaxConnectionsPerIP), config.MaxConnectionsPerIP.Get(settings)
	if limit, found := c.hostLimits(settings)[host]; found {
		hostKey, hostLimit = "its entry in "+string(config.MaxConnectionsPerIPOverrides), limit
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if limit := config.MaxConnections.Get(settings); c.open >= limit && listener != c.exempt {
		return 0, fmt.Errorf("%s is %d", config.MaxConnections, limit)
	}
	if limit := settings.ListenerMaxConnections(listener); c.openByListener[listener] >= limit {
		return 0, fmt.Errorf("%s of the listener %s is %d", config.MaxConnections, listener, limit)
	}
	if c.openByHost[host] >= hostLimit {
		return 0, fmt.Errorf("%s is %d", hostKey, hostLimit)
	}
	if c.open >= c.maxOpen {
		return 0, fmt.Errorf("the limits on open files and on memory have room for %d connections: raise ulimit -n or --memory-limit", c.maxOpen)
	}
	c.open++
	c.openByHost[host]++
	c.openByListener[listener]++
	c.lastConnection++
	return c.lastConnection, nil
}

func (c *connectionLimits) release(listener, host string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open--
	c.openByListener[listener]--
	c.openByHost[host]--
	if c.openByHost[host] == 0 {
		delete(c.openByHost, host)
	}
}

func (c *connectionLimits) hostLimits(settings *config.Settings) map[string]int32 {
	text, cached := config.MaxConnectionsPerIPOverrides.Get(settings), c.overrides.Load()
	if cached == nil || cached.text != text {
		cached = &hostLimits{text: text, byAddress: sync.OnceValue(func() map[string]int32 { return c.resolve(settings.ConnectionsPerHost()) })}
		c.overrides.Store(cached)
	}
	return cached.byAddress()
}

func (c *connectionLimits) resolve(byHost map[string]int32) map[string]int32 {
	ctx, cancel := context.WithTimeout(context.Background(), lookUpTimeout)
	defer cancel()
	byAddress := make(map[string]int32)
	for host, limit := range byHost {
		address, err := netip.ParseAddr(host)
		addresses := []netip.Addr{address}
		if err != nil {
			if addresses, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
				c.warnings.Warn("a host in max.connections.per.ip.overrides has no address", "host", host, "error", err)
			}
		}
		for _, address := range addresses {
			// If two entries resolve to one address, the lower limit applies.
			text := address.Unmap().String()
			if other, found := byAddress[text]; !found || limit < other {
				byAddress[text] = limit
			}
		}
	}
	return byAddress
}
