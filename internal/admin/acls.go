package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/security/acl"
)

// ACL allows or denies a principal one operation on some resources. As a filter,
// an empty field matches anything. Words are in lower case, with dashes.
type ACL struct {
	// Principal is such as User:alice, or User:* for all.
	Principal string `json:"principal,omitempty"`
	// Host is an IP address, or * for all, which is the default.
	Host string `json:"host,omitempty"`
	// Permission is allow, the default, or deny.
	Permission string `json:"permission,omitempty"`
	// Operation is such as read, write, describe-configs or all.
	Operation string `json:"operation,omitempty"`
	// ResourceType is topic, group, cluster, transactional-id, delegation-token or user.
	ResourceType string `json:"resourceType,omitempty"`
	// ResourceName is * for all of the type. The cluster's name is kafka-cluster.
	ResourceName string `json:"resourceName,omitempty"`
	// Pattern is literal, the default, or prefixed. In a filter, match finds every ACL that applies
	// to the name.
	Pattern string `json:"pattern,omitempty"`
}

// enumNames has the names of one of Kafka's ACL enumerations, indexed by value. In each of them, 0
// means unknown and 1 matches anything.
type enumNames []string

const matchAny = 1

func operations() enumNames {
	return enumNames{2: "all", "read", "write", "create", "delete", "alter", "describe", "cluster-action", "describe-configs",
		"alter-configs", "idempotent-write", "create-tokens", "describe-tokens", "two-phase-commit"}
}
func resourceTypes() enumNames {
	return enumNames{2: "topic", "group", "cluster", "transactional-id", "delegation-token", "user"}
}
func patterns() enumNames    { return enumNames{2: "match", "literal", "prefixed"} }
func permissions() enumNames { return enumNames{2: "deny", "allow"} }

// Operations returns the words for an ACL's operation.
func Operations() []string { return operations()[matchAny+1:] }

func (n enumNames) word(value int8) string {
	if value <= matchAny || int(value) >= len(n) {
		return "unknown"
	}
	return n[value]
}

// value returns the value of a name, and also accepts Kafka's spellings, such as DescribeConfigs
// and DESCRIBE_CONFIGS. For an unknown name it stores an error in failed.
func (n enumNames) value(noun, word string, failed *error) int8 {
	if word == "" {
		return matchAny
	}
	plain := strings.NewReplacer("-", "", "_", "")
	index := slices.IndexFunc(n, func(known string) bool {
		return known != "" && strings.EqualFold(plain.Replace(known), plain.Replace(word))
	})
	if index < 0 {
		*failed = errorf(Invalid, "%.40q is not an ACL's %s: choose one of %s", word, noun, strings.Join(n[matchAny+1:], ", "))
	}
	return int8(index)
}

func (a ACL) filter() (filter kmsg.DeleteACLsRequestFilter, err error) {
	given := func(text string) *string {
		if text == "" {
			return nil
		}
		return &text
	}
	filter = kmsg.DeleteACLsRequestFilter{
		Principal: given(a.Principal), Host: given(a.Host), ResourceName: given(a.ResourceName),
		PermissionType:      kmsg.ACLPermissionType(permissions().value("permission", a.Permission, &err)),
		Operation:           kmsg.ACLOperation(operations().value("operation", a.Operation, &err)),
		ResourceType:        kmsg.ACLResourceType(resourceTypes().value("resource type", a.ResourceType, &err)),
		ResourcePatternType: kmsg.ACLResourcePatternType(patterns().value("pattern", a.Pattern, &err)),
	}
	return filter, err
}

func aclOf(binding acl.Binding) ACL {
	return ACL{
		Principal: binding.Principal, Host: binding.Host, Permission: permissions().word(int8(binding.Permission)),
		Operation: operations().word(int8(binding.Operation)), ResourceType: resourceTypes().word(int8(binding.Type)),
		ResourceName: binding.Name, Pattern: patterns().word(int8(binding.Pattern)),
	}
}

// binding converts the ACL, filling its empty fields with the defaults.
func (a ACL) binding() (acl.Binding, error) {
	a.Host, a.Permission, a.Pattern = cmp.Or(a.Host, acl.Wildcard), cmp.Or(a.Permission, "allow"), cmp.Or(a.Pattern, "literal")
	f, err := a.filter()
	if f.ResourceType == kmsg.ACLResourceTypeCluster {
		a.ResourceName = cmp.Or(a.ResourceName, acl.ClusterName)
	}
	switch {
	case err != nil:
	case a.Principal == "" || a.Operation == "" || a.ResourceType == "" || a.ResourceName == "":
		err = errorf(Invalid, "an ACL needs a principal, an operation, and a resource's type and name")
	case !strings.Contains(a.Principal, ":"):
		err = errorf(Invalid, "the principal %q has no type: write User:%s", a.Principal, a.Principal)
	case f.ResourcePatternType == kmsg.ACLResourcePatternTypeMatch:
		err = errorf(Invalid, "an ACL's pattern is literal or prefixed: match is only for filters")
	}
	return acl.Binding{
		Type: f.ResourceType, Name: a.ResourceName, Pattern: f.ResourcePatternType,
		Principal: a.Principal, Host: a.Host, Operation: f.Operation, Permission: f.PermissionType,
	}, err
}

