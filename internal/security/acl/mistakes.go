package acl

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	topicCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	maxTopicLength  = 249
	anonymous       = "ANONYMOUS"
)

// SchemaSubjectPrefix and the name of a subject of the schema registry make the name of a topic
// resource. No topic's name has a slash, so an ACL for topics covers no subject by accident.
const SchemaSubjectPrefix = "/subjects/"

// isInvisible reports whether a character shows as nothing, or as a space.
func isInvisible(r rune) bool {
	const brailleBlank = '\u2800'
	return unicode.IsSpace(r) || r == brailleBlank ||
		unicode.In(r, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// Trim returns a name without the spaces and invisible characters that pasting leaves around it.
func Trim(name string) string { return strings.TrimFunc(name, isInvisible) }

// Trimmed returns the binding with Trim applied to its principal, name and host.
func (b Binding) Trimmed() Binding {
	kind, name, _ := strings.Cut(b.Principal, ":")
	b.Principal, b.Name, b.Host = Trim(kind)+":"+Trim(name), Trim(b.Name), Trim(b.Host)
	return b
}

// Mistake explains why a binding would not match what its author meant, or returns "".
// Kafka stores such a binding, and so does the broker. Only the command line and the
// console refuse it.
func (b Binding) Mistake() string {
	for _, text := range []string{b.Principal, b.Name, b.Host} {
		if strings.ContainsFunc(text, func(r rune) bool { return r == unicode.ReplacementChar || r != ' ' && isInvisible(r) }) {
			return fmt.Sprintf("%+.100q has an invisible character: type it again", text)
		}
	}
	for _, mistake := range []string{principalMistake(b.Principal), b.nameMistake(), hostMistake(b.Host)} {
		if mistake != "" {
			return mistake
		}
	}
	if !AppliesTo(b.Operation, b.Type) {
		return fmt.Sprintf("no request needs %s on a resource of the type %s", b.Operation, b.Type)
	}
	return ""
}

// AppliesTo reports whether any request needs an operation on a type of resource.
func AppliesTo(operation kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	const (
		read, write, create   = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate
		remove, alter         = kmsg.ACLOperationDelete, kmsg.ACLOperationAlter
		describe              = kmsg.ACLOperationDescribe
		readConfig, setConfig = kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs
	)
	var needed []kmsg.ACLOperation
	switch kind {
	case kmsg.ACLResourceTypeTopic:
		needed = []kmsg.ACLOperation{read, write, create, remove, alter, describe, readConfig, setConfig}
	case kmsg.ACLResourceTypeGroup:
		needed = []kmsg.ACLOperation{read, remove, describe, readConfig, setConfig}
	case kmsg.ACLResourceTypeCluster:
		needed = []kmsg.ACLOperation{create, remove, alter, describe, readConfig, setConfig, kmsg.ACLOperationClusterAction, kmsg.ACLOperationIdempotentWrite}
	case kmsg.ACLResourceTypeTransactionalId:
		needed = []kmsg.ACLOperation{write, describe, TwoPhaseCommit}
	default:
		return false // The other types are for delegation tokens, which Minnow does not have.
	}
	return operation == kmsg.ACLOperationAll || slices.Contains(needed, operation)
}

func isQuoted(text string) bool { return strings.Trim(text, "\"'`“”‘’") != text }

// A user's name may contain any character. These match a certificate subject, and a list of names.
// They are compiled on first use, which saves every launch 0.2 ms.
var (
	subjectStart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^/?[A-Za-z0-9.]+ *=`) })
	nameList     = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN _.@/:-]*([,;][\pL\pN _.@/:-]*)+$`) })
)

func principalMistake(principal string) string {
	kind, name, _ := strings.Cut(principal, ":")
	switch {
	case kind != "User":
		return fmt.Sprintf("the principal %.100q must begin with User:, in that spelling", principal)
	case name == "":
		return "the principal has no name: write User:NAME, or User:* for all"
	case strings.Contains(name, "User:"):
		return fmt.Sprintf("the principal %.100q has User: twice: make an ACL for each user", principal)
	case isQuoted(name):
		return fmt.Sprintf("the quotes in the principal %.100q would be part of the name: leave them out", principal)
	case name != anonymous && strings.EqualFold(name, anonymous):
		return fmt.Sprintf("a client without a login is not %q: write User:%s", principal, anonymous)
	case subjectStart().MatchString(name):
		return subjectMistake(name)
	case name != Wildcard && strings.Contains(name, Wildcard):
		return fmt.Sprintf("the * in the principal %.100q would stand for itself: name one user, or User:* for all", principal)
	case nameList().MatchString(name):
		return fmt.Sprintf("the principal %.100q would be one name, not a list: make an ACL for each user", principal)
	}
	return ""
}

// subjectMistake checks a certificate's subject. keytool and OpenSSL print subjects in
// other forms than the one that a broker compares. A subject may contain a literal *.
func subjectMistake(subject string) string {
	unescaped := strings.NewReplacer(`\\`, "x", `\,`, "x", `\ `, "x", `\=`, "x", `\;`, "x").Replace(subject)
	has := func(separator string) bool { return strings.Contains(unescaped, separator) }
	if slices.ContainsFunc([]string{", ", " ,", " = ", ";"}, has) || strings.HasPrefix(subject, "/") || strings.HasPrefix(subject, "subject=") {
		return fmt.Sprintf("a broker never writes a certificate's subject as %.100q: write it as in CN=alice,O=Example", subject)
	}
	return ""
}

func (b Binding) nameMistake() string {
	isPrefixed := b.Pattern == kmsg.ACLResourcePatternTypePrefixed
	switch {
	case b.Name == "":
		return "the resource has no name: give * for all"
	case b.Name == Wildcard && !isPrefixed:
		return ""
	case strings.Contains(b.Name, Wildcard):
		return fmt.Sprintf("the * in %.100q would stand for itself: give a prefix without it and the pattern prefixed, or * alone for all", b.Name)
	case strings.Contains(b.Name, ","):
		return fmt.Sprintf("%.100q would be one name, not a list: make an ACL for each", b.Name)
	case isQuoted(b.Name):
		return fmt.Sprintf("the quotes in %.100q would be part of the name: leave them out", b.Name)
	case b.Type != kmsg.ACLResourceTypeTopic || strings.HasPrefix(b.Name, SchemaSubjectPrefix):
		return ""
	case strings.Trim(b.Name, topicCharacters) != "" || len(b.Name) > maxTopicLength || !isPrefixed && (b.Name == "." || b.Name == ".."):
		return fmt.Sprintf("no topic can be named %+.100q: a name has up to %d letters, digits, dots, dashes and underscores", b.Name, maxTopicLength)
	}
	return ""
}

func hostMistake(host string) string {
	addresses := newEntry(Binding{Host: host}).addresses
	switch first := addresses.Addr(); {
	case host == Wildcard:
		return ""
	case !addresses.IsValid():
		return fmt.Sprintf("the host %.100q is compared with a client's IP address: give an address, a CIDR range, or * for all", host)
	case first.Is4In6():
		return fmt.Sprintf("the host %q is an IPv4 range in the form of IPv6: write it as in 10.0.0.0/8", host)
	case addresses.IsSingleIP() && (first.IsUnspecified() || first.IsMulticast() || first == netip.AddrFrom4([4]byte{255, 255, 255, 255})):
		return fmt.Sprintf("no client has the address %s: give * for all", host)
	}
	return ""
}
