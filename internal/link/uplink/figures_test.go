//go:build synctests

package uplink

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/minnow/minnow/broker/monitor"
)

// wantLost compares the count of lost records in the report and in the metrics.
func (m *machine) wantLost(want int64) {
	m.Helper()
	var metric float64
	m.uplink.Load().emitMetrics(func(about monitor.Metric, value float64, _ ...string) {
		if about.Name == "uplink_lost_records" {
			metric = value
		}
	})
	if got := m.report().LostRecords; got != want || int64(metric) != want {
		m.Errorf("the report has %d lost records and the metrics %v, not %d", got, metric, want)
	}
}

func TestLostAndDroppedRecordsAreTheSameCountAcrossRestarts(t *testing.T) {
	for _, delivery := range []string{"exactly-once", "at-least-once"} {
		t.Run(delivery, func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				site := w.startSite(smallBudget("minnow.drop", "oldest", "minnow.uplink.delivery", delivery)...)
				site.createTopic("t", 1)
				site.fill("t", 1, 0, 3) // The first segment is partly forwarded.
				site.awaitCaughtUp()
				restore := site.cutLink()
				site.fillBulky("t", 3, 120)
				_, offsets := site.forwardedOf("t")
				check := func() {
					w.Helper()
					if site.wantLost(offsets.Start - 3); site.drops().Unforwarded.Offsets != offsets.Start-3 || site.drops().Forwarded.Offsets != 3 {
						w.Errorf("the log starts at %d, and the drops are %+v", offsets.Start, site.drops())
					}
				}
				check()
				site.cutPower(1)
				site.start()
				check()

				restore()
				site.awaitCaughtUp()
				check()
				defer site.cutLink()()
				site.shutDown()
				site.start()
				check()
			})
		})
	}
}

func TestRecordsLostWithADeletedTopicStayCounted(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.startSite()
		site.createTopic("t", 1)
		site.awaitCaughtUp()
		restore := site.cutLink()
		site.fill("t", 1, 0, 7)
		site.deleteTopic("t")
		w.await("the deletion is noticed", func() bool { return len(site.report().Events) > 0 })
		restore()
		site.awaitCaughtUp()
		site.cutPower(1)
		site.start()
		site.wantLost(7)
	})
}

func TestANewLeaderKnowsWhatWasLostWithoutTheUpstream(t *testing.T) {
	simulate(t, nil, func(w *world) {
		machines := w.startCluster("site", siteSettings()...)
		machines[0].createTopic("t", 1)
		leader, others := leaderOf(machines, "t")
		restore := leader.cutLink()
		leader.fill("t", 1, 0, 10)
		leader.administer(func(ctx context.Context, admin *kadm.Client) error {
			var offsets kadm.Offsets
			offsets.AddOffset("t", 0, 4, -1)
			_, err := admin.DeleteRecords(ctx, offsets)
			return err
		})
		w.wait(time.Minute)
		restore()
		leader.awaitCaughtUp()
		w.wait(2 * time.Second)
		w.hub.kill()
		leader.shutDown()
		w.await("the new leader counts them", func() bool { return others[0].report().LostRecords+others[1].report().LostRecords == 4 })
	})
}

func TestAnErrorHasPassedOnlyWhenNoPartitionIsStoppedByIt(t *testing.T) {
	simulate(t, nil, func(w *world) {
		w.hub.createTopic("site.t", 2, "max.message.bytes", "5000")
		site := w.startSite()
		site.createTopic("t", 2)
		site.produce(numbered("t", 0, 0, 1, 9000)...)
		site.awaitStop("MESSAGE_TOO_LARGE")

		// A later error that does pass must not hide it.
		w.hub.process.ResetConnections()
		restore := site.cutLink()
		site.produce(numbered("t", 1, 0, 1, 10)...)
		w.await("the link fails", func() bool { return site.report().State == StateRetrying })
		if last := site.report().LastError; !last.Ongoing || last.Cause == CauseStopped {
			w.Errorf("while the link is down, the last error is %+v", last)
		}
		restore()
		site.awaitStop("MESSAGE_TOO_LARGE")
		if last := site.report().LastError; !last.Ongoing || last.Cause != CauseStopped || !strings.HasPrefix(last.Message, "t-0: ") {
			w.Errorf("while the partition is stopped, the last error is %+v", last)
		}
		w.hub.alter("site.t", "max.message.bytes", "100000")
		if site.awaitCaughtUp(); site.report().LastError.Ongoing {
			w.Errorf("in the end the last error is %+v", site.report().LastError)
		}
	})
}
