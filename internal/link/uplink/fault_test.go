//go:build synctests

package uplink

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata/quorum"
)

// deliverAndClose has a request carried out and its answer lost.
func deliverAndClose(request []byte, conn net.Conn) bool {
	_, _ = conn.Write(request)
	_, _ = conn.Read(make([]byte, 1))
	_ = conn.Close()
	return true
}

// holdBack keeps a machine's next request of a kind from the hub. It returns where
// the request will be, for the test to deliver late or never.
func (m *machine) holdBack(kind kmsg.Key) <-chan []byte {
	held := make(chan []byte, 1)
	var isDone atomic.Bool
	m.intercept(func(key int16, request []byte, _ net.Conn) bool {
		if kmsg.Key(key) != kind || isDone.Swap(true) {
			return false
		}
		held <- bytes.Clone(request)
		return true
	})
	return held
}

// deliver gives the hub a request on a connection of its own, and waits for the answer.
func (w *world) deliver(request []byte) {
	if conn, err := w.clients.Dial(w.Context(), "tcp", "hub:9092"); err == nil {
		deliverAndClose(request, conn)
	}
}

func TestAnyOneRequestOrAnswerMayBeLostOrLate(t *testing.T) {
	faults := map[string]func(w *world, request []byte, conn net.Conn){
		"request lost": func(_ *world, _ []byte, conn net.Conn) { _ = conn.Close() },
		"answer lost":  func(_ *world, request []byte, conn net.Conn) { deliverAndClose(request, conn) },
		"request late": func(w *world, request []byte, conn net.Conn) {
			_ = conn.Close()
			// Again and again, so that it meets each step of what follows.
			go func(request []byte) {
				for range 40 {
					w.deliver(request)
				}
			}(bytes.Clone(request))
		},
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				site := w.startSite("minnow.uplink.linger.ms", "0")
				site.createTopic("t", 2)
				written := 0
				// Each round restarts the site, so it covers a takeover and then a transaction.
				for victim, wasHit := int32(0), true; wasHit; victim++ {
					var seen atomic.Int32
					site.shutDown()
					site.intercept(func(_ int16, request []byte, conn net.Conn) bool {
						if seen.Add(1)-1 != victim {
							return false
						}
						fault(w, request, conn)
						return true
					})
					site.start()
					site.fill("t", 2, written, written+5)
					written += 5
					site.awaitCaughtUp()
					wasHit = seen.Load() > victim
					if r := site.report(); r.ForwardedRecords != 10 || len(r.Events) > 0 {
						w.Fatalf("after a fault at request %d the report is %+v", victim, r)
					}
				}
				if w.wait(5 * time.Second); written < 5*12 {
					w.Errorf("a round has only %d requests", written/5)
				}
				all := fmt.Sprint("0-", written-1)
				w.hub.wantRecords("site.t", all, all)
			})
		})
	}
}

func TestACommitInFlightAtAKillCountsOnceOrNotAtAll(t *testing.T) {
	for _, when := range []string{"before the restart", "after the restart", "never"} {
		t.Run("it arrives "+when, func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				site := w.startSite()
				site.createTopic("t", 1)
				held := site.holdBack(kmsg.EndTxn)
				site.fill("t", 1, 0, 10)
				commit := <-held
				site.kill()
				if when == "before the restart" {
					w.deliver(commit)
				}
				// The next transaction is open when the old commit comes.
				held = site.holdBack(kmsg.EndTxn)
				site.start()
				site.fill("t", 1, 10, 20)
				<-held
				if when == "after the restart" {
					w.deliver(commit)
				}
				site.awaitCaughtUp()
				w.hub.wantRecords("site.t", "0-19")
			})
		})
	}
}

func TestAnotherSitesOpenTransactionNeitherHidesPositionsNorHoldsUpARestart(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site, other := w.startSite(), w.newMachine("other", siteSettings("minnow.uplink.topic.prefix", "other.")...)
		other.start()
		other.createTopic("t", 1)
		held := other.holdBack(kmsg.EndTxn)
		other.fill("t", 1, 0, 10)
		<-held
		other.cutPower(1)

		site.createTopic("t", 1)
		site.fill("t", 1, 0, 10)
		site.awaitCaughtUp()
		site.kill()
		site.start()
		site.fill("t", 1, 10, 20)
		if took := site.awaitCaughtUp(); took > 3*time.Second {
			w.Errorf("the restart took %s", took)
		}
		w.hub.wantRecords("site.t", "0-19")
		isNodeRecord := func(r *kgo.Record) bool { return !r.Attrs.IsTransactional() }
		if visible := slices.DeleteFunc(w.hub.consume("minnow-uplink-positions"), isNodeRecord); len(visible) > 0 {
			w.Fatalf("the other transaction was not open all along: %d positions can be read", len(visible))
		}
	})
}

