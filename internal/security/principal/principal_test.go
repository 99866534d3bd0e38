package principal

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"strings"
	"testing"
)

func TestKerberosPrincipalsAreMappedByTheFirstRuleForThem(t *testing.T) {
	rules, err := ParseKerberosRules([]string{
		`RULE:[1:$1@$0](.*@PARTNER\.COM)s/@.*//L`, `RULE:[2:$1;$2](.*;admin)s/(.*);admin/$1x/`, `RULE:[2:$2](b.*)s/a/o/g/U`, `RULE:[3:$1@$0]`, "DEFAULT",
	})
	if err != nil {
		t.Fatal(err)
	}
	for principal, want := range map[string]string{
		"Alice@PARTNER.COM": "alice", "bob/admin@ANY.COM": "bobx", "svc/banana@ANY.COM": "BONONO",
		"Carol/host@" + realmName: "Carol", "eve@ELSEWHERE.COM": "", "a/b/c@" + realmName: "",
	} {
		name, realm, _ := strings.Cut(principal, "@")
		if got := rules.User(strings.Split(name, "/"), realm, realmName); got != want {
			t.Errorf("%s became %q, not %q", principal, got, want)
		}
	}
}

func TestSubjectIsWrittenAsJavaDoesAndMappedByTheFirstRule(t *testing.T) {
	ia5 := func(text string) asn1.RawValue { return asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte(text)} }
	subject := DistinguishedName(must(asn1.Marshal(pkix.RDNSequence{
		{{Type: asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}, Value: ia5("com")}},
		{{Type: asn1.ObjectIdentifier{2, 5, 4, 10}, Value: "Acme, Inc."}},
		{{Type: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}, Value: ia5("a@b")}},
		{{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: "Zoë/Ops"}},
	})))
	if want := `CN=Zoë/Ops,1.2.840.113549.1.9.1=#1603614062,O=Acme\, Inc.,DC=com`; subject != want {
		t.Fatalf("got %s", subject)
	}
	for text, want := range map[string]string{
		`DEFAULT`: subject,
		`RULE:CN=Zoë/x/, RULE:^CN=(.*?),.*$/$1/L`:    "zoë/ops",
		`RULE:CN=(.*)\/(\w+),.*/$2x\/$1\$/U,DEFAULT`: "OPSX/ZOË$",
		`RULE:OU=.*/x/`: "",
	} {
		if got := must(ParseCertificateRules(text)).User(subject); got != want {
			t.Errorf("%s gave %q, not %q", text, got, want)
		}
	}
}

const realmName = "EXAMPLE.COM"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
