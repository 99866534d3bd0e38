package acl

import (
	"net/netip"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Authorizer decides whether a request is allowed. A nil Authorizer allows everything.
type Authorizer struct {
	superUsers map[string]bool
	// openIfUnlisted allows everyone the resources that no binding covers.
	openIfUnlisted bool
}

// NewAuthorizer returns an Authorizer that allows superUsers everything, and
// with openIfUnlisted allows everyone the resources that no binding covers.
func NewAuthorizer(superUsers []string, openIfUnlisted bool) *Authorizer {
	a := &Authorizer{superUsers: make(map[string]bool), openIfUnlisted: openIfUnlisted}
	for _, principal := range superUsers {
		a.superUsers[principal] = true
	}
	return a
}

// Subject is the client that makes a request.
type Subject struct {
	Principal string
	// Host is the client's IP address.
	Host string
}

// Allows reports whether a subject may perform an operation on a resource. A deny overrides
// any allow.
func (a *Authorizer) Allows(acls Set, who Subject, operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	if a == nil || a.superUsers[who.Principal] {
		return true
	}
	if acls.count == 0 {
		return a.openIfUnlisted
	}
	var buffer [128]byte
	var allowed, denied bool
	for _, principal := range [...]string{who.Principal, everyone} {
		covering(acls.entries, appendPrincipal(buffer[:0], principal), kind, name, func(entries []entry) {
			for i := range entries {
				allowed, denied = allowed || entries[i].allows(who, operation), denied || entries[i].denies(who, operation)
			}
		})
	}
	if allowed || denied || !a.openIfUnlisted {
		return allowed && !denied
	}
	listed := false
	covering(acls.resources, buffer[:0], kind, name, func(int) { listed = true })
	return !listed
}

// AllowsSome reports whether a subject may perform an operation on at least one resource of
// a type, like Kafka's authorizeByResourceType (KIP-679). It scans the subject's bindings.
func (a *Authorizer) AllowsSome(acls Set, who Subject, operation kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	// No binding has the empty name, so this tests only wildcards and the default.
	if a.Allows(acls, who, operation, kind, "") {
		return true
	}
	for _, principal := range [...]string{who.Principal, everyone} {
		for e := range acls.under(append(appendPrincipal(nil, principal), byte(kind))) {
			name := e.Name
			if e.Pattern == kmsg.ACLResourcePatternTypePrefixed {
				name += "\x00" // A name with this prefix that no literal binding can deny.
			}
			if e.allows(who, operation) && a.Allows(acls, who, operation, kind, name) {
				return true
			}
		}
	}
	return false
}

func (e *entry) denies(who Subject, operation kmsg.ACLOperation) bool {
	return e.Permission == kmsg.ACLPermissionTypeDeny && e.names(operation) && e.coversHost(who.Host)
}

func (e *entry) allows(who Subject, operation kmsg.ACLOperation) bool {
	return e.Permission == kmsg.ACLPermissionTypeAllow && (e.names(operation) || implies(e.Operation, operation)) && e.coversHost(who.Host)
}

func (e *entry) names(operation kmsg.ACLOperation) bool {
	return e.Operation == operation || e.Operation == kmsg.ACLOperationAll
}

// implies reports whether allowing one operation also allows another. A deny implies nothing.
func implies(granted, wanted kmsg.ACLOperation) bool {
	switch granted {
	case kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter:
		return wanted == kmsg.ACLOperationDescribe
	case kmsg.ACLOperationAlterConfigs:
		return wanted == kmsg.ACLOperationDescribeConfigs
	default:
		return false
	}
}

// coversHost compares addresses, not their text, which Java and Go spell differently for IPv6.
func (e *entry) coversHost(host string) bool {
	if e.Host == Wildcard || e.Host == host {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && e.addresses.Contains(address.Unmap().WithZone(""))
}
