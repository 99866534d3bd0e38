package tlsconf

import (
	"encoding/asn1"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/rewrite"
)

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET is named for encoding/asn1, which goes by the suffix.
type attributeSET []attribute

// distinguishedName writes a subject as Java does (RFC 2253), since that is the
// form in which people's ACLs and mapping rules have it.
func distinguishedName(rawSubject []byte) string {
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
		if !hasKeyword {
			keyword = a.Type.String()
		}
		return fmt.Sprintf("%s=#%x", keyword, a.Value.FullBytes)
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

// nameRule maps the subjects that match it whole. The zero rule is DEFAULT, which
// keeps any subject as it is.
type nameRule struct {
	pattern     *regexp.Regexp
	replacement string
	letterCase  string
}

func parseNameRules(text string) (rules []nameRule, err error) {
	const slashed = `((?:\\.|[^\\/])*)/`
	syntax := regexp.MustCompile(`^\s*(?:DEFAULT|RULE:` + slashed + slashed + `([LU]?))\s*(?:,|$)`)
	for rest := text; strings.TrimSpace(rest) != ""; {
		match := syntax.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf("%s has %q, which is not RULE:PATTERN/REPLACEMENT/[LU] or DEFAULT", config.SSLPrincipalMappingRules, rest)
		}
		var rule nameRule
		if rest = rest[len(match[0]):]; strings.Contains(match[0], "RULE:") {
			rule = nameRule{replacement: rewrite.Template(match[2]), letterCase: match[3]}
			if rule.pattern, err = regexp.Compile("^(?:" + match[1] + ")$"); err != nil {
				return nil, fmt.Errorf("%s has a pattern that is not RE2: %w", config.SSLPrincipalMappingRules, err)
			}
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// apply returns "" for a subject that the rule is not for.
func (r nameRule) apply(subject string) string {
	switch {
	case r.pattern == nil:
		return subject
	case r.pattern.MatchString(subject):
		return rewrite.InCase(r.pattern.ReplaceAllString(subject, r.replacement), r.letterCase)
	default:
		return ""
	}
}
