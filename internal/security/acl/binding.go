// Package acl has access control lists: a Binding is one ACL, a Set is an indexed
// collection of them, and an Authorizer makes the same decisions from a Set as Kafka's
// StandardAuthorizer (KIP-801). Prefixed patterns follow KIP-290.
//
// A Set and an Authorizer are immutable, so any goroutine may use them.
package acl

import (
	"net/netip"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// ClusterName is the name of the one resource of the type cluster.
	ClusterName = "kafka-cluster"
	// Wildcard stands for every name as a literal pattern, and for every host.
	Wildcard = "*"
	// everyone is the principal that stands for all.
	everyone = "User:*"

	// TwoPhaseCommit is the operation with the highest code (KIP-939).
	TwoPhaseCommit kmsg.ACLOperation = 15

	// maxTextBytes bounds a binding's name, principal and host.
	maxTextBytes = 4096
)

// Binding is one ACL: who may, or may not, do what to which resources.
type Binding struct {
	Type       kmsg.ACLResourceType
	Name       string
	Pattern    kmsg.ACLResourcePatternType
	Principal  string
	Host       string
	Operation  kmsg.ACLOperation
	Permission kmsg.ACLPermissionType
}

// Validate returns an *errcode.Error if the binding cannot be stored.
func (b Binding) Validate() error {
	_, badRange := netip.ParsePrefix(b.Host)
	var reason string
	switch {
	case b.Type < kmsg.ACLResourceTypeTopic || b.Type > kmsg.ACLResourceTypeUser:
		reason = "its resource type is unknown"
	case b.Pattern != kmsg.ACLResourcePatternTypeLiteral && b.Pattern != kmsg.ACLResourcePatternTypePrefixed:
		reason = "its pattern must be literal or prefixed"
	case b.Operation < kmsg.ACLOperationAll || b.Operation > TwoPhaseCommit:
		reason = "its operation is unknown"
	case b.Permission != kmsg.ACLPermissionTypeAllow && b.Permission != kmsg.ACLPermissionTypeDeny:
		reason = "it must allow or deny"
	case b.Type == kmsg.ACLResourceTypeCluster && b.Name != ClusterName:
		reason = "the cluster's name is " + ClusterName
	case b.Name == "":
		reason = "its resource has no name"
	case !strings.Contains(b.Principal, ":"):
		reason = "its principal is not TYPE:NAME, as in User:alice"
	case b.Host == "" || strings.Contains(b.Host, "/") && badRange != nil:
		reason = "its host must be *, an address or a CIDR range"
	case max(len(b.Name), len(b.Principal), len(b.Host)) > maxTextBytes:
		return errcode.New(errcode.InvalidRequest, "the name, principal and host of an ACL can each have %d bytes", maxTextBytes)
	default:
		return nil
	}
	return errcode.New(errcode.InvalidRequest, "the ACL is not valid: %s", reason)
}

// Filter selects bindings. A field that is nil, or has the value Any, matches everything.
type Filter struct {
	Type       kmsg.ACLResourceType
	Name       *string
	Pattern    kmsg.ACLResourcePatternType
	Principal  *string
	Host       *string
	Operation  kmsg.ACLOperation
	Permission kmsg.ACLPermissionType
}

// IsKnown reports whether each of the filter's enumerations has a value that Kafka defines.
func (f Filter) IsKnown() bool {
	return f.Type >= kmsg.ACLResourceTypeAny && f.Type <= kmsg.ACLResourceTypeUser &&
		f.Pattern >= kmsg.ACLResourcePatternTypeAny && f.Pattern <= kmsg.ACLResourcePatternTypePrefixed &&
		f.Operation >= kmsg.ACLOperationAny && f.Operation <= TwoPhaseCommit &&
		f.Permission >= kmsg.ACLPermissionTypeAny && f.Permission <= kmsg.ACLPermissionTypeAllow
}

// matches reports whether the filter selects b.
func (f Filter) matches(b Binding) bool {
	return (f.Type == kmsg.ACLResourceTypeAny || f.Type == b.Type) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == b.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == b.Permission) &&
		(f.Principal == nil || *f.Principal == b.Principal) &&
		(f.Host == nil || *f.Host == b.Host) &&
		f.matchesResource(b)
}

func (f Filter) matchesResource(b Binding) bool {
	switch {
	case f.Pattern != kmsg.ACLResourcePatternTypeMatch:
		return (f.Pattern == kmsg.ACLResourcePatternTypeAny || f.Pattern == b.Pattern) && (f.Name == nil || *f.Name == b.Name)
	case f.Name == nil:
		return true
	case b.Pattern == kmsg.ACLResourcePatternTypePrefixed:
		return strings.HasPrefix(*f.Name, b.Name)
	default:
		return *f.Name == b.Name || b.Name == Wildcard
	}
}
