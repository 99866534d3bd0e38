package api

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// refusedCredentialChanges returns, by user, why a request may not change its
// credentials. These rules are Minnow's own, since Kafka has neither users in its
// settings for SCRAM nor a backup to download.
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

// mayChangeAdministrators reports whether the caller may change an administrator's password.
// Without this rule, and without ACLs, any user could become an administrator that way. Clients
// of a listener without logins may, since that is where the first users are created.
func (s *Server) mayChangeAdministrators(call *Call, accounts auth.Accounts) bool {
	if s.Settings().DeniesByDefault() {
		return true
	}
	isTrusted := func(principal string) bool { return principal == auth.Anonymous || accounts.IsAdministrator(principal) }
	if !isTrusted(call.Principal) {
		return false
	}
	// Without ACLs anybody may act as another, so whoever made the connection counts too.
	sender := call.Session.Principal()
	return isTrusted(sender) || accounts.Origins[strings.TrimPrefix(sender, auth.Principal(""))] == auth.NodeLogin
}
