package config

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// Default values that are clearer by name.
const (
	null    = "\x00" // the key has no value unless it is set
	maxInt  = "2147483647"
	maxLong = "9223372036854775807"
)

// scope says whether a broker key is a dynamic config, and at which level (KIP-226).
type scope int8

const (
	readOnly    scope = iota
	perBroker         // only for one broker at a time
	clusterWide       // for one broker, or as the default of all
)

// key defines one setting. Its methods modify it and return it, so that a definition can be
// written as one chain of calls.
type key struct {
	name           string
	kind           kind
	defaultValue   value
	rule           rule
	scope          scope
	repeats        bool     // a list that may have duplicate or empty items
	hasUnits       bool     // a number of bytes that may be written as 64MiB
	hasOwnDefault  bool     // the default is Minnow's, so DescribeConfigs omits it as a synonym once the key is set
	hidden         bool     // DescribeConfigs lists the key only if it is set
	help           string   // empty unless the key is honoured
	missingFeature string   // for a refused key, the missing feature that a non-default value needs
	parents        []string // the broker keys that a topic or group config inherits from, highest precedence first
}

func intKey(name Int32, fallback string) *key     { return newKey(string(name), kindInt, fallback) }
func longKey(name Int64, fallback string) *key    { return newKey(string(name), kindLong, fallback) }
func shortKey(name Int16, fallback string) *key   { return newKey(string(name), kindShort, fallback) }
func boolKey(name Bool, fallback string) *key     { return newKey(string(name), kindBool, fallback) }
func stringKey(name String, fallback string) *key { return newKey(string(name), kindString, fallback) }
func listKey(name List, fallback string) *key     { return newKey(string(name), kindList, fallback) }
func doubleKey(name, fallback string) *key        { return newKey(name, kindDouble, fallback) }
func classKey(name, fallback string) *key         { return newKey(name, kindClass, fallback) }
func passwordKey(name string) *key                { return newKey(name, kindPassword, null) }

func newKey(name string, kind kind, fallback string) *key {
	k := &key{name: name, kind: kind, defaultValue: value{null: true}}
	if fallback != null {
		var ok bool
		if k.defaultValue, ok = kind.parse(fallback); !ok {
			panic("config: the default of " + name + " is not of its type")
		}
	}
	return k
}

func (k *key) dynamic() *key                   { k.scope = clusterWide; return k }
func (k *key) perBroker() *key                 { k.scope = perBroker; return k }
func (k *key) repeating() *key                 { k.repeats = true; return k }
func (k *key) ownDefault() *key                { k.hasOwnDefault = true; return k }
func (k *key) internal() *key                  { k.hidden = true; return k }
func (k *key) honoured(help string) *key       { k.help = help; return k }
func (k *key) needs(feature string) *key       { k.missingFeature = feature; return k }
func (k *key) inherits(parents ...string) *key { k.parents = parents; return k }

// convert returns text as a value of this key's type, without applying its rule.
func (k *key) convert(text string) (value, bool) {
	if k.hasUnits {
		return parseSize(text)
	}
	v, ok := k.kind.parse(text)
	if k.kind == kindList && !k.repeats {
		seen := make(map[string]bool)
		v.items = slices.DeleteFunc(v.items, func(item string) bool {
			repeated := seen[item]
			seen[item] = true
			return repeated
		})
		v.text, ok = strings.Join(v.items, ","), !seen[""]
	}
	return v, ok
}

// parse converts and validates text. Its error quotes the text. That cannot leak a
// password, because the only invalid password is an empty one.
func (k *key) parse(text string) (value, error) {
	v, ok := k.convert(text)
	if !ok && k.hasUnits {
		return v, fmt.Errorf("%s is %s, but must be a size such as 64MiB or 2GB", k.name, quote(text))
	}
	if !ok {
		return v, fmt.Errorf("%s is %s, but must be %s", k.name, quote(text), k.kind.expected())
	}
	if k.rule.accepts != nil && !k.rule.accepts(v) {
		return v, fmt.Errorf("%s is %s, but must be %s", k.name, quote(text), k.rule.expected)
	}
	return v, nil
}

// checkSupported returns an error if v asks for a feature that Minnow lacks.
func (k *key) checkSupported(v value) error {
	if k.missingFeature == "" || v.text == "" || v.text == k.defaultValue.text {
		return nil
	}
	return fmt.Errorf("%s asks for %s, which this version of Minnow does not have: remove the setting", k.name, k.missingFeature)
}

// sizeKey defines a number of bytes that may have a unit. Only Minnow's own keys take units.
func sizeKey(name Int64, fallback string) *key {
	k := longKey(name, fallback)
	k.hasUnits = true
	return k
}

// These types pair the name of a broker key with the Go type of its value. For a key
// that has no value, Get returns the zero value.
type (
	// Bool is a key that is true or false.
	Bool string
	// Int16 is a key of Kafka's type short.
	Int16 string
	// Int32 is a key of Kafka's type int.
	Int32 string
	// Int64 is a key of Kafka's type long.
	Int64 string
	// String is a key whose value is text.
	String string
	// List is a key whose value is comma-separated items.
	List string
)

// Get returns the key's value in s.
func (k Bool) Get(s *Settings) bool { return s.value(string(k)).text == "true" }

// Get returns the key's value in s.
func (k Int16) Get(s *Settings) int16 { return int16(s.value(string(k)).integer) }

// Get returns the key's value in s.
func (k Int32) Get(s *Settings) int32 { return int32(s.value(string(k)).integer) }

// Get returns the key's value in s.
func (k Int64) Get(s *Settings) int64 { return s.value(string(k)).integer }

// Get returns the key's value in s.
func (k String) Get(s *Settings) string { return s.value(string(k)).text }

// Get returns the key's items in s. The caller must not change them.
func (k List) Get(s *Settings) []string { return s.value(string(k)).items }

// Duration returns the key's value in s, in the unit that ends its name.
func (k Int32) Duration(s *Settings) time.Duration { return Int64(k).Duration(s) }

// Duration returns the key's value in s, in the unit that ends its name. A value
// too large for a Duration is capped.
func (k Int64) Duration(s *Settings) time.Duration {
	unit := unitOf(string(k))
	limit := int64(math.MaxInt64 / unit)
	return time.Duration(max(-limit, min(k.Get(s), limit))) * unit
}

func unitOf(name string) time.Duration {
	switch {
	case strings.HasSuffix(name, ".hours"):
		return time.Hour
	case strings.HasSuffix(name, ".minutes"):
		return time.Minute
	case strings.HasSuffix(name, ".seconds"):
		return time.Second
	default:
		return time.Millisecond
	}
}
