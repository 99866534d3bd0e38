//go:build synctests

package uplink

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
)

func describeRecord(r *kgo.Record) string {
	return fmt.Sprintf("%d %#v %#v %#v %d", r.Partition, r.Key, r.Value, r.Headers, r.Timestamp.UnixMilli())
}

func TestRecordsArriveAsTheyWereInEveryCodec(t *testing.T) {
	for codec, name := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		t.Run(name, func(t *testing.T) {
			simulate(t, []string{"log.retention.ms", "-1"}, func(w *world) {
				site := w.startSite("minnow.uplink.compression.type", name, "minnow.uplink.topics", "sensors.*")
				site.createTopic("sensors", 2)
				site.createTopic("local", 1)
				site.fill("local", 1, 0, 1)
				client := site.client(kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.DefaultProduceTopic("sensors"))
				defer client.Close()
				w.must(client.ProduceSync(w.Context(),
					&kgo.Record{Partition: 1, Key: []byte("key"), Value: bytes.Repeat([]byte("value"), 200), Timestamp: time.UnixMilli(5000)},
					&kgo.Record{Partition: 1, Key: []byte{}, Timestamp: time.UnixMilli(1)},
					&kgo.Record{Partition: 1, Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "a", Value: []byte{0xff}}, {Key: "a"}, {Key: "", Value: []byte{}}}},
				).FirstErr())
				site.awaitCaughtUp()

				got, want := w.hub.consume("site.sensors"), site.consume("sensors")
				if len(want) != 3 || !slices.EqualFunc(got, want, func(a, b *kgo.Record) bool { return describeRecord(a) == describeRecord(b) }) {
					w.Fatalf("the hub has %v, and the site %v", got, want)
				}
				if int(got[0].Attrs.CompressionType()) != codec {
					w.Errorf("the codec is %d", got[0].Attrs.CompressionType())
				}
				if image := w.hub.node.Image(); image.Topic("site.local") != nil || len(image.Topic("site.sensors").Partitions) != 2 {
					w.Error("the hub has other topics than the pattern asks for")
				}
				site.wantEvents()
			})
		})
	}
}

func TestOnlyCommittedRecordsAreForwarded(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.startSite()
		site.createTopic("t", 1)
		first, second := site.client(kgo.TransactionalID("first")), site.client(kgo.TransactionalID("second"))
		defer first.Close()
		defer second.Close()
		write := func(client *kgo.Client, from, to int) {
			w.must(client.BeginTransaction())
			// They fill several rounds, so that reads begin inside transactions.
			w.must(client.ProduceSync(w.Context(), numbered("t", 0, from, to, 1000)...).FirstErr())
		}
		write(first, 0, 100)
		write(second, 100, 200)
		w.must(second.EndTransaction(w.Context(), kgo.TryAbort))
		write(second, 200, 300)
		w.must(second.EndTransaction(w.Context(), kgo.TryCommit))
		site.fill("t", 1, 300, 310)
		w.wait(5 * time.Second)
		if forwarded := site.report().ForwardedRecords; forwarded != 0 {
			w.Fatalf("%d records have passed an open transaction", forwarded)
		}

		w.must(first.EndTransaction(w.Context(), kgo.TryCommit))
		write(first, 310, 320)
		w.must(first.EndTransaction(w.Context(), kgo.TryAbort))
		w.wait(time.Second)
		site.awaitCaughtUp()
		w.hub.wantRecords("site.t", "0-99 200-309")
	})
}

