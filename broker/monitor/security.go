package monitor

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
)

// Denied is something that the authorizer refused. Its numbers are those of Kafka's ACLs.
type Denied struct {
	Principal string `json:"principal"`
	Host      string `json:"host"`
	Operation int8   `json:"operation"`
	Type      int8   `json:"type"`
	Name      string `json:"name"`
}

// Denial counts the refusals of one thing.
type Denial struct {
	Denied
	Count int64  `json:"count"`
	Last  Uptime `json:"last"`
}

// Deny records a refusal of the authorizer, on a connection that may be nil.
func (r *Recorder) Deny(on *Connection, denied Denied) {
	r.Denials.Add(1)
	if on != nil && isOptionalLookup(on.State().Client.ID, kmsg.ACLOperation(denied.Operation)) {
		return
	}
	denied.Principal, denied.Name = Truncate(denied.Principal), Truncate(denied.Name)
	r.mu.Lock()
	defer r.mu.Unlock()
	denial := r.denials.touch(denied)
	denial.Denied, denial.Last = denied, r.Now()
	denial.Count++
}

// isOptionalLookup reports whether a refusal is one that Minnow's own tools expect. The console
// and the commands ask for sizes, configs and reports, and show less to a user who may not see
// them. That is no failing client, so the doctor does not report it.
func isOptionalLookup(clientID string, operation kmsg.ACLOperation) bool {
	isOwnTool := clientID == protocol.HTTPClientID || clientID == protocol.CommandClientID
	return isOwnTool && (operation == kmsg.ACLOperationDescribe || operation == kmsg.ACLOperationDescribeConfigs)
}

// Login is who tried to log in, as far as that is known.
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
	// isNegotiation means that the client has only ever asked for a mechanism that the listener lacks.
	isNegotiation bool
}

// FailedLogin notes that the connection did not get through TLS or SASL.
func (c *Connection) FailedLogin(principal, reason string) { c.failLogin(principal, reason, false) }

// RefusedMechanism notes that the client asked for a SASL mechanism that the listener
// lacks. That is how clients find the right one, so any login of this one settles it.
func (c *Connection) RefusedMechanism(reason string) { c.failLogin("", reason, true) }

func (c *Connection) failLogin(principal, reason string, isNegotiation bool) {
	state, r := c.State(), c.recorder
	r.FailedLogins.Add(1)
	login := Login{state.Client, state.Listener, Truncate(principal)}
	r.mu.Lock()
	defer r.mu.Unlock()
	// A refused connection is held for a while, so the next may have got in already.
	if admitted := r.admissions.find(login); isNegotiation && admitted != nil && *admitted >= state.Opened {
		return
	}
	failure := r.logins.touch(login)
	failure.Login, failure.Reason, failure.Last = login, Truncate(reason), r.Now()
	failure.isNegotiation = isNegotiation && (failure.Count == 0 || failure.isNegotiation)
	failure.Count++
}

// Authenticated notes who the client turned out to be, which settles its earlier failures.
func (c *Connection) Authenticated(principal string) {
	c.change(func(s *State) { s.Principal, s.Authenticated = Truncate(principal), c.recorder.Now() })
	state, r := c.State(), c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logins.remove(Login{state.Client, state.Listener, state.Principal})
	nameless := Login{Client: state.Client, Listener: state.Listener}
	*r.admissions.touch(nameless) = state.Authenticated
	if failure := r.logins.find(nameless); failure != nil && failure.isNegotiation {
		r.logins.remove(nameless)
	}
}
