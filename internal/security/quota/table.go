// Package quota limits how fast clients produce and fetch, by user and client id (KIP-13,
// KIP-55). A Table holds the limits, and is immutable so that it can be part of a metadata
// image. A Meter measures one broker's clients against them, like Kafka's
// ClientQuotaManager. Both are safe for concurrent use.
package quota

import (
	"encoding/binary"
	"iter"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// Direction says whether a limit applies to fetching or to producing.
type Direction int

// The directions, which index Rates.
const (
	Fetch Direction = iota
	Produce
)

// Rates holds the limit of each Direction in bytes per second, or 0 for no limit.
type Rates [2]int64

// Scope says which users, or which client ids, an Entity is about.
type Scope uint8

// The scopes, from the least specific.
const (
	// Unspecified ignores this part, so clients that differ only in it share one quota.
	Unspecified Scope = iota
	// Default gives a separate quota to each user or client id that has no named quota.
	Default
	Named
)

// Part is the user or the client id of an Entity. Only a Named one has a name.
type Part struct {
	Scope Scope
	Name  string
}

// Entity is who a quota is for.
type Entity struct {
	User, Client Part
}

func (e Entity) appendKey(key []byte) []byte {
	key = append(key, byte(e.User.Scope), byte(e.Client.Scope))
	key = binary.BigEndian.AppendUint32(key, uint32(len(e.User.Name)))
	return append(append(key, e.User.Name...), e.Client.Name...)
}

type entry struct {
	entity Entity
	rates  Rates
}

// Table is the quotas of a cluster. The zero Table has none.
type Table struct {
	entries *iradix.Tree[entry]
}

// Len returns the number of entities that have a quota.
func (t Table) Len() int {
	if t.entries == nil {
		return 0
	}
	return t.entries.Len()
}

// With returns a Table in which an entity has these rates.
func (t Table) With(entity Entity, rates Rates) Table {
	if t.entries == nil {
		t.entries = iradix.New[entry]()
	}
	if rates == (Rates{}) {
		t.entries, _, _ = t.entries.Delete(entity.appendKey(nil))
	} else {
		t.entries, _, _ = t.entries.Insert(entity.appendKey(nil), entry{entity, rates})
	}
	return t
}

// Get returns the rates of exactly this entity.
func (t Table) Get(entity Entity) Rates {
	if t.entries == nil {
		return Rates{}
	}
	var buffer [128]byte
	found, _ := t.entries.Get(entity.appendKey(buffer[:0]))
	return found.rates
}

// All yields every entity with its rates, in a fixed order.
func (t Table) All() iter.Seq2[Entity, Rates] {
	return func(yield func(Entity, Rates) bool) {
		if t.entries != nil {
			t.entries.Root().Walk(func(_ []byte, e entry) bool { return !yield(e.entity, e.rates) })
		}
	}
}

// Limit is the quota that applies to one client in one direction. The zero Limit is none.
type Limit struct {
	BytesPerSecond int64
	account        account
}

// account identifies the clients that share one Limit.
type account struct {
	direction Direction
	holder    Entity
}

// Limit returns the most specific quota for a client. The user takes precedence over the client id.
func (t Table) Limit(direction Direction, user, clientID string) Limit {
	if t.Len() == 0 {
		return Limit{}
	}
	for _, userPart := range [...]Part{{Named, user}, {Scope: Default}, {}} {
		for _, clientPart := range [...]Part{{Named, clientID}, {Scope: Default}, {}} {
			if rate := t.Get(Entity{userPart, clientPart})[direction]; rate > 0 {
				return Limit{rate, account{direction, Entity{userPart.naming(user), clientPart.naming(clientID)}}}
			}
		}
	}
	return Limit{}
}

func (p Part) naming(name string) Part {
	if p.Scope == Unspecified {
		return p
	}
	return Part{Named, name}
}
