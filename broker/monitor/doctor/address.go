package doctor

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/report"
)

// A client that cannot reach an advertised address fetches metadata and then sends nothing else. So
// does a health check. The difference is that the failing client repeats the same request although
// it was answered without error: Java and librdkafka do so every second, and franz-go every five
// seconds.
const (
	minRepeats = 3
	// fastRetryInterval and slowRetryInterval are the longest mean intervals for those two kinds of
	// client.
	fastRetryInterval = 2500 * time.Millisecond
	slowRetryInterval = 7 * time.Second
	// reconnectInterval is the interval of librdkafka's consumer, which reconnects for each
	// request.
	reconnectInterval = 300 * time.Millisecond
)

// addressRisk is how likely an advertised address is to be unreachable, judging by the connection
// that the client did make.
type addressRisk int

const (
	// noRisk means that a local client was given the address that it had already dialled.
	noRisk addressRisk = iota
	// lowRisk means that the advertised address is the broker's end of the connection. The client
	// may still have come through NAT.
	lowRisk
	highRisk
)

// target is a broker that a client was told to use, and the request that the client keeps
// repeating.
type target struct {
	broker  int32
	request string
	streak  monitor.Streak
}

// unreachableAddresses finds clients that reach a bootstrap address but not the advertised one.
func (c *cluster) unreachableAddresses() (found []report.Finding) {
	for _, bootstrap := range c.brokers {
		for i := range bootstrap.Lookups {
			lookups := &bootstrap.Lookups[i]
			if wanted, isUnreached := c.unreachedTarget(bootstrap, lookups); isUnreached {
				found = append(found, c.unreachableAddress(bootstrap, lookups, wanted))
			}
		}
	}
	return found
}

// unreachedTarget returns the broker that a client has recently been trying to reach, if it has not
// succeeded.
func (c *cluster) unreachedTarget(bootstrap *Evidence, lookups *monitor.Lookups) (target, bool) {
	for _, streak := range []monitor.Streak{lookups.ForCoordinator.Current, lookups.ForCoordinator.Previous} {
		if wanted, isUnreached := c.seeksCoordinator(lookups, streak); isUnreached && bootstrap.age(streak.Last) <= evidenceTTL {
			return wanted, true
		}
	}
	for _, streak := range []monitor.Streak{lookups.ForLeaders.Current, lookups.ForLeaders.Previous} {
		if wanted, isUnreached := c.seeksLeaders(bootstrap, lookups, streak); isUnreached && bootstrap.age(streak.Last) <= evidenceTTL {
			return wanted, true
		}
	}
	return target{}, false
}

// seeksCoordinator reports whether a streak of FindCoordinator requests shows a client that cannot
// reach its coordinator.
func (c *cluster) seeksCoordinator(lookups *monitor.Lookups, streak monitor.Streak) (target, bool) {
	keepsAsking := repeats(streak, evidenceTTL) || isLongEnough(streak) && meanInterval(streak) <= reconnectInterval
	if !keepsAsking || c.mayHaveArrived(lookups.Coordinator, lookups.Client.Host, lookups.Listener) {
		return target{}, false
	}
	kind := "group"
	if lookups.IsTransaction {
		kind = "transactional id"
	}
	return target{lookups.Coordinator, fmt.Sprintf("the coordinator of %s %q", kind, lookups.Key), streak}, true
}

// seeksLeaders reports whether a streak of Metadata requests shows a client that cannot reach its
// leaders. Monitoring tools repeat Metadata requests too, so the less a client looks like a
// producer, the more other evidence is needed.
func (c *cluster) seeksLeaders(bootstrap *Evidence, lookups *monitor.Lookups, streak monitor.Streak) (target, bool) {
	host, listener := lookups.Client.Host, lookups.Listener
	missed := slices.DeleteFunc(slices.Clone(lookups.Leaders), func(id int32) bool { return c.mayHaveArrived(id, host, listener) })
	if len(missed) == 0 || !repeats(streak, slowRetryInterval) {
		return target{}, false
	}
	wanted := target{missed[0], fmt.Sprintf("the leaders of topic %q", lookups.Topic), streak}
	isProducer := lookups.ProducerID != 0 && bootstrap.age(lookups.ProducerID) <= bootstrap.age(streak.First)+evidenceTTL
	retriesFast, isUnusedByAll := lookups.WouldCreate && repeats(streak, fastRetryInterval), !c.mayHaveArrived(wanted.broker, "", listener)
	switch risk := riskOf(lookups, c.advertisedAddress(bootstrap, lookups, bootstrap.id)); {
	case len(missed) < len(lookups.Leaders):
		// The client reached some leaders, and may simply not need the others.
		return wanted, retriesFast && isUnusedByAll && isProducer
	case isProducer:
		return wanted, true
	case retriesFast:
		return wanted, risk == highRisk || risk == lowRisk && isUnusedByAll
	default:
		// A consumer without a group shows no more than this, and a monitoring tool may look the
		// same. A Java client that gets here is an admin client, because a Java consumer retries
		// faster or has a group.
		return wanted, risk == highRisk && isUnusedByAll && !lookups.WouldCreate && lookups.Software != "apache-kafka-java"
	}
}

