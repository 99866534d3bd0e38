package node

import (
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/vfs"
	"github.com/minnow/minnow/internal/vfs/memfs"
	"github.com/minnow/minnow/metadata/quorum"
)

// withOneVoter returns two nodes that have yet to start: 1 is a broker and the
// only controller, and 2 is only a broker.
func withOneVoter(t *testing.T, settings ...string) *testCluster {
	c := newCluster(t)
	for id, own := range map[int32][]string{
		1: {"node.id", "1", "listeners", "PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:9093"},
		2: {"node.id", "2", "process.roles", "broker"},
	} {
		own = append(own, "controller.quorum.voters", "1@node1:9093", "broker.session.timeout.ms", "60000")
		c.brokers[id] = &testBroker{
			t: t, storage: inMemory(memfs.New(), quorum.NewMemory()), log: &logBuffer{}, network: c.networkOf(id),
			settings: settingsOf(append(own, settings...)...),
		}
	}
	return c
}

func TestEveryKindOfBrokerKnowsThatAPowerCutMayHaveCostItWrites(t *testing.T) {
	c := withOneVoter(t, "minnow.durability", "os")
	disks := map[int32]*memfs.FS{1: memfs.New(), 2: memfs.New()}
	for id := int32(1); id <= 2; id++ {
		c.brokers[id].storage = inMemory(disks[id], quorum.NewMemory())
		c.brokers[id].start()
	}
	for id, disk := range disks {
		settings, err := config.Resolve(config.Layer{Values: c.brokers[id].settings})
		if err != nil {
			t.Fatal(err)
		}
		reopened, err := inMemory(disk.PowerCut(nil), quorum.NewMemory())(settings)
		if err != nil {
			t.Fatal(err)
		}
		if !reopened.dir.MayHaveLostWrites() {
			t.Errorf("broker %d would keep its places in ISRs", id)
		}
		if err := reopened.close(); err != nil {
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
	if s.wait != nil && strings.HasSuffix(path, "partitions") {
		s.wait()
	}
	return s.FS.List(path)
}

func TestControllerServesWhileItsOwnBrokerRecovers(t *testing.T) {
	c := withOneVoter(t)
	recovering, recovered := make(chan struct{}), make(chan struct{})
	finish := sync.OnceFunc(func() { close(recovered) })
	defer finish()
	c.brokers[1].storage = func(settings *config.Settings) (*storage, error) {
		disk := &slowRecovery{FS: memfs.New()}
		opened, err := openStorage(disk, "data", quorum.NewMemory(), settings)
		disk.wait = sync.OnceFunc(func() { close(recovering); <-recovered })
		return opened, err
	}
	started := make(chan error, 1)
	go func() { started <- c.brokers[1].tryStart() }()
	<-recovering
	c.brokers[2].start()
	c.createTopic([]int32{2})
	c.brokers[2].dial().mustProduce("t", 0, "a")

	finish()
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	if topics := ask[*kmsg.MetadataResponse](c.brokers[1].dial(), metadataRequest(12, "t")).Topics; len(topics[0].Partitions) != 1 {
		t.Fatalf("the recovered broker knows of %+v", topics)
	}
	c.brokers[2].dial().reassign(1)
	c.awaitState(1, 1).awaitValues(0, "a")
}
