//go:build synctests

package uplink

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/replica/eviction"
)

// The least budget has room for about 80 of these records.
const bulkyBytes = 150_000

func smallBudget(settings ...string) []string {
	return append([]string{"minnow.disk.budget", "16MiB"}, settings...)
}

// fillBulky writes the records from up to to into a topic's first partition, a batch for each.
func (m *machine) fillBulky(topic string, from, to int) {
	m.Helper()
	client := m.client()
	defer client.Close()
	ctx, cancel := context.WithTimeout(m.Context(), waitTimeout)
	defer cancel()
	for _, record := range numbered(topic, 0, from, to, bulkyBytes) {
		m.must(client.ProduceSync(ctx, record).FirstErr())
	}
}

// leaveFree shrinks the volume, as if another program had taken the rest.
func (m *machine) leaveFree(bytes int64) {
	m.Helper()
	volume, err := m.files.Space("data")
	m.must(err)
	m.files.SetCapacity(volume.TotalBytes - volume.UsableBytes + bytes)
}

func (m *machine) drops() eviction.Drops { return m.node.Evictor().Drops() }

func TestForwardedRecordsAreDroppedBeforeAnyOthers(t *testing.T) {
	simulate(t, nil, func(w *world) {
		site := w.startSite(smallBudget("minnow.uplink.topics.exclude", "local")...)
		site.createTopic("local", 1, "minnow.drop", "oldest", "minnow.priority", "-1")
		site.createTopic("kept", 1)
		site.createTopic("sent", 1, "minnow.drop", "forwarded", "minnow.priority", "10")
		site.createTopic("waiting", 1, "minnow.drop", "oldest")
		site.fillBulky("local", 0, 10)
		site.fillBulky("kept", 0, 5)
		site.fillBulky("sent", 0, 40)
		site.awaitCaughtUp()

		restore := site.cutLink()
		site.fillBulky("sent", 40, 45)
		site.fillBulky("waiting", 0, 100)
		var order []string
		for _, drop := range site.drops().Latest {
			order = append(order, fmt.Sprint(drop.Topic, " ", drop.Forwarded))
		}
		if order = slices.Compact(order); !slices.Equal(order, []string{"sent true", "local false", "waiting false"}) {
			w.Fatalf("the drops were %q", order)
		}
		site.wantRecords("kept", "0-4")
		_, waiting := site.forwardedOf("waiting")

		site.cutPower(1)
		site.start()
		restore()
		site.awaitCaughtUp()
		w.hub.wantRecords("site.sent", "0-44")
		w.hub.wantRecords("site.waiting", fmt.Sprint(waiting.Start, "-99"))
		if site.wantEvents(EventGap); site.report().LostRecords != waiting.Start {
			w.Errorf("%d records were dropped unforwarded, and %d are counted", waiting.Start, site.report().LostRecords)
		}
	})
}

// startWithFullFollower returns the leader of a topic and a follower whose budget is full of it.
func startWithFullFollower(w *world, settings ...string) (leader, follower *machine, restoreLink func()) {
	machines := w.startCluster("site", siteSettings(settings...)...)
	machines[0].createTopic("t", 1)
	_, followers := leaderOf(machines, "t")
	follower = followers[0]
	follower.shutDown()
	follower.set(smallBudget()...)
	follower.start()
	leader, _ = leaderOf(machines, "t")
	restoreLink = leader.cutLink()
	leader.fillBulky("t", 0, 100)
	w.await("the follower is full", func() bool { return follower.node.DiskState().Full })
	return leader, follower, restoreLink
}

func (m *machine) awaitEnd(topic string, end int64) {
	m.Helper()
	m.await(m.name+" has copied every record", func() bool {
		_, offsets := m.forwardedOf(topic)
		return offsets.End == end
	})
}