// isLongEnough reports whether a streak is long enough, in requests and in time, to be judged.
func isLongEnough(streak monitor.Streak) bool {
	return streak.Count >= minRepeats && streak.Last-streak.First >= startupGrace
}

// meanInterval returns the mean interval between the requests of a streak.
func meanInterval(streak monitor.Streak) time.Duration {
	return (streak.Last - streak.First) / time.Duration(streak.Count-1)
}

// repeats reports whether one running client keeps sending the request, as opposed to a short-lived
// program that is started again and again.
func repeats(streak monitor.Streak, maxInterval time.Duration) bool {
	return isLongEnough(streak) && streak.OnLongLived >= minRepeats-1 && 3*streak.OnLongLived >= streak.Count && meanInterval(streak) <= maxInterval
}

// mayHaveArrived reports whether a client on a host has reached a broker's advertised address. An
// empty host stands for any host. It also returns true if that broker sent no evidence.
func (c *cluster) mayHaveArrived(broker int32, host, listener string) bool {
	evidence := c.broker(broker)
	return evidence == nil || slices.ContainsFunc(evidence.Arrivals, func(arrival monitor.Arrival) bool {
		return arrival.Listener == listener && (host == "" || arrival.Host == host)
	})
}

// advertisedAddress returns the HOST:PORT that a client was given for a broker.
func (c *cluster) advertisedAddress(bootstrap *Evidence, lookups *monitor.Lookups, id int32) string {
	if broker := c.image.Broker(id); broker != nil {
		for _, endpoint := range broker.Endpoints {
			if id == bootstrap.id && lookups.AdvertisedHost != "" {
				endpoint.Host = lookups.AdvertisedHost
			}
			if endpoint.Listener == lookups.Listener {
				return net.JoinHostPort(endpoint.Host, strconv.Itoa(int(endpoint.Port)))
			}
		}
	}
	return ""
}

func riskOf(lookups *monitor.Lookups, advertised string) addressRisk {
	advertisedHost, advertisedPort, _ := net.SplitHostPort(advertised)
	_, reachedPort, _ := net.SplitHostPort(lookups.Reached)
	switch {
	case advertisedPort == reachedPort && isLoopback(advertisedHost) && isLoopback(lookups.Client.Host):
		return noRisk
	case advertised == lookups.Reached:
		return lowRisk
	default:
		return highRisk
	}
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

func (c *cluster) unreachableAddress(bootstrap *Evidence, lookups *monitor.Lookups, wanted target) report.Finding {
	advertised := c.advertisedAddress(bootstrap, lookups, wanted.broker)
	remedy := fmt.Sprintf("Make %s reachable from the client, or give broker %d an address that is: --advertise HOST:PORT, "+
		"or the entry for %s in advertised.listeners. Behind a container's port mapping that is the host's name and the published port.",
		advertised, wanted.broker, lookups.Listener)
	if advertisedHost, _, _ := net.SplitHostPort(advertised); isLoopback(advertisedHost) && !isLoopback(lookups.Client.Host) {
		remedy = fmt.Sprintf("On another machine or in another container, %s is the client itself. %s", advertisedHost, remedy)
	}
	return report.Finding{
		Kind: report.UnreachableAddress, Severity: report.SeverityError, Time: c.now.Add(-bootstrap.age(wanted.streak.Last)),
		ClientID: lookups.Client.ID, Host: lookups.Client.Host,
		Title: sentence("%s took metadata and never came to %s", nameOf(lookups.Client), advertised),
		Evidence: fmt.Sprintf("It reached broker %d at %s, and asked %s in %s for %s. It was sent to broker %d at %s, where nothing from its host has arrived.",
			bootstrap.id, lookups.Reached, times(wanted.streak.Count), formatDuration(wanted.streak.Last-wanted.streak.First), wanted.request, wanted.broker, advertised),
		Remedy: remedy,
	}
}
