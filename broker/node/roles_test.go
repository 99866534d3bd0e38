package node_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata/quorum"
)

// withOneVoter returns two nodes that have yet to start: 1 is a broker and the
// only controller, and 2 is only a broker.
func withOneVoter(t *testing.T, settings ...string) *nodetest.Cluster {
	c := nodetest.NewCluster(t)
	for id, own := range map[int32][]string{
		1: {"node.id", "1", "listeners", "PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:9093"},
		2: {"node.id", "2", "process.roles", "broker"},
	} {
		own = append(own, "controller.quorum.voters", "1@node1:9093", "broker.session.timeout.ms", "60000")
		options := c.NetworkOf(id)
		options.Disk = nodetest.InMemory(memfs.New(), quorum.NewMemory())
		c.Brokers[id] = &nodetest.Broker{T: t, Options: options, Values: nodetest.SettingsOf(append(own, settings...)...)}
	}
	return c
}

func TestEveryKindOfBrokerKnowsThatAPowerCutMayHaveCostItWrites(t *testing.T) {
	c := withOneVoter(t, "minnow.durability", "os")
	disks := map[int32]*memfs.FS{1: memfs.New(), 2: memfs.New()}
	for id := int32(1); id <= 2; id++ {
		c.Brokers[id].Options.Disk = nodetest.InMemory(disks[id], quorum.NewMemory())
		c.Brokers[id].Start()
	}
	for id, disk := range disks {
		reopened, err := datadir.Open(disk.PowerCut(nil), "data", datadir.OpenOptions{NodeID: id, MetadataInMemory: true})
		if err != nil {
			t.Fatal(err)
		}
		if !reopened.MayHaveLostWrites() {
			t.Errorf("broker %d would keep its places in ISRs", id)
		}
		if err := reopened.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

// slowRecovery is a disk on which a broker's search for its partitions takes a while.
type slowRecovery struct {
	vfs.FS
	wait func()
}

func (s *slowRecovery) List(path string) ([]vfs.Entry, error) {
	if strings.HasSuffix(path, "partitions") {
		s.wait()
	}
	return s.FS.List(path)
}

func TestControllerServesWhileItsOwnBrokerRecovers(t *testing.T) {
	c := withOneVoter(t)
	recovering, recovered := make(chan struct{}), make(chan struct{})
	finish := sync.OnceFunc(func() { close(recovered) })
	defer finish()
	disk := &slowRecovery{FS: memfs.New(), wait: sync.OnceFunc(func() { close(recovering); <-recovered })}
	c.Brokers[1].Options.Disk = nodetest.InMemory(disk, quorum.NewMemory())
	started := make(chan error, 1)
	go func() { started <- c.Brokers[1].TryStart() }()
	<-recovering
	c.Brokers[2].Start()
	c.CreateTopic([]int32{2})
	c.Brokers[2].Dial().MustProduce("t", 0, "a")

	finish()
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	if topics := nodetest.Ask[*kmsg.MetadataResponse](c.Brokers[1].Dial(), nodetest.MetadataRequest(12, "t")).Topics; len(topics[0].Partitions) != 1 {
		t.Fatalf("the recovered broker knows of %+v", topics)
	}
	c.Brokers[2].Dial().Reassign(1)
	c.AwaitState(1, 1).AwaitValues(0, "a")
}
