package monitor

import (
	"cmp"
	"time"
)

const (
	// These are the longest pauses within a streak. Clients back off further from a
	// coordinator than from a leader.
	leadersGap     = 15 * time.Second
	coordinatorGap = 2 * time.Minute
	// lingering is the age past which a connection is more than a quick look.
	lingering = 500 * time.Millisecond
	// maxLeaders is how many of the brokers that a client was sent to are remembered.
	maxLeaders = 8
)

// Arrival says that a client on a host has reached this broker by the address that
// a listener advertises.
type Arrival struct {
	Host     string `json:"host"`
	Listener string `json:"listener"`
}

// UsedAdvertisedAddress notes that the connection was made to the advertised address.
func (c *Connection) UsedAdvertisedAddress() {
	c.change(func(s *State) { s.UsedAdvertisedAddress = true })
	if state, counts := c.application(); counts {
		arrival := Arrival{state.Client.Host, state.Listener}
		c.recorder.mu.Lock()
		defer c.recorder.mu.Unlock()
		*c.recorder.arrivals.touch(arrival) = arrival
	}
}

type lookupKey struct {
	client   Client
	listener string
}

// Lookups is a client's asking where it should go.
type Lookups struct {
	Client   Client `json:"client"`
	Listener string `json:"listener"`
	Software string `json:"software"`
	// Reached is the local HOST:PORT of its latest connection.
	Reached string `json:"reached"`
	// AdvertisedHost, if set, was given to it in place of this broker's advertised host.
	AdvertisedHost string `json:"toldHost,omitempty"`

	// ForLeaders counts the requests for the leaders of named topics, all of which had one.
	ForLeaders Streaks `json:"forLeaders,omitzero"`
	// Topic is the first that it last named, and Leaders the brokers that it was sent to.
	Topic   string  `json:"topic,omitempty"`
	Leaders []int32 `json:"leaders,omitempty"`
	// WouldCreate says that it lets missing topics be created, as producers do.
	WouldCreate bool `json:"wouldCreate,omitempty"`
	// ProducerID is when it last asked for one.
	ProducerID Uptime `json:"producerId,omitempty"`

	// ForCoordinator counts the requests for the coordinator of Key, which is Coordinator.
	ForCoordinator Streaks `json:"forCoordinator,omitzero"`
	Key            string  `json:"key,omitempty"`
	IsTransaction  bool    `json:"isTransaction,omitempty"`
	Coordinator    int32   `json:"coordinator,omitempty"`
}

// Streak is a run of one question, without a long pause.
type Streak struct {
	First Uptime `json:"first"`
	Last  Uptime `json:"last"`
	Count int64  `json:"count"`
	// Lingering counts those that came on a connection which was admitted a while before
	// or, for a coordinator, which had asked a while before.
	Lingering int64 `json:"lingering"`
}

// Streaks keeps a streak that has ended beside the present one, so that a look at the
// metadata does not wipe out what a stranded client of the same name has shown.
type Streaks struct {
	Present Streak `json:"present"`
	Earlier Streak `json:"earlier,omitzero"`
}

func (s *Streaks) add(now, since Uptime, gap time.Duration) {
	if s.Present.Count == 0 || now-s.Present.Last > gap {
		if s.Present.Last-s.Present.First >= lingering {
			s.Earlier = s.Present
		}
		s.Present = Streak{First: now}
	}
	s.Present.Last = now
	if s.Present.Count++; now-since >= lingering {
		s.Present.Lingering++
	}
}

func (c *Connection) updateLookups(edit func(lookups *Lookups, now, admitted Uptime)) {
	state, counts := c.application()
	if !counts {
		return
	}
	r := c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	lookups := r.lookups.touch(lookupKey{state.Client, state.Listener})
	lookups.Client, lookups.Listener, lookups.Software, lookups.Reached = state.Client, state.Listener, state.Software, state.LocalAddress
	edit(lookups, r.Now(), state.Authenticated)
}

// LeaderLookup is the answer to a request for the leaders of existing topics.
type LeaderLookup struct {
	Topic          string
	Leaders        []int32
	WouldCreate    bool
	AdvertisedHost string
}

// AskedForLeaders notes a Metadata request that named topics, all of which had leaders.
func (c *Connection) AskedForLeaders(given LeaderLookup) {
	c.updateLookups(func(lookups *Lookups, now, admitted Uptime) {
		lookups.ForLeaders.add(now, admitted, leadersGap)
		lookups.Topic, lookups.WouldCreate, lookups.AdvertisedHost = Truncate(given.Topic), given.WouldCreate, given.AdvertisedHost
		lookups.Leaders = append([]int32(nil), given.Leaders[:min(len(given.Leaders), maxLeaders)]...)
	})
}

// AskedForCoordinator notes that a client was told the coordinator of a group or a
// transactional id.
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

// AskedForProducerID notes that a client is a producer.
func (c *Connection) AskedForProducerID() {
	c.updateLookups(func(lookups *Lookups, now, _ Uptime) { lookups.ProducerID = now })
}
