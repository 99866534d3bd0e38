package config

import (
	"math"
	"strings"
	"testing"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestATopicHasKafkasDefaults(t *testing.T) {
	const week = 7 * 24 * 3_600_000
	want := Topic{
		SegmentBytes: 1 << 30, SegmentMillis: week, IndexIntervalBytes: 4096,
		Drop: DropNever, Delete: true, RetentionBytes: -1, RetentionMillis: week,
		DeleteRetentionMillis: 86_400_000, MaxCompactionLagMillis: math.MaxInt64, MinCleanableRatio: 0.5,
		FlushMessages: math.MaxInt64, FlushMillis: math.MaxInt64, MinInSyncReplicas: 1,
		Schemas: SchemaValidation{KeyStrategy: TopicNameStrategy, ValueStrategy: TopicNameStrategy},
		Batch: batch.Rules{
			MaxBytes: 1048588, MaxRecordBytes: 2147483639, BeforeMaxMillis: math.MaxInt64, AfterMaxMillis: 3_600_000,
			Compression: "producer", GzipLevel: -1, LZ4Level: 9, ZstdLevel: 3,
		},
	}
	s := resolve(t)
	if got := *s.Topic(nil); got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if s.Topic(nil) != s.Topic(map[string]string{}) {
		t.Error("topics without overrides do not share their configuration")
	}
}

func TestEachHonouredConfigReachesTheTopic(t *testing.T) {
	s := resolve(t)
	texts := map[string]string{"cleanup.policy": "compact", "compression.type": "lz4", "message.timestamp.type": "LogAppendTime", "unclean.leader.election.enable": "true"}
	for _, k := range topicTable.keys {
		text, ok := texts[k.name]
		if !ok && k.kind == kindBool {
			text = "true"
		} else if !ok {
			text = "7"
		}
		if changed := *s.Topic(map[string]string{k.name: text}) != *s.Topic(nil); changed != (k.help != "") {
			t.Errorf("%s changes the topic: %v; it is honoured: %v", k.name, changed, !changed)
		}
	}
}

func TestRetentionIsInheritedFromTheStrongestSource(t *testing.T) {
	for _, test := range []struct {
		static, clusterWide, thisBroker, topic string
		want                                   int64
	}{
		{"log.retention.hours=2", "", "", "", 7_200_000},
		{"log.retention.hours=-5", "", "", "", -1},
		{"log.retention.hours=2 | log.retention.minutes=3", "", "", "", 180_000},
		{"log.retention.minutes=3 | log.retention.ms=4", "", "", "", 4},
		{"log.retention.ms=4", "log.retention.ms=5", "", "", 5},
		{"log.retention.ms=4", "log.retention.ms=5", "log.retention.ms=6", "", 6},
		{"log.retention.ms=4", "log.retention.ms=5", "log.retention.ms=6", "retention.ms=7", 7},
		{"log.retention.ms=4", "log.retention.ms=5", "log.retention.ms=six", "retention.ms=seven", 5},
		{"", "log.retention.hours=1", "", "", 604_800_000},
	} {
		s := resolve(t, test.static).WithDynamic(pairs("log.retention.ms=9"), nil).WithDynamic(pairs(test.clusterWide), pairs(test.thisBroker))
		if got := s.Topic(pairs(test.topic)).RetentionMillis; got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

func TestEveryTopicConfigIsAcceptedAtItsDescribedValue(t *testing.T) {
	overrides := make(map[string]string)
	for _, entry := range resolve(t).DescribeTopic(nil) {
		overrides[entry.Name] = *entry.Value
	}
	if err := ValidateTopic(overrides); err != nil || len(overrides) != 37 {
		t.Errorf("%d configs: %v", len(overrides), err)
	}
}

func TestABadTopicConfigIsRefused(t *testing.T) {
	for overrides, want := range map[string]string{
		"retention.mss=1":                                   "did you mean retention.ms?",
		"log.retention.hours=1":                             "did you mean retention.ms?",
		"retention.ms=-2":                                   "at least -1",
		"segment.bytes=1048575":                             "at least 1048576",
		"compression.type=GZIP":                             "must be one of",
		"compression.gzip.level=0":                          "from 1 to 9, or -1",
		"leader.replication.throttled.replicas=1":           "PARTITION:BROKER",
		"remote.storage.enable=true":                        "tiered storage",
		"min.compaction.lag.ms=5 | max.compaction.lag.ms=4": "must not be above",
		"retention.ms=" + strings.Repeat("0", 32768):        "more than 32767 bytes",
	} {
		if err := ValidateTopic(pairs(overrides)); errcode.Of(err) != errcode.InvalidConfig || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v; want %q", overrides, err, want)
		}
	}
}

func TestDoublesAreReadAndPrintedAsInJava(t *testing.T) {
	for text, want := range map[string]string{
		"1": "1.0", ".5f": "0.5", "1e-4": "1.0E-4", "0.001": "0.001", "12345678": "1.2345678E7", "1e999": "Infinity",
		"NaN": "NaN", "-Infinity": "-Infinity", "nan": "", "inf": "", "1_0": "", "0,5": "", "": "",
	} {
		if v, ok := kindDouble.parse(text); ok != (want != "") || ok && v.text != want {
			t.Errorf("%q: got %q, %v; want %q", text, v.text, ok, want)
		}
	}
}

func TestThrottledReplicas(t *testing.T) {
	topic := resolve(t).Topic(pairs("leader.replication.throttled.replicas=0:1, 02:3,,4294967296:2 | follower.replication.throttled.replicas=*"))
	leader := topic.LeaderThrottled
	if !leader.Contains(0, 1) || !leader.Contains(2, 3) || leader.Contains(1, 0) || leader.Contains(0, 2) || leader.Contains(0, 0) ||
		!topic.FollowerThrottled.Contains(9, 9) || resolve(t).Topic(nil).LeaderThrottled.Contains(0, 1) {
		t.Errorf("got %v and %+v", *leader.listed, topic.FollowerThrottled)
	}
}
