package groupcoord

import (
	"math"
	"time"

	"github.com/minnow/minnow/groupcoord/classic"
)

const (
	// maxGroups bounds the groups of one partition. Past it, a request that would
	// create one gets POLICY_VIOLATION.
	maxGroups = 1 << 20
	// maxStringBytes is the longest group id or commit metadata that a record can hold.
	maxStringBytes = math.MaxInt16
)

// Config holds the broker's settings for groups and offsets.
type Config struct {
	Classic classic.Config
	// MinSessionTimeout and MaxSessionTimeout bound what a classic member may ask for.
	MinSessionTimeout time.Duration
	MaxSessionTimeout time.Duration
	// OffsetsRetention is how long an offset is kept once its group has no use for it.
	OffsetsRetention time.Duration
	// MaxMetadataLength bounds a commit's metadata, in UTF-16 units as Java counts.
	MaxMetadataLength int
	// MaxBatchBytes is the largest batch that __consumer_offsets takes. Deletions
	// that need more are spread over several.
	MaxBatchBytes int
}

// Topics answers from the cluster's latest metadata, without waiting.
type Topics interface {
	// Lookup returns a topic's id and partition count, which is zero if there is
	// no such topic.
	Lookup(name string) (id [16]byte, partitions int)
	// Name returns the name of the topic with an id, or "".
	Name(id [16]byte) string
	// WasDeleted reports whether a topic with this id is known to be gone, as
	// opposed to not yet heard of.
	WasDeleted(id [16]byte) bool
}
