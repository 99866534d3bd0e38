package config

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// Topic is the configuration that a topic's partitions run with. It may be
// shared between topics, so it must not be changed.
type Topic struct {
	SegmentBytes        int64
	SegmentMillis       int64
	SegmentJitterMillis int64
	IndexIntervalBytes  int32

	Delete          bool
	RetentionBytes  int64 // negative for no limit
	RetentionMillis int64 // -1 for no limit

	Compact                bool
	DeleteRetentionMillis  int64
	MinCompactionLagMillis int64
	MaxCompactionLagMillis int64
	MinCleanableRatio      float64

	FlushMessages     int64
	FlushMillis       int64
	MinInSyncReplicas int32

	// Drop is DropNever, DropForwarded or DropOldest.
	Drop     string
	Priority int32

	UncleanElection   bool
	LeaderThrottled   ReplicaSet
	FollowerThrottled ReplicaSet

	Batch batch.Rules
}

// ReplicaSet is some of a topic's replicas. The zero value has none.
type ReplicaSet struct {
	all bool
	// listed is a pointer so that Topics can be compared.
	listed *map[replica]bool
}

type replica struct{ partition, broker int64 }

// Contains reports whether the set has a partition's replica on a broker.
func (r ReplicaSet) Contains(partition, broker int32) bool {
	return r.all || r.listed != nil && (*r.listed)[replica{int64(partition), int64(broker)}]
}

func newReplicaSet(list value) ReplicaSet {
	if list.text == "" || list.text == "*" {
		return ReplicaSet{all: list.text == "*"}
	}
	listed := make(map[replica]bool, len(list.items))
	for _, item := range list.items {
		partitionText, brokerText, _ := strings.Cut(item, ":")
		partition, isPartition := kindInt.parse(partitionText)
		if broker, isBroker := kindInt.parse(brokerText); isPartition && isBroker {
			listed[replica{partition.integer, broker.integer}] = true
		}
	}
	return ReplicaSet{listed: &listed}
}

// Topic returns the configuration of a topic with the given overrides. One that
// is not of its key's type is passed over.
func (s *Settings) Topic(overrides map[string]string) *Topic {
	if len(overrides) == 0 {
		return s.topicDefaults
	}
	return s.newTopic(overrides)
}

func (s *Settings) newTopic(overrides map[string]string) *Topic {
	get := func(name string) value { return s.topicValue(topicTable.byName[name], overrides) }
	policy := get("cleanup.policy").items
	segmentBytes := get("internal.segment.bytes")
	if segmentBytes.null {
		segmentBytes = get("segment.bytes")
	}
	drop := get(dropKey).text
	if _, isOwn := overrides[dropKey]; !isOwn && slices.Contains(policy, "compact") {
		drop = DropNever // Its oldest record may be the only one of its key.
	}
	return &Topic{
		Drop:                   drop,
		Priority:               int32(get(priorityKey).integer),
		SegmentBytes:           segmentBytes.integer,
		SegmentMillis:          get("segment.ms").integer,
		SegmentJitterMillis:    get("segment.jitter.ms").integer,
		IndexIntervalBytes:     int32(get("index.interval.bytes").integer),
		Delete:                 slices.Contains(policy, "delete"),
		RetentionBytes:         get("retention.bytes").integer,
		RetentionMillis:        get("retention.ms").integer,
		Compact:                slices.Contains(policy, "compact"),
		DeleteRetentionMillis:  get("delete.retention.ms").integer,
		MinCompactionLagMillis: get("min.compaction.lag.ms").integer,
		MaxCompactionLagMillis: get("max.compaction.lag.ms").integer,
		MinCleanableRatio:      get("min.cleanable.dirty.ratio").real,
		FlushMessages:          get("flush.messages").integer,
		FlushMillis:            get("flush.ms").integer,
		MinInSyncReplicas:      int32(get("min.insync.replicas").integer),
		UncleanElection:        get("unclean.leader.election.enable").text == "true",
		LeaderThrottled:        newReplicaSet(get("leader.replication.throttled.replicas")),
		FollowerThrottled:      newReplicaSet(get("follower.replication.throttled.replicas")),
		Batch: batch.Rules{
			MaxBytes:        int32(get("max.message.bytes").integer),
			MaxRecordBytes:  int32(min(get("max.decompressed.message.bytes").integer, s.MemoryShare(16))),
			Compacted:       slices.Contains(policy, "compact"),
			LogAppendTime:   get("message.timestamp.type").text == "LogAppendTime",
			BeforeMaxMillis: get("message.timestamp.before.max.ms").integer,
			AfterMaxMillis:  get("message.timestamp.after.max.ms").integer,
			Compression:     get("compression.type").text,
			GzipLevel:       int(get("compression.gzip.level").integer),
			LZ4Level:        int(get("compression.lz4.level").integer),
			ZstdLevel:       int(get("compression.zstd.level").integer),
		},
	}
}

// topicValue returns a topic's override of k, or else what it inherits.
func (s *Settings) topicValue(k *key, overrides map[string]string) value {
	if text, ok := overrides[k.name]; ok {
		if v, ok := k.read(text); ok {
			return v
		}
	}
	for _, parent := range k.parents {
		v := s.value(parent)
		switch unit := unitOf(parent); {
		case v.null:
		case k.name == "retention.ms" && v.integer < 0:
			return integerValue(-1)
		case unit != time.Millisecond:
			return integerValue(v.integer * unit.Milliseconds())
		default:
			return *v
		}
	}
	return k.fallback
}

// ValidateTopic checks a topic's overrides as Kafka does. Its error is an
// *errcode.Error.
func ValidateTopic(overrides map[string]string) error {
	if err := checkTopic(overrides); err != nil {
		return errcode.New(errcode.InvalidConfig, "%v", err)
	}
	return nil
}

func checkTopic(overrides map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		k := topicTable.byName[name]
		if k == nil {
			return topicTable.unknown(name, "topic config")
		}
		if err := checkSize(name, overrides[name]); err != nil {
			return err
		}
		v, err := k.parse(overrides[name])
		if err != nil {
			return err
		}
		if err := k.supports(v); err != nil {
			return err
		}
	}
	// Kafka compares with its built-in defaults here, not with the broker's.
	if topic := new(Settings).newTopic(overrides); topic.MinCompactionLagMillis > topic.MaxCompactionLagMillis {
		return errors.New("min.compaction.lag.ms must not be above max.compaction.lag.ms")
	}
	return nil
}
