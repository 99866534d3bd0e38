package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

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

func (s *Server) alterScramCredentials(ctx context.Context, _ *Call, request *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	decided, err := s.askController(ctx, request, untimedMillis)
	if err == nil {
		return decided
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
		response.Results = append(response.Results,
			kmsg.AlterUserSCRAMCredentialsResponseResult{User: user, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)})
	}
	return response
}
