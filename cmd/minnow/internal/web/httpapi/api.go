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
	"github.com/minnow/minnow/protocol"
)

const (
	// operationTimeout bounds every operation that is not long-running.
	operationTimeout = time.Minute
	// maxLongRunning bounds the long-running operations: tails, rebalances and drains. They release
	// their memory lease between steps, because other requests could otherwise wait for it forever.
	maxLongRunning = 32
	// memoryPerLongRunning lowers that bound under a memory limit: one operation for this many bytes.
	memoryPerLongRunning = 16 << 20

	// clientID names the API's own Kafka connections.
	clientID = protocol.HTTPClientID
)

//go:embed openapi.json
var openAPI string

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, openAPI) // A write fails only if the client has gone.
}

// operation is a route of the API.
type operation struct {
	pattern string
	// run returns the reply, or nil for none.
	run func(*apiCall) (any, error)
	// parameters lists the allowed query parameters.
	parameters []string
	// status is the HTTP status of success, if it is not 200.
	status        int
	maxBodyBytes  int64
	isLongRunning bool
	result        resultSize
}

// withBody adapts an operation that takes the request's JSON body.
func withBody[Body any](run func(*apiCall, Body) (any, error)) func(*apiCall) (any, error) {
	return func(c *apiCall) (any, error) {
		var body Body
		if err := ReadJSON(c.request, &body); err != nil {
			return nil, err
		}
		return run(c, body)
	}
}

// operations lists the API. openapi.json describes each row.
func operations() []operation {
	acl := []string{"principal", "host", "permission", "operation", "resourceType", "resourceName", "pattern"}
	group, transaction, user := []string{"group"}, []string{"transaction"}, []string{"user"}
	return []operation{
		{pattern: "GET /api/v1/cluster", run: describeCluster},
		{pattern: "GET /api/v1/cluster/health", run: checkHealth},
		{pattern: "POST /api/v1/cluster/rebalance", run: withBody(rebalance), isLongRunning: true},
		{pattern: "POST /api/v1/cluster/drain", run: withBody(drain), isLongRunning: true},
		{pattern: "GET /api/v1/doctor", run: diagnose, result: listResult},
		{pattern: "GET /api/v1/losses", run: listLosses},
		{pattern: "POST /api/v1/losses/acknowledge", run: withBody(acknowledgeLosses)},
		{pattern: "GET /api/v1/reports/{name}", run: gatherReport, result: listResult},

		{pattern: "GET /api/v1/topics", run: listTopics, result: listResult},
		{pattern: "POST /api/v1/topics", run: withBody(createTopic), status: http.StatusCreated},
		{pattern: "GET /api/v1/topics/{topic}", run: describeTopic},
		{pattern: "PATCH /api/v1/topics/{topic}", run: withBody(alterTopic)},
		{pattern: "DELETE /api/v1/topics/{topic}", run: withBody(deleteTopic)},
		{pattern: "POST /api/v1/topics/{topic}/truncate", run: withBody(truncateTopic)},

		{pattern: "GET /api/v1/topics/{topic}/records", run: readRecords, parameters: selectionParameters("backward", "limit"), result: pageResult},
		{pattern: "GET /api/v1/topics/{topic}/records/tail", run: tailRecords, parameters: selectionParameters("limit", "maxRate"), isLongRunning: true},
		{pattern: "POST /api/v1/topics/{topic}/records", run: withBody(produceRecords), maxBodyBytes: maxProduceBytes},

		{pattern: "GET /api/v1/subjects", run: listSubjects, result: pageResult},
		{pattern: "GET /api/v1/subjects/{subject}", run: describeSubject, parameters: []string{"subject", "version"}, result: pageResult},

		{pattern: "GET /api/v1/groups", run: listGroups, result: listResult},
		{pattern: "GET /api/v1/groups/{group}", run: describeGroup, parameters: group, result: listResult},
		{pattern: "DELETE /api/v1/groups/{group}", run: withBody(deleteGroup), parameters: group},
		{pattern: "POST /api/v1/groups/{group}/reset", run: withBody(resetGroup), parameters: group},

		{pattern: "GET /api/v1/transactions", run: listTransactions, result: listResult},
		{pattern: "GET /api/v1/transactions/{transaction}", run: describeTransaction, parameters: transaction},
		{pattern: "POST /api/v1/transactions/{transaction}/abort", run: withBody(abortTransaction), parameters: transaction},

		{pattern: "GET /api/v1/acls", run: listACLs, parameters: acl, result: listResult},
		{pattern: "POST /api/v1/acls", run: withBody(createACLs)},
		{pattern: "DELETE /api/v1/acls", run: deleteACL, parameters: acl},

		{pattern: "GET /api/v1/users", run: listUsers, result: listResult},
		{pattern: "GET /api/v1/users/{user}", run: describeUser, parameters: user},
		{pattern: "PUT /api/v1/users/{user}", run: withBody(setUser), parameters: user},
		{pattern: "DELETE /api/v1/users/{user}", run: deleteUser, parameters: user},
	}
}

