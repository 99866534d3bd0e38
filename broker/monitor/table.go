package monitor

import "container/list"

// table holds the maxSightings values that were last touched. The zero value is empty.
type table[Key comparable, Value any] struct {
	byKey map[Key]*list.Element
	// order has a *row for each key, the last touched in front.
	order list.List
}

type row[Key comparable, Value any] struct {
	key   Key
	value Value
}

// touch returns a key's value, which is zero if the key is new.
func (t *table[Key, Value]) touch(key Key) *Value {
	element := t.byKey[key]
	if element == nil {
		if t.byKey == nil {
			t.byKey = make(map[Key]*list.Element)
		} else if len(t.byKey) == maxTableEntries {
			t.remove(t.order.Back().Value.(*row[Key, Value]).key)
		}
		element = t.order.PushFront(&row[Key, Value]{key: key})
		t.byKey[key] = element
	}
	t.order.MoveToFront(element)
	return &element.Value.(*row[Key, Value]).value
}

// find returns a key's value, or nil.
func (t *table[Key, Value]) find(key Key) *Value {
	if element := t.byKey[key]; element != nil {
		return &element.Value.(*row[Key, Value]).value
	}
	return nil
}

func (t *table[Key, Value]) remove(key Key) {
	if element := t.byKey[key]; element != nil {
		t.order.Remove(element)
		delete(t.byKey, key)
	}
}

// values returns a copy of each, the last touched first.
func (t *table[Key, Value]) values() []Value {
	values := make([]Value, 0, len(t.byKey))
	for element := t.order.Front(); element != nil; element = element.Next() {
		values = append(values, element.Value.(*row[Key, Value]).value)
	}
	return values
}
