//go:build synctests

package uplink

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/link/uplink/servicetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// startSiteBehind starts a site that sees the hub through a managed service's rules.
func (w *world) startSiteBehind(service *servicetest.Service, settings ...string) *machine {
	m := w.newMachine("site", siteSettings(settings...)...)
	m.service = service
	m.start()
	return m
}

// refuseConfigs is a policy that refuses a topic for its first config that refuse has a message for.
func refuseConfigs(refuse func(name, value string) string) func(*kmsg.CreateTopicsRequestTopic) string {
	return func(topic *kmsg.CreateTopicsRequestTopic) string {
		for _, config := range topic.Configs {
			if message := refuse(config.Name, *config.Value); message != "" {
				return message
			}
		}
		return ""
	}
}

func TestTopicsAreCreatedWithWhatAPolicyAllows(t *testing.T) {
	const fullData = "4 map[cleanup.policy:delete max.message.bytes:20000000 message.timestamp.type:CreateTime]"
	for name, c := range map[string]struct {
		policy          func(*kmsg.CreateTopicsRequestTopic) string
		positions, data string
	}{
		"limits and fixed configs, each named": {
			refuseConfigs(func(name, value string) string {
				number, _ := strconv.Atoi(value)
				if name == "segment.bytes" && number < 50<<20 || name == "segment.ms" && number < 14_400_000 ||
					name == "max.message.bytes" && number > 8<<20 || name == "min.cleanable.dirty.ratio" {
					return fmt.Sprintf("Config property '%s' with value '%s' is not allowed.", name, value)
				}
				return ""
			}),
			"1 map[cleanup.policy:compact delete.retention.ms:3600000 message.timestamp.type:LogAppendTime segment.bytes:52428800 segment.ms:14400000]",
			"4 map[cleanup.policy:delete max.message.bytes:8388608 message.timestamp.type:CreateTime]",
		},
		"no reason given": {
			refuseConfigs(func(name, _ string) string {
				if name != "cleanup.policy" {
					return "No."
				}
				return ""
			}),
			"1 map[cleanup.policy:compact]", "4 map[]",
		},
		"a fixed replication factor and few partitions": {
			func(topic *kmsg.CreateTopicsRequestTopic) string {
				if topic.ReplicationFactor != 3 {
					return "Topic replication factor must be 3"
				} else if topic.NumPartitions > 2 {
					return "Too many partitions"
				}
				topic.ReplicationFactor = 1 // The hub has one broker.
				return ""
			},
			"1 map[cleanup.policy:compact delete.retention.ms:3600000 message.timestamp.type:LogAppendTime min.cleanable.dirty.ratio:0.1 segment.bytes:1048576 segment.ms:3600000]",
			"2" + fullData[1:],
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				site := w.startSiteBehind(&servicetest.Service{Policy: c.policy})
				site.createTopic("t", 4, "max.message.bytes", "20000000")
				site.fill("t", 4, 0, 10)
				site.awaitCaughtUp()
				w.hub.wantRecords("site.t", "0-9", "0-9", "0-9", "0-9")
				for name, want := range map[string]string{"minnow-uplink-positions": c.positions, "site.t": c.data} {
					if topic := w.hub.node.Image().Topic(name); fmt.Sprint(len(topic.Partitions), " ", topic.Configs) != want {
						w.Errorf("%s has %d partitions and %v", name, len(topic.Partitions), topic.Configs)
					}
				}
				if site.wantEvents(EventAdapted, EventAdapted); site.report().Failures > 0 {
					w.Errorf("the report is %+v", site.report())
				}
			})
		})
	}
}

func TestCompactionIsNeverGivenUp(t *testing.T) {
	simulate(t, nil, func(w *world) {
		w.hub.createTopic("minnow-uplink-positions", 1, "cleanup.policy", "compact")
		site := w.startSiteBehind(&servicetest.Service{Policy: refuseConfigs(func(_, value string) string {
			if value == "compact" {
				return "cleanup.policy must be delete"
			}
			return ""
		})})
		site.createTopic("t", 1, "cleanup.policy", "compact")
		site.fill("t", 1, 0, 10)
		if site.awaitStop("cleanup.policy must be delete"); w.hub.node.Image().Topic("site.t") != nil {
			w.Error("the topic was created")
		}
	})
}

