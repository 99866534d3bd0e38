// Package access holds the authorization rule of each API: the ACLs that a client needs, and the
// response that Kafka gives to a client without them.
//
// A rule wraps its handler. It may answer without calling the handler, remove the denied parts from
// the request and add their errors to the response, or remove from the response what the client may
// not see. A name is authorized before it is looked up, so that an error does not reveal whether it
// exists. A topic id that the rule cannot resolve never reaches the handler, because the handler's
// metadata may be newer.
//
// A Policy is safe for concurrent use. A Checker belongs to one request.
package access

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/protocol/reject"
)

// Kafka's operations and resource types, under names that let a rule read as a sentence.
const (
	read            = kmsg.ACLOperationRead
	write           = kmsg.ACLOperationWrite
	create          = kmsg.ACLOperationCreate
	remove          = kmsg.ACLOperationDelete
	alter           = kmsg.ACLOperationAlter
	describe        = kmsg.ACLOperationDescribe
	clusterAction   = kmsg.ACLOperationClusterAction
	describeConfigs = kmsg.ACLOperationDescribeConfigs
	alterConfigs    = kmsg.ACLOperationAlterConfigs
	idempotentWrite = kmsg.ACLOperationIdempotentWrite

	topic           = kmsg.ACLResourceTypeTopic
	group           = kmsg.ACLResourceTypeGroup
	cluster         = kmsg.ACLResourceTypeCluster
	transactionalID = kmsg.ACLResourceTypeTransactionalId
)

// The error codes for a denial, by resource type.
const (
	topicDenied       = errcode.TopicAuthorizationFailed
	groupDenied       = errcode.GroupAuthorizationFailed
	clusterDenied     = errcode.ClusterAuthorizationFailed
	transactionDenied = errcode.TransactionalIDAuthorizationFailed
)

// NewAuthorizer returns the authorizer that the settings ask for, or nil.
func NewAuthorizer(settings *config.Settings) *acl.Authorizer {
	if !settings.HasAuthorizer() {
		return nil
	}
	return acl.NewAuthorizer(settings.SuperUsers(), config.AllowEveryoneIfNoACLFound.Get(settings))
}

// Policy is how one broker authorizes requests.
type Policy struct {
	Authorizer *acl.Authorizer
	// PeerListener matters only without an authorizer. If it is set, only the clients of that listener
	// may send the requests that are meant for brokers.
	PeerListener string
	Image        func() *metadata.Image
	Settings     func() *config.Settings
	Denials      *lograte.Logger
	Recorder     *monitor.Recorder
}

// Checker checks the permissions of the client that sent one request. A nil Checker allows everything.
type Checker struct {
	policy  *Policy
	image   *metadata.Image
	subject acl.Subject
	// connection may be nil.
	connection *monitor.Connection
}

// CheckerFor returns the Checker for a request, or nil if its client may do anything.
func (p *Policy) CheckerFor(principal, host, listener string, connection *monitor.Connection) *Checker {
	if p.Authorizer == nil && (p.PeerListener == "" || listener == p.PeerListener) {
		return nil
	}
	return &Checker{policy: p, image: p.Image(), subject: acl.Subject{Principal: principal, Host: host}, connection: connection}
}

// allowed reports whether the client may do something. It logs nothing, and is for filtering a
// response.
func (c *Checker) allowed(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	switch {
	case c == nil:
		return true
	case c.policy.Authorizer == nil:
		return operation != clusterAction
	}
	return c.policy.Authorizer.Allows(c.image.ACLs(), c.subject, operation, kind, name)
}

// authorize is like allowed, but logs and counts a denial. It is for what the client explicitly asked
// for.
func (c *Checker) authorize(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	if c.allowed(operation, kind, name) {
		return true
	}
	if c.connection.IsConsoleLookup(operation, kind) {
		return false
	}
	c.policy.Recorder.Deny(c.connection, monitor.DeniedOperation{Principal: c.subject.Principal, Host: c.subject.Host, Operation: int8(operation), Type: int8(kind), Name: name})
	const longestLoggedName = 255
	c.policy.Denials.Warn("denied a request", "principal", c.subject.Principal, "host", c.subject.Host,
		"operation", operation.String(), "type", kind.String(), "name", name[:min(len(name), longestLoggedName)])
	return false
}

func (c *Checker) allowedOnCluster(operation kmsg.ACLOperation) bool {
	return c.allowed(operation, cluster, acl.ClusterName)
}

func (c *Checker) authorizeCluster(operation kmsg.ACLOperation) bool {
	return c.authorize(operation, cluster, acl.ClusterName)
}