func TestPartitionsKeepTheirOrderInASmallerTopicThatGrows(t *testing.T) {
	simulate(t, nil, func(w *world) {
		w.hub.createTopic("site.t", 2)
		site := w.startSite()
		site.createTopic("t", 5)
		site.fill("t", 5, 0, 500)
		site.awaitCaughtUp()

		site.kill()
		w.hub.administer(func(ctx context.Context, admin *kadm.Client) error {
			_, err := admin.UpdatePartitions(ctx, 7, "site.t")
			return err
		})
		site.start()
		site.administer(func(ctx context.Context, admin *kadm.Client) error {
			_, err := admin.UpdatePartitions(ctx, 6, "t")
			return err
		})
		site.fill("t", 6, 500, 600)
		site.awaitCaughtUp()
		w.hub.wantRecords("site.t", "0-599", "0-599", "0-599", "0-599", "0-599", "500-599")
		var places []int32
		for _, p := range site.report().Partitions {
			places = append(places, p.UpstreamPartition)
		}
		if !slices.Equal(places, []int32{0, 1, 0, 1, 0, 5}) {
			w.Errorf("the partitions go to %v", places)
		}
	})
}

func TestATopicRecreatedHereIsForwardedFromItsStart(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.startSite()
		site.createTopic("t", 1)
		site.fill("t", 1, 0, 10)
		site.awaitCaughtUp()
		oldKey := positionKey(site.node.Image().ClusterID(), site.node.Forwarding().Leaders()[0].Key)

		restore := site.cutLink()
		site.fill("t", 1, 10, 13)
		site.deleteTopic("t")
		site.createTopic("t", 1)
		site.fill("t", 1, 20, 25)
		w.wait(time.Minute)
		restore()
		site.awaitCaughtUp()

		w.hub.wantRecords("site.t", "0-9 20-24")
		site.wantEvents(EventDeleted, EventRecreated)
		if lost := site.report().LostRecords; lost != 3 {
			w.Errorf("%d records count as lost", lost)
		}
		if !slices.ContainsFunc(w.hub.consume("minnow-uplink-positions"), func(r *kgo.Record) bool { return bytes.Equal(r.Key, oldKey) && r.Value == nil }) {
			w.Error("the old topic's position has no tombstone")
		}
	})
}

func TestATopicRecreatedUpstreamIsNoticed(t *testing.T) {
	for name, replace := range map[string]func(w *world, site *machine){
		"deleted in a session":   func(w *world, _ *machine) { w.hub.deleteTopic("site.t") },
		"recreated in a session": func(w *world, _ *machine) { w.hub.deleteTopic("site.t"); w.hub.createTopic("site.t", 2) },
		"recreated smaller while the site is down": func(w *world, site *machine) {
			site.kill()
			w.hub.deleteTopic("site.t")
			w.hub.createTopic("site.t", 1)
			site.start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				site := w.startSite()
				site.createTopic("t", 2)
				site.fill("t", 2, 0, 10)
				site.awaitCaughtUp()
				replace(w, site)
				site.fill("t", 2, 10, 20)
				site.awaitCaughtUp()
				w.hub.wantRecords("site.t", "10-19", "10-19")
				site.wantEvents(EventUpstreamRecreated)
			})
		})
	}
}

func TestLostPositionsAreWrittenAgainWithoutRepeatingRecords(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.startSite()
		site.createTopic("t", 2)
		site.fill("t", 2, 0, 10)
		site.awaitCaughtUp()
		w.hub.deleteTopic("minnow-uplink-positions")
		site.fill("t", 1, 10, 20)
		site.awaitCaughtUp()
		site.wantEvents(EventPositionsLost)

		// The quiet partition's position is back too, or this would miss it.
		site.shutDown()
		site.start()
		site.awaitCaughtUp()
		site.wantEvents()

		site.shutDown()
		w.hub.deleteTopic("minnow-uplink-positions")
		site.start()
		site.fill("t", 1, 20, 30)
		site.awaitCaughtUp()
		site.wantEvents(EventPositionsLost, EventPositionsLost)
		w.hub.wantRecords("site.t", "0-29", "0-9")
	})
}