// apiRoutes returns a route for each operation. They need no ACL check here, because the
// broker authorizes the Kafka requests that they send.
func (s *service) apiRoutes() (routes []Route) {
	for _, o := range operations() {
		memoryBytes := s.listener.limits.bytesFor(o.result)
		routes = append(routes, Route{Pattern: o.pattern, MaxBodyBytes: o.maxBodyBytes, MemoryBytes: memoryBytes, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c := &apiCall{writer: w, request: r, requester: RequesterOf(r), external: s.external}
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

func (s *service) perform(o operation, c *apiCall) (reply any, err error) {
	if err := c.readQuery(o.parameters); err != nil {
		return nil, err
	}
	m := &connectionOf(c.request).connectionMemory
	c.ctx = c.request.Context()
	if o.isLongRunning {
		if err := s.longRunning.tryAcquire(); err != nil {
			return nil, err
		}
		defer s.longRunning.release()
		m.operation.Release()
	} else {
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeoutCause(c.ctx, operationTimeout, errTimedOut)
		defer cancel()
	}

	if c.admin, err = connect(c.requester); err != nil {
		return nil, err
	}
	defer c.admin.Close()
	memory := m.records
	memory.Account = m.account
	c.admin.LimitMemory(memory)
	c.useOwnRegistry()
	reply, err = o.run(c)
	if err != nil && c.ctx.Err() != nil {
		return nil, context.Cause(c.ctx)
	}
	return reply, err
}

// connect creates an admin client for one request, with the requester's identity. An in-process
// connection is cheap, and this way no cache goes stale and nothing runs between requests.
func connect(requester Requester) (*admin.Client, error) {
	select {
	case <-requester.Node.Done():
		return nil, Errorf(http.StatusServiceUnavailable, "UNAVAILABLE", "no broker is running")
	default:
	}
	if !requester.Node.IsBroker() {
		return nil, Errorf(http.StatusNotImplemented, "UNSUPPORTED", "this node is only a controller: use the HTTP address of a broker")
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, admin.DefaultTimeout)
		defer cancel()
		conn, err := requester.Node.DialAs(ctx, address, requester.Principal, requester.Host)
		if err != nil {
			return nil, &net.OpError{Op: "dial", Net: network, Err: err} // This error type makes kgo try another broker.
		}
		return conn, nil
	}
	return admin.New(kgo.SeedBrokers(requester.Node.InternalAddr()), kgo.Dialer(dial), kgo.ClientID(clientID))
}

// semaphore is a semaphore that counts running operations.
type semaphore chan struct{}

func (s semaphore) tryAcquire() error {
	select {
	case s <- struct{}{}:
		return nil
	default:
		return Errorf(http.StatusTooManyRequests, "TOO_MANY_REQUESTS", "%d requests of this kind are running already: try again shortly", cap(s))
	}
}

func (s semaphore) release() { <-s }

// awaitIdle waits until no operation runs. Call it only when no new one can start.
func (s semaphore) awaitIdle() {
	for range cap(s) {
		s <- struct{}{}
	}
	for range cap(s) {
		s.release()
	}
}
