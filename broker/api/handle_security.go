package api

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

var errNoAuthorizer = errcode.New(errcode.SecurityDisabled, "ACLs are off: set authorizer.class.name")

func (s *Server) describeACLs(_ context.Context, _ *Call, request *kmsg.DescribeACLsRequest) kmsg.Response {
	switch {
	case hasUnknownEnum(request.ResourceType, request.ResourcePatternType, request.Operation, request.PermissionType):
		return nil
	case s.policy.Authorizer == nil:
		return &kmsg.DescribeACLsResponse{ErrorCode: errNoAuthorizer.Code, ErrorMessage: &errNoAuthorizer.Message}
	}
	response := &kmsg.DescribeACLsResponse{ErrorMessage: noMessage()}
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
		if hasUnknownEnum(c.ResourceType, c.ResourcePatternType, c.Operation, c.PermissionType) {
			return nil
		}
	}
	forwarded, err := s.changeACLs(ctx, request)
	if err == nil {
		return forwarded
	}
	failure := kmsg.CreateACLsResponseResult{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
	return &kmsg.CreateACLsResponse{Results: slices.Repeat([]kmsg.CreateACLsResponseResult{failure}, len(request.Creations))}
}

func (s *Server) deleteACLs(ctx context.Context, _ *Call, request *kmsg.DeleteACLsRequest) kmsg.Response {
	for _, f := range request.Filters {
		if hasUnknownEnum(f.ResourceType, f.ResourcePatternType, f.Operation, f.PermissionType) {
			return nil
		}
	}
	forwarded, err := s.changeACLs(ctx, request)
	if err == nil {
		return forwarded
	}
	failure := kmsg.DeleteACLsResponseResult{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
	return &kmsg.DeleteACLsResponse{Results: slices.Repeat([]kmsg.DeleteACLsResponseResult{failure}, len(request.Filters))}
}

func (s *Server) changeACLs(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	if s.policy.Authorizer == nil {
		return nil, errNoAuthorizer
	}
	return s.callController(ctx, request, defaultTimeoutMillis)
}

func (s *Server) describeScramCredentials(_ context.Context, _ *Call, request *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	image := s.Metadata.Image()
	var users []string
	mentions := make(map[string]int)
	for _, user := range request.Users {
		mentions[user.Name]++
		if mentions[user.Name] == 1 {
			users = append(users, user.Name)
		}
	}
	if len(users) == 0 {
		users = slices.Collect(image.ScramUsers())
	}
	response := &kmsg.DescribeUserSCRAMCredentialsResponse{ErrorMessage: noMessage()}
	for _, user := range users {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user, ErrorMessage: noMessage()}
		for _, mechanism := range []int8{metadata.ScramSHA256, metadata.ScramSHA512} {
			if credential, ok := image.ScramCredential(user, mechanism); ok && mentions[user] <= 1 {
				result.CredentialInfos = append(result.CredentialInfos,
					kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: mechanism, Iterations: credential.Iterations})
			}
		}
		switch {
		case mentions[user] > 1:
			result.ErrorCode, result.ErrorMessage = errcode.DuplicateResource, new("the request names this user more than once")
		case len(result.CredentialInfos) == 0:
			result.ErrorCode, result.ErrorMessage = errcode.ResourceNotFound, new("the user has no credential")
		}
		response.Results = append(response.Results, result)
	}
	return response
}

func (s *Server) alterScramCredentials(ctx context.Context, call *Call, request *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	refused := s.refusedCredentialChanges(call, request)
	request.Deletions = slices.DeleteFunc(request.Deletions, func(d kmsg.AlterUserSCRAMCredentialsRequestDeletion) bool { return refused[d.Name] != nil })
	request.Upsertions = slices.DeleteFunc(request.Upsertions, func(u kmsg.AlterUserSCRAMCredentialsRequestUpsertion) bool { return refused[u.Name] != nil })
	response := s.forwardCredentialChanges(ctx, request)
	for _, result := range response.Results {
		if result.ErrorCode == errcode.None && auth.Principal(result.User) == call.Session.Principal() {
			call.Session.KeepAfterPasswordChange()
		}
	}
	for _, user := range slices.Sorted(maps.Keys(refused)) {
		response.Results = append(response.Results, credentialResult(user, refused[user]))
	}
	return response
}

