package controller

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	maxACLs = 500_000
	// maxACLsSearched bounds the work of one DeleteAcls. Each filter may scan every ACL, and
	// the controller does nothing else meanwhile.
	maxACLsSearched = 20_000_000
	// maxACLsListed bounds a DeleteAcls response, in which overlapping filters list the same
	// ACLs again.
	maxACLsListed = 100_000
)

func (c *machine) createACLs(request *kmsg.CreateACLsRequest) outcome {
	if len(request.Creations) > maxRequestItems {
		return outcome{err: tooManyItems("ACLs")}
	}
	response := kmsg.NewPtrCreateACLsResponse()
	decision := outcome{response: response}
	added := make(map[acl.Binding]bool)
	for _, wanted := range request.Creations {
		b := acl.Binding{
			Type: wanted.ResourceType, Name: wanted.ResourceName, Pattern: wanted.ResourcePatternType,
			Principal: wanted.Principal, Host: wanted.Host, Operation: wanted.Operation, Permission: wanted.PermissionType,
		}
		result := kmsg.CreateACLsResponseResult{ErrorMessage: new("")}
		err := b.Validate()
		switch {
		case err != nil, added[b], c.image.ACLs().Contains(b):
		case c.image.ACLs().Len()+len(added) >= maxACLs:
			err = errcode.New(errcode.PolicyViolation, "the cluster can hold %d ACLs: delete some first", maxACLs)
		default:
			added[b], decision.records = true, append(decision.records, metadata.ACLRecord(b, false))
		}
		if err != nil {
			result.ErrorCode, result.ErrorMessage = errcode.Of(err), errcode.MessageOf(err)
		}
		response.Results = append(response.Results, result)
	}
	return decision
}

// deleteACLs lists under each filter every ACL that it matched before the request, even one
// that an earlier filter deleted.
func (c *machine) deleteACLs(request *kmsg.DeleteACLsRequest) outcome {
	searches := sumBy(request.Filters, func(f kmsg.DeleteACLsRequestFilter) int {
		if f.Principal == nil {
			return 1
		}
		return 0
	})
	if len(request.Filters) > maxRequestItems || int64(searches)*int64(c.image.ACLs().Len()) > maxACLsSearched {
		return refuse(errcode.PolicyViolation, "the request has too many filters for a cluster with %d ACLs: split it", c.image.ACLs().Len())
	}
	response := kmsg.NewPtrDeleteACLsResponse()
	decision := outcome{response: response}
	removed, listed := make(map[acl.Binding]bool), 0
	for _, requested := range request.Filters {
		filter := acl.Filter{
			Type: requested.ResourceType, Name: requested.ResourceName, Pattern: requested.ResourcePatternType,
			Principal: requested.Principal, Host: requested.Host, Operation: requested.Operation, Permission: requested.PermissionType,
		}
		if !filter.IsKnown() {
			response.Results = append(response.Results, kmsg.DeleteACLsResponseResult{
				ErrorCode: errcode.InvalidRequest, ErrorMessage: new("the filter has a type, pattern, operation or permission that is unknown"),
			})
			continue
		}
		var result kmsg.DeleteACLsResponseResult
		for b := range c.image.ACLs().Matching(filter) {
			if !removed[b] {
				removed[b], decision.records = true, append(decision.records, metadata.ACLRecord(b, true))
			}
			listed++
			if len(removed) > maxRequestItems || listed > maxACLsListed {
				return refuse(errcode.InvalidRequest, "one request can delete at most %d ACLs: use narrower filters", maxRequestItems)
			}
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: b.Type, ResourceName: b.Name, ResourcePatternType: b.Pattern,
				Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission,
			})
		}
		response.Results = append(response.Results, result)
	}
	return decision
}
