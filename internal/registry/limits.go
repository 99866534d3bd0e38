package registry

import "github.com/minnow/minnow/internal/registry/schema"

// The limits that do not depend on memory.
const (
	// MaxSubjectBytes bounds the name of a subject, with its context.
	MaxSubjectBytes = 1024
	// MaxVersions bounds the versions of one subject, including the soft-deleted ones.
	MaxVersions = 10_000
	// MaxReferences bounds the schemas that one schema uses, directly or indirectly.
	MaxReferences = 1000
	// MaxReferenceDepth bounds a chain of references.
	MaxReferenceDepth = 100
	// maxContexts bounds the contexts, since some look-ups try each of them.
	maxContexts = 1000
	// maxMessages bounds the reasons that are given for an incompatibility.
	maxMessages = 100
)

// Limits holds the limits that depend on the broker's memory.
type Limits struct {
	// SchemaBytes bounds the text of one schema.
	SchemaBytes int
	// ResolvedBytes bounds the text of a schema together with its references.
	ResolvedBytes int
	// CacheBytes bounds the text of the schemas that one cache keeps in parsed form. A cache always keeps its newest schema.
	CacheBytes int
	// ExtraBytes bounds a config, and a schema's metadata, rule set and list of references, as JSON.
	ExtraBytes int
	// StoredBytes bounds the size of the state, which is the size of its records plus an estimate of their
	// decoded form and indexes.
	StoredBytes int64
	// ListingBytes bounds a reply that lists subjects or schemas.
	ListingBytes int
	// PayloadBytes bounds a key or value that is checked against its schema.
	PayloadBytes int
	// PayloadValues bounds the JSON values of the payloads that are being checked at one time.
	PayloadValues int
}

// LimitsFor returns the limits for a broker with the given memory limit, where 0 means none. Each
// limit is a small fraction of the memory, because a parsed schema or a decoded payload can be 100
// times as large as its bytes.
func LimitsFor(memoryBytes int64) Limits {
	share := func(divisor, most int64) int64 {
		if memoryBytes <= 0 {
			return most
		}
		return min(memoryBytes/divisor, most)
	}
	return Limits{
		SchemaBytes:   int(share(1024, 1<<20)),
		ResolvedBytes: int(share(1024, schema.MaxTextSize)),
		CacheBytes:    int(share(2048, schema.MaxTextSize)),
		ExtraBytes:    int(share(4096, 128<<10)),
		StoredBytes:   share(16, 256<<20),
		ListingBytes:  int(share(64, 32<<20)),
		PayloadBytes:  int(share(128, 8<<20)),
		PayloadValues: int(share(2048, 8<<20)),
	}
}

// BodyBytes bounds the body of a request. It leaves room for JSON's escapes in a schema of the largest size.
func (l Limits) BodyBytes() int { return 2*l.SchemaBytes + l.ExtraBytes }
