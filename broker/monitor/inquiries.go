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

// Arrive notes that the connection was made to the advertised address.
func (c *Connection) Arrive() {
	c.change(func(s *State) { s.HasArrived = true })
	if state, counts := c.application(); counts {
		arrival := Arrival{state.Client.Host, state.Listener}
		c.recorder.mu.Lock()
		defer c.recorder.mu.Unlock()
		*c.recorder.arrivals.touch(arrival) = arrival
	}
}

type inquiryKey struct {
	client   Client
	listener string
}

// Inquiry is a client's asking where it should go.
type Inquiry struct {
	Client   Client `json:"client"`
	Listener string `json:"listener"`
	Software string `json:"software"`
	// Reached is the local HOST:PORT of its latest connection.
	Reached string `json:"reached"`
	// ToldHost, if set, was given to it in place of this broker's advertised host.
	ToldHost string `json:"toldHost,omitempty"`

	// ForLeaders counts the requests for the leaders of named topics, all of which had one.
	ForLeaders Streaks `json:"forLeaders,omitzero"`
	// Topic is the first that it last named, and Leaders the brokers that it was sent to.
	Topic   string  `json:"topic,omitempty"`
	Leaders []int32 `json:"leaders,omitempty"`
	// WouldCreate says that it lets missing topics be created, as producers do.
	WouldCreate bool `json:"wouldCreate,omitempty"`
	// ProducerID is when it last asked for one.
	ProducerID Moment `json:"producerId,omitempty"`

	// ForCoordinator counts the requests for the coordinator of Key, which is Coordinator.
	ForCoordinator Streaks `json:"forCoordinator,omitzero"`
	Key            string  `json:"key,omitempty"`
	IsTransaction  bool    `json:"isTransaction,omitempty"`
	Coordinator    int32   `json:"coordinator,omitempty"`
}

// Streak is a run of one question, without a long pause.
type Streak struct {
	First Moment `json:"first"`
	Last  Moment `json:"last"`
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

func (s *Streaks) add(now, since Moment, gap time.Duration) {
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

func (c *Connection) inquire(edit func(inquiry *Inquiry, now, admitted Moment)) {
	state, counts := c.application()
	if !counts {
		return
	}
	r := c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	inquiry := r.inquiries.touch(inquiryKey{state.Client, state.Listener})
	inquiry.Client, inquiry.Listener, inquiry.Software, inquiry.Reached = state.Client, state.Listener, state.Software, state.LocalAddress
	edit(inquiry, r.Now(), state.Admitted)
}

// Directions is the answer to a request for the leaders of existing topics.
type Directions struct {
	Topic       string
	Leaders     []int32
	WouldCreate bool
	ToldHost    string
}

// AskedForLeaders notes a Metadata request that named topics, all of which had leaders.
func (c *Connection) AskedForLeaders(given Directions) {
	c.inquire(func(inquiry *Inquiry, now, admitted Moment) {
		inquiry.ForLeaders.add(now, admitted, leadersGap)
		inquiry.Topic, inquiry.WouldCreate, inquiry.ToldHost = Clip(given.Topic), given.WouldCreate, given.ToldHost
		inquiry.Leaders = append([]int32(nil), given.Leaders[:min(len(given.Leaders), maxLeaders)]...)
	})
}

// AskedForCoordinator notes that a client was told the coordinator of a group or a
// transactional id.
func (c *Connection) AskedForCoordinator(key string, isTransaction bool, coordinator int32, toldHost string) {
	var firstAsked Moment
	c.change(func(*State) {
		c.askedForCoordinator = cmp.Or(c.askedForCoordinator, c.recorder.Now())
		firstAsked = c.askedForCoordinator
	})
	c.inquire(func(inquiry *Inquiry, now, _ Moment) {
		inquiry.ForCoordinator.add(now, firstAsked, coordinatorGap)
		inquiry.Key, inquiry.IsTransaction, inquiry.Coordinator, inquiry.ToldHost = Clip(key), isTransaction, coordinator, toldHost
	})
}

// AskedForProducerID notes that a client is a producer.
func (c *Connection) AskedForProducerID() {
	c.inquire(func(inquiry *Inquiry, now, _ Moment) { inquiry.ProducerID = now })
}
