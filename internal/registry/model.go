package registry

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"

	"github.com/minnow/minnow/internal/registry/schema"
)

// Latest stands for the newest version of a subject that is not deleted.
const Latest = -1

// Reference names a version of another subject that a schema uses.
type Reference struct {
	// Name is the name under which the referring schema uses it: an Avro type, a Protobuf import or a $ref.
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

// Definition is a schema's text, type, references, metadata and rules. Equal definitions in a context share an id.
type Definition struct {
	// Type may be empty for Avro.
	Type       schema.Type `json:"schemaType,omitempty"`
	References []Reference `json:"references,omitempty"`
	Metadata   *Metadata   `json:"metadata,omitempty"`
	RuleSet    RuleSet     `json:"ruleSet,omitzero"`
	Text       string      `json:"schema"`
}

// Version is a schema as the API shows it. Each route leaves out some of the fields.
type Version struct {
	Subject string `json:"subject,omitempty"`
	Version int32  `json:"version,omitempty"`
	ID      int32  `json:"id,omitempty"`
	GUID    string `json:"guid"`
	Definition
	// MaxID is the highest id that the context has given out, for a request with fetchMaxId.
	MaxID int32 `json:"maxId,omitempty"`
	// Timestamp is when the version was registered, in Unix milliseconds.
	Timestamp *int64 `json:"ts,omitempty"`
	Deleted   *bool  `json:"deleted,omitempty"`
}

// IsDeleted reports whether the version is known to be soft-deleted.
func (v *Version) IsDeleted() bool { return v.Deleted != nil && *v.Deleted }

// digest is a hash that identifies a Definition. A GUID cannot do that, because it ignores the type
// and hashes the fields without separators.
type digest [sha256.Size]byte

func (d *Definition) digest() digest { return sha256.Sum256(encodeJSON(d)) }

// guid computes the GUID as Confluent's registry does, so that a schema has the same GUID in both registries.
func (d *Definition) guid() schema.GUID {
	data := []byte(d.Text)
	for _, reference := range d.References {
		data = append(append(data, reference.Name...), reference.Subject...)
		data = binary.BigEndian.AppendUint32(data, uint32(reference.Version))
	}
	if m := d.Metadata; m != nil {
		data = append(data, 1)
		for _, path := range slices.Sorted(maps.Keys(m.Tags)) {
			data = appendStrings(append(data, path...), m.Tags[path])
		}
		for _, key := range slices.Sorted(maps.Keys(m.Properties)) {
			data = append(append(data, key...), m.Properties[key]...)
		}
		data = appendStrings(data, m.Sensitive)
	}
	if d.RuleSet != nil {
		data = append(append(data, 2), encodeJSON(d.RuleSet)...)
	}
	return md5.Sum(data)
}

func appendStrings(data []byte, items []string) []byte {
	for _, item := range items {
		data = append(data, item...)
	}
	return data
}

// encodeJSON encodes one of this package's own values, which cannot fail.
func encodeJSON(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
