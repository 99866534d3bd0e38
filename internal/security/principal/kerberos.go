package principal

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// kerberosRule maps Kerberos principals to user names. It is DEFAULT, or
//
//	RULE:[COMPONENTS:FORMAT](FILTER)s/FROM/TO/[g]/[LU]
//
// Everything after the closing bracket is optional.
type kerberosRule struct {
	// components is zero for DEFAULT.
	components   int
	format       string
	filter, from *regexp.Regexp
	to           string
	everywhere   bool
	letterCase   string
}

// KerberosRules maps Kerberos principals to user names.
type KerberosRules []kerberosRule

// ParseKerberosRules parses the items of sasl.kerberos.principal.to.local.rules.
func ParseKerberosRules(texts []string) (rules KerberosRules, err error) {
	syntax := regexp.MustCompile(`^RULE:\[([1-9]):([^\]]*)\](?:\(([^)]*)\))?(?:s/([^/]*)/([^/]*)/(g)?)?/?([LU])?$`)
	for _, text := range texts {
		if text == "DEFAULT" {
			rules = append(rules, kerberosRule{})
			continue
		}
		match := syntax.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("sasl.kerberos.principal.to.local.rules has %q, which is not RULE:[N:FORMAT](FILTER)s/FROM/TO/ or DEFAULT", text)
		}
		rule := kerberosRule{format: match[2], to: template(match[5]), everywhere: match[6] != "", letterCase: match[7]}
		rule.components, _ = strconv.Atoi(match[1])
		if match[3] != "" {
			rule.filter, err = regexp.Compile("^(?:" + match[3] + ")$")
		}
		if match[4] != "" && err == nil {
			rule.from, err = regexp.Compile(match[4])
		}
		if err != nil {
			return nil, fmt.Errorf("sasl.kerberos.principal.to.local.rules has a pattern that is not RE2: %w", err)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// User returns the name given by the first rule that matches a principal, or "". DEFAULT
// matches the principals of the broker's own realm.
func (rules KerberosRules) User(components []string, realm, ownRealm string) string {
	for _, rule := range rules {
		if rule.components == 0 && realm == ownRealm && len(components) > 0 {
			return components[0]
		}
		if rule.components != len(components) {
			continue
		}
		fields := []string{"$0", realm}
		for i, component := range components {
			fields = append(fields, "$"+strconv.Itoa(i+1), component)
		}
		if name := strings.NewReplacer(fields...).Replace(rule.format); rule.filter == nil || rule.filter.MatchString(name) {
			name = rule.substitute(name)
			if strings.ContainsAny(name, "/@") {
				return ""
			}
			return inCase(name, rule.letterCase)
		}
	}
	return ""
}

func (r kerberosRule) substitute(name string) string {
	if r.from == nil {
		return name
	}
	if r.everywhere {
		return r.from.ReplaceAllString(name, r.to)
	}
	match := r.from.FindStringSubmatchIndex(name)
	if match == nil {
		return name
	}
	return name[:match[0]] + string(r.from.ExpandString(nil, r.to, name, match)) + name[match[1]:]
}
