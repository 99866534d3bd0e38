//go:build synctests

package replica_test

import (
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// failOnce makes the next operation of a kind on one of a broker's segments or its journal fail.
func failOnce(b *nodetest.Broker, kind memfs.Kind) {
	var hasFailed atomic.Bool
	b.Options.Disk.Files.(*memfs.FS).Intercept(func(op memfs.Op) error {
		if op.Kind == kind && (strings.HasSuffix(op.Path, ".log") || journal.IsFile(op.Path)) && !hasFailed.Swap(true) {
			return syscall.EIO
		}
		return nil
	})
}

func TestReplicaThatFailedAWriteIsRepairedAndCanLead(t *testing.T) {
	for name, test := range map[string]struct {
		kind  memfs.Kind
		value string
	}{
		"write":        {memfs.Write, "during"},
		"journal sync": {memfs.Sync, "during"},
		"segment sync": {memfs.Sync, strings.Repeat("x", journal.MaxEntryBytes)},
	} {
		for role, failing := range map[string]int32{"leader": 1, "follower": 2} {
			t.Run(role+" "+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := nodetest.NewSimulatedCluster(t)
					s.Start(1, 2, 3)
					s.CreateTopic("t", []int32{1, 2})
					w := s.AwaitState(1, 1, 2)
					w.MustProduce("t", 0, "before")
					failOnce(s.Nodes[failing], test.kind)
					// The same batch is sent again, as an idempotent producer does.
					retried := nodetest.BatchOf(batch.Header{ProducerID: 7}, test.value)
					w.Produce("t", 0, retried)
					s.Nodes[failing].AwaitLog("a replica is offline")
					other := 3 - failing
					w = s.AwaitState(other, 1, 2)
					nodetest.WantCode(t, w.Produce("t", 0, retried).ErrorCode, errcode.None)
					w.MustProduce("t", 0, "after")
					s.Stop(other)
					s.AwaitState(failing, failing).AwaitValues(0, "before", test.value, "after")
				})
			})
		}
	}
}

func TestLastInSyncReplicaThatFailedAWriteWaitsForARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := nodetest.NewSimulatedCluster(t)
		s.Start(1, 2, 3)
		s.CreateTopic("t", []int32{1, 2})
		s.Stop(2)
		w := s.AwaitState(1, 1)
		w.MustProduce("t", 0, "only here")
		failOnce(s.Nodes[1], memfs.Write)
		nodetest.WantCode(t, w.Produce("t", 0, nodetest.BatchOf(batch.Header{ProducerID: -1}, "refused")).ErrorCode, errcode.KafkaStorageError)
		s.Nodes[1].AwaitLog("restart the broker once its disk works")
		s.Start(2)
		s.Stop(1)
		s.Start(1)
		s.AwaitState(1, 1, 2).AwaitValues(0, "only here")
	})
}
