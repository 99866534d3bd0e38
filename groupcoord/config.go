package groupcoord

import (
	"math"
	"strings"
	"time"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/dataclock"
)

const (
	maxGroupsPerPartition = 1 << 20
	// maxConsumerGroupSize caps group.consumer.max.size.
	maxConsumerGroupSize = 100_000
	// maxStringBytes is the longest group id or commit metadata that a record can hold.
	maxStringBytes = math.MaxInt16
)

// Config holds the broker's settings for groups and offsets.
type Config struct {
	// DataClock measures ages across jumps of the wall clock. It may be nil.
	DataClock *dataclock.Clock
	Classic   classic.Config
	Consumer  consumer.Config
	// ShareMaxSize is the most members that a share group may have.
	ShareMaxSize int
	// ReplaceDisconnected removes a dynamic member early, before its session times out, if its connection
	// has closed and other members are waiting for its partitions.
	ReplaceDisconnected bool
	// MinSessionTimeout and MaxSessionTimeout bound what a classic member may ask for.
	MinSessionTimeout time.Duration
	MaxSessionTimeout time.Duration
	// OffsetsRetention is how long an offset is kept after its group stops using it (KIP-211).
	OffsetsRetention time.Duration
	// MaxMetadataLength bounds a commit's metadata, in UTF-16 units as Java counts.
	MaxMetadataLength int
	// MaxBatchBytes is the largest batch that __consumer_offsets accepts. Larger deletions are
	// split into several batches.
	MaxBatchBytes int
	// MaxGroups bounds the groups of one partition. Past it, a request that would
	// create one gets POLICY_VIOLATION.
	MaxGroups int
}

// ConfigFrom reads a Config from the broker's settings.
func ConfigFrom(settings *config.Settings) Config {
	return Config{
		Classic: classic.Config{
			InitialRebalanceDelay: config.GroupInitialRebalanceDelayMs.Duration(settings),
			MaxSize:               int(config.GroupMaxSize.Get(settings)),
		},
		Consumer:          consumerConfig(settings),
		ShareMaxSize:      int(config.GroupShareMaxSize.Get(settings)),
		MinSessionTimeout: config.GroupMinSessionTimeoutMs.Duration(settings),
		MaxSessionTimeout: config.GroupMaxSessionTimeoutMs.Duration(settings),
		OffsetsRetention:  config.OffsetsRetentionMinutes.Duration(settings),
		MaxMetadataLength: int(config.OffsetMetadataMaxBytes.Get(settings)),
		MaxBatchBytes:     int(settings.Topic(nil).Batch.MaxBytes),
		MaxGroups:         maxGroupsPerPartition,

		ReplaceDisconnected: config.ReplaceDisconnectedMembers.Get(settings),
	}
}

func consumerConfig(settings *config.Settings) consumer.Config {
	policy := strings.ToLower(config.GroupConsumerMigrationPolicy.Get(settings))
	result := consumer.Config{
		MaxSize:        min(int(config.GroupConsumerMaxSize.Get(settings)), maxConsumerGroupSize),
		Upgrade:        policy == "bidirectional" || policy == "upgrade",
		Downgrade:      policy == "bidirectional" || policy == "downgrade",
		ClassicMaxSize: int(config.GroupMaxSize.Get(settings)),
		HasACLs:        settings.HasAuthorizer(),
	}
	for _, name := range config.GroupConsumerAssignors.Get(settings) {
		// Kafka also accepts the name of a class, such as org.apache....RangeAssignor.
		name = strings.TrimSuffix(name[strings.LastIndexByte(name, '.')+1:], "Assignor")
		result.Assignors = append(result.Assignors, strings.ToLower(name))
	}
	return result
}
