package monitor

import "container/list"

// lru is a map of at most maxTableEntries values, which evicts the least recently touched one. The
// zero value is empty.
type lru[Key comparable, Value any] struct {
	byKey map[Key]*list.Element
	// order has an *lruEntry for each key, with the most recently touched in front.
	order list.List
}

type lruEntry[Key comparable, Value any] struct {
	key   Key
	value Value
}

// touch marks a key as recently used and returns its value, which is zero for a new key.
func (t *lru[Key, Value]) touch(key Key) *Value {
	element := t.byKey[key]
	if element == nil {
		if t.byKey == nil {
			t.byKey = make(map[Key]*list.Element)
		} else if len(t.byKey) == maxTableEntries {
			t.remove(t.order.Back().Value.(*lruEntry[Key, Value]).key)
		}
		element = t.order.PushFront(&lruEntry[Key, Value]{key: key})
		t.byKey[key] = element
	}
	t.order.MoveToFront(element)
	return &element.Value.(*lruEntry[Key, Value]).value
}

// find returns a key's value, or nil.
func (t *lru[Key, Value]) find(key Key) *Value {
	if element := t.byKey[key]; element != nil {
		return &element.Value.(*lruEntry[Key, Value]).value
	}
	return nil
}

func (t *lru[Key, Value]) remove(key Key) {
	if element := t.byKey[key]; element != nil {
		t.order.Remove(element)
		delete(t.byKey, key)
	}
}

// values returns a copy of every value, the most recently touched first.
func (t *lru[Key, Value]) values() []Value {
	values := make([]Value, 0, len(t.byKey))
	for element := t.order.Front(); element != nil; element = element.Next() {
		values = append(values, element.Value.(*lruEntry[Key, Value]).value)
	}
	return values
}
