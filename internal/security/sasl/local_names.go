package sasl

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/minnow/minnow/internal/security/rewrite"
)

// localRule maps Kerberos principals to user names. It is DEFAULT, or
//
//	RULE:[COMPONENTS:FORMAT](FILTER)s/FROM/TO/[g]/[LU]
//
// of which all that follows the bracket is optional.
type localRule struct {
	// components is zero for DEFAULT.
	components   int
	format       string
	filter, from *regexp.Regexp
	to           string
	everywhere   bool
	letterCase   string
}

func parseLocalRules(texts []string) (rules []localRule, err error) {
	syntax := regexp.MustCompile(`^RULE:\[([1-9]):([^\]]*)\](?:\(([^)]*)\))?(?:s/([^/]*)/([^/]*)/(g)?)?/?([LU])?$`)
	for _, text := range texts {
		if text == "DEFAULT" {
			rules = append(rules, localRule{})
			continue
		}
		match := syntax.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("sasl.kerberos.principal.to.local.rules has %q, which is not RULE:[N:FORMAT](FILTER)s/FROM/TO/ or DEFAULT", text)
		}
		rule := localRule{format: match[2], to: rewrite.Template(match[5]), everywhere: match[6] != "", letterCase: match[7]}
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

// localName returns the result of the first rule that is for a principal, or "".
// DEFAULT is for the principals of the broker's own realm.
func localName(rules []localRule, components []string, realm, ownRealm string) string {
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
			if name = rule.substitute(name); strings.ContainsAny(name, "/@") {
				return ""
			}
			return rewrite.InCase(name, rule.letterCase)
		}
	}
	return ""
}

func (r localRule) substitute(name string) string {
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
