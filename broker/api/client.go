package api

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api/access"
	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/observer"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/budget"
)

// Client is the state of one connection.
type Client struct {
	// Connection is the connection's id. A newer connection to the same broker has a higher one.
	Connection uint64
	Listener   string
	// Principal is who the client is, such as "User:alice".
	Principal string
	// Session is nil until the client has passed the listener's TLS and SASL.
	Session *auth.Session
	// Host is the client's IP address.
	Host string
	// DialledHost, if set, is the host that the client dialled to reach this broker, whose id is
	// DialledNode. A lone broker without an advertised host gives DialledHost back to the client as its
	// address.
	DialledHost string
	DialledNode int32
	// Activity records what the client does. It may be nil.
	Activity *monitor.Connection
	// Memory is charged for everything that the client's requests allocate.
	Memory *budget.Account

	// WokeFetch is set by Begin when a produce has woken a waiting fetch. The connection clears it.
	WokeFetch bool

	// hasWaitedForClose is set once the check for late requests has waited to see whether this connection
	// closes. It waits only once for each connection. See isAbandoned.
	hasWaitedForClose bool
	// throttledUntil is set by a request that went over a quota.
	throttledUntil atomic.Pointer[time.Time]

	// Begin reuses these from one request to the next, so that a produce does not allocate.
	clientID string
	produce  kmsg.ProduceRequest
}

// Disconnected releases what a connection held in the coordinators. Call it after the connection's
// last request has finished.
func (s *Server) Disconnected(client *Client) {
	s.Groups.Disconnected(client.Connection)
	s.Shares.Disconnected(client.Connection)
}

// Call holds everything about a request except its body, like Kafka's RequestContext.
type Call struct {
	*Client
	ClientID      string
	correlationID int32
	observed      observer.Request
	// access is nil if the client may do anything.
	access *access.Checker
	// isLate is set if the request arrived late and was dropped, and its connection must be closed. See
	// late_requests.go.
	isLate bool
	// batchMemory is held while a batch is decompressed.
	batchMemory budget.Lease
	// response is for a handler that must reserve memory before it builds its response.
	response *protocol.Writer
}

// sender describes the client to a coordinator.
func (c *Call) sender() coord.Client {
	return coord.Client{ClientID: c.ClientID, Host: c.Host, Connection: c.Connection, Authorizer: c.access.TopicAuthorizer()}
}

func (s *Server) accessOf(client *Client) *access.Checker {
	return s.policy.CheckerFor(client.Principal, client.Host, client.Listener, client.Activity)
}
