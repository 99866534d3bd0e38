// Package access holds the rule of each API: what a caller must be allowed, and
// what Kafka answers when it is not.
//
// A rule stands around its handler. It may answer by itself, take the forbidden
// parts out of the request and add their refusals to the response, or take out
// of the response what the caller may not see. A name is checked before its
// existence, so that a refusal does not tell whether it exists. A topic id that
// the rule does not know never reaches the handler, whose image may be newer.
//
// A Guard is safe for concurrent use. A Caller belongs to one request.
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

// Guard decides for the requests of one broker.
type Guard struct {
	Authorizer *acl.Authorizer
	// PeerListener, if set, is the only listener whose clients may act as
	// brokers when there is no authorizer to say who may.
	PeerListener string
	Image        func() *metadata.Image
	Settings     func() *config.Settings
	Denials      *lograte.Logger
	Recorder     *monitor.Recorder
}

// Caller is the sender of a request. A nil one may do anything.
type Caller struct {
	guard *Guard
	image *metadata.Image
	who   acl.Subject
}

// Caller returns the sender of a request, or nil if no rule applies to it.
func (g *Guard) Caller(principal, host, listener string) *Caller {
	if g.Authorizer == nil && (g.PeerListener == "" || listener == g.PeerListener) {
		return nil
	}
	return &Caller{guard: g, image: g.Image(), who: acl.Subject{Principal: principal, Host: host}}
}

// can decides without logging, for what is filtered and not refused.
func (c *Caller) can(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	switch {
	case c == nil:
		return true
	case c.guard.Authorizer == nil:
		return operation != clusterAction
	}
	return c.guard.Authorizer.Allows(c.image.ACLs(), c.who, operation, kind, name)
}

// may decides, and logs a denial.
func (c *Caller) may(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	if c.can(operation, kind, name) {
		return true
	}
	c.guard.Recorder.Deny(monitor.Denied{Principal: c.who.Principal, Host: c.who.Host, Operation: int8(operation), Type: int8(kind), Name: name})
	const longestLoggedName = 255
	c.guard.Denials.Warn("denied a request", "principal", c.who.Principal, "host", c.who.Host,
		"operation", operation.String(), "type", kind.String(), "name", name[:min(len(name), longestLoggedName)])
	return false
}

func (c *Caller) canCluster(operation kmsg.ACLOperation) bool {
	return c.can(operation, cluster, acl.ClusterName)
}

func (c *Caller) mayCluster(operation kmsg.ACLOperation) bool {
	return c.may(operation, cluster, acl.ClusterName)
}

// MayActAsOthers reports whether the caller is a broker, whose word for who a client is counts.
func (c *Caller) MayActAsOthers() bool { return c.mayCluster(clusterAction) }

// topicRefusal returns why the caller may not do something to a topic that a
// request gives by name or by id, or None.
func (c *Caller) topicRefusal(operation kmsg.ACLOperation, name string, id protocol.TopicID, byID bool) int16 {
	if byID {
		found := c.image.TopicByID(id)
		if found == nil {
			return errcode.UnknownTopicID
		}
		name = found.Name
	}
	if !c.may(operation, topic, name) {
		return topicDenied
	}
	return errcode.None
}

// Sees reports whether the caller may know of a topic.
func (c *Caller) Sees(name string) bool { return c.can(describe, topic, name) }

func (c *Caller) seesID(id protocol.TopicID) bool {
	found := c.image.TopicByID(id)
	return found != nil && c.Sees(found.Name)
}

// Sight returns what the caller may know of, for a coordinator to keep. It is
// nil if there is no authorizer.
func (c *Caller) Sight() coord.TopicAuthorizer {
	if c == nil || c.guard.Authorizer == nil {
		return nil
	}
	return sight{c.guard.Authorizer, c.image.ACLs(), c.who}
}

type sight struct {
	authorizer *acl.Authorizer
	acls       acl.Set
	who        acl.Subject
}

func (s sight) Sees(name string) bool {
	return s.authorizer.Allows(s.acls, s.who, describe, topic, name)
}

// operations returns what the caller may do to a resource, as the set of bits
// that an authorized-operations field holds.
func (c *Caller) operations(kind kmsg.ACLResourceType, name string) (bits int32) {
	applicable := []kmsg.ACLOperation{describe, describeConfigs, alterConfigs}
	switch kind {
	case topic:
		applicable = append(applicable, read, write, create, remove, alter)
	case group:
		applicable = append(applicable, read, remove)
	default:
		if !c.canCluster(describe) {
			return 0
		}
		applicable = append(applicable, create, alter, clusterAction, idempotentWrite)
	}
	for _, operation := range applicable {
		if c.can(operation, kind, name) {
			bits |= 1 << operation
		}
	}
	return bits
}

// reason is the text beside a refusal's code. It names nothing, since the caller
// may not know all that was checked.
func reason(code int16) *string {
	if code == errcode.UnknownTopicID || code == errcode.UnknownTopicOrPartition {
		return new("there is no such topic")
	}
	return new("the principal is not allowed to do this")
}

// withdraw takes out of a request's items those for which refusal gives a code,
// and returns the answer to each of them. Items that were not nil stay so.
func withdraw[Item, Answer any](items *[]Item, refusal func(*Item) int16, answer func(*Item, int16) Answer) (answers []Answer) {
	*items = slices.DeleteFunc(*items, func(item Item) bool {
		code := refusal(&item)
		if code != errcode.None {
			answers = append(answers, answer(&item, code))
		}
		return code != errcode.None
	})
	return answers
}

// unless returns code if allowed is false, and None otherwise.
func unless(allowed bool, code int16) int16 {
	if allowed {
		return errcode.None
	}
	return code
}

// each maps items.
func each[Item, Result any](items []Item, convert func(Item) Result) []Result {
	results := make([]Result, len(items))
	for i, item := range items {
		results[i] = convert(item)
	}
	return results
}

// keep drops from a response's items those that the caller may not see.
func keep[Item any](items *[]Item, visible func(Item) bool) {
	*items = slices.DeleteFunc(*items, func(item Item) bool { return !visible(item) })
}