func TestAnUnfitUpstreamIsRefusedWithTheWayOut(t *testing.T) {
	for want, prepare := range map[string]func(*world) *machine{
		"set it to compact": func(w *world) *machine {
			w.hub.createTopic("minnow-uplink-positions", 1)
			return w.startSite()
		},
		"set minnow.uplink.create.topics.enable=true": func(w *world) *machine { return w.startSite("minnow.uplink.create.topics.enable", "false") },
		"this cluster's own id":                       func(w *world) *machine { return w.startSite("minnow.uplink.bootstrap.servers", "site:9092") },
		"minnow.uplink.client.config":                 func(w *world) *machine { return w.startSite("minnow.uplink.client.config", "missing.properties") },
	} {
		t.Run(want, func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				site := prepare(w)
				site.createTopic("t", 1)
				site.fill("t", 1, 0, 10)
				w.wait(5 * time.Second)
				if r := site.report(); r.State != StateRetrying || r.BacklogRecords != 10 || !strings.Contains(r.LastError.Message, want) {
					w.Errorf("the report is %+v, with %+v", r, r.LastError)
				}
			})
		})
	}
}

func TestAtLeastOnceUsesNeitherTransactionsNorAPositionsTopic(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.newMachine("site", siteSettings("minnow.uplink.delivery", "at-least-once")...)
		var losesAnswer atomic.Bool
		site.intercept(func(key int16, request []byte, conn net.Conn) bool {
			if !slices.Contains([]kmsg.Key{kmsg.ApiVersions, kmsg.Metadata, kmsg.CreateTopics, kmsg.DescribeConfigs, kmsg.DescribeCluster, kmsg.Produce}, kmsg.Key(key)) {
				w.Errorf("it sends %s", kmsg.NameForKey(key))
			}
			return kmsg.Key(key) == kmsg.Produce && losesAnswer.CompareAndSwap(true, false) && deliverAndClose(request, conn)
		})
		site.start()
		site.createTopic("t", 1)
		site.fill("t", 1, 0, 10)
		site.awaitCaughtUp()
		w.wait(10 * time.Second)
		site.cutPower(1)
		site.start()
		losesAnswer.Store(true)
		site.fill("t", 1, 10, 20)
		site.awaitCaughtUp()
		w.hub.wantRecords("site.t", "0-19 10-19")
		if w.hub.node.Image().Topic("minnow-uplink-positions") != nil {
			w.Error("the hub has a positions topic")
		}
	})
}

func TestBacklogAgeAndLastErrorAreReportedWhileTheLinkIsSilent(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.startSite()
		site.createTopic("t", 2)
		site.fill("t", 2, 0, 10)
		site.awaitCaughtUp()
		defer site.cutLink()()
		site.fill("t", 2, 10, 60)
		if took := w.await("the stall is noticed", func() bool { return site.report().State == StateRetrying }); took > 32*time.Second {
			w.Errorf("that took %s", took)
		}

		r := site.report()
		if r.BacklogRecords != 100 || r.BacklogBytes < 10_000 || r.BacklogBytes > 12_000 || r.BacklogAgeMs/1000 < 30 || r.BacklogAgeMs/1000 > 32 ||
			r.ForwardedRecords != 20 || r.LastError.Cause != CauseStalled || r.Partitions[1].NextOffset != 10 || r.Partitions[1].EndOffset != 60 {
			w.Errorf("the report is %+v, with %+v", r, r.LastError)
		}
		samples := make(map[string]float64)
		site.uplink.Load().emitMetrics(func(metric monitor.Metric, value float64, labels ...string) {
			samples[fmt.Sprint(metric.Name, labels)] = value
		})
		for name, want := range map[string]float64{
			"uplink_up[]": 0, "uplink_failures_total[]": 1, "uplink_backlog_records[t]": 100, "uplink_backlog_age_seconds[t]": float64(r.BacklogAgeMs) / 1000,
			"uplink_last_error_timestamp_seconds[STALLED]": float64(r.LastError.Time.Unix()),
		} {
			if got, found := samples[name]; !found || got != want {
				w.Errorf("%s is not %v among %v", name, want, samples)
			}
		}
	})
}
