package acl

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

const topic = kmsg.ACLResourceTypeTopic

// parse reads "allow|deny USER HOST OPERATION TOPIC", where a topic that ends in "..." is a prefix.
func parse(t *testing.T, text string) Binding {
	t.Helper()
	words := strings.Fields(text)
	b := Binding{Type: topic, Principal: "User:" + words[1], Host: words[2], Pattern: kmsg.ACLResourcePatternTypeLiteral}
	var prefixed bool
	if b.Name, prefixed = strings.CutSuffix(words[4], "..."); prefixed {
		b.Pattern = kmsg.ACLResourcePatternTypePrefixed
	}
	if b.Permission.UnmarshalText([]byte(words[0])) != nil || b.Operation.UnmarshalText([]byte(words[3])) != nil || b.Validate() != nil {
		t.Fatalf("%q is not a binding", text)
	}
	return b
}

func setOf(t *testing.T, texts string) (s Set) {
	t.Helper()
	for text := range strings.FieldsFuncSeq(texts, func(r rune) bool { return r == ',' }) {
		s = s.With(parse(t, text))
	}
	return s
}

func TestDecisions(t *testing.T) {
	for _, test := range []struct {
		acls, asked  string
		closed, open bool
	}{
		{"", "ann 10.0.0.1 read orders", false, true},
		{"deny * * all *", "root 10.0.0.1 read orders", true, true},
		{"allow ann * read orders", "ann 10.0.0.1 read orders", true, true},
		{"allow ann * read orders", "an 10.0.0.1 read orders", false, false},
		{"allow ann * read orders", "ann 10.0.0.1 write orders", false, false},
		{"allow ann * read orders", "ann 10.0.0.1 read orders2", false, true},
		{"allow ann * read ord...", "ann 10.0.0.1 read orders", true, true},
		{"allow bob * read ord...", "ann 10.0.0.1 read orders", false, false},
		{"allow ann * read *...", "ann 10.0.0.1 read orders", false, true},
		{"allow * * all *", "ann 10.0.0.1 delete orders", true, true},
		{"allow ann * read orders, deny * * read o...", "ann 10.0.0.1 read orders", false, false},
		{"allow ann * write orders", "ann 10.0.0.1 describe orders", true, true},
		{"allow ann * describe orders, deny ann * write orders", "ann 10.0.0.1 describe orders", true, true},
		{"allow ann * create orders", "ann 10.0.0.1 describe orders", false, false},
		{"allow ann * alter_configs orders", "ann 10.0.0.1 describe_configs orders", true, true},
		{"allow ann 10.0.0.1 read orders", "ann 10.0.0.2 read orders", false, false},
		{"allow ann 10.0.0.0/30 read orders", "ann 10.0.0.2 read orders", true, true},
		{"allow ann 0:0:0:0:0:0:0:1 read orders", "ann ::1 read orders", true, true},
		{"allow ann * read orders, deny ann fe80::/10 read orders", "ann fe80::1%eth0 read orders", false, false},
	} {
		acls, asked := setOf(t, test.acls), parse(t, "allow "+test.asked)
		for open, want := range map[bool]bool{false: test.closed, true: test.open} {
			if got := NewAuthorizer([]string{"User:root"}, open).Allows(acls, Subject{asked.Principal, asked.Host}, asked.Operation, topic, asked.Name); got != want {
				t.Errorf("%q under %q, open %v: got %v", test.asked, test.acls, open, got)
			}
		}
	}
}

func TestAllowsSome(t *testing.T) {
	for acls, want := range map[string]bool{
		"":                    false,
		"allow ann * write a": true,
		"allow * * all a...":  true,
		"allow ann * read a":  false,
		"allow bob * write a": false,
		"allow ann * write ab, deny ann * write a...":    false,
		"allow ann * write ab..., deny * * write a...":   false,
		"allow ann * write a..., deny ann * write a":     true,
		"allow ann * write a..., deny ann * write ab...": true,
		"allow ann * write a, deny ann * write *":        false,
	} {
		if got := NewAuthorizer(nil, false).AllowsSome(setOf(t, acls), Subject{"User:ann", "::1"}, kmsg.ACLOperationWrite, topic); got != want {
			t.Errorf("%q: got %v", acls, got)
		}
	}
}

