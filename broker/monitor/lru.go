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
func (l *lru[Key, Value]) touch(key Key) *Value {
	element := l.byKey[key]
	if element == nil {
		if l.byKey == nil {
			l.byKey = make(map[Key]*list.Element)
		} else if len(l.byKey) == maxTableEntries {
			l.remove(l.order.Back().Value.(*lruEntry[Key, Value]).key)
		}
		element = l.order.PushFront(&lruEntry[Key, Value]{key: key})
		l.byKey[key] = element
	}
	l.order.MoveToFront(element)
	return &element.Value.(*lruEntry[Key, Value]).value
}

// find returns a key's value, or nil.
func (l *lru[Key, Value]) find(key Key) *Value {
	if element := l.byKey[key]; element != nil {
		return &element.Value.(*lruEntry[Key, Value]).value
	}
	return nil
}

func (l *lru[Key, Value]) remove(key Key) {
	if element := l.byKey[key]; element != nil {
		l.order.Remove(element)
		delete(l.byKey, key)
	}
}

// values returns a copy of every value, the most recently touched first.
func (l *lru[Key, Value]) values() []Value {
	values := make([]Value, 0, len(l.byKey))
	for element := l.order.Front(); element != nil; element = element.Next() {
		values = append(values, element.Value.(*lruEntry[Key, Value]).value)
	}
	return values
}
