package acl

import (
	"encoding/binary"
	"iter"
	"net/netip"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Set is a set of bindings. The zero value is empty, and a change makes a new
// Set that shares most of the old one.
//
// A decision takes a few look-ups by principal and name, however many bindings
// other principals or other resources have.
type Set struct {
	// entries is keyed by principal, then resource.
	entries *iradix.Tree[[]entry]
	// resources counts the bindings of each resource, over all principals.
	resources *iradix.Tree[int]
	count     int
}

// entry is a binding with its host parsed.
type entry struct {
	Binding
	// addresses is not valid for the wildcard, or for a host that is not an address.
	addresses netip.Prefix
}

func newEntry(b Binding) entry {
	e := entry{Binding: b}
	if address, err := netip.ParseAddr(b.Host); err == nil {
		e.addresses = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
	} else {
		e.addresses, _ = netip.ParsePrefix(b.Host)
	}
	return e
}

// appendPrincipal begins a key. The length keeps one principal from being a prefix of another.
func appendPrincipal(key []byte, principal string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(principal))), principal...)
}

// appendResource ends a key. The name comes last, so that the prefixes of a name lie on its path.
func appendResource(key []byte, kind kmsg.ACLResourceType, pattern kmsg.ACLResourcePatternType, name string) []byte {
	return append(append(key, byte(kind), byte(pattern)), name...)
}

func (b Binding) key() []byte {
	return appendResource(appendPrincipal(nil, b.Principal), b.Type, b.Pattern, b.Name)
}

// Len returns the number of bindings.
func (s Set) Len() int { return s.count }

// Contains reports whether b is in the set.
func (s Set) Contains(b Binding) bool {
	if s.count == 0 {
		return false
	}
	entries, _ := s.entries.Get(b.key())
	return slices.Contains(entries, newEntry(b))
}

// With returns the set with b in it.
func (s Set) With(b Binding) Set {
	if s.Contains(b) {
		return s
	}
	if s.count == 0 {
		s = Set{entries: iradix.New[[]entry](), resources: iradix.New[int]()}
	}
	entries, _ := s.entries.Get(b.key())
	return s.replace(b, append(slices.Clip(entries), newEntry(b)), 1)
}

// Without returns the set without b.
func (s Set) Without(b Binding) Set {
	if !s.Contains(b) {
		return s
	}
	entries, _ := s.entries.Get(b.key())
	return s.replace(b, slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.Binding == b }), -1)
}

func (s Set) replace(b Binding, entries []entry, change int) Set {
	if len(entries) > 0 {
		s.entries, _, _ = s.entries.Insert(b.key(), entries)
	} else {
		s.entries, _, _ = s.entries.Delete(b.key())
	}
	resource := appendResource(nil, b.Type, b.Pattern, b.Name)
	if count, _ := s.resources.Get(resource); count+change > 0 {
		s.resources, _, _ = s.resources.Insert(resource, count+change)
	} else {
		s.resources, _, _ = s.resources.Delete(resource)
	}
	s.count += change
	return s
}

// All yields every binding, in an order that depends only on how the set was made.
func (s Set) All() iter.Seq[Binding] {
	return func(yield func(Binding) bool) {
		for e := range s.under(nil) {
			if !yield(e.Binding) {
				return
			}
		}
	}
}

// Matching yields the bindings that a filter selects.
func (s Set) Matching(f Filter) iter.Seq[Binding] {
	var prefix []byte
	if f.Principal != nil {
		prefix = appendPrincipal(nil, *f.Principal)
	}
	return func(yield func(Binding) bool) {
		for e := range s.under(prefix) {
			if f.matches(e.Binding) && !yield(e.Binding) {
				return
			}
		}
	}
}

// under yields the entries whose keys begin with prefix.
func (s Set) under(prefix []byte) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		if s.count == 0 {
			return
		}
		s.entries.Root().WalkPrefix(prefix, func(_ []byte, entries []entry) bool {
			for i := range entries {
				if !yield(&entries[i]) {
					return true
				}
			}
			return false
		})
	}
}

// covering calls visit with the tree's value for each pattern that matches a resource: its
// literal name, the wildcard, and each prefix of the name. key is the start of the tree's
// keys.
func covering[T any](tree *iradix.Tree[T], key []byte, kind kmsg.ACLResourceType, name string, visit func(T)) {
	for _, literal := range [...]string{name, Wildcard} {
		if found, ok := tree.Get(appendResource(key, kind, kmsg.ACLResourcePatternTypeLiteral, literal)); ok {
			visit(found)
		}
	}
	tree.Root().WalkPath(appendResource(key, kind, kmsg.ACLResourcePatternTypePrefixed, name), func(_ []byte, found T) bool {
		visit(found)
		return false
	})
}