func TestAFullFollowerLearnsWhatIsForwardedAndCatchesUp(t *testing.T) {
	simulate(t, nil, func(w *world) {
		_, follower, restoreLink := startWithFullFollower(w, "minnow.drop", "forwarded")
		restoreLink()
		follower.awaitEnd("t", 100)
		if drops := follower.drops(); drops.Forwarded.Ranges == 0 || drops.Unforwarded.Ranges > 0 {
			w.Errorf("the follower has dropped %+v", drops)
		}
		w.hub.wantRecords("site.t", "0-99")
	})
}

func TestAFullFollowerDeletesWhatItsLeaderHasDeleted(t *testing.T) {
	simulate(t, nil, func(w *world) {
		leader, follower, restoreLink := startWithFullFollower(w)
		defer restoreLink()
		leader.administer(func(ctx context.Context, admin *kadm.Client) error {
			var offsets kadm.Offsets
			offsets.AddOffset("t", 0, 60, -1)
			_, err := admin.DeleteRecords(ctx, offsets)
			return err
		})
		follower.awaitEnd("t", 100)
	})
}

func TestATransactionEndsWhileAllReplicasAreFull(t *testing.T) {
	simulate(t, nil, func(w *world) {
		machines := w.startCluster("site", smallBudget()...)
		machines[0].createTopic("t", 1)
		client := machines[0].client(kgo.TransactionalID("open"), kgo.TransactionTimeout(15*time.Minute))
		defer client.Close()
		w.must(client.BeginTransaction())
		w.must(client.ProduceSync(w.Context(), numbered("t", 0, 0, 3, 100)...).FirstErr())

		for _, m := range machines {
			m.leaveFree(512 << 10)
			if m.node.Evictor().Enforce(); !m.node.DiskState().Full {
				w.Fatalf("%s is not full", m.name)
			}
		}
		w.must(client.EndTransaction(w.Context(), kgo.TryCommit))
		w.wait(5 * time.Second)
		machines[0].wantRecords("t", "0-2")
	})
}

func TestCompactionMakesRoomThatActiveSegmentsHaveTaken(t *testing.T) {
	simulate(t, nil, func(w *world) {
		const partitions, rounds = 8, 13
		site := w.startSite(smallBudget()...)
		site.createTopic("state", partitions, "cleanup.policy", "compact")
		client := site.client(kgo.RecordDeliveryTimeout(5 * time.Minute))
		defer client.Close()
		// No partition fills a segment, and together they are more than the budget has room for.
		for range rounds {
			for partition := range int32(partitions) {
				w.must(client.ProduceSync(w.Context(), numbered("state", partition, 0, 1, bulkyBytes)...).FirstErr())
			}
		}
		site.awaitCaughtUp()
		if got := len(w.hub.consume("site.state")); got != partitions*rounds || len(site.drops().Latest) > 0 {
			w.Errorf("%d records were forwarded, and the drops are %+v", got, site.drops())
		}
	})
}

func TestFollowersWithALittleLessRoomThanTheirLeaderStayInSync(t *testing.T) {
	simulate(t, nil, func(w *world) {
		machines := w.startCluster("site")
		machines[0].createTopic("t", 1)
		leader, followers := leaderOf(machines, "t")
		leader.leaveFree(8 << 20)
		for _, follower := range followers {
			follower.leaveFree(8<<20 - 3*bulkyBytes)
		}
		client := leader.client()
		defer client.Close()
		for _, record := range numbered("t", 0, 0, 60, bulkyBytes) {
			ctx, cancel := context.WithTimeout(w.Context(), 5*time.Second)
			client.Produce(w.Context(), record, nil)
			err := client.Flush(ctx)
			if cancel(); err != nil {
				break
			}
		}
		if _, offsets := leader.forwardedOf("t"); !leader.node.DiskState().Full || offsets.End == 0 || offsets.HighWatermark != offsets.End {
			w.Errorf("the leader's disk is %+v, and its log has %+v", leader.node.DiskState(), offsets)
		}
	})
}
