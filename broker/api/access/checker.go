// Package access holds the rule of each API: what a client must be allowed, and
// what Kafka answers when it is not.
//
// A rule stands around its handler. It may answer by itself, take the forbidden
// parts out of the request and add their refusals to the response, or take out
// of the response what the client may not see. A name is checked before its
// existence, so that a denial does not tell whether it exists. A topic id that
// the rule does not know never reaches the handler, whose image may be newer.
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

// The refusals, by resource type.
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

// Policy decides for the requests of one broker.
type Policy struct {
	Authorizer *acl.Authorizer
	// PeerListener, if set, is the only listener whose clients may act as
	// brokers when there is no authorizer to say who may.
	PeerListener string
	Image        func() *metadata.Image
	Settings     func() *config.Settings
	Denials      *lograte.Logger
	Recorder     *monitor.Recorder
}

// Checker is the sender of a request. A nil one may do anything.
type Checker struct {
	policy  *Policy
	image   *metadata.Image
	subject acl.Subject
	// connection may be nil.
	connection *monitor.Connection
}

// Checker returns the sender of a request, or nil if no rule applies to it.
func (p *Policy) CheckerFor(principal, host, listener string, connection *monitor.Connection) *Checker {
	if p.Authorizer == nil && (p.PeerListener == "" || listener == p.PeerListener) {
		return nil
	}
	return &Checker{policy: p, image: p.Image(), subject: acl.Subject{Principal: principal, Host: host}, connection: connection}
}

// can decides without logging, for what is filtered and not refused.
func (c *Checker) allowed(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	switch {
	case c == nil:
		return true
	case c.policy.Authorizer == nil:
		return operation != clusterAction
	}
	return c.policy.Authorizer.Allows(c.image.ACLs(), c.subject, operation, kind, name)
}

// may decides, and logs a denial.
func (c *Checker) authorize(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	if c.allowed(operation, kind, name) {
		return true
	}
	c.policy.Recorder.Deny(c.connection, monitor.Denied{Principal: c.subject.Principal, Host: c.subject.Host, Operation: int8(operation), Type: int8(kind), Name: name})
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

// MayActAsOthers reports whether the client is a broker, whose word for who a client is counts.
func (c *Checker) MayActAsOthers() bool { return c.authorizeCluster(clusterAction) }

// topicDenial returns why the client may not do something to a topic that a
// request gives by name or by id, or None.
func (c *Checker) topicDenial(operation kmsg.ACLOperation, name string, id protocol.TopicID, byID bool) int16 {
	if byID {
		found := c.image.TopicByID(id)
		if found == nil {
			return errcode.UnknownTopicID
		}
		name = found.Name
	}
	if !c.authorize(operation, topic, name) {
		return topicDenied
	}
	return errcode.None
}

// Sees reports whether the client may know of a topic.
func (c *Checker) CanDescribe(name string) bool { return c.allowed(describe, topic, name) }

func (c *Checker) canDescribeID(id protocol.TopicID) bool {
	found := c.image.TopicByID(id)
	return found != nil && c.CanDescribe(found.Name)
}

// Sight returns what the client may know of, for a coordinator to keep. It is
// nil if there is no authorizer.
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

func (s topicAuthorizer) Sees(name string) bool {
	return s.authorizer.Allows(s.acls, s.subject, describe, topic, name)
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

// reason is the text beside a refusal's code. It names nothing, since the client
// may not know all that was checked.
func denialMessage(code int16) *string {
	if code == errcode.UnknownTopicID || code == errcode.UnknownTopicOrPartition {
		return new("there is no such topic")
	}
	return new("the principal is not allowed to do this")
}

// removeDenied takes out of a request's items those for which denial gives a code,
// and returns the answer to each of them. Items that were not nil stay so.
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

// unless returns code if allowed is false, and None otherwise.
func denyUnless(allowed bool, code int16) int16 {
	if allowed {
		return errcode.None
	}
	return code
}

// each maps items.
func mapSlice[Item, Result any](items []Item, convert func(Item) Result) []Result {
	results := make([]Result, len(items))
	for i, item := range items {
		results[i] = convert(item)
	}
	return results
}

// keep drops from a response's items those that the client may not see.
func filter[Item any](items *[]Item, visible func(Item) bool) {
	*items = slices.DeleteFunc(*items, func(item Item) bool { return !visible(item) })
}
