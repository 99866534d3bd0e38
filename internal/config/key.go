package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Defaults that would be hard to read as text.
const (
	null    = "\x00" // the key has no value unless it is set
	maxInt  = "2147483647"
	maxLong = "9223372036854775807"
)

// scope says how far a broker key can be changed while the broker runs.
type scope int8

const (
	readOnly    scope = iota
	perBroker         // only for one broker at a time
	clusterWide       // for one broker, or as the default of all
)

// key is one row of the registry. Its methods return a changed copy, so that a
// row reads as one expression.
type key struct {
	name     string
	kind     kind
	fallback value
	rule     rule
	scope    scope
	repeats  bool     // a list that may hold an item twice, or an empty one
	hasUnits bool     // a number of bytes that may be written as 64MiB
	ours     bool     // Kafka has no default, so ours is no synonym of a value that is set
	hidden   bool     // described only when it is set
	help     string   // empty unless the key is honoured
	lacking  string   // the missing feature that any other value than the default asks for
	parents  []string // the broker keys that a topic config inherits from, strongest first
}

// rule limits a key's values beyond their type.
type rule struct {
	holds func(value) bool
	wants string // completes "it must be ..."
}

func intKey(name Int32, fallback string) key     { return newKey(string(name), kindInt, fallback) }
func longKey(name Int64, fallback string) key    { return newKey(string(name), kindLong, fallback) }
func shortKey(name Int16, fallback string) key   { return newKey(string(name), kindShort, fallback) }
func boolKey(name Bool, fallback string) key     { return newKey(string(name), kindBool, fallback) }
func stringKey(name String, fallback string) key { return newKey(string(name), kindString, fallback) }
func listKey(name List, fallback string) key     { return newKey(string(name), kindList, fallback) }
func doubleKey(name, fallback string) key        { return newKey(name, kindDouble, fallback) }
func classKey(name, fallback string) key         { return newKey(name, kindClass, fallback) }
func passwordKey(name string) key                { return newKey(name, kindPassword, null) }

func newKey(name string, kind kind, fallback string) key {
	k := key{name: name, kind: kind, fallback: value{null: true}}
	if fallback != null {
		var ok bool
		if k.fallback, ok = kind.parse(fallback); !ok {
			panic("config: the default of " + name + " is not of its type")
		}
	}
	return k
}

func (k key) dynamic() key                   { k.scope = clusterWide; return k }
func (k key) perBroker() key                 { k.scope = perBroker; return k }
func (k key) repeating() key                 { k.repeats = true; return k }
func (k key) ownDefault() key                { k.ours = true; return k }
func (k key) internal() key                  { k.hidden = true; return k }
func (k key) honoured(help string) key       { k.help = help; return k }
func (k key) needs(feature string) key       { k.lacking = feature; return k }
func (k key) inherits(parents ...string) key { k.parents = parents; return k }

// must adds a rule to those that the key has.
func (k key) must(next func() rule) key { return k.with(next()) }

func (k key) with(next rule) key {
	if first := k.rule; first.holds != nil {
		k.rule = rule{func(v value) bool { return first.holds(v) && next.holds(v) }, first.wants + ", and " + next.wants}
	} else {
		k.rule = next
	}
	return k
}

func (k key) atLeast(low int64) key {
	return k.with(rule{func(v value) bool { return v.integer >= low }, fmt.Sprint("at least ", low)})
}

func (k key) between(low, high float64) key {
	return k.with(rule{
		func(v value) bool { return !(v.real < low) && !(v.real > high) },
		fmt.Sprintf("from %s to %s", plainNumber(low), plainNumber(high)),
	})
}

func (k key) notEmpty() key {
	return k.with(rule{func(v value) bool { return v.text != "" }, "other than empty"})
}

func (k key) oneOf(choices ...string) key {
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

func (k key) oneOfAnyCase(choices ...string) key {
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

// read returns text as a value of this key's type, without applying its rule.
func (k *key) read(text string) (value, bool) {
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

// parse returns text as a value of this key. Its error names the key and, as
// the only invalid password is an empty one, may quote the text.
func (k *key) parse(text string) (value, error) {
	v, ok := k.read(text)
	if !ok && k.hasUnits {
		return v, fmt.Errorf("%s is %s, but must be a size such as 64MiB or 2GB", k.name, quote(text))
	}
	if !ok {
		return v, fmt.Errorf("%s is %s, but must be %s", k.name, quote(text), k.kind.wants())
	}
	if k.rule.holds != nil && !k.rule.holds(v) {
		return v, fmt.Errorf("%s is %s, but must be %s", k.name, quote(text), k.rule.wants)
	}
	return v, nil
}

// supports returns an error if v asks for a feature that Minnow lacks.
func (k *key) supports(v value) error {
	if k.lacking == "" || v.text == "" || v.text == k.fallback.text {
		return nil
	}
	return fmt.Errorf("%s asks for %s, which this version of Minnow does not have: remove the setting", k.name, k.lacking)
}