func TestBrokersThatAreDownDoNotCostATopicItsReplicas(t *testing.T) {
	for code, want := range map[int16][]int16{errcode.InvalidReplicationFactor: {-1, 3}, errcode.PolicyViolation: {-1, 3, 2, 1}} {
		plan := &topicPlan{partitions: 1, replicas: []int16{defaultReplicas, safeReplicas, 2, 1}}
		tried := []int16{plan.request("t").ReplicationFactor}
		for plan.relax(code, "that replication factor is not possible") {
			tried = append(tried, plan.request("t").ReplicationFactor)
		}
		if !slices.Equal(tried, want) {
			t.Errorf("after %s the replication factors were %v", errcode.Name(code), tried)
		}
	}
}

func TestARefusedCodecGivesWayToGzipAndThenToNone(t *testing.T) {
	for _, c := range []struct {
		refused []batch.Codec
		code    int16
		want    batch.Codec
	}{
		{[]batch.Codec{batch.Zstd}, errcode.UnsupportedCompressionType, batch.Gzip},
		{[]batch.Codec{batch.Zstd}, errcode.InvalidRecord, batch.Gzip},
		{[]batch.Codec{batch.Zstd, batch.Gzip}, errcode.UnsupportedForMessageFormat, batch.Uncompressed},
	} {
		// With values that do not compress, it is the batch of positions that is refused.
		for _, compresses := range []bool{true, false} {
			t.Run(fmt.Sprint(errcode.Name(c.code), " ", compresses), func(t *testing.T) {
				simulate(t, nil, func(w *world) {
					site := w.startSiteBehind(&servicetest.Service{RefusedCodecs: c.refused, CodecError: c.code})
					site.createTopic("t", 3)
					for round := range 2 {
						records := slices.Concat(numbered("t", 0, round, round+1, 500), numbered("t", 1, round, round+1, 500), numbered("t", 2, round, round+1, 500))
						for i := 0; i < len(records) && (compresses || round == 1); i++ {
							records[i].Value = bytes.Repeat([]byte("x"), 500)
						}
						site.produce(records...)
						site.awaitCaughtUp()
					}
					w.hub.wantRecords("site.t", "0-1", "0-1", "0-1")
					arrived := w.hub.consume("site.t")
					if got := batch.Codec(arrived[len(arrived)-1].Attrs.CompressionType()); got != c.want || site.report().Failures > 0 {
						w.Errorf("the codec is %s, and the report %+v", got, site.report())
					}
					site.wantEvents(slices.Repeat([]string{EventAdapted}, len(c.refused))...)
				})
			})
		}
	}
}

func TestRequestsStayWithinWhatTheUpstreamTakes(t *testing.T) {
	for limit, maxFailures := range map[int]int64{1_046_528: 0, 100_000: 4} {
		t.Run(strconv.Itoa(limit), func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				site := w.startSiteBehind(&servicetest.Service{MaxRequestBytes: limit})
				site.createTopic("t", 3)
				restore := site.cutLink()
				for partition := range int32(3) {
					site.produce(numbered("t", partition, 0, 100, 30_000)[:25]...)
					site.produce(numbered("t", partition, 25, 50, 30_000)...)
					site.produce(numbered("t", partition, 50, 75, 30_000)...)
					site.produce(numbered("t", partition, 75, 100, 30_000)...)
				}
				restore()
				site.awaitCaughtUp()
				w.hub.wantRecords("site.t", "0-99", "0-99", "0-99")
				if r := site.report(); r.Failures > maxFailures {
					w.Errorf("there were %d failures, the last %+v", r.Failures, r.LastError)
				}
			})
		})
	}
}

func TestARecordLargerThanAnyRequestStopsOnlyItsPartition(t *testing.T) {
	simulate(t, []string{"message.max.bytes", "4000000"}, func(w *world) {
		site := w.startSiteBehind(&servicetest.Service{MaxRequestBytes: 1_046_528}, "message.max.bytes", "4000000")
		site.createTopic("t", 2)
		site.produce(slices.Concat(numbered("t", 0, 0, 3, 100), numbered("t", 0, 3, 4, 1_040_000), numbered("t", 0, 4, 5, 1_100_000), numbered("t", 1, 0, 5, 100))...)
		if stopped := site.awaitStop("keeps closing the connection"); stopped.NextOffset != 4 {
			w.Errorf("the partition is %+v", stopped)
		}
		site.produce(numbered("t", 1, 5, 10, 100)...)
		w.wait(time.Minute)
		w.hub.wantRecords("site.t", "0-3", "0-9")
	})
}
