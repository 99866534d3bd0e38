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

// A health check also takes metadata and goes no further. What gives away a client
// that cannot get through is that it comes back with the same question, which was
// answered well: Java and librdkafka every second, franz-go every five.
const (
	minRepeats = 3
	// hurriedPace and steadyPace are the longest mean pauses of those two kinds.
	hurriedPace = 2500 * time.Millisecond
	steadyPace  = 7 * time.Second
	// stormPace is that of librdkafka's consumer, which reconnects for each question.
	stormPace = 300 * time.Millisecond
)

// doubt is how little a client's connection says about the address that it was given.
type doubt int

const (
	// noDoubt is for a local client that was given the address which it had dialled.
	noDoubt doubt = iota
	// slightDoubt is for the address at which a client arrived, perhaps through NAT.
	slightDoubt
	realDoubt
)

// direction is a broker that a client was sent to, and the question that it keeps asking.
type direction struct {
	broker   int32
	question string
	streak   monitor.Streak
}

func (c *cluster) unreachableAddresses() (found []report.Finding) {
	for _, asked := range c.brokers {
		for i := range asked.Lookups {
			inquiry := &asked.Lookups[i]
			if sent, isStranded := c.stranded(asked, inquiry); isStranded {
				found = append(found, c.unreachableAddress(asked, inquiry, sent))
			}
		}
	}
	return found
}

// stranded returns where a client is trying to go, if it lately was and has not got there.
func (c *cluster) stranded(asked *Evidence, inquiry *monitor.Lookups) (direction, bool) {
	for _, streak := range []monitor.Streak{inquiry.ForCoordinator.Present, inquiry.ForCoordinator.Earlier} {
		if sent, isStranded := c.seeksCoordinator(inquiry, streak); isStranded && asked.age(streak.Last) <= memory {
			return sent, true
		}
	}
	for _, streak := range []monitor.Streak{inquiry.ForLeaders.Present, inquiry.ForLeaders.Earlier} {
		if sent, isStranded := c.seeksLeaders(asked, inquiry, streak); isStranded && asked.age(streak.Last) <= memory {
			return sent, true
		}
	}
	return direction{}, false
}

func (c *cluster) seeksCoordinator(inquiry *monitor.Lookups, streak monitor.Streak) (direction, bool) {
	insists := repeats(streak, memory) || lasts(streak) && pace(streak) <= stormPace
	if !insists || c.mayHaveArrived(inquiry.Coordinator, inquiry.Client.Host, inquiry.Listener) {
		return direction{}, false
	}
	kind := "group"
	if inquiry.IsTransaction {
		kind = "transactional id"
	}
	return direction{inquiry.Coordinator, fmt.Sprintf("the coordinator of %s %q", kind, inquiry.Key), streak}, true
}

func (c *cluster) seeksLeaders(asked *Evidence, inquiry *monitor.Lookups, streak monitor.Streak) (direction, bool) {
	host, listener := inquiry.Client.Host, inquiry.Listener
	missed := slices.DeleteFunc(slices.Clone(inquiry.Leaders), func(id int32) bool { return c.mayHaveArrived(id, host, listener) })
	if len(missed) == 0 || !repeats(streak, steadyPace) {
		return direction{}, false
	}
	sent := direction{missed[0], fmt.Sprintf("the leaders of topic %q", inquiry.Topic), streak}
	isProducer := inquiry.ProducerID != 0 && asked.age(inquiry.ProducerID) <= asked.age(streak.First)+memory
	isHurried, isShunned := inquiry.WouldCreate && repeats(streak, hurriedPace), !c.mayHaveArrived(sent.broker, "", listener)
	switch doubted := doubtOf(inquiry, c.told(asked, inquiry, asked.id)); {
	case len(missed) < len(inquiry.Leaders):
		// It may have no use for the other leaders.
		return sent, isHurried && isShunned && isProducer
	case isProducer:
		return sent, true
	case isHurried:
		return sent, doubted == realDoubt || doubted == slightDoubt && isShunned
	default:
		// This is as much as a consumer without a group shows, and a monitor may show the
		// same. Java's is the admin client, as its consumer would be hurried or in a group.
		return sent, doubted == realDoubt && isShunned && !inquiry.WouldCreate && inquiry.Software != "apache-kafka-java"
	}
}

