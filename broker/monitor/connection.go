package monitor

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Client identifies one program across its connections, as closely as a broker is able to.
type Client struct {
	Host string `json:"host"`
	ID   string `json:"id"`
}

// Role says what kind of client is on a connection.
type Role uint8

// The roles. The doctor looks only at the connections of applications.
const (
	Application Role = iota
	Broker
	// Console is a connection that Minnow's HTTP server makes for one request.
	Console
)

// State is a snapshot of one connection.
type State struct {
	ID     uint64
	Client Client
	Role   Role
	// Address is the client's HOST:PORT, and LocalAddress is the broker's end of the connection.
	Address, LocalAddress, Listener string
	Software, SoftwareVersion       string
	// Principal is empty until the client has authenticated.
	Principal string
	Group     string
	// IsForHTTPUser says that a broker opened the connection for a user of the HTTP API. Unlike Role,
	// it does not rest on a name that any client could give.
	IsForHTTPUser bool

	Opened, Authenticated, LastRequest Uptime
	LastKey                            int16
	Requests                           int64
	// UsedAdvertisedAddress says that the client must have taken this broker's address from the
	// metadata.
	UsedAdvertisedAddress bool

	BytesIn, BytesOut, RecordsIn, RecordsOut int64
}

// Connection records the activity on one client connection. The methods that record something may
// be called on a nil Connection, and then do nothing.
type Connection struct {
	recorder *Recorder
	// role is a copy of state.Role that can be read without the lock.
	role atomic.Uint32

	mu    sync.Mutex
	state State
	// clientID is the latest client id before truncation, kept to detect a change cheaply.
	clientID string
	uses     map[useKey]*TopicUse
	// askedForCoordinator is the time of the first FindCoordinator request.
	askedForCoordinator Uptime
}

// Connect registers a new connection. The caller fills in its id, host and addresses in state.
func (r *Recorder) Connect(state State) *Connection {
	state.Opened = r.Now()
	c := &Connection{recorder: r, state: state}
	r.Accepted.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connections[c] = struct{}{}
	return c
}

// Close unregisters the connection. Its topic uses are kept in the Recorder.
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

// Connections returns the open connections, the newest first.
func (r *Recorder) Connections() []*Connection {
	r.mu.Lock()
	open := slices.Collect(maps.Keys(r.connections))
	r.mu.Unlock()
	// An id never changes, so it may be read without its connection's lock.
	slices.SortFunc(open, func(a, b *Connection) int { return cmp.Compare(b.state.ID, a.state.ID) })
	return open
}

// State returns a snapshot of the connection.
func (c *Connection) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

// Read returns a snapshot of the connection, and its topic uses sorted by topic.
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

// change edits the connection's state under its lock.
func (c *Connection) change(edit func(*State)) {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		edit(&c.state)
	}
}

// Request records the arrival of a request. isRouted says that clients send this API only to a
// broker whose address they took from the metadata.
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
	isFirstRouted := isRouted && !c.state.UsedAdvertisedAddress
	c.mu.Unlock()
	if isFirstRouted {
		c.UsedAdvertisedAddress()
	}
}

// SetSoftware records the client's role, and its library's name and version (KIP-511).
func (c *Connection) SetSoftware(role Role, software, version string) {
	c.change(func(s *State) {
		s.Role, s.Software, s.SoftwareVersion = role, Truncate(software), Truncate(version)
		c.role.Store(uint32(role))
	})
}

// Role returns the kind of client. It is Application for a nil Connection.
func (c *Connection) Role() Role {
	if c == nil {
		return Application
	}
	return Role(c.role.Load())
}

// Join records the group that the client is a member of.
func (c *Connection) Join(group string) {
	c.change(func(s *State) {
		if s.Group != group {
			s.Group = Truncate(group)
		}
	})
}

// record runs update under the Recorder's lock, with a copy of the connection's state. It does
// nothing for a broker's or the console's connection, since only applications are diagnosed.
func (c *Connection) record(update func(r *Recorder, state State)) {
	if c == nil {
		return
	}
	if state := c.State(); state.Role == Application {
		c.recorder.mu.Lock()
		defer c.recorder.mu.Unlock()
		update(c.recorder, state)
	}
}
