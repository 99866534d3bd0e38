package monitor

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Client is as near as a broker comes to knowing one program on several connections.
type Client struct {
	Host string `json:"host"`
	ID   string `json:"id"`
}

// Role is whose connection one is.
type Role uint8

// The roles. Only an application's connections count as evidence.
const (
	Application Role = iota
	Broker
	// Console is a connection that Minnow's HTTP server makes for one request.
	Console
)

// State is what is known of a connection.
type State struct {
	ID     uint64
	Client Client
	Role   Role
	// Address is the client's HOST:PORT, and LocalAddress the one at which it arrived.
	Address, LocalAddress, Listener string
	Software, SoftwareVersion       string
	// Principal is empty until the client has been admitted.
	Principal string
	Group     string

	Opened, Authenticated, LastRequest Uptime
	LastKey                            int16
	Requests                           int64
	// UsedAdvertisedAddress says that the client came by the advertised address.
	UsedAdvertisedAddress bool

	BytesIn, BytesOut, RecordsIn, RecordsOut int64
}

// Connection is what has been seen on one connection. On a nil one, the methods
// that record something do nothing.
type Connection struct {
	recorder *Recorder
	// role is that of state, for those who do not take the lock.
	role atomic.Uint32

	mu    sync.Mutex
	state State
	// clientID is the latest as it was sent, which the connection holds in any case.
	clientID string
	uses     map[useKey]*TopicUse
	// askedForCoordinator is when it first did.
	askedForCoordinator Uptime
}

// Connect notes a new connection, of which state has the id, host and addresses.
func (r *Recorder) Connect(state State) *Connection {
	state.Opened = r.Now()
	c := &Connection{recorder: r, state: state}
	r.Accepted.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connections[c] = struct{}{}
	return c
}

// Close notes the end of the connection. What it did with topics is remembered.
func (c *Connection) Close() {
	state, uses := c.Read()
	r := c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.connections, c)
	for _, use := range uses {
		if state.Role == Application {
			*r.pastUses.touch(pastUseKey{state.ID, useKey{use.Topic, use.Writes}}) = use
		}
	}
}

// Connections returns the open ones, the newest first.
func (r *Recorder) Connections() []*Connection {
	r.mu.Lock()
	open := slices.Collect(maps.Keys(r.connections))
	r.mu.Unlock()
	// An id never changes, so it may be read without its connection's lock.
	slices.SortFunc(open, func(a, b *Connection) int { return cmp.Compare(b.state.ID, a.state.ID) })
	return open
}

// State returns what is known of the connection.
func (c *Connection) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

// Read returns what is known of the connection, and its uses of topics by name.
func (c *Connection) Read() (State, []TopicUse) {
	c.mu.Lock()
	defer c.mu.Unlock()
	uses := make([]TopicUse, 0, len(c.uses))
	for _, use := range c.uses {
		copied := *use
		copied.Client, copied.Principal = c.state.Client, c.state.Principal
		copied.Opened = c.state.Opened
		uses = append(uses, copied)
	}
	slices.SortFunc(uses, func(a, b TopicUse) int { return cmp.Compare(a.Topic, b.Topic) })
	return c.state, uses
}

func (c *Connection) change(edit func(*State)) {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		edit(&c.state)
	}
}

// Request notes that a request has arrived. isRouted says that clients send it only
// to a broker that they chose from the metadata.
func (c *Connection) Request(now Uptime, key int16, clientID string, isRouted bool) {
	if c == nil {
		return
	}
	c.mu.Lock()
	if clientID != c.clientID {
		c.clientID, c.state.Client.ID = clientID, Truncate(clientID)
	}
	c.state.LastRequest, c.state.LastKey = now, key
	c.state.Requests++
	isNews := isRouted && !c.state.UsedAdvertisedAddress
	c.mu.Unlock()
	if isNews {
		c.UsedAdvertisedAddress()
	}
}

// SetSoftware notes what a client says of itself.
func (c *Connection) SetSoftware(role Role, software, version string) {
	c.change(func(s *State) {
		s.Role, s.Software, s.SoftwareVersion = role, Truncate(software), Truncate(version)
		c.role.Store(uint32(role))
	})
}

// Role returns whose connection it is. A nil one is an application's.
func (c *Connection) Role() Role {
	if c == nil {
		return Application
	}
	return Role(c.role.Load())
}

// Join notes the group of which the client acts as a member.
func (c *Connection) Join(group string) {
	c.change(func(s *State) {
		if s.Group != group {
			s.Group = Truncate(group)
		}
	})
}

// application returns the state of a connection whose doings count as evidence.
func (c *Connection) application() (State, bool) {
	if c == nil {
		return State{}, false
	}
	state := c.State()
	return state, state.Role == Application
}
