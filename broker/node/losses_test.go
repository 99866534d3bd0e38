package node_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func operatorOf(t *testing.T, b *nodetest.Broker) *admin.Client {
	t.Helper()
	client, err := admin.New(kgo.SeedBrokers(b.Addr()))
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// cutShort returns the disk of a stopped edge broker, whose segment of "t" has lost the last of three records.
func cutShort(t *testing.T) (*memfs.FS, quorum.Store) {
	t.Helper()
	files, store := memfs.New(), quorum.NewMemory()
	b := nodetest.StartOn(t, nodetest.InMemory(files, store), "minnow.profile", "edge", "minnow.topics", "t")
	w := b.Dial()
	for _, value := range []string{"a", "b", "c"} {
		w.MustProduce("t", 0, value)
	}
	directory := log.Directory("data/partitions", protocol.TopicIDPartition{TopicID: b.Image().Topic("t").ID})
	must(t, b.Close())
	segment, err := files.Open(filepath.Join(directory, "00000000000000000000.log"))
	must(t, err)
	size, err := segment.Size()
	must(t, err)
	must(t, segment.Truncate(size-1))
	must(t, segment.Sync())
	must(t, segment.Close())
	return files, store
}

func isServed(w *nodetest.Wire) bool {
	return w.Fetch(nodetest.FetchRequest("t", 0))[0].ErrorCode == errcode.None
}

func TestNoPowerCutHidesAQuarantine(t *testing.T) {
	files, store := cutShort(t)
	saved, err := store.Load()
	must(t, err)
	for steps, wasCut := 0, true; wasCut; steps++ {
		m := &mains{Store: quorum.NewMemory(), files: files.Copy(), stepsLeft: steps}
		must(t, m.Store.Save(saved))
		m.files.Intercept(func(memfs.Op) error { return m.step() })
		b := &nodetest.Broker{T: t, Values: nodetest.SettingsOf("minnow.profile", "edge")}
		if b.Options.Disk = nodetest.InMemory(m.files, m); b.TryStart() == nil {
			nodetest.Eventually(t, "the repair ends or the power fails", func() bool {
				return m.isCut() || len(b.Losses()) > 0 && !b.Replicas().IsOffline(b.Image().Topic("t").ID, 0) && isHosted(b)
			})
			wasCut = m.isCut()
			_ = b.Kill() // Its disk may be gone.
		}

		b = nodetest.StartOn(t, m.afterCut(t, m.files.PowerCut(rand.New(rand.NewPCG(uint64(steps), 0)))), "minnow.profile", "edge")
		w := b.Dial()
		nodetest.Eventually(t, "the partition is served", func() bool { return isServed(w) })
		if losses := b.Losses(); len(losses) != 1 || losses[0].String() != "t-0, offsets 2 (quarantine)" {
			t.Fatalf("after a cut at step %d, the losses are %v", steps, losses)
		}
		must(t, b.Close())
	}
}

func isHosted(b *nodetest.Broker) bool {
	_, err := b.Replicas().Partition(b.Image().Topic("t").ID, 0)
	return err == nil
}

func TestAQuarantineShowsAcrossRestartsUntilItIsAcknowledged(t *testing.T) {
	b := nodetest.StartOn(t, nodetest.InMemory(cutShort(t)), "minnow.profile", "edge")
	w := b.Dial()
	nodetest.Eventually(t, "the partition is served", func() bool { return isServed(w) })
	observe := func() string {
		b.Restart()
		operator := operatorOf(t, b)
		health, err := operator.Health(t.Context())
		must(t, err)
		found, err := operator.Doctor(t.Context())
		must(t, err)
		isLoss := func(finding report.Finding) bool { return finding.Kind == report.LostRecords && finding.Topic == "t" }
		return fmt.Sprint(health.Status, " ", health.Losses, slices.ContainsFunc(found.Findings, isLoss))
	}
	if got := observe(); got != "degraded [t-0, offsets 2 (quarantine)] true" {
		t.Errorf("before the acknowledgement: %s", got)
	}
	must(t, operatorOf(t, b).AcknowledgeLosses(t.Context(), []string{b.Losses()[0].ID}))
	if got := observe(); got != "healthy [] false" {
		t.Errorf("after the acknowledgement: %s", got)
	}
}

func TestALossOutlivesItsBrokerAndItsAcknowledgementReachesOneThatWasDown(t *testing.T) {
	t.Parallel()
	c := nodetest.StartCluster(t)
	must(t, c.Brokers[1].Replicas().Dir.Losses().Record(datadir.Loss{Topic: "t", First: 100, Last: 199, Cause: datadir.LossUncleanElection}))
	listedAt := func(id int32) []datadir.Loss {
		found, err := operatorOf(t, c.Brokers[id]).Losses(t.Context())
		must(t, err)
		return found.Losses
	}
	if losses := listedAt(3); len(losses) != 1 || losses[0].Broker != 1 {
		t.Fatalf("broker 3 lists %v", losses)
	}
	nodetest.Eventually(t, "the others have a copy", func() bool { return len(c.Brokers[2].Losses()) == 1 && len(c.Brokers[3].Losses()) == 1 })
	c.Stop(1)
	losses := listedAt(2)
	if len(losses) != 1 {
		t.Fatalf("without broker 1, broker 2 lists %v", losses)
	}
	must(t, operatorOf(t, c.Brokers[2]).AcknowledgeLosses(t.Context(), []string{losses[0].ID}))
	if left := c.Brokers[3].Losses(); len(left) > 0 {
		t.Errorf("broker 3 still has %v", left)
	}
	c.Brokers[1].Start()
	nodetest.Eventually(t, "broker 1 learns of the acknowledgement", func() bool { return len(c.Brokers[1].Losses()) == 0 })
	if losses := listedAt(3); len(losses) > 0 {
		t.Errorf("broker 1 has brought back %v", losses)
	}
}
