//go:build synctests

package uplink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/link"
)

// newRing returns machines of which each forwards to the next. None is started.
func (w *world) newRing(size int, hasPrefixes bool, settings ...string) (ring []*machine) {
	for i := range size {
		m := w.newMachine(fmt.Sprint("ring", i), settings...)
		m.set("minnow.uplink.bootstrap.servers", fmt.Sprintf("ring%d:9092", (i+1)%size))
		if hasPrefixes {
			m.set("minnow.uplink.topic.prefix", m.name+".")
		}
		ring = append(ring, m)
	}
	return ring
}

// recordCount counts the records in all topics but the uplink's and the broker's own.
func (m *machine) recordCount() (count int) {
	for _, led := range m.node.Forwarding().Leaders() {
		count += len(m.consume(led.Topic))
	}
	return count
}

// wantLoop demands that every machine reports the loop, and that none has a record twice.
func (w *world) wantLoop(ring []*machine) {
	w.Helper()
	// The last link may wait for its next attempt to connect.
	if took := w.await("all know of the loop", func() bool {
		return !slices.ContainsFunc(ring, func(m *machine) bool { return m.report().Loop == "" })
	}); took > link.MaxReconnectDelay+10*time.Second {
		w.Errorf("that took %s", took)
	}
	w.wait(15 * time.Second)
	for i, m := range ring {
		r, count := m.report(), m.recordCount()
		if !strings.Contains(r.Loop, "form a loop") || r.StoppedPartitions != len(r.Partitions) || count > 1 || i == 0 && count != 1 {
			w.Errorf("%s has %d records, and the report %+v", m.name, count, r)
		}
	}
}

func TestALoopIsStoppedBeforeARecordComesBack(t *testing.T) {
	for _, size := range []int{2, 3, 4} {
		for _, hasPrefixes := range []bool{false, true} {
			for _, delivery := range []string{"exactly-once", "at-least-once"} {
				t.Run(fmt.Sprint(size, " ", hasPrefixes, " ", delivery), func(t *testing.T) {
					simulate(t, nil, func(w *world) {
						ring := w.newRing(size, hasPrefixes, "minnow.uplink.delivery", delivery)
						ring[0].start()
						ring[0].createTopic("t", 1)
						ring[0].fill("t", 1, 0, 1)
						for _, m := range ring[1:] {
							m.start()
							w.wait(20 * time.Second)
						}
						w.wantLoop(ring)
					})
				})
			}
		}
	}
}

func TestALoopIsFoundWhenAllItsBrokersStartTogether(t *testing.T) {
	for _, size := range []int{2, 3, 4, 7} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				ring := w.newRing(size, false)
				for _, m := range ring {
					m.start()
				}
				ring[0].createTopic("t", 1)
				ring[0].fill("t", 1, 0, 1)
				w.wantLoop(ring)

				// Once all know, the questions stop going round, but for each member's own retries.
				before := ring[0].report().SentBytes
				w.wait(10 * loopRetryInterval)
				if sent := ring[0].report().SentBytes - before; sent > 2000 {
					w.Errorf("it sent %d bytes in ten minutes", sent)
				}
			})
		})
	}
}

func TestALoopIsFoundWhenItsLastLinkComesUpLate(t *testing.T) {
	simulate(t, nil, func(w *world) {
		ring := w.newRing(3, false)
		ring[0].start()
		ring[1].start()
		ring[0].createTopic("t", 1)
		ring[0].fill("t", 1, 0, 1)
		ring[0].awaitCaughtUp()
		restore := ring[2].cutFrom(ring[0])
		ring[2].start()
		ring[1].awaitCaughtUp()
		restore()
		w.wantLoop(ring)
	})
}

func TestALoopThatIsAddedLaterSendsNoHistoryBackAndEndsWhenItIsRemoved(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.startSite("minnow.uplink.topic.prefix", "")
		site.createTopic("t", 1)
		site.fill("t", 1, 0, 1)
		site.awaitCaughtUp()
		w.wait(10 * time.Minute)

		w.hub.shutDown()
		w.hub.set("minnow.uplink.bootstrap.servers", "site:9092")
		w.hub.start()
		w.wantLoop([]*machine{site, w.hub})
		if site.wantEvents(EventLoop); !site.report().LastError.Ongoing {
			w.Errorf("the last error is %+v", site.report().LastError)
		}
		site.fill("t", 1, 1, 2)

		w.hub.shutDown()
		w.hub.set("minnow.uplink.bootstrap.servers", "")
		w.hub.start()
		site.awaitCaughtUp()
		w.hub.wantRecords("t", "0-1")
		if r := site.report(); r.Loop != "" || r.StoppedPartitions > 0 {
			w.Errorf("the report is %+v", r)
		}
	})
}

