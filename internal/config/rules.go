package config

import (
	"net/netip"
	"slices"
	"strings"
)

// The rules that only one or two keys have.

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

// nonEmptyPath keeps an unset variable in a script from turning a protection off.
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

// clusterID is wider than the 22 characters that Kafka generates, since Kafka
// too takes whatever id its storage was formatted with.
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
