package config

import (
	"slices"
	"strings"
)

// Kafka's keys for ACLs.
const (
	AuthorizerClassName       String = "authorizer.class.name"
	SuperUsers                String = "super.users"
	AllowEveryoneIfNoACLFound Bool   = "allow.everyone.if.no.acl.found"
)

// Only Kafka's authorizer reads the last two, so its broker does not list them.
func accessKeys() []key {
	return []key{
		stringKey(AuthorizerClassName, "").must(kafkasAuthorizer).
			honoured("Turns ACLs on."),
		stringKey(SuperUsers, null).must(principals).internal().
			honoured("The principals that may download a backup and, with ACLs on, do everything."),
		boolKey(AllowEveryoneIfNoACLFound, "false").internal().
			honoured("With ACLs on, whether a resource that no ACL covers is open to all."),
	}
}

// kafkasAuthorizer also takes the names of the authorizer before KRaft, which decided alike.
func kafkasAuthorizer() rule {
	const standard = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	known := []string{"", standard, "kafka.security.authorizer.AclAuthorizer", "kafka.security.auth.SimpleAclAuthorizer"}
	return rule{func(v value) bool { return slices.Contains(known, v.text) }, "empty or " + standard}
}

func principals() rule {
	untyped := func(principal string) bool { return !strings.Contains(principal, ":") }
	return rule{
		func(v value) bool { return !slices.ContainsFunc(splitPrincipals(v.text), untyped) },
		"principals such as User:alice, separated by semicolons",
	}
}

// splitPrincipals does not split at commas, which the name of a certificate has.
func splitPrincipals(text string) (list []string) {
	for principal := range strings.SplitSeq(text, ";") {
		if principal = trim(principal); principal != "" {
			list = append(list, principal)
		}
	}
	return list
}

// HasAuthorizer reports whether ACLs are on.
func (s *Settings) HasAuthorizer() bool { return AuthorizerClassName.Get(s) != "" }

// SuperUsers returns the principals that may do everything.
func (s *Settings) SuperUsers() []string { return splitPrincipals(SuperUsers.Get(s)) }

// DeniesByDefault reports whether a principal has only the rights that it was given.
func (s *Settings) DeniesByDefault() bool {
	return s.HasAuthorizer() && !AllowEveryoneIfNoACLFound.Get(s)
}
