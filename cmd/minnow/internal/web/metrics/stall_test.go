//go:build synctests

package metrics

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/broker/monitor/monitortest"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
)

func TestAStalledDiskIsAMetric(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := nodetest.NewSimulated(t)
		broker := cluster.Add(1)
		cluster.Start(1)
		expectStalled := func(want float64) {
			t.Helper()
			<-time.After(30 * time.Second)
			scrapeOf(&monitortest.Cluster{T: t}, broker.Node).expect(map[string]float64{"disk_stalled": want})
		}
		expectStalled(0)
		thaw := broker.Options.Disk.Files.(*memfs.FS).Hang(memfs.Sync, memfs.SyncDir)
		expectStalled(1)
		thaw()
		expectStalled(0)
	})
}
