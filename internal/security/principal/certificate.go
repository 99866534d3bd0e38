package principal

import (
	"cmp"
	"encoding/asn1"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/config"
)

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET must have this name: encoding/asn1 reads a type whose name ends in SET as a set.
type attributeSET []attribute

// DistinguishedName formats a certificate's subject as Java does (RFC 2253), because
// existing ACLs and mapping rules are written for that form.
func DistinguishedName(rawSubject []byte) string {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(rawSubject, &sets); err != nil {
		return ""
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		var members []string
		for _, member := range set {
			members = append(members, member.String())
		}
		parts = append(parts, strings.Join(members, "+"))
	}
	return strings.Join(parts, ",")
}

func (a attribute) String() string {
	keyword, hasKeyword := map[string]string{
		"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
		"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
	}[a.Type.String()]
	var text string
	if _, err := asn1.Unmarshal(a.Value.FullBytes, &text); err != nil || !hasKeyword {
		return fmt.Sprintf("%s=#%x", cmp.Or(keyword, a.Type.String()), a.Value.FullBytes)
	}
	var escaped strings.Builder
	for i, char := range text {
		if strings.ContainsRune(`,=+<>#;"\`, char) || (char == ' ' && (i == 0 || i == len(text)-1)) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(char)
	}
	return keyword + "=" + escaped.String()
}

// certificateRule maps the subjects that match its whole pattern. The zero value is the
// rule DEFAULT, which keeps any subject unchanged.
type certificateRule struct {
	pattern     *regexp.Regexp
	replacement string
	letterCase  string
}

// CertificateRules maps certificate subjects to user names.
type CertificateRules []certificateRule

// ParseCertificateRules parses the value of ssl.principal.mapping.rules.
func ParseCertificateRules(text string) (rules CertificateRules, err error) {
	const slashed = `((?:\\.|[^\\/])*)/`
	syntax := regexp.MustCompile(`^\s*(?:DEFAULT|RULE:` + slashed + slashed + `([LU]?))\s*(?:,|$)`)
	for rest := text; strings.TrimSpace(rest) != ""; {
		match := syntax.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf("%s has %q, which is not RULE:PATTERN/REPLACEMENT/[LU] or DEFAULT", config.SSLPrincipalMappingRules, rest)
		}
		var rule certificateRule
		rest = rest[len(match[0]):]
		if strings.Contains(match[0], "RULE:") {
			rule = certificateRule{replacement: template(match[2]), letterCase: match[3]}
			if rule.pattern, err = regexp.Compile("^(?:" + match[1] + ")$"); err != nil {
				return nil, fmt.Errorf("%s has a pattern that is not RE2: %w", config.SSLPrincipalMappingRules, err)
			}
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// User returns the first name that a rule gives for a subject, or "" if no rule matches.
func (rules CertificateRules) User(subject string) string {
	for _, rule := range rules {
		if rule.pattern == nil && subject != "" {
			return subject
		}
		if rule.pattern != nil && rule.pattern.MatchString(subject) {
			if user := rule.pattern.ReplaceAllString(subject, rule.replacement); user != "" {
				return inCase(user, rule.letterCase)
			}
		}
	}
	return ""
}