// denial is like authorize, but returns None or the error code for the type of resource.
func (c *Checker) denial(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) int16 {
	switch {
	case c.authorize(operation, kind, name):
		return errcode.None
	case kind == topic:
		return topicDenied
	case kind == group:
		return groupDenied
	case kind == transactionalID:
		return transactionDenied
	}
	return clusterDenied
}

func (c *Checker) clusterDenial(operation kmsg.ACLOperation) int16 {
	return c.denial(operation, cluster, acl.ClusterName)
}

// MayActAsOthers reports whether the client is a broker, which may act for clients that it has
// authenticated.
func (c *Checker) MayActAsOthers() bool { return c.authorizeCluster(clusterAction) }

// topicDenial returns the error code for an operation on a topic that is given by name or by id, or
// None if it is allowed.
func (c *Checker) topicDenial(operation kmsg.ACLOperation, name string, id protocol.TopicID, byID bool) int16 {
	if byID {
		found := c.image.TopicByID(id)
		if found == nil {
			return errcode.UnknownTopicID
		}
		name = found.Name
	}
	return c.denial(operation, topic, name)
}

// CanDescribe reports whether the client has DESCRIBE on a topic.
func (c *Checker) CanDescribe(name string) bool { return c.allowed(describe, topic, name) }

func (c *Checker) canDescribeID(id protocol.TopicID) bool {
	found := c.image.TopicByID(id)
	return found != nil && c.CanDescribe(found.Name)
}

// TopicAuthorizer returns a snapshot of the client's DESCRIBE permissions. The group coordinator keeps
// it, to resolve the client's regular expressions. It is nil if there is no authorizer.
func (c *Checker) TopicAuthorizer() coord.TopicAuthorizer {
	if c == nil || c.policy.Authorizer == nil {
		return nil
	}
	return topicAuthorizer{c.policy.Authorizer, c.image.ACLs(), c.subject}
}

type topicAuthorizer struct {
	authorizer *acl.Authorizer
	acls       acl.Set
	subject    acl.Subject
}

func (a topicAuthorizer) Sees(name string) bool {
	return a.authorizer.Allows(a.acls, a.subject, describe, topic, name)
}

// operations returns what the client may do to a resource, as the set of bits
// that an authorized-operations field holds.
func (c *Checker) operations(kind kmsg.ACLResourceType, name string) (bits int32) {
	applicable := []kmsg.ACLOperation{describe, describeConfigs, alterConfigs}
	switch kind {
	case topic:
		applicable = append(applicable, read, write, create, remove, alter)
	case group:
		applicable = append(applicable, read, remove)
	default:
		if !c.allowedOnCluster(describe) {
			return 0
		}
		applicable = append(applicable, create, alter, clusterAction, idempotentWrite)
	}
	for _, operation := range applicable {
		if c.allowed(operation, kind, name) {
			bits |= 1 << operation
		}
	}
	return bits
}

// denialMessage returns the error message for a denial. It names no resource, because the client may
// not be allowed to know of all that were checked.
func denialMessage(code int16) *string {
	if code == errcode.UnknownTopicID || code == errcode.UnknownTopicOrPartition {
		return new("there is no such topic")
	}
	return new("the principal is not allowed to do this")
}

// refusal returns the response to a denied request, or the response's entry for a denied entry.
func refusal[Answer, Item any](item *Item, code int16) Answer {
	return reject.Echo[Answer](item, code, denialMessage(code))
}

// unlessDenied calls the handler if code is None, and otherwise refuses the whole request.
func unlessDenied[Request, Response any](code int16, request *Request, handle func() *Response) *Response {
	if code != errcode.None {
		return new(refusal[Response](request, code))
	}
	return handle()
}

// removeDenied removes from a request's items those for which denial returns an error code, and
// returns a response item for each. A list that was not nil stays so, even if it becomes empty.
func removeDenied[Item, Answer any](items *[]Item, denial func(*Item) int16, answer func(*Item, int16) Answer) (answers []Answer) {
	*items = slices.DeleteFunc(*items, func(item Item) bool {
		code := denial(&item)
		if code != errcode.None {
			answers = append(answers, answer(&item, code))
		}
		return code != errcode.None
	})
	return answers
}

// denyUnless returns None if allowed is true, and otherwise code.
func denyUnless(allowed bool, code int16) int16 {
	if allowed {
		return errcode.None
	}
	return code
}

// mapSlice returns the result of convert for each item.
func mapSlice[Item, Result any](items []Item, convert func(Item) Result) []Result {
	results := make([]Result, len(items))
	for i, item := range items {
		results[i] = convert(item)
	}
	return results
}

// filter removes from a response's items those that the client may not see.
func filter[Item any](items *[]Item, visible func(Item) bool) {
	*items = slices.DeleteFunc(*items, func(item Item) bool { return !visible(item) })
}
