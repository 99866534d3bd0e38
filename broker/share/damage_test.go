package share_test

import (
	"testing"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol"
)

func TestShareDeliveryEndsBeforeADamagedBatch(t *testing.T) {
	disk := memfs.New()
	b := nodetest.StartOn(t, nodetest.InMemory(disk, quorum.NewMemory()), sharing()...)
	// Finish the scrub that a new broker starts, or it could find the damage before the fetch does.
	b.Scrubber().RunIfDue(t.Context())
	s := newShareScript(t, b.Addr(), "queue")
	s.want("join a", "NONE")
	s.want("fetch a 0 partitions=0", "NONE | p0")
	s.want("produce 2", "ok")
	s.want("produce 2", "ok")
	b.Replicas().Checkpoint()
	path := log.Directory("data/partitions", protocol.TopicIDPartition{TopicID: s.topicID}) + "/00000000000000000000.log"
	data, err := vfs.ReadFile(disk, path)
	if err == nil {
		err = disk.FlipBit(path, int64(len(data)-2), 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	s.want("fetch a 1", "NONE | p0 0-1#1")
	s.want("fetch a 2", "NONE | p0 KAFKA_STORAGE_ERROR")
}
