package api

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

func (s *Server) describeScramCredentials(_ context.Context, _ *Call, request *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	image := s.Metadata.Image()
	var users []string
	mentions := make(map[string]int)
	for _, user := range request.Users {
		if mentions[user.Name]++; mentions[user.Name] == 1 {
			users = append(users, user.Name)
		}
	}
	if len(users) == 0 {
		users = slices.Collect(image.ScramUsers())
	}
	response := &kmsg.DescribeUserSCRAMCredentialsResponse{ErrorMessage: new("")}
	for _, user := range users {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user, ErrorMessage: new("")}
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
	decided, err := s.askController(ctx, request, untimedMillis)
	if response, ok := decided.(*kmsg.AlterUserSCRAMCredentialsResponse); ok && err == nil {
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
