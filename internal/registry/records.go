package registry

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/minnow/minnow/internal/coord"
)

// The journal is a compacted topic whose keys and values are JSON:
//
//	type     the key also has          the value
//	CONTEXT  context                   contextValue
//	SCHEMA   context, id               Definition
//	VERSION  context, subject, version versionValue
//	CONFIG   context, maybe subject    scopeConfig
//	MODE     context, maybe subject    the mode, as a string
//
// A tombstone deletes its key. The state depends only on the last value of each key, and not on the
// order of different keys, so compaction does not change it.
const (
	contextRecord = "CONTEXT"
	schemaRecord  = "SCHEMA"
	versionRecord = "VERSION"
	configRecord  = "CONFIG"
	modeRecord    = "MODE"
)

// These estimate memory use: of the indexes for one record, and of one JSON object and one item after decoding.
const recordOverheadBytes, objectBytes, itemBytes = 200, 400, 64

type recordKey struct {
	Type    string `json:"type"`
	Context string `json:"context"`
	Subject string `json:"subject,omitempty"`
	Version int32  `json:"version,omitempty"`
	ID      int32  `json:"id,omitempty"`
}

// contextValue holds a context's highest schema id. Its record never gets a tombstone, so that no id
// is assigned twice.
type contextValue struct {
	MaxID   int32 `json:"maxId"`
	Deleted bool  `json:"deleted,omitempty"`
}

type versionValue struct {
	ID        int32 `json:"id"`
	Timestamp int64 `json:"ts"`
	Deleted   bool  `json:"deleted,omitempty"`
}

func keyOf(recordType string, name subjectName) recordKey {
	return recordKey{Type: recordType, Context: name.context, Subject: name.subject}
}

func (v *version) key() recordKey {
	return recordKey{Type: versionRecord, Context: v.name.context, Subject: v.name.subject, Version: v.number}
}

func (e *storedSchema) key() recordKey {
	return recordKey{Type: schemaRecord, Context: e.context, ID: e.id}
}

func storedBytes(record coord.Record) int64 {
	if record.Value == nil {
		return 0
	}
	// A schema's text is the last field of its value and is kept as one string, so its punctuation is not counted.
	structure := bytes.TrimPrefix(record.Value, []byte("{"))
	if textAt := bytes.LastIndex(structure, []byte(`,"schema":"`)); textAt >= 0 && bytes.Contains(record.Key, []byte(`"type":"`+schemaRecord)) {
		structure = structure[:textAt]
	}
	count := func(character string) int { return bytes.Count(structure, []byte(character)) }
	return int64(len(record.Key) + len(record.Value) + recordOverheadBytes + objectBytes*count("{") + itemBytes*(count(",")+count("[")))
}

// apply applies one record, live or on replay. Nothing else changes the state.
func (s *state) apply(record coord.Record) error {
	var key recordKey
	if err := json.Unmarshal(record.Key, &key); err != nil {
		return fmt.Errorf("the key at offset %d is not the schema registry's: %w", record.Offset, err)
	}
	s.storedBytes += storedBytes(record) - s.sizes[key]
	s.sizes[key] = storedBytes(record)
	if record.Value == nil {
		delete(s.sizes, key)
	}
	name := subjectName{key.Context, key.Subject}
	switch key.Type {
	case contextRecord:
		return applyValue(record, func(value *contextValue) { setOrDelete(s.contexts, key.Context, value) })
	case schemaRecord:
		return applyValue(record, func(value *Definition) { s.setDefinition(schemaID{key.Context, key.ID}, value) })
	case versionRecord:
		return applyValue(record, func(value *versionValue) { s.setVersion(name, key.Version, value) })
	case configRecord:
		return applyValue(record, func(value *scopeConfig) { setOrDelete(s.configs, name, value) })
	case modeRecord:
		return applyValue(record, func(value *mode) { setOrDelete(s.modes, name, value) })
	}
	return fmt.Errorf("the record at offset %d has the type %q, which only a later release knows", record.Offset, key.Type)
}

// applyValue calls set with the record's value, or with nil for a tombstone.
func applyValue[Value any](record coord.Record, set func(*Value)) error {
	var value *Value
	if record.Value != nil {
		if err := json.Unmarshal(record.Value, &value); err != nil {
			return fmt.Errorf("the value at offset %d is not the schema registry's: %w", record.Offset, err)
		}
	}
	set(value)
	return nil
}

func setOrDelete[Key comparable, Value any](values map[Key]Value, key Key, value *Value) {
	if value == nil {
		delete(values, key)
	} else {
		values[key] = *value
	}
}