func TestALoopIsFoundByAnUplinkThatMayNotDescribeTheCluster(t *testing.T) {
	simulate(t, nil, func(w *world) {
		ring := w.newRing(2, false, "authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found", "true")
		restore := ring[0].cutFrom(ring[1])
		for _, m := range ring {
			m.start()
			m.administer(func(ctx context.Context, admin *kadm.Client) error {
				_, err := admin.CreateACLs(ctx, kadm.NewACLs().Clusters().ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:admin").Operations(kadm.OpAll))
				return err
			})
		}
		ring[0].createTopic("t", 1)
		ring[0].fill("t", 1, 0, 1)
		restore()
		w.wantLoop(ring)
	})
}

func TestABrokerThatForwardsToItselfCopiesNothing(t *testing.T) {
	for _, hasPrefixes := range []bool{false, true} {
		t.Run(fmt.Sprint(hasPrefixes), func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				m := w.newRing(1, hasPrefixes)[0]
				m.start()
				m.createTopic("t", 1)
				m.fill("t", 1, 0, 1)
				w.wait(15 * time.Second)
				if r := m.report(); m.recordCount() != 1 || r.State != StateRetrying || !strings.Contains(r.LastError.Message, "would be a loop") {
					w.Errorf("the report is %+v, with %+v", r, r.LastError)
				}
			})
		})
	}
}

func TestAChainAndAnExchangeOfDifferentTopicsAreNoLoops(t *testing.T) {
	simulate(t, nil, func(w *world) {
		middle := w.newMachine("middle", "minnow.uplink.bootstrap.servers", "hub:9092", "minnow.uplink.topic.prefix", "region.")
		middle.start()
		site := w.startSite("minnow.uplink.bootstrap.servers", "middle:9092", "minnow.uplink.topics.exclude", "commands")
		w.hub.shutDown()
		w.hub.set("minnow.uplink.bootstrap.servers", "site:9092", "minnow.uplink.topics", "commands")
		w.hub.start()
		site.createTopic("t", 1)
		written := site.stamp("t", 0, 0)
		w.hub.createTopic("commands", 1)
		w.hub.fill("commands", 1, 0, 10)
		w.wait(45 * time.Second)
		w.hub.wantTimestamps("region.site.t", written, "kept kept")
		site.wantRecords("commands", "0-9")

		all := []*machine{site, middle, w.hub}
		sent := func() (bytes int64) {
			for _, m := range all {
				m.wantEvents()
				bytes += m.report().SentBytes
			}
			return bytes
		}
		before := sent()
		if w.wait(10 * time.Minute); sent() != before {
			w.Errorf("the idle uplinks sent %d bytes", sent()-before)
		}
	})
}

func TestOnlyTheTopicsThatWouldCircleAreStopped(t *testing.T) {
	simulate(t, nil, func(w *world) {
		ring := w.newRing(2, false)
		ring[1].set("minnow.uplink.topics", "shared")
		ring[0].start()
		ring[1].start()
		for _, topic := range []string{"shared", "t"} {
			ring[0].createTopic(topic, 1)
			ring[0].fill(topic, 1, 0, 10)
		}
		if stopped := ring[0].awaitStop("form a loop"); stopped.Topic != "shared" || stopped.BacklogRecords != 10 {
			w.Errorf("the partition is %+v", stopped)
		}
		ring[1].wantRecords("t", "0-9")
		ring[0].wantRecords("shared", "0-9")
	})
}

func TestTheDoctorNamesALoopThatStopsNoPartition(t *testing.T) {
	simulate(t, nil, func(w *world) {
		ring := w.newRing(2, false)
		ring[0].start()
		ring[1].start()
		w.await("the loop is found", func() bool { return ring[0].report().Loop != "" })
		var findings report.Findings
		client := ring[0].client()
		defer client.Close()
		response, err := report.NewRequest(report.FindingsName).RequestWith(w.Context(), client)
		w.must(err)
		answers, err := report.Answers(response)
		w.must(errors.Join(err, answers[0].Decode(&findings)))
		if len(findings.Findings) != 1 || findings.Findings[0].Kind != report.UplinkLoop || ring[0].report().StoppedPartitions > 0 {
			w.Errorf("the doctor found %+v", findings)
		}
	})
}
