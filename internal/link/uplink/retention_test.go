//go:build synctests

package uplink

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/minnow/minnow/log"
)

func eagerCleanups() []string {
	return []string{"log.retention.check.interval.ms", "1000", "log.cleaner.backoff.ms", "1000", "log.initial.task.delay.ms", "0"}
}

// forwardedOf returns what the disk budget is told of a topic's first partition, and the offsets of its log.
func (m *machine) forwardedOf(topic string) (int64, log.Offsets) {
	m.Helper()
	replicas := m.node.Replicas()
	partition, err := replicas.Partition(m.node.Image().Topic(topic).ID, 0)
	m.must(err)
	next, _ := m.node.Forwarding().Forwarded(partition)
	return next, partition.Log().Offsets()
}

func TestRetentionAndCompactionWaitForTheUplinkAcrossARestart(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.startSite(append(eagerCleanups(), "minnow.uplink.topics.exclude", "local")...)
		site.createTopic("t", 1, "retention.ms", "60000", "segment.ms", "1000")
		site.createTopic("local", 1, "retention.ms", "60000")
		site.createTopic("compacted", 1, "cleanup.policy", "compact", "segment.ms", "1000", "min.cleanable.dirty.ratio", "0")
		site.fill("t", 1, 0, 10)
		site.awaitCaughtUp()
		w.wait(10 * time.Second)

		restore := site.cutLink()
		site.fill("t", 1, 10, 20)
		site.fill("local", 1, 0, 10)
		for range 4 {
			site.fill("compacted", 1, 0, 2)
			w.wait(2 * time.Second)
		}
		site.cutPower(1)
		site.start()
		w.wait(2 * time.Minute)
		site.wantRecords("t", "10-19")
		site.wantRecords("local")
		site.wantRecords("compacted", "0-1 0-1 0-1 0-1")

		restore()
		site.awaitCaughtUp()
		w.hub.wantRecords("site.t", "0-19")
		w.hub.wantRecords("site.compacted", "0-1 0-1 0-1 0-1")
		site.wantRecords("t")
		site.wantRecords("compacted", "0-1 0-1")
		site.wantEvents()
	})
}

func TestFollowersHoldWhatTheirLeaderHasNotForwarded(t *testing.T) {
	simulate(t, nil, func(w *world) {
		machines := w.startCluster("site", siteSettings(eagerCleanups()...)...)
		machines[0].createTopic("t", 1, "retention.ms", "5000", "segment.ms", "1000")
		leader, followers := leaderOf(machines, "t")
		leader.fill("t", 1, 0, 10)
		leader.awaitCaughtUp()
		w.wait(2 * time.Second)
		for _, follower := range followers {
			if next, offsets := follower.forwardedOf("t"); next != 10 || offsets.Start != 0 {
				w.Fatalf("a follower takes %d for forwarded, in %+v", next, offsets)
			}
		}
		defer leader.cutLink()()
		leader.fill("t", 1, 10, 20)
		w.wait(15 * time.Second)
		leader.kill()
		w.wait(10 * time.Second)
		w.hub.wantRecords("site.t", "0-19")
	})
}

func TestDamagedRecordsStopThePartitionOrAreQuarantinedAndReported(t *testing.T) {
	for _, quarantines := range []string{"false", "true"} {
		t.Run("quarantine "+quarantines, func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				site := w.startSite("minnow.quarantine.enable", quarantines)
				restore := site.cutLink()
				site.createTopic("t", 1)
				for from := 0; from < 30; from += 10 {
					site.fill("t", 1, from, from+10)
				}
				segment, err := site.files.Open(fmt.Sprintf("data/partitions/%x-0/%020d.log", site.node.Image().Topic("t").ID, 0))
				w.must(err)
				size, err := segment.Size()
				w.must(err)
				_, err = segment.WriteAt([]byte("bad"), size/2)
				w.must(errors.Join(err, segment.Close()))
				restore()

				if quarantines == "false" {
					site.awaitStop("the batch at offset 10")
					w.hub.wantRecords("site.t", "0-9")
					return
				}
				w.await("the rest is forwarded", func() bool { return site.report().ForwardedRecords == 20 })
				w.hub.wantRecords("site.t", "0-9 20-29")
				if site.wantEvents(EventGap); site.report().LostRecords != 10 {
					w.Errorf("the report is %+v", site.report())
				}
			})
		})
	}
}

func TestRecordsDeletedBeforeTheyAreForwardedAreReportedAsAGap(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.newMachine("site", siteSettings()...)
		restore := site.cutLink()
		site.start()
		site.createTopic("t", 1)
		site.fill("t", 1, 0, 100)
		site.administer(func(ctx context.Context, admin *kadm.Client) error {
			var offsets kadm.Offsets
			offsets.AddOffset("t", 0, 42, -1)
			_, err := admin.DeleteRecords(ctx, offsets)
			return err
		})
		wantLost := func(backlog int64) {
			w.Helper()
			if r := site.report(); r.LostRecords != 42 || r.BacklogRecords != backlog {
				w.Errorf("%d records are lost and %d wait", r.LostRecords, r.BacklogRecords)
			}
		}
		wantLost(58)
		site.shutDown()
		site.start()
		wantLost(58)

		restore()
		site.awaitCaughtUp()
		w.hub.wantRecords("site.t", "42-99")
		site.wantEvents(EventGap)
		site.kill()
		site.start()
		site.awaitCaughtUp()
		wantLost(0)
		site.wantEvents()
	})
}
