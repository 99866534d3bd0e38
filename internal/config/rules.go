package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// rule restricts a key's values beyond their type, like a ConfigDef.Validator in Kafka.
type rule struct {
	accepts  func(value) bool
	expected string // completes "it must be ..."
}

// must adds a validation rule to the key.
func (k *key) must(next func() rule) *key { return k.with(next()) }

func (k *key) with(next rule) *key {
	if first := k.rule; first.accepts != nil {
		k.rule = rule{func(v value) bool { return first.accepts(v) && next.accepts(v) }, first.expected + ", and " + next.expected}
	} else {
		k.rule = next
	}
	return k
}

func (k *key) atLeast(low int64) *key {
	return k.with(rule{func(v value) bool { return v.integer >= low }, fmt.Sprint("at least ", low)})
}

func (k *key) between(low, high float64) *key {
	return k.with(rule{
		func(v value) bool { return !(v.real < low) && !(v.real > high) },
		fmt.Sprintf("from %s to %s", plainNumber(low), plainNumber(high)),
	})
}

func (k *key) zeroOrAtLeast(minBytes int64) *key {
	return k.with(rule{
		func(v value) bool { return v.integer == 0 || v.integer >= minBytes },
		"0, or at least " + strconv.FormatInt(minBytes>>20, 10) + "MiB",
	})
}

func (k *key) notEmpty() *key {
	return k.with(rule{func(v value) bool { return v.text != "" }, "other than empty"})
}

func (k *key) oneOf(choices ...string) *key {
	if k.kind == kindList {
		return k.with(rule{
			func(v value) bool {
				return !slices.ContainsFunc(v.items, func(item string) bool { return !slices.Contains(choices, item) })
			},
			"any of " + strings.Join(choices, ", "),
		})
	}
	return k.with(rule{
		func(v value) bool { return slices.Contains(choices, v.text) },
		"one of " + strings.Join(choices, ", "),
	})
}

func (k *key) oneOfAnyCase(choices ...string) *key {
	var named []string
	for _, choice := range choices {
		named = append(named, cmp.Or(choice, "empty"))
	}
	return k.with(rule{
		func(v value) bool {
			return slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(choice, v.text) })
		},
		"one of " + strings.Join(named, ", "),
	})
}

// The rest of this file has the rules that only one or two keys use.

func gzipLevel() rule {
	return rule{func(v value) bool { return v.integer == -1 || v.integer >= 1 && v.integer <= 9 }, "from 1 to 9, or -1"}
}

func throttledReplicas() rule {
	malformed := func(item string) bool {
		partition, broker, _ := strings.Cut(item, ":")
		return item != "" && (!isDigits(partition) || !isDigits(broker))
	}
	return rule{
		func(v value) bool { return v.text == "*" || !slices.ContainsFunc(v.items, malformed) },
		"* or a list of PARTITION:BROKER",
	}
}

func addressCounts() rule {
	malformed := func(item string) bool {
		return !isDigits(item[strings.LastIndexByte(item, ':')+1:]) || !strings.Contains(item, ":")
	}
	return rule{func(v value) bool { return !slices.ContainsFunc(splitList(v.text), malformed) }, "a list of HOST:COUNT"}
}

// nonEmptyPath refuses an empty path. Otherwise an unset variable in a script could
// silently turn off a protection such as encryption.
func nonEmptyPath() rule {
	return rule{func(v value) bool { return v.text != "" }, "the path of a file"}
}

func addressOrOff() rule {
	return rule{func(v value) bool {
		_, _, err := splitAddress(v.text)
		return err == nil || v.text == HTTPOff
	}, "HOST:PORT or off"}
}

func hostNames() rule {
	malformed := func(name string) bool {
		_, err := netip.ParseAddr(name)
		return err != nil && name != "*" && !consistsOf(strings.TrimPrefix(name, "*."), letters+digits+"._-")
	}
	return rule{func(v value) bool { return !slices.ContainsFunc(splitList(v.text), malformed) }, "a list of NAME, *.DOMAIN or *, without ports"}
}

// clusterID allows more than the 22 characters that Kafka generates, because Kafka accepts
// whatever id its storage was formatted with.
func clusterID() rule {
	return rule{
		func(v value) bool { return len(v.text) <= 255 && consistsOf(v.text, letters+digits+"._-+/=") },
		"up to 255 letters, digits or characters of ._-+/=",
	}
}

const (
	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

func isDigits(text string) bool { return consistsOf(text, digits) }

// consistsOf reports whether text is one or more characters of an alphabet.
func consistsOf(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }

func replicaSelector() rule {
	return rule{func(v value) bool { return v.text == "" || v.text == rackAwareSelector }, "empty or " + rackAwareSelector}
}

// kafkasAuthorizer also accepts the ZooKeeper-era authorizers, which made the same decisions.
func kafkasAuthorizer() rule {
	const standard = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	known := []string{"", standard, "kafka.security.authorizer.AclAuthorizer", "kafka.security.auth.SimpleAclAuthorizer"}
	return rule{func(v value) bool { return slices.Contains(known, v.text) }, "empty or " + standard}
}

func principals() rule {
	untyped := func(principal string) bool { return !strings.Contains(principal, ":") }
	return rule{
		func(v value) bool { return !slices.ContainsFunc(splitPrincipals(v.text), untyped) },
		"principals such as User:alice, separated by semicolons",
	}
}

func offsetReset() rule {
	return rule{func(v value) bool {
		_, isAge := resetAge(v.text)
		return isAge || v.text == "earliest" || v.text == "latest"
	}, "earliest, latest, or by_duration: and an ISO 8601 duration such as PT1H"}
}

func regularExpressions() rule {
	return rule{func(v value) bool { _, ok := wholeNamePatterns(v.items); return ok }, "regular expressions without commas (such as `sensors\\..*`)"}
}

func hostsAndPorts() rule {
	malformed := func(item string) bool {
		host, port, err := net.SplitHostPort(item)
		number, portErr := strconv.ParseUint(port, 10, 16)
		return err != nil || portErr != nil || number == 0 || host == ""
	}
	return rule{func(v value) bool { return !slices.ContainsFunc(v.items, malformed) }, "a list of HOST:PORT"}
}

func namePrefix() rule {
	return rule{
		func(v value) bool {
			return v.text == "" || len(v.text) <= 100 && consistsOf(v.text, letters+digits+"._-")
		},
		"up to 100 letters, digits, dots, underscores or dashes",
	}
}

func topicNameOrEmpty() rule {
	return rule{func(v value) bool { return v.text == "" || isTopicName(v.text) }, "a topic name"}
}

func isTopicName(name string) bool {
	return len(name) <= 249 && name != "." && name != ".." && consistsOf(name, letters+digits+"._-")
}

// uplinkRate has a minimum, so that a TLS handshake can finish within the dial timeout.
func uplinkRate() rule {
	return rule{func(v value) bool { return v.integer == 0 || v.integer >= 2048 }, "at least 2048, or 0 for no limit"}
}
