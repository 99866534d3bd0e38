package config

import (
	"errors"
	"maps"
	"slices"
	"strconv"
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

	Batch   batch.Rules
	Schemas SchemaValidation
}

// ReplicaSet is the replicas of a topic that are throttled (KIP-73). The zero value is empty.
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

// Topic returns the configuration of a topic with the given overrides. An override that
// cannot be parsed is ignored.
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
		drop = DropNever // A compacted topic's oldest record may be the only one for its key.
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
		Schemas:                newSchemaValidation(get),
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
		if v, ok := k.convert(text); ok {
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
	return k.defaultValue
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
			return topicTable.unknownKeyError(name, "topic config")
		}
		if err := checkSize(name, overrides[name]); err != nil {
			return err
		}
		v, err := k.parse(overrides[name])
		if err != nil {
			return err
		}
		if err := k.checkSupported(v); err != nil {
			return err
		}
	}
	// Kafka compares with its built-in defaults here, not with the broker's.
	if topic := new(Settings).newTopic(overrides); topic.MinCompactionLagMillis > topic.MaxCompactionLagMillis {
		return errors.New("min.compaction.lag.ms must not be above max.compaction.lag.ms")
	}
	return nil
}

// TopicSpec is a topic to create at start-up.
type TopicSpec struct {
	Name       string
	Partitions int32 // -1 for num.partitions
	Replicas   int16 // -1 for default.replication.factor
	// CleanupPolicy is compact or delete, or empty for the broker's default.
	CleanupPolicy string
}

// Configs returns the topic's own configs, in a new map.
func (spec TopicSpec) Configs() map[string]string {
	configs := make(map[string]string)
	if spec.CleanupPolicy != "" {
		configs["cleanup.policy"] = spec.CleanupPolicy
	}
	return configs
}

func (s *Settings) resolveStartupTopics() error {
	for _, item := range Topics.Get(s) {
		spec, ok := parseTopicSpec(item)
		if !ok {
			return keyErrorf(Topics, "the topic %s is not NAME[:PARTITIONS[:REPLICAS]] with counts of at least 1, and then perhaps :compact", quote(item))
		}
		// The controller validates names too, but only after the data directory has been
		// opened. A bad setting must fail before that.
		if !isTopicName(spec.Name) {
			return keyErrorf(Topics, "%s is not a topic name: use up to 249 letters, digits, dots, underscores or dashes", quote(spec.Name))
		}
		switch i := slices.IndexFunc(s.startupTopics, func(other TopicSpec) bool { return other.Name == spec.Name }); {
		case i < 0:
			s.startupTopics = append(s.startupTopics, spec)
		case s.startupTopics[i] != spec:
			return keyErrorf(Topics, "the topic %s is given twice with different counts", spec.Name)
		}
	}
	return nil
}

func parseTopicSpec(item string) (TopicSpec, bool) {
	fields := strings.Split(item, ":")
	spec := TopicSpec{Name: fields[0], Partitions: -1, Replicas: -1}
	if len(fields) > 1 {
		partitions, err := strconv.ParseInt(fields[1], 10, 32)
		if err != nil || partitions < 1 {
			return spec, false
		}
		spec.Partitions = int32(partitions)
	}
	if len(fields) > 2 {
		replicas, err := strconv.ParseInt(fields[2], 10, 16)
		if err != nil || replicas < 1 {
			return spec, false
		}
		spec.Replicas = int16(replicas)
	}
	if len(fields) > 3 {
		spec.CleanupPolicy = fields[3]
		return spec, len(fields) == 4 && (fields[3] == "compact" || fields[3] == "delete")
	}
	return spec, true
}