// HasInapplicableOperation reports whether no request needs the ACL's operation on its type of resource.
func (a ACL) HasInapplicableOperation() bool {
	b, err := a.binding()
	return err == nil && !acl.AppliesTo(b.Operation, b.Type)
}

func sortACLs(acls []ACL) []ACL {
	fields := func(a ACL) []string {
		return []string{a.Principal, a.ResourceType, a.ResourceName, a.Pattern, a.Operation, a.Permission, a.Host}
	}
	slices.SortFunc(acls, func(a, b ACL) int { return slices.Compare(fields(a), fields(b)) })
	return nonNil(slices.Compact(acls))
}

// ACLs lists the ACLs that match any of the filters, or all for none.
func (c *Client) ACLs(ctx context.Context, filters ...ACL) ([]ACL, error) {
	if len(filters) == 0 {
		filters = []ACL{{}}
	}
	var found []ACL
	for _, filter := range filters {
		f, err := filter.filter()
		if err != nil {
			return nil, err
		}
		response, err := askAnyBroker(ctx, c, kmsg.DescribeACLsRequest{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
		}, (*kmsg.DescribeACLsRequest).RequestWith)
		if err != nil {
			return nil, c.failure(err, "", "list ACLs")
		}
		if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
			return nil, c.failure(err, stringOf(response.ErrorMessage), "list ACLs")
		}
		for _, resource := range response.Resources {
			for _, entry := range resource.ACLs {
				found = append(found, aclOf(acl.Binding{
					Type: resource.ResourceType, Name: resource.ResourceName, Pattern: resource.ResourcePatternType,
					Principal: entry.Principal, Host: entry.Host, Operation: entry.Operation, Permission: entry.PermissionType,
				}))
			}
		}
	}
	return sortACLs(found), nil
}

// CreateACLs creates ACLs, and returns them with their defaults filled in. An ACL that already
// exists is not an error. Spaces around the fields are trimmed. If any ACL could never match a
// request, none is created.
func (c *Client) CreateACLs(ctx context.Context, acls []ACL) ([]ACL, error) {
	request := kmsg.NewPtrCreateACLsRequest()
	var created []ACL
	for _, wanted := range acls {
		b, err := wanted.binding()
		if err != nil {
			return nil, err
		}
		b = b.Trimmed()
		if b.Mistake() != "" {
			return nil, errorf(Invalid, "the ACL would have no effect, because %s", b.Mistake())
		}
		created = append(created, aclOf(b))
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: b.Type, ResourceName: b.Name, ResourcePatternType: b.Pattern,
			Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission,
		})
	}
	if len(created) == 0 {
		return []ACL{}, nil
	}
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, c.failure(err, "", "create ACLs")
	}
	for _, result := range response.Results {
		if err := kerr.ErrorForCode(result.ErrorCode); err != nil {
			return nil, c.failure(err, stringOf(result.ErrorMessage), "create ACLs")
		}
	}
	c.awaitACL(ctx, created[len(created)-1], true)
	return sortACLs(created), nil
}

// DeleteACLs deletes exactly the given ACLs, and returns those of them that
// existed. It takes no filters, so an empty field cannot delete more than was meant.
func (c *Client) DeleteACLs(ctx context.Context, acls []ACL) ([]ACL, error) {
	request := kmsg.NewPtrDeleteACLsRequest()
	for _, unwanted := range acls {
		binding, err := unwanted.binding()
		if err != nil {
			return nil, err
		}
		filter, _ := aclOf(binding).filter() // Its words have just been checked.
		request.Filters = append(request.Filters, filter)
	}
	if len(acls) == 0 {
		return []ACL{}, nil
	}
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, c.failure(err, "", "delete ACLs")
	}
	var deleted []ACL
	for _, result := range response.Results {
		err = cmp.Or(err, c.failure(kerr.ErrorForCode(result.ErrorCode), stringOf(result.ErrorMessage), "delete ACLs"))
		for _, m := range result.MatchingACLs {
			err = cmp.Or(err, c.failure(kerr.ErrorForCode(m.ErrorCode), stringOf(m.ErrorMessage), "delete ACLs"))
			deleted = append(deleted, aclOf(acl.Binding{
				Type: m.ResourceType, Name: m.ResourceName, Pattern: m.ResourcePatternType,
				Principal: m.Principal, Host: m.Host, Operation: m.Operation, Permission: m.PermissionType,
			}))
		}
	}
	if err == nil && len(deleted) > 0 {
		c.awaitACL(ctx, deleted[len(deleted)-1], false)
	}
	return sortACLs(deleted), err
}

// awaitACL waits until an ACL is listed, or is no longer listed.
func (c *Client) awaitACL(ctx context.Context, changed ACL, exists bool) {
	c.awaitChange(ctx, func() bool {
		found, err := c.ACLs(ctx, changed)
		return err != nil || (len(found) > 0) == exists
	})
}
