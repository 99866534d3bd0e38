//go:build synctests

package uplink

import (
	"slices"
	"testing"
	"time"
)

func (r Report) linkBytes() int64 { return r.SentBytes + r.ReceivedBytes }

func TestTheCapIsKeptAndUsedAndNoTransactionTimesOut(t *testing.T) {
	simulate(t, nil, func(w *world) {
		const rate = 4000
		site := w.startSite("minnow.uplink.bytes.per.second", "4000")
		site.createTopic("t", 3)
		site.fill("t", 3, 0, 2000)
		for range 10 {
			before := site.report().linkBytes()
			w.wait(10 * time.Second)
			if used := site.report().linkBytes() - before; used > 10.5*rate || used < 8*rate {
				w.Fatalf("%d bytes crossed the link in ten seconds", used)
			}
		}
		site.alter("", "minnow.uplink.bytes.per.second", "0")
		if took := site.awaitCaughtUp(); took > 10*time.Second || site.report().Failures > 0 {
			w.Errorf("without the cap the rest took %s: %+v", took, site.report())
		}
		w.hub.wantRecords("site.t", "0-1999", "0-1999", "0-1999")
	})
}

func TestALinkThatTurnsAThousandTimesSlowerStillCarriesEverything(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.startSite()
		site.createTopic("t", 1)
		site.linkBytesPerSecond.Store(2_000_000)
		site.produce(numbered("t", 0, 0, 1000, 1000)...)
		site.awaitCaughtUp()
		site.linkBytesPerSecond.Store(2000)
		site.produce(numbered("t", 0, 1000, 1400, 1000)...)
		if took := site.awaitCaughtUp(); took > 7*time.Minute {
			w.Errorf("what needs 200 s took %s", took)
		}
		w.hub.wantRecords("site.t", "0-1399")
		site.wantEvents()
	})
}

func TestARecordTooLargeFor30SecondsOfTheLinkGetsALongerTransaction(t *testing.T) {
	for name, c := range map[string]struct {
		cap         string
		rate, fails int64
	}{"capped": {"4000", 0, 0}, "slow": {"0", 4000, 2}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				site := w.startSite("minnow.uplink.bytes.per.second", c.cap)
				site.linkBytesPerSecond.Store(c.rate)
				site.createTopic("t", 1)
				site.produce(slices.Concat(numbered("t", 0, 0, 2, 100), numbered("t", 0, 2, 4, 300_000), numbered("t", 0, 4, 6, 100))...)
				site.awaitCaughtUp()
				w.hub.wantRecords("site.t", "0-5")
				if r := site.report(); r.Failures != c.fails || r.Events[0].Kind != EventLongTransaction {
					w.Errorf("the report is %+v", r)
				}
			})
		})
	}
}

func TestAnUrgentTopicOvertakesABacklog(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.startSite("minnow.uplink.bytes.per.second", "10000")
		site.createTopic("bulk", 2)
		site.createTopic("urgent", 1, "minnow.priority", "5")
		site.fill("bulk", 2, 0, 5000)
		w.wait(20 * time.Second)
		site.fill("urgent", 1, 0, 2000)
		backlogOf := func(topic string, partition int32) int64 {
			all := site.report().Partitions
			return all[slices.IndexFunc(all, func(p Partition) bool { return p.Topic == topic && p.Partition == partition })].BacklogRecords
		}
		// Alone on the link its 220 kB take 22 s.
		if took := w.await("the urgent topic is through", func() bool { return backlogOf("urgent", 0) == 0 }); took > 35*time.Second {
			w.Errorf("that took %s", took)
		}
		if first, second := backlogOf("bulk", 0), backlogOf("bulk", 1); min(first, second) < 3000 || max(first, second) > 4500 {
			w.Errorf("the other partitions have backlogs of %d and %d", first, second)
		}
	})
}

func TestAnIdleUplinkSendsNothingAndWakesAtOnce(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.startSite()
		site.createTopic("t", 1)
		site.fill("t", 1, 0, 10)
		site.awaitCaughtUp()
		before := site.report().linkBytes()
		w.wait(2 * time.Hour)
		if used := site.report().linkBytes() - before; used != 0 {
			w.Errorf("%d bytes crossed the idle link", used)
		}
		site.fill("t", 1, 10, 20)
		if took := site.awaitCaughtUp(); took > time.Second {
			w.Errorf("the next records took %s", took)
		}
		w.hub.wantRecords("site.t", "0-19")
	})
}
