package httpapi

import (
	"cmp"
	"context"
	_ "embed"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/admin"
)

const (
	briefTimeout = time.Minute
	// maxLasting bounds the operations that go on for as long as their caller stays. They hold
	// no lease in between their steps, since others would wait for it without end.
	maxLasting = 32
	// memoryPerLasting is how much of a memory limit it takes to allow one.
	memoryPerLasting = 16 << 20

	// clientID names the API's own Kafka connections.
	clientID = "minnow-http"
)

//go:embed openapi.json
var openAPI string

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, openAPI) // There is nobody left to tell.
}

// operation is a route of the API.
type operation struct {
	pattern string
	// run returns the reply, or nil for none.
	run func(*call) (any, error)
	// parameters is all that the query may have.
	parameters []string
	// status is that of a reply, if not 200.
	status       int
	maxBodyBytes int64
	isLasting    bool
	holds        holding
}

// operations lists the API. openapi.json describes each row.
func operations() []operation {
	acl := []string{"principal", "host", "permission", "operation", "resourceType", "resourceName", "pattern"}
	group, transaction, user := []string{"group"}, []string{"transaction"}, []string{"user"}
	return []operation{
		{pattern: "GET /api/v1/cluster", run: describeCluster},
		{pattern: "GET /api/v1/cluster/health", run: checkHealth},
		{pattern: "POST /api/v1/cluster/rebalance", run: rebalance, isLasting: true},
		{pattern: "POST /api/v1/cluster/drain", run: drain, isLasting: true},
		{pattern: "GET /api/v1/doctor", run: diagnose, holds: aListing},
		{pattern: "GET /api/v1/losses", run: listLosses},
		{pattern: "POST /api/v1/losses/acknowledge", run: acknowledgeLosses},
		{pattern: "GET /api/v1/reports/{name}", run: gatherReport, holds: aListing},

		{pattern: "GET /api/v1/topics", run: listTopics, holds: aListing},
		{pattern: "POST /api/v1/topics", run: createTopic, status: http.StatusCreated},
		{pattern: "GET /api/v1/topics/{topic}", run: describeTopic},
		{pattern: "PATCH /api/v1/topics/{topic}", run: alterTopic},
		{pattern: "DELETE /api/v1/topics/{topic}", run: deleteTopic},
		{pattern: "POST /api/v1/topics/{topic}/truncate", run: truncateTopic},

		{pattern: "GET /api/v1/topics/{topic}/records", run: readRecords, parameters: selectionParameters("backward", "limit"), holds: aPage},
		{pattern: "GET /api/v1/topics/{topic}/records/tail", run: tailRecords, parameters: selectionParameters("limit", "maxRate"), isLasting: true},
		{pattern: "POST /api/v1/topics/{topic}/records", run: produceRecords, maxBodyBytes: maxProduceBytes},

		{pattern: "GET /api/v1/groups", run: listGroups, holds: aListing},
		{pattern: "GET /api/v1/groups/{group}", run: describeGroup, parameters: group, holds: aListing},
		{pattern: "DELETE /api/v1/groups/{group}", run: deleteGroup, parameters: group},
		{pattern: "POST /api/v1/groups/{group}/reset", run: resetGroup, parameters: group},

		{pattern: "GET /api/v1/transactions", run: listTransactions, holds: aListing},
		{pattern: "GET /api/v1/transactions/{transaction}", run: describeTransaction, parameters: transaction},
		{pattern: "POST /api/v1/transactions/{transaction}/abort", run: abortTransaction, parameters: transaction},

		{pattern: "GET /api/v1/acls", run: listACLs, parameters: acl, holds: aListing},
		{pattern: "POST /api/v1/acls", run: createACLs},
		{pattern: "DELETE /api/v1/acls", run: deleteACL, parameters: acl},

		{pattern: "GET /api/v1/users", run: listUsers, holds: aListing},
		{pattern: "GET /api/v1/users/{user}", run: describeUser, parameters: user},
		{pattern: "PUT /api/v1/users/{user}", run: setUser, parameters: user},
		{pattern: "DELETE /api/v1/users/{user}", run: deleteUser, parameters: user},
	}
}

// apiRoutes ask for no ACL, since the broker judges what they send it.
func (s *service) apiRoutes() (routes []Route) {
	for _, o := range operations() {
		memoryBytes := s.listener.limits.bytesFor(o.holds)
		routes = append(routes, Route{Pattern: o.pattern, MaxBodyBytes: o.maxBodyBytes, MemoryBytes: memoryBytes, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c := &call{writer: w, request: r, caller: CallerOf(r)}
			switch reply, err := s.perform(o, c); {
			case c.hasReplied:
			case err != nil:
				WriteError(w, err)
			case reply == nil:
				w.WriteHeader(http.StatusNoContent)
			default:
				WriteJSON(w, cmp.Or(o.status, http.StatusOK), reply)
			}
		})})
	}
	return routes
}

func (s *service) perform(o operation, c *call) (reply any, err error) {
	if err := c.readQuery(o.parameters); err != nil {
		return nil, err
	}
	m := &connectionOf(c.request).meter
	if c.ctx = c.request.Context(); o.isLasting {
		if err := s.lasting.take(); err != nil {
			return nil, err
		}
		defer s.lasting.give()
		m.operation.Release()
	} else {
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeoutCause(c.ctx, briefTimeout, errTimedOut)
		defer cancel()
	}

	if c.admin, err = connect(c.caller); err != nil {
		return nil, err
	}
	defer c.admin.Close()
	memory := m.records
	memory.Account = m.account
	c.admin.LimitMemory(memory)
	if reply, err = o.run(c); err != nil && c.ctx.Err() != nil {
		return nil, context.Cause(c.ctx)
	}
	return reply, err
}

// connect gives each request a client of its own. That costs little within a
// process, and leaves no cache to go stale and nothing to run while nobody asks.
func connect(caller Caller) (*admin.Client, error) {
	select {
	case <-caller.Node.Done():
		return nil, Errorf(http.StatusServiceUnavailable, "UNAVAILABLE", "no broker is running")
	default:
	}
	if !caller.Node.IsBroker() {
		return nil, Errorf(http.StatusNotImplemented, "UNSUPPORTED", "this node is only a controller: use the HTTP address of a broker")
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, admin.DefaultTimeout)
		defer cancel()
		conn, err := caller.Node.DialAs(ctx, address, caller.Principal, caller.Host)
		if err != nil {
			return nil, &net.OpError{Op: "dial", Net: network, Err: err} // So that another broker is tried.
		}
		return conn, nil
	}
	return admin.New(kgo.SeedBrokers(caller.Node.GuestAddr()), kgo.Dialer(dial), kgo.ClientID(clientID))
}

// slots holds a value for each operation that runs.
type slots chan struct{}

func (s slots) take() error {
	select {
	case s <- struct{}{}:
		return nil
	default:
		return Errorf(http.StatusTooManyRequests, "TOO_MANY_REQUESTS", "%d requests of this kind are running already: try again shortly", cap(s))
	}
}

func (s slots) give() { <-s }

// awaitIdle waits for the operations that run. No other may be about to begin.
func (s slots) awaitIdle() {
	for range cap(s) {
		s <- struct{}{}
	}
	for range cap(s) {
		s.give()
	}
}
