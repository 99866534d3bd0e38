package monitor

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
)

// DeniedOperation is an operation that the authorizer refused. Operation and Type have the values of Kafka's
// ACL protocol.
type DeniedOperation struct {
	Principal string `json:"principal"`
	Host      string `json:"host"`
	Operation int8   `json:"operation"`
	Type      int8   `json:"type"`
	Name      string `json:"name"`
}

// Denial counts how often one DeniedOperation has occurred.
type Denial struct {
	DeniedOperation
	Count int64  `json:"count"`
	Last  Uptime `json:"last"`
}

// Deny records a refusal of the authorizer, on a connection that may be nil.
func (r *Recorder) Deny(connection *Connection, denied DeniedOperation) {
	r.Denials.Add(1)
	if connection != nil && isOptionalLookup(connection.State().Client.ID, kmsg.ACLOperation(denied.Operation)) {
		return
	}
	denied.Principal, denied.Name = Truncate(denied.Principal), Truncate(denied.Name)
	r.mu.Lock()
	defer r.mu.Unlock()
	denial := r.denials.touch(denied)
	denial.DeniedOperation, denial.Last = denied, r.Now()
	denial.Count++
}

// isOptionalLookup reports whether a refusal is one that Minnow's own tools expect. The console and
// the commands ask for sizes, configs and reports, and show less to a user who may not see them. Such
// a denial is not a client's failure, so the doctor does not report it.
func isOptionalLookup(clientID string, operation kmsg.ACLOperation) bool {
	isOwnTool := clientID == protocol.HTTPClientID || clientID == protocol.CommandClientID
	return isOwnTool && (operation == kmsg.ACLOperationDescribe || operation == kmsg.ACLOperationDescribeConfigs)
}

// Login identifies the client that tried to log in, as far as the broker can tell.
type Login struct {
	Client   Client `json:"client"`
	Listener string `json:"listener"`
	// Principal is empty unless the client named a user that exists.
	Principal string `json:"principal,omitempty"`
}

// LoginFailure counts the failures of one Login, and has the reason of the latest.
type LoginFailure struct {
	Login
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
	Last   Uptime `json:"last"`
	// isNegotiation says that every failure was a request for a SASL mechanism that is not enabled.
	isNegotiation bool
}

// FailedLogin records that the connection failed in TLS or SASL.
func (c *Connection) FailedLogin(principal, reason string) { c.failLogin(principal, reason, false) }

// RefusedMechanism records that the client asked for a SASL mechanism that is not enabled. Some
// clients try mechanisms in turn, so any later login by the same client clears this failure.
func (c *Connection) RefusedMechanism(reason string) { c.failLogin("", reason, true) }

func (c *Connection) failLogin(principal, reason string, isNegotiation bool) {
	state, r := c.State(), c.recorder
	r.FailedLogins.Add(1)
	login := Login{state.Client, state.Listener, Truncate(principal)}
	r.mu.Lock()
	defer r.mu.Unlock()
	// The broker delays a refusal, so the client's next connection may already have logged in.
	if authenticated := r.lastLogins.find(login); isNegotiation && authenticated != nil && *authenticated >= state.Opened {
		return
	}
	failure := r.loginFailures.touch(login)
	failure.Login, failure.Reason, failure.Last = login, Truncate(reason), r.Now()
	failure.isNegotiation = isNegotiation && (failure.Count == 0 || failure.isNegotiation)
	failure.Count++
}

// Authenticated records a successful login, and clears the client's earlier failures.
func (c *Connection) Authenticated(principal string) {
	c.change(func(s *State) { s.Principal, s.Authenticated = Truncate(principal), c.recorder.Now() })
	state, r := c.State(), c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	r.loginFailures.remove(Login{state.Client, state.Listener, state.Principal})
	anyUser := Login{Client: state.Client, Listener: state.Listener}
	*r.lastLogins.touch(anyUser) = state.Authenticated
	if failure := r.loginFailures.find(anyUser); failure != nil && failure.isNegotiation {
		r.loginFailures.remove(anyUser)
	}
}

// ActsForHTTPUser records that another broker has opened the connection for a user of the HTTP API.
func (c *Connection) ActsForHTTPUser() { c.change(func(s *State) { s.IsForHTTPUser = true }) }

// IsConsoleLookup reports whether an operation is one that the console polls for without being
// asked: reports, sizes and configs. Its refusal is neither logged nor counted.
func (c *Connection) IsConsoleLookup(operation kmsg.ACLOperation, resource kmsg.ACLResourceType) bool {
	isPolled := operation == kmsg.ACLOperationDescribeConfigs || operation == kmsg.ACLOperationDescribe && resource == kmsg.ACLResourceTypeCluster
	return isPolled && c != nil && c.State().IsForHTTPUser
}