func TestACutLinkStallsUpstreamReadersFor30Seconds(t *testing.T) {
	for name, c := range map[string]struct {
		stop  func(*machine)
		least time.Duration
	}{
		"power cut": {func(site *machine) { site.cutPower(1) }, 29 * time.Second},
		"shutdown":  {(*machine).shutDown, 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, []string{"transaction.abort.timed.out.transaction.cleanup.interval.ms", "1000"}, func(w *world) {
				site := w.startSite()
				site.createTopic("t", 1)
				held := site.holdBack(kmsg.EndTxn)
				site.fill("t", 1, 0, 10)
				<-held
				c.stop(site)
				upstream, err := w.hub.node.Replicas().Partition(w.hub.node.Image().Topic("site.t").ID, 0)
				w.must(err)
				took := w.await("readers can go on", func() bool { return upstream.Log().Offsets().LastStable > 0 })
				if took < c.least || took > c.least+3*time.Second {
					w.Errorf("readers were stalled for %s", took)
				}
			})
		})
	}
}

func TestAPowerCutTakesBackNothingThatWasForwarded(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.startSite("minnow.durability", "os")
		site.createTopic("t", 1)
		for round := range 5 {
			site.fill("t", 1, 10*round, 10*round+10)
			site.awaitCaughtUp()
			site.cutPower(uint64(round))
			site.start()
		}
		site.awaitCaughtUp()
		site.wantEvents()
		site.wantRecords("t", "0-49")
		w.hub.wantRecords("site.t", "0-49")
	})
}

func TestARestoredCopyOfTheSiteSkipsNoneOfItsNewRecords(t *testing.T) {
	for name, c := range map[string]struct{ restarts, written int }{
		"fewer records in the same epoch": {0, 5}, "more records in the same epoch": {0, 30}, "more records in an earlier epoch": {2, 30},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				site := w.startSite()
				site.createTopic("t", 1)
				site.fill("t", 1, 0, 10)
				site.awaitCaughtUp()
				site.shutDown()
				files, store := copyOf(w, site.files), quorum.NewMemory()
				state, err := site.store.Load()
				w.must(err)
				w.must(store.Save(state))

				site.start()
				for range c.restarts {
					site.shutDown()
					site.start()
				}
				site.fill("t", 1, 10, 20)
				site.awaitCaughtUp()
				site.kill()

				site.files, site.store = files, store
				restore := site.cutLink()
				site.start()
				site.fill("t", 1, 100, 100+c.written)
				restore()
				site.awaitCaughtUp()
				w.hub.wantRecords("site.t", fmt.Sprint("0-19 100-", 99+c.written))
				site.wantEvents(EventRewound)
			})
		})
	}
}

func leaderOf(machines []*machine, topic string) (leader *machine, others []*machine) {
	id := machines[0].node.Image().Topic(topic).Partitions[0].Leader
	return machines[id-1], slices.Delete(slices.Clone(machines), int(id-1), int(id))
}

func TestAnOldLeaderThatStillReachesTheUpstreamCommitsNothingTwice(t *testing.T) {
	// Its transaction is held up until the new leader has sent the same records. It then
	// tries to finish that, and after being fenced to start again with a new epoch.
	for _, stalledAt := range []kmsg.Key{kmsg.EndTxn, kmsg.AddPartitionsToTxn} {
		t.Run(stalledAt.Name(), func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				machines := w.startCluster("site", siteSettings()...)
				machines[0].createTopic("t", 1)
				old, others := leaderOf(machines, "t")
				old.fill("t", 1, 0, 10)
				old.awaitCaughtUp()
				held, resumed := make(chan struct{}), make(chan struct{})
				hold, resume := sync.OnceFunc(func() { close(held) }), sync.OnceFunc(func() { close(resumed) })
				defer resume()
				old.intercept(func(key int16, _ []byte, _ net.Conn) bool {
					if kmsg.Key(key) == stalledAt {
						hold()
						<-resumed
					}
					return false
				})
				old.fill("t", 1, 10, 20)
				<-held
				rejoin := old.cutFrom(others...)

				if took := w.await("a new leader has forwarded the records", func() bool {
					return others[0].report().ForwardedRecords+others[1].report().ForwardedRecords == 10
				}); took > 10*time.Second {
					w.Fatalf("the new leader waited %s for the old one's transaction", took)
				}
				resume()
				w.wait(35 * time.Second)
				w.hub.wantRecords("site.t", "0-19")
				if r := old.report(); len(r.Partitions) != 1 || r.State != StateRetrying {
					w.Fatalf("the old leader does not still take itself for one: %+v", r)
				}
				rejoin()
				others[0].fill("t", 1, 20, 30)
				for _, m := range machines {
					m.awaitCaughtUp()
					m.wantEvents()
				}
				w.hub.wantRecords("site.t", "0-29")
			})
		})
	}
}

