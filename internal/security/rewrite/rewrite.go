// Package rewrite has what the rules for mapping certificates and Kerberos
// principals to user names have in common.
package rewrite

import "strings"

// Template turns a replacement in Java's syntax, where $1x is group 1 and an x
// and a backslash escapes, into a template for package regexp.
func Template(replacement string) string {
	var template strings.Builder
	for i := 0; i < len(replacement); i++ {
		char, hasNext := replacement[i], i+1 < len(replacement)
		if char == '$' && hasNext && replacement[i+1] >= '0' && replacement[i+1] <= '9' {
			i++
			template.WriteString("${" + replacement[i:i+1] + "}")
			continue
		}
		if char == '\\' && hasNext {
			i++
			char = replacement[i]
		}
		if template.WriteByte(char); char == '$' {
			template.WriteByte('$')
		}
	}
	return template.String()
}

// InCase applies a rule's last letter: L for lower case, U for upper, or none.
func InCase(name, letter string) string {
	switch letter {
	case "L":
		return strings.ToLower(name)
	case "U":
		return strings.ToUpper(name)
	default:
		return name
	}
}
