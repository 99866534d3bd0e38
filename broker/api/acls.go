package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/protocol/errcode"
)

var errNoAuthorizer = errcode.New(errcode.SecurityDisabled, "ACLs are off: set authorizer.class.name")

// As in Kafka, a request in which an enumeration is zero closes its connection.

func (s *Server) describeACLs(_ context.Context, _ *Call, request *kmsg.DescribeACLsRequest) kmsg.Response {
	switch {
	case request.ResourceType == 0 || request.ResourcePatternType == 0 || request.Operation == 0 || request.PermissionType == 0:
		return nil
	case s.guard.Authorizer == nil:
		return &kmsg.DescribeACLsResponse{ErrorCode: errNoAuthorizer.Code, ErrorMessage: &errNoAuthorizer.Message}
	}
	response := &kmsg.DescribeACLsResponse{ErrorMessage: new("")}
	positions := make(map[acl.Binding]int)
	for b := range s.Metadata.Image().ACLs().Matching(acl.Filter{
		Type: request.ResourceType, Name: request.ResourceName, Pattern: request.ResourcePatternType,
		Principal: request.Principal, Host: request.Host, Operation: request.Operation, Permission: request.PermissionType,
	}) {
		resource := acl.Binding{Type: b.Type, Name: b.Name, Pattern: b.Pattern}
		position, listed := positions[resource]
		if !listed {
			position, positions[resource] = len(response.Resources), len(response.Resources)
			response.Resources = append(response.Resources,
				kmsg.DescribeACLsResponseResource{ResourceType: b.Type, ResourceName: b.Name, ResourcePatternType: b.Pattern})
		}
		response.Resources[position].ACLs = append(response.Resources[position].ACLs,
			kmsg.DescribeACLsResponseResourceACL{Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission})
	}
	return response
}

func (s *Server) createACLs(ctx context.Context, _ *Call, request *kmsg.CreateACLsRequest) kmsg.Response {
	for _, c := range request.Creations {
		if c.ResourceType == 0 || c.ResourcePatternType == 0 || c.Operation == 0 || c.PermissionType == 0 {
			return nil
		}
	}
	decided, err := s.changeACLs(ctx, request)
	if err == nil {
		return decided
	}
	failure := kmsg.CreateACLsResponseResult{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
	return &kmsg.CreateACLsResponse{Results: slices.Repeat([]kmsg.CreateACLsResponseResult{failure}, len(request.Creations))}
}

func (s *Server) deleteACLs(ctx context.Context, _ *Call, request *kmsg.DeleteACLsRequest) kmsg.Response {
	for _, f := range request.Filters {
		if f.ResourceType == 0 || f.ResourcePatternType == 0 || f.Operation == 0 || f.PermissionType == 0 {
			return nil
		}
	}
	decided, err := s.changeACLs(ctx, request)
	if err == nil {
		return decided
	}
	failure := kmsg.DeleteACLsResponseResult{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
	return &kmsg.DeleteACLsResponse{Results: slices.Repeat([]kmsg.DeleteACLsResponseResult{failure}, len(request.Filters))}
}

func (s *Server) changeACLs(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	if s.guard.Authorizer == nil {
		return nil, errNoAuthorizer
	}
	return s.askController(ctx, request, untimedMillis)
}
