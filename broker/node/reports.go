package node

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/broker/api/access"
	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/activity"
	"github.com/minnow/minnow/broker/monitor/doctor"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/replica/eviction"
	"github.com/minnow/minnow/log/datadir/space"
)

// monitoring is what a node records about its own activity.
type monitoring struct {
	recorder *monitor.Recorder
	timeline *activity.Timeline

	collectorsMu sync.Mutex
	collectors   []func(monitor.Emit)

	uplink atomic.Pointer[func() doctor.Uplink]
}

// Recorder returns the node's counters and client activity.
func (n *Node) Recorder() *monitor.Recorder { return n.recorder }

// Timeline returns the changes to the metadata since the node started.
func (n *Node) Timeline() *activity.Timeline { return n.timeline }

// DiskState returns how full the node's data directory is.
func (n *Node) DiskState() space.State { return n.storage.limiter.State() }

// Report registers a JSON document that clients with DESCRIBE on the cluster may
// ask for by name. It does nothing on a node that is only a controller.
func (n *Node) Report(name string, source func(ctx context.Context) (any, error)) {
	if n.IsBroker() {
		n.reports.Add(name, source)
	}
}

// WatchUplink registers the function from which the doctor gets the state of the uplink.
func (n *Node) WatchUplink(evidence func() doctor.Uplink) { n.uplink.Store(&evidence) }

// Metrics registers a function that adds samples to each scrape of /metrics.
func (n *Node) Metrics(collect func(emit monitor.Emit)) {
	n.collectorsMu.Lock()
	defer n.collectorsMu.Unlock()
	n.collectors = append(n.collectors, collect)
}

// EmitMetrics runs the functions that were registered with Metrics.
func (n *Node) EmitMetrics(emit monitor.Emit) {
	n.collectorsMu.Lock()
	collectors := slices.Clone(n.collectors)
	n.collectorsMu.Unlock()
	for _, collect := range collectors {
		collect(emit)
	}
}

// DiskReport is the report "disk": how full a broker's data directory is, and what it has dropped.
type DiskReport struct {
	space.State
	Dropped eviction.Drops `json:"dropped"`
}

// newReportServer registers the reports that every broker has.
func (n *Node) newReportServer() *report.Server {
	live := func() (ids []int32) {
		for _, broker := range n.Image().Brokers() {
			if !broker.Fenced {
				ids = append(ids, broker.ID)
			}
		}
		return ids
	}
	reports := report.NewServer(report.Cluster{Self: n.Settings().NodeID(), Live: live, Ask: n.peers.Do})
	reports.Add(report.ClientsName, func(context.Context) (any, error) { return activity.Clients(n.recorder), nil })
	reports.Add(report.CountersName, func(context.Context) (any, error) { return activity.Counters(n.recorder, n.replicas), nil })
	reports.Add(report.DiskName, func(context.Context) (any, error) {
		return DiskReport{State: n.DiskState(), Dropped: n.evictor.Drops()}, nil
	})
	reports.Add(report.UsersName, n.reportUsers)
	reports.Add(activity.OwnTimelineName, func(context.Context) (any, error) { return n.timeline.Report(), nil })
	reports.AddForCluster(report.TimelineName, func(ctx context.Context) (any, error) {
		return activity.Merge(reports.Gather(ctx, activity.OwnTimelineName))
	})
	reports.Add(clockHistoryName, func(context.Context) (any, error) { return n.clock.History(), nil })
	n.reportLosses(reports)
	reports.Add(doctor.EvidenceName, func(ctx context.Context) (any, error) {
		broker := doctor.Broker{
			NodeID: n.Settings().NodeID(), Recorder: n.recorder, Image: n.Image(), Replicas: n.replicas,
			Groups: n.groups, Transactions: n.transactions, Authorizer: access.NewAuthorizer(n.Settings()),
			Losses: n.storage.dir.Losses().List(), Send: n.peers.Do,
		}
		if evidence := n.uplink.Load(); evidence != nil {
			broker.Uplink = (*evidence)()
		}
		if n.schemas != nil {
			broker.UnknownSchemas = n.schemas.UnknownSchemas(ctx)
		}
		return broker.Collect(ctx), nil
	})
	reports.AddForCluster(report.FindingsName, func(ctx context.Context) (any, error) {
		stalls := make(chan []report.Stall, 1)
		go func() { stalls <- n.gatherStalls(ctx) }()
		quorumState := make(chan doctor.Quorum, 1)
		go func() { quorumState <- doctor.CheckQuorum(ctx, n.metadata.Do) }()
		evidence := reports.Gather(ctx, doctor.EvidenceName)
		return doctor.Diagnose(n.Image(), time.Now(), evidence, <-quorumState, <-stalls), nil
	})
	n.addStallReports(reports)
	return reports
}
