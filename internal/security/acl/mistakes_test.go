package acl

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// denialWith returns a valid ACL with one field replaced.
func denialWith(field, text string) Binding {
	b := Binding{
		Type: kmsg.ACLResourceTypeTopic, Name: "secrets", Pattern: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:alice", Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeDeny,
	}
	switch field {
	case "topic":
		b.Name = text
	case "prefix":
		b.Name, b.Pattern = text, kmsg.ACLResourcePatternTypePrefixed
	case "group":
		b.Name, b.Type = text, kmsg.ACLResourceTypeGroup
	case "principal":
		b.Principal = text
	case "host":
		b.Host = text
	}
	return b
}

func TestWhatPastingAddsIsTrimmed(t *testing.T) {
	for _, extra := range []string{" ", "\t", "\r\n", "\u00a0", "\u200b", "\ufeff", "\u200e", "\u00ad", "\u3164", "\ufe0f", "\x00"} {
		pasted := denialWith("principal", extra+"User"+extra+":"+extra+"alice"+extra)
		pasted.Name, pasted.Host = extra+"secrets"+extra, extra+"*"+extra
		if got := pasted.Trimmed(); got != denialWith("", "") {
			t.Errorf("%+q leaves %+v", extra, got)
		}
	}
}

func TestAnACLThatCannotMatchIsAMistake(t *testing.T) {
	for field, mistakes := range map[string]map[string]string{
		"topic": {
			"orders*": "stand for itself", "*.log": "stand for itself", "orders,secrets": "not a list", "a b": "no topic", "orders;x": "no topic",
			"sec\u200brets": "invisible", "s\u0435crets": `\u0435`, `"orders"`: "quotes", "..": "no topic", strings.Repeat("a", 250): "no topic", " ": "no name",
		},
		"prefix": {"*": "stand for itself", "orders.*": "stand for itself", "a/": "no topic"},
		"group":  {"app-*": "stand for itself", "a,b": "not a list", "a\u00a0b": "invisible", "a\xffb": "invisible"},
		"principal": {
			"user:alice": "begin with User:", "Group:ops": "begin with User:", "User:": "no name", "User:User:alice": "twice", "User:a;User:b": "twice",
			"User:alice,bob": "not a list", "User:svc-*": "stand for itself", "User:'alice'": "quotes", "User:al\u200dice": "invisible",
			"User:CN=alice, O=Acme": "subject", "User:CN = alice": "subject", "User:/O=Acme/CN=alice": "subject",
			"User:subject=CN=alice": "subject", "User:CN=alice;O=Acme": "subject", "User:anonymous": "User:ANONYMOUS",
		},
		"host": {
			"localhost": "IP address", "10.0.0.*": "IP address", "10.0.0.1:9092": "IP address", "10.0.0.1,10.0.0.2": "IP address", "[::1]": "IP address",
			"010.0.0.1": "IP address", "10.0.0.0/33": "IP address", " ": "IP address", "0.0.0.0": "no client", "::": "no client", "::ffff:10.0.0.0/104": "IPv4 range",
		},
	} {
		for text, want := range mistakes {
			if got := denialWith(field, text).Trimmed().Mistake(); !strings.Contains(got, want) {
				t.Errorf("the %s %+q: got %q, want %q", field, text, got, want)
			}
		}
	}
	for _, kind := range []kmsg.ACLResourceType{kmsg.ACLResourceTypeCluster, kmsg.ACLResourceTypeTransactionalId, kmsg.ACLResourceTypeDelegationToken} {
		b := denialWith("", "")
		if b.Type = kind; !strings.Contains(b.Mistake(), "no request needs READ") {
			t.Errorf("READ on %s: %q", kind, b.Mistake())
		}
	}
}

func TestAnUnusualACLThatCanMatchIsNoMistake(t *testing.T) {
	for field, texts := range map[string][]string{
		"topic":     {"*", "__consumer_offsets", "a.b-C_9"},
		"prefix":    {".", "logs."},
		"group":     {"*", "billing team", "größe/a:b"},
		"principal": {"User:*", "User:Zoë Ng", "User:<b id=a>&amp;</b>", `User:CN=a b,O=Acme\, Inc.`, "User:CN=*.example.com", "User:kafka/host@EXAMPLE.COM", "User:system:serviceaccount:a:b"},
		"host":      {"10.0.0.1", "0:0:0:0:0:0:0:1", "::ffff:10.0.0.1", "10.0.0.5/8", "0.0.0.0/0", "2001:db8::/32"},
	} {
		for _, text := range texts {
			if b := denialWith(field, text); b.Trimmed() != b || b.Mistake() != "" {
				t.Errorf("the %s %q: %s", field, text, b.Mistake())
			}
		}
	}
}
