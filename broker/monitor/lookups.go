package monitor

import (
	"cmp"
	"slices"
	"time"
)

const (
	// leadersGap and coordinatorGap are the longest pauses that do not end a streak. Clients back
	// off for longer when they cannot reach a coordinator than when they cannot reach a leader.
	leadersGap     = 15 * time.Second
	coordinatorGap = 2 * time.Minute
	// longLivedAge is the age from which a connection counts as long-lived. A health check closes
	// its connection sooner.
	longLivedAge = 500 * time.Millisecond
	// maxLeaders limits how many leaders are remembered from one Metadata response.
	maxLeaders = 8
)

// Arrival says that some client on a host has connected to this broker's advertised address for a
// listener.
type Arrival struct {
	Host     string `json:"host"`
	Listener string `json:"listener"`
}

// UsedAdvertisedAddress records that the connection was made to the advertised address.
func (c *Connection) UsedAdvertisedAddress() {
	c.change(func(s *State) { s.UsedAdvertisedAddress = true })
	c.record(func(r *Recorder, state State) {
		arrival := Arrival{state.Client.Host, state.Listener}
		*r.arrivals.touch(arrival) = arrival
	})
}

type lookupKey struct {
	client   Client
	listener string
}

// Lookups is one client's Metadata and FindCoordinator requests on one listener. A client that
// cannot reach the address in the response keeps repeating them, which is how the doctor finds a
// wrong advertised.listeners.
type Lookups struct {
	Client   Client `json:"client"`
	Listener string `json:"listener"`
	Software string `json:"software"`
	// Reached is the broker's end of the client's latest connection, as HOST:PORT.
	Reached string `json:"reached"`
	// AdvertisedHost, if set, was sent to the client in place of this broker's configured host.
	AdvertisedHost string `json:"toldHost,omitempty"`

	// ForLeaders counts the Metadata requests for named topics in which every partition had a
	// leader.
	ForLeaders Streaks `json:"forLeaders,omitzero"`
	// Topic is the first topic of the latest such request, and Leaders are the brokers in its
	// response.
	Topic   string  `json:"topic,omitempty"`
	Leaders []int32 `json:"leaders,omitempty"`
	// WouldCreate says that the request allowed automatic topic creation, as a producer's does.
	WouldCreate bool `json:"wouldCreate,omitempty"`
	// ProducerID is the time of the client's latest InitProducerId request.
	ProducerID Uptime `json:"producerId,omitempty"`

	// ForCoordinator counts the FindCoordinator requests. The latest was for Key, and was answered
	// with Coordinator.
	ForCoordinator Streaks `json:"forCoordinator,omitzero"`
	Key            string  `json:"key,omitempty"`
	IsTransaction  bool    `json:"isTransaction,omitempty"`
	Coordinator    int32   `json:"coordinator,omitempty"`
}

// Streak is a series of requests of one kind, without a long pause.
type Streak struct {
	First Uptime `json:"first"`
	Last  Uptime `json:"last"`
	Count int64  `json:"count"`
	// OnLongLived counts the requests that came on a long-lived connection. For FindCoordinator, a
	// connection's age is measured from its first such request.
	OnLongLived int64 `json:"lingering"`
}

// Streaks keeps the previous streak as well as the current one. Otherwise a single Metadata request
// with the same client id, as from a diagnostic tool, would erase the evidence of a failing client.
type Streaks struct {
	Current  Streak `json:"present"`
	Previous Streak `json:"earlier,omitzero"`
}

// add counts a request. A pause longer than gap starts a new streak. since is when the connection
// became usable, which decides whether it counts as long-lived.
func (s *Streaks) add(now, since Uptime, gap time.Duration) {
	if s.Current.Count == 0 || now-s.Current.Last > gap {
		if s.Current.Last-s.Current.First >= longLivedAge {
			s.Previous = s.Current
		}
		s.Current = Streak{First: now}
	}
	s.Current.Last = now
	s.Current.Count++
	if now-since >= longLivedAge {
		s.Current.OnLongLived++
	}
}

func (c *Connection) updateLookups(edit func(lookups *Lookups, now, authenticated Uptime)) {
	c.record(func(r *Recorder, state State) {
		lookups := r.lookups.touch(lookupKey{state.Client, state.Listener})
		lookups.Client, lookups.Listener, lookups.Software, lookups.Reached = state.Client, state.Listener, state.Software, state.LocalAddress
		edit(lookups, r.Now(), state.Authenticated)
	})
}

// LeaderLookup summarizes a Metadata request for existing topics, and its response.
type LeaderLookup struct {
	Topic          string
	Leaders        []int32
	WouldCreate    bool
	AdvertisedHost string
}

// AskedForLeaders records a Metadata request for named topics in which every partition had a
// leader.
func (c *Connection) AskedForLeaders(given LeaderLookup) {
	c.updateLookups(func(lookups *Lookups, now, authenticated Uptime) {
		lookups.ForLeaders.add(now, authenticated, leadersGap)
		lookups.Topic, lookups.WouldCreate, lookups.AdvertisedHost = Truncate(given.Topic), given.WouldCreate, given.AdvertisedHost
		lookups.Leaders = slices.Clone(given.Leaders[:min(len(given.Leaders), maxLeaders)])
	})
}

// AskedForCoordinator records a successful FindCoordinator request for a group or a transactional
// id.
func (c *Connection) AskedForCoordinator(key string, isTransaction bool, coordinator int32, toldHost string) {
	var firstAsked Uptime
	c.change(func(*State) {
		c.askedForCoordinator = cmp.Or(c.askedForCoordinator, c.recorder.Now())
		firstAsked = c.askedForCoordinator
	})
	c.updateLookups(func(lookups *Lookups, now, _ Uptime) {
		lookups.ForCoordinator.add(now, firstAsked, coordinatorGap)
		lookups.Key, lookups.IsTransaction, lookups.Coordinator, lookups.AdvertisedHost = Truncate(key), isTransaction, coordinator, toldHost
	})
}

// AskedForProducerID records an InitProducerId request, which shows that the client is a producer.
func (c *Connection) AskedForProducerID() {
	c.updateLookups(func(lookups *Lookups, now, _ Uptime) { lookups.ProducerID = now })
}