func TestASetAgreesWithAList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var set Set
	var list []Binding
	for range 3000 {
		b := parse(t, strings.Join([]string{pick("allow", "allow", "deny"), pick("a", "ab", "*"), "*", pick("read", "write"), pick("a", "ab", "b", "*", "a...", "ab...")}, " "))
		before, countBefore := set, len(list)
		if list = slices.DeleteFunc(list, func(other Binding) bool { return other == b }); random.IntN(12) == 0 {
			set, list = set.With(b), append(list, b)
		} else {
			set = set.Without(b)
		}
		if all := slices.Collect(set.All()); len(all) != len(list) || set.Len() != len(list) || len(slices.Collect(before.All())) != countBefore {
			t.Fatalf("the set has %v and the list %v", all, list)
		}

		who, name := Subject{Principal: "User:" + pick("a", "ab")}, pick("a", "ab", "abc", "b", "c")
		covers := Filter{topic, &name, kmsg.ACLResourcePatternTypeMatch, nil, nil, kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny}
		verdicts, listed := make(map[kmsg.ACLPermissionType]bool), false
		for _, b := range list {
			listed = listed || covers.matches(b)
			if covers.matches(b) && b.Operation == kmsg.ACLOperationRead && (b.Principal == who.Principal || b.Principal == everyone) {
				verdicts[b.Permission] = true
			}
		}
		want := !listed || verdicts[kmsg.ACLPermissionTypeAllow] && !verdicts[kmsg.ACLPermissionTypeDeny]
		if got := NewAuthorizer(nil, true).Allows(set, who, kmsg.ACLOperationRead, topic, name); got != want {
			t.Fatalf("%v reading %s under %v: got %v", who, name, list, got)
		}
	}
}

func TestFilters(t *testing.T) {
	set := setOf(t, "allow ann * read orders, allow ann * read ord..., allow bob * read *, allow bob * read other")
	for _, test := range []struct {
		pattern         kmsg.ACLResourcePatternType
		name, principal *string
		want            int
	}{
		{kmsg.ACLResourcePatternTypeAny, nil, nil, 4},
		{kmsg.ACLResourcePatternTypeAny, nil, new("User:bob"), 2},
		{kmsg.ACLResourcePatternTypeAny, new("ord"), nil, 1},
		{kmsg.ACLResourcePatternTypeLiteral, new("ord"), nil, 0},
		{kmsg.ACLResourcePatternTypePrefixed, nil, nil, 1},
		{kmsg.ACLResourcePatternTypeMatch, new("orders"), nil, 3},
	} {
		filter := Filter{topic, test.name, test.pattern, test.principal, nil, kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAllow}
		if got := slices.Collect(set.Matching(filter)); len(got) != test.want || !filter.IsKnown() {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestABadBindingIsRefused(t *testing.T) {
	for i, spoil := range []func(*Binding){
		func(b *Binding) { b.Type = 8 },
		func(b *Binding) { b.Type = kmsg.ACLResourceTypeCluster },
		func(b *Binding) { b.Pattern = kmsg.ACLResourcePatternTypeMatch },
		func(b *Binding) { b.Operation = kmsg.ACLOperationAny },
		func(b *Binding) { b.Permission = kmsg.ACLPermissionTypeAny },
		func(b *Binding) { b.Name = "" },
		func(b *Binding) { b.Name = strings.Repeat("x", maxTextBytes+1) },
		func(b *Binding) { b.Principal = "ann" },
		func(b *Binding) { b.Host = "" },
		func(b *Binding) { b.Host = "10.0.0.0/33" },
	} {
		b := parse(t, "allow ann * read orders")
		if spoil(&b); errcode.Of(b.Validate()) != errcode.InvalidRequest {
			t.Errorf("case %d was accepted", i)
		}
	}
}
