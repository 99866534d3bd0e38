package metrics

import (
	"testing"

	"github.com/minnow/minnow/broker/monitor/monitortest"
	"github.com/minnow/minnow/log/datadir"
)

func TestEachLostRangeHasASeries(t *testing.T) {
	monitortest.Run(t, 1, nil, func(w *monitortest.Cluster) {
		scrapeOf(w, w.Nodes...).expect(map[string]float64{"lost_ranges": 0})
		loss := datadir.Loss{Topic: "orders", First: 40, Last: 49, Cause: datadir.LossQuarantine}
		if err := w.Nodes[0].Replicas().Dir.Losses().Record(loss); err != nil {
			w.T.Fatal(err)
		}
		scrapeOf(w, w.Nodes...).expect(map[string]float64{"lost_ranges": 1, `lost_range_info topic="orders" first="40" last="49" cause="quarantine"`: 1})
	})
}