// shake writes to a site while it, its links and the hub suffer one fault after
// another, and then demands every record once and in order.
func shake(w *world, seed uint64, sites, hubs []*machine) {
	const partitions = 4
	sites[0].createTopic("t", partitions)
	client := sites[0].client(kgo.ProducerLinger(0))
	defer client.Close()
	stop, written := make(chan struct{}), 0
	var writing sync.WaitGroup
	writing.Go(func() {
		for ; ; written += 3 {
			select {
			case <-stop:
				return
			case <-time.After(250 * time.Millisecond):
			}
			var records []*kgo.Record
			for partition := range int32(partitions) {
				records = append(records, numbered("t", partition, written, written+3, 50)...)
			}
			if err := client.ProduceSync(w.Context(), records...).FirstErr(); err != nil {
				w.Error(err)
			}
		}
	})

	rng := rand.New(rand.NewPCG(seed, 0))
	upTo := func(limit time.Duration) time.Duration { return time.Duration(rng.Int64N(int64(limit))) }
	for range faultsPerSeed {
		w.wait(upTo(4 * time.Second))
		site, hub := sites[rng.IntN(len(sites))], hubs[rng.IntN(len(hubs))]
		victim, heal := []*machine{site, hub}[rng.IntN(2)], func() {}
		switch rng.IntN(7) {
		case 0:
			victim.kill()
			heal = victim.start
		case 1:
			victim.cutPower(rng.Uint64())
			heal = victim.start
		case 2:
			victim.shutDown()
			heal = victim.start
		case 3:
			hub.process.ResetConnections()
		case 4:
			heal = w.network.Block(site.name, hub.name)
		case 5:
			heal = w.network.Block(hub.name, site.name)
		case 6:
			heal = site.cutFrom(slices.DeleteFunc(slices.Clone(sites), func(m *machine) bool { return m == site })...)
		}
		w.wait(upTo([]time.Duration{time.Second, 8 * time.Second, 8 * time.Second, 45 * time.Second}[rng.IntN(4)]))
		heal()
	}
	close(stop)
	writing.Wait()
	w.await("every partition has a leader that has caught up", func() bool {
		current := 0
		for _, site := range sites {
			for _, p := range site.report().Partitions {
				if p.State == StateCurrent && p.NextOffset == int64(written) {
					current++
				}
			}
		}
		return current == partitions
	})
	hubs[0].wantRecords("site.t", slices.Repeat([]string{fmt.Sprint("0-", written-1)}, partitions)...)
}

func TestRecordsArriveOnceAndInOrderThroughRandomFaults(t *testing.T) {
	// Without a linger a transaction is nearly always open when a fault strikes.
	settings := siteSettings("minnow.uplink.linger.ms", "0")
	for seed := range uint64(loneSeeds) {
		t.Run(fmt.Sprint("lone ", seed), func(t *testing.T) {
			simulate(t, nil, func(w *world) { shake(w, seed, []*machine{w.startSite(settings...)}, []*machine{w.hub}) })
		})
	}
	for seed := range uint64(clusterSeeds) {
		t.Run(fmt.Sprint("clusters ", seed), func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				sites := w.startCluster("site", append(slices.Clone(settings), "minnow.uplink.bootstrap.servers", "hub1:9092,hub2:9092,hub3:9092",
					"leader.imbalance.check.interval.seconds", "5")...)
				shake(w, seed, sites, w.startCluster("hub"))
			})
		})
	}
}