func lasts(streak monitor.Streak) bool {
	return streak.Count >= minRepeats && streak.Last-streak.First >= settling
}

func pace(streak monitor.Streak) time.Duration {
	return (streak.Last - streak.First) / time.Duration(streak.Count-1)
}

// repeats reports whether a client keeps asking, as opposed to being run again and again.
func repeats(streak monitor.Streak, longestPace time.Duration) bool {
	return lasts(streak) && streak.Lingering >= minRepeats-1 && 3*streak.Lingering >= streak.Count && pace(streak) <= longestPace
}

// mayHaveArrived reports whether a client on a host, or on any if that is empty, has
// reached a broker by its advertised address, or the broker has not said.
func (c *cluster) mayHaveArrived(broker int32, host, listener string) bool {
	evidence := c.broker(broker)
	return evidence == nil || slices.ContainsFunc(evidence.Arrivals, func(arrival monitor.Arrival) bool {
		return arrival.Listener == listener && (host == "" || arrival.Host == host)
	})
}

// told returns the HOST:PORT that a client was given for a broker.
func (c *cluster) told(asked *Evidence, inquiry *monitor.Lookups, id int32) string {
	if broker := c.image.Broker(id); broker != nil {
		for _, endpoint := range broker.Endpoints {
			if id == asked.id && inquiry.AdvertisedHost != "" {
				endpoint.Host = inquiry.AdvertisedHost
			}
			if endpoint.Listener == inquiry.Listener {
				return net.JoinHostPort(endpoint.Host, strconv.Itoa(int(endpoint.Port)))
			}
		}
	}
	return ""
}

func doubtOf(inquiry *monitor.Lookups, told string) doubt {
	toldHost, toldPort, _ := net.SplitHostPort(told)
	_, reachedPort, _ := net.SplitHostPort(inquiry.Reached)
	switch {
	case toldPort == reachedPort && isLoopback(toldHost) && isLoopback(inquiry.Client.Host):
		return noDoubt
	case told == inquiry.Reached:
		return slightDoubt
	default:
		return realDoubt
	}
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

func (c *cluster) unreachableAddress(asked *Evidence, inquiry *monitor.Lookups, sent direction) report.Finding {
	told := c.told(asked, inquiry, sent.broker)
	remedy := fmt.Sprintf("Make %s reachable from the client, or give broker %d an address that is: --advertise HOST:PORT, "+
		"or the entry for %s in advertised.listeners. Behind a container's port mapping that is the host's name and the published port.",
		told, sent.broker, inquiry.Listener)
	if toldHost, _, _ := net.SplitHostPort(told); isLoopback(toldHost) && !isLoopback(inquiry.Client.Host) {
		remedy = fmt.Sprintf("On another machine or in another container, %s is the client itself. %s", toldHost, remedy)
	}
	return report.Finding{
		Kind: report.UnreachableAddress, Severity: report.SeverityError, Time: c.now.Add(-asked.age(sent.streak.Last)),
		ClientID: inquiry.Client.ID, Host: inquiry.Client.Host,
		Title: sentence("%s took metadata and never came to %s", nameOf(inquiry.Client), told),
		Evidence: fmt.Sprintf("It reached broker %d at %s, and asked %s in %s for %s. It was sent to broker %d at %s, where nothing from its host has arrived.",
			asked.id, inquiry.Reached, times(sent.streak.Count), span(sent.streak.Last-sent.streak.First), sent.question, sent.broker, told),
		Remedy: remedy,
	}
}
