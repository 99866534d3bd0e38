package node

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

// lookUpTimeout bounds the resolving of the host names among the per-address limits.
const lookUpTimeout = 2 * time.Second

// admission counts the open connections against their limits.
type admission struct {
	settings   func() *config.Settings
	complaints *lograte.Logger
	// maxOpen is the connections' share of the process's descriptors, or of its memory.
	maxOpen int32
	// spared is the listener that max.connections does not close, if there is one.
	spared    string
	overrides atomic.Pointer[hostLimits]

	mu             sync.Mutex
	lastConnection uint64
	open           int32
	openByHost     map[string]int32
	openByListener map[string]int32
}

// hostLimits is one value of max.connections.per.ip.overrides, resolved when first needed.
type hostLimits struct {
	text      string
	byAddress func() map[string]int32
}

func newAdmission(settings func() *config.Settings, all []*listener, maxOpen int32, complaints *lograte.Logger) *admission {
	a := &admission{
		settings: settings, complaints: complaints, maxOpen: maxOpen,
		openByHost: make(map[string]int32), openByListener: make(map[string]int32),
	}
	// As in Kafka, clients on another listener cannot crowd out replication.
	for _, l := range all {
		if between := settings().InterBrokerListener(); l.Name != between {
			a.spared = between
		}
	}
	return a
}

// admit counts a connection, unless it is one too many.
func (a *admission) admit(listener, host string) (id uint64, err error) {
	settings := a.settings()
	hostKey, hostLimit := string(config.MaxConnectionsPerIP), config.MaxConnectionsPerIP.Get(settings)
	if limit, found := a.hostLimits(settings)[host]; found {
		hostKey, hostLimit = "its entry in "+string(config.MaxConnectionsPerIPOverrides), limit
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if limit := config.MaxConnections.Get(settings); a.open >= limit && listener != a.spared {
		return 0, fmt.Errorf("%s is %d", config.MaxConnections, limit)
	}
	if limit := settings.ListenerMaxConnections(listener); a.openByListener[listener] >= limit {
		return 0, fmt.Errorf("%s of the listener %s is %d", config.MaxConnections, listener, limit)
	}
	if a.openByHost[host] >= hostLimit {
		return 0, fmt.Errorf("%s is %d", hostKey, hostLimit)
	}
	if a.open >= a.maxOpen {
		return 0, fmt.Errorf("the limits on open files and on memory have room for %d connections: raise ulimit -n or --memory-limit", a.maxOpen)
	}
	a.open++
	a.openByHost[host]++
	a.openByListener[listener]++
	a.lastConnection++
	return a.lastConnection, nil
}

func (a *admission) dismiss(listener, host string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open--
	a.openByListener[listener]--
	if a.openByHost[host]--; a.openByHost[host] == 0 {
		delete(a.openByHost, host)
	}
}

func (a *admission) hostLimits(settings *config.Settings) map[string]int32 {
	text, known := config.MaxConnectionsPerIPOverrides.Get(settings), a.overrides.Load()
	if known == nil || known.text != text {
		known = &hostLimits{text: text, byAddress: sync.OnceValue(func() map[string]int32 { return a.resolve(settings.ConnectionsPerHost()) })}
		a.overrides.Store(known)
	}
	return known.byAddress()
}

func (a *admission) resolve(byHost map[string]int32) map[string]int32 {
	ctx, cancel := context.WithTimeout(context.Background(), lookUpTimeout)
	defer cancel()
	byAddress := make(map[string]int32)
	for host, limit := range byHost {
		address, err := netip.ParseAddr(host)
		addresses := []netip.Addr{address}
		if err != nil {
			if addresses, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
				a.complaints.Warn("a host in max.connections.per.ip.overrides has no address", "host", host, "error", err)
			}
		}
		for _, address := range addresses {
			// Of two entries for one address, the stricter holds.
			text := address.Unmap().String()
			if other, found := byAddress[text]; !found || limit < other {
				byAddress[text] = limit
			}
		}
	}
	return byAddress
}