func credentialResult(user string, err error) kmsg.AlterUserSCRAMCredentialsResponseResult {
	return kmsg.AlterUserSCRAMCredentialsResponseResult{User: user, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
}

func (s *Server) forwardCredentialChanges(ctx context.Context, request *kmsg.AlterUserSCRAMCredentialsRequest) *kmsg.AlterUserSCRAMCredentialsResponse {
	forwarded, err := s.callController(ctx, request, defaultTimeoutMillis)
	if response, ok := forwarded.(*kmsg.AlterUserSCRAMCredentialsResponse); ok && err == nil {
		return response
	}
	var users []string
	for _, deletion := range request.Deletions {
		users = append(users, deletion.Name)
	}
	for _, upsertion := range request.Upsertions {
		users = append(users, upsertion.Name)
	}
	slices.Sort(users)
	response := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for _, user := range slices.Compact(users) {
		response.Results = append(response.Results, credentialResult(user, err))
	}
	return response
}

// refusedCredentialChanges returns, for each user whose credentials the request may not change, the
// reason. These rules are Minnow's own. They protect the users that the settings define, and the
// administrators, who can download a backup. Kafka has neither.
func (s *Server) refusedCredentialChanges(call *Call, request *kmsg.AlterUserSCRAMCredentialsRequest) map[string]error {
	accounts, refused := call.Session.Accounts(), make(map[string]error)
	protectAdministrator := func(user string) {
		if accounts.IsAdministrator(auth.Principal(user)) && !s.mayChangeAdministrators(call, accounts) {
			refused[user] = errcode.New(errcode.ClusterAuthorizationFailed,
				"only an administrator may change the password of %q: log in as one of super.users or, if that is not set, as the first user of --user", user)
		}
	}
	for _, upsertion := range request.Upsertions {
		if accounts.Origins[upsertion.Name] == auth.NodeLogin {
			refused[upsertion.Name] = errcode.New(errcode.PolicyViolation, "%s", auth.NodeLoginAdvice(upsertion.Name))
		}
		protectAdministrator(upsertion.Name)
	}
	for _, deletion := range request.Deletions {
		if accounts.Origins[deletion.Name] == auth.Replaceable && !hasOtherCredential(s.Metadata.Image(), deletion) {
			refused[deletion.Name] = errcode.New(errcode.PolicyViolation,
				"%q would still log in with the password in the broker's settings: remove the user there and restart first", deletion.Name)
		}
		protectAdministrator(deletion.Name)
	}
	return refused
}

func hasOtherCredential(image *metadata.Image, deletion kmsg.AlterUserSCRAMCredentialsRequestDeletion) bool {
	return slices.ContainsFunc([]int8{metadata.ScramSHA256, metadata.ScramSHA512}, func(mechanism int8) bool {
		_, isStored := image.ScramCredential(deletion.Name, mechanism)
		return isStored && mechanism != deletion.Mechanism
	})
}

// mayChangeAdministrators reports whether the client may change an administrator's password. Without
// this check and without ACLs, any user could become an administrator that way. Clients of a listener
// without logins are allowed, because that is where the first users are created.
func (s *Server) mayChangeAdministrators(call *Call, accounts auth.Accounts) bool {
	if s.Settings().DeniesByDefault() {
		return true
	}
	isTrusted := func(principal string) bool { return principal == auth.Anonymous || accounts.IsAdministrator(principal) }
	if !isTrusted(call.Principal) {
		return false
	}
	// Without ACLs any client may use actAs, so the principal that logged in must be trusted as well.
	sender := call.Session.Principal()
	return isTrusted(sender) || accounts.Origins[strings.TrimPrefix(sender, auth.Principal(""))] == auth.NodeLogin
}
