// Package principal maps certificate subjects and Kerberos principals to user names, by the
// rules in ssl.principal.mapping.rules (KIP-371) and
// sasl.kerberos.principal.to.local.rules. It does the job of Kafka's SslPrincipalMapper and
// KerberosShortNamer.
//
// Parsed rules are immutable, so any goroutine may use them.
package principal

import "strings"

// template converts a replacement from Java's syntax to that of package regexp. In Java,
// $1x means group 1 followed by x, and a backslash escapes the next character.
func template(replacement string) string {
	var result strings.Builder
	for i := 0; i < len(replacement); i++ {
		char, hasNext := replacement[i], i+1 < len(replacement)
		if char == '$' && hasNext && replacement[i+1] >= '0' && replacement[i+1] <= '9' {
			i++
			result.WriteString("${" + replacement[i:i+1] + "}")
			continue
		}
		if char == '\\' && hasNext {
			i++
			char = replacement[i]
		}
		result.WriteByte(char)
		if char == '$' {
			result.WriteByte('$')
		}
	}
	return result.String()
}

// inCase applies a rule's last letter: L for lower case, U for upper, or none.
func inCase(name, letter string) string {
	switch letter {
	case "L":
		return strings.ToLower(name)
	case "U":
		return strings.ToUpper(name)
	default:
		return name
	}
}
