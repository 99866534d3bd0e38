//go:build synctests

package replica_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestReplicaAddedToARestoredBrokerKeepsItsOldRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := nodetest.NewSimulatedCluster(t)
		// This is the clock that a restore leaves, for an archive that is 20 days old.
		backedUp := time.Now().AddDate(0, 0, -20)
		disk := s.Nodes[1].Options.Disk
		s.Start(1, 2, 3)
		s.Stop(1)
		if err := dataclock.SavePaused(disk.Files, disk.Path+"/minnow.clock", dataclock.EstimateHistory(backedUp, backedUp)); err != nil {
			t.Fatal(err)
		}
		s.Start(1)
		s.CreateTopic("t", []int32{1})
		w := s.AwaitState(1, 1)
		var old batch.Builder
		old.Reset(batch.Header{ProducerID: -1})
		old.Add(batch.Record{Timestamp: backedUp.UnixMilli(), Value: []byte("old")})
		nodetest.WantCode(t, w.Produce("t", 0, old.Finish()).ErrorCode, errcode.None)

		time.Sleep(time.Second)
		joined := s.Add(4, "controller.quorum.bootstrap.servers", "node1:9093,node2:9093,node3:9093")
		s.Start(4)
		w.Reassign(4)
		w = s.AwaitState(4, 4)
		time.Sleep(6 * time.Minute) // Retention is checked every five.
		if age := time.Duration(joined.AgeMillis(backedUp.UnixMilli())) * time.Millisecond; age > time.Hour {
			t.Errorf("on the new broker the record is %v old", age)
		}
		w.AwaitValues(0, "old")
	})
}
