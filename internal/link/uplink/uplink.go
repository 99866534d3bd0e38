package uplink

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

const (
	// idleTimeout closes an unused connection before a NAT or a firewall forgets it,
	// so that no keep-alive has to be paid for.
	idleTimeout = 3 * time.Minute
	// The delay after a failed session doubles from minReconnectDelay. While nothing
	// waits to be sent it goes on to maxIdleReconnectDelay, to spare a metered link.
	minReconnectDelay     = 250 * time.Millisecond
	maxReconnectDelay     = 30 * time.Second
	maxIdleReconnectDelay = time.Hour
	// falseAlarmDelay keeps a busy producer of a stopped lane from having all lanes
	// looked at for each of its writes.
	falseAlarmDelay = 50 * time.Millisecond
)

// uplink is the state that outlasts sessions.
type uplink struct {
	node       *node.Node
	replicas   *replica.Set
	logger     *slog.Logger
	complaints *lograte.Logger
	// settings is as of the last refresh.
	settings     config.Uplink
	link         link
	window       window
	requestLimit requestLimit
	// codec is the configured one, until the upstream refuses it.
	codec batch.Codec
	// committed is signalled by the lanes' partitions, and by a question for the route.
	committed chan struct{}

	// turns counts parcels, to serve lanes of one priority in rotation.
	turns uint64
	// positionsTopicID is the upstream topic that was last checked and used.
	positionsTopicID protocol.TopicID
	// ledger is a reading of that topic that is under way, or nil.
	ledger *ledger
	// obsolete has the partitions of deleted topics whose positions are to be removed.
	obsolete map[protocol.TopicIDPartition]bool
	// firstEpochs has the partitions that have had a lane in leader epoch 0. A repair
	// opens a log again without a new epoch.
	firstEpochs map[protocol.TopicIDPartition]bool
	// slow is the record for which the next session is opened, or nil.
	slow *slowRecord
	// reconnectDelay is zero unless the last session failed before it achieved anything.
	reconnectDelay time.Duration

	// loops says whether a topic's records would circle on the route, as of routeAskedAt.
	loops        func(topic string) bool
	routeAskedAt time.Time
	// routeRetryDelay doubles while an uplink further on does not know its upstream, and is otherwise zero.
	routeRetryDelay time.Duration

	mu    sync.Mutex
	lanes map[protocol.TopicIDPartition]*lane
	route route
	// routeChangedAt is when the route last came to lead through other clusters.
	routeChangedAt time.Time
	// upstreamHasReports says that the upstream is a Minnow, which may have an uplink of its own.
	upstreamHasReports bool
	// isRouteWanted is set when another uplink has asked for the route.
	isRouteWanted bool
	// summary has the parts of a report that are not computed from the lanes.
	summary Report
}

// Attach forwards a broker's records, if its settings ask for that, until ctx ends.
// It is meant for node.Options.Attach.
func Attach(ctx context.Context, n *node.Node) {
	if !n.Settings().HasUplink() {
		n.Report(ReportName, func(context.Context) (any, error) {
			return Report{State: StateOff, Upstream: []string{}, Partitions: []Partition{}, Events: []Event{}}, nil
		})
		return
	}
	newUplink(n).run(ctx)
}

// newUplink returns an uplink that shows in the node's reports and metrics.
func newUplink(n *node.Node) *uplink {
	settings := n.Settings().Uplink()
	u := &uplink{
		node: n, replicas: n.Replicas(), logger: n.Logger(), complaints: lograte.New(n.Logger()), settings: settings,
		link:        link{dial: n.DialOut, bytesPerSecond: func() int64 { return config.UplinkBytesPerSecond.Get(n.Settings()) }},
		window:      newWindow(settings.BufferBytes),
		codec:       codecNamed(settings.Compression),
		committed:   make(chan struct{}, 1),
		obsolete:    make(map[protocol.TopicIDPartition]bool),
		firstEpochs: make(map[protocol.TopicIDPartition]bool),
		lanes:       make(map[protocol.TopicIDPartition]*lane),
		summary:     Report{State: StateConnecting, Upstream: settings.BootstrapServers, Delivery: settings.Delivery},
	}
	n.Report(ReportName, func(context.Context) (any, error) { return u.report().abridged(), nil })
	u.route = route{u.ownHop("")}
	u.loops = u.route.loopFinder()
	n.Report(report.UplinkRouteName, u.serveRoute)
	n.Metrics(u.emitMetrics)
	n.WatchUplink(u.evidence)
	return u
}

// run begins with a session even if there is nothing to send: that ends a
// transaction which a crash left open, and shows wrong credentials at once.
func (u *uplink) run(ctx context.Context) {
	u.refresh()
	for ctx.Err() == nil {
		if err := u.runSession(ctx); err == nil {
			u.await(ctx, u.hasWork, nil)
		} else if ctx.Err() == nil {
			u.noteFailure(err)
			u.awaitReconnect(ctx)
		}
	}
}

// runSession returns nil when the session is no longer wanted.
func (u *uplink) runSession(ctx context.Context) error {
	s, err := u.openSession(ctx)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	for ctx.Err() == nil {
		u.refreshIfReassigned()
		if err := s.settle(ctx); err != nil {
			return err
		}
		if err := s.refreshRoute(ctx); err != nil {
			return err
		}
		if s.slow == nil && !u.hasWork() {
			u.noteContact()
			if !u.await(ctx, u.hasWork, time.After(idleTimeout)) {
				return nil
			}
			continue
		}
		began := time.Now()
		hasMore, err := s.forward(ctx)
		if err != nil {
			return err
		}
		u.noteContact()
		if s.slow != nil || u.slow != nil {
			return nil // A transaction timeout is chosen with the producer epoch.
		}
		if !hasMore {
			pause(ctx, max(u.settings.Linger, time.Millisecond)-time.Since(began))
		}
	}
	return nil
}

func (u *uplink) isExactlyOnce() bool { return u.settings.Delivery == config.ExactlyOnce }

// isInCluster reports whether another broker can have led, or come to lead, a lane.
func (u *uplink) isInCluster() bool {
	return u.node.Settings().HasPeers() || len(u.node.Image().Brokers()) > 1
}

func (u *uplink) hasWork() bool {
	now := time.Now()
	for _, l := range u.lanes {
		if l.isDue(now) {
			return true
		}
	}
	return len(u.obsolete) > 0 || u.slow != nil || u.isRouteDue()
}

// await reports whether something about the lanes comes to hold before ctx ends or timeout fires.
func (u *uplink) await(ctx context.Context, holds func() bool, timeout <-chan time.Time) bool {
	for wasWoken := false; ; {
		// Taken first, or a retry that falls due between the two would be missed by both.
		retry := u.nextRetry()
		if holds() {
			return true
		}
		if wasWoken {
			pause(ctx, falseAlarmDelay)
		}
		select {
		case <-u.committed:
			wasWoken = true
		case <-u.replicas.Reassigned():
			u.refresh()
		case <-retry:
		case <-timeout:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// nextRetry fires when the first lane that is put off falls due, or the route does. It
// is nil if there is neither.
func (u *uplink) nextRetry() <-chan time.Time {
	now := time.Now()
	var first time.Time
	if due := u.routeDueAt(); due.After(now) {
		first = due
	}
	for _, l := range u.lanes {
		if l.retryAt.After(now) && (first.IsZero() || l.retryAt.Before(first)) {
			first = l.retryAt
		}
	}
	if first.IsZero() {
		return nil
	}
	return time.After(first.Sub(now))
}

// awaitReconnect rests after a failure, and past maxReconnectDelay only for as long
// as no record waits. The jitter keeps sites, and brokers that fence each other, apart.
func (u *uplink) awaitReconnect(ctx context.Context) {
	u.reconnectDelay = min(max(2*u.reconnectDelay, minReconnectDelay), maxIdleReconnectDelay)
	jittered := func(delay time.Duration) time.Duration { return delay/2 + rand.N(delay/2) }
	longest := time.After(jittered(u.reconnectDelay))
	pause(ctx, jittered(min(u.reconnectDelay, maxReconnectDelay)))
	if u.refreshIfReassigned(); u.reconnectDelay > maxReconnectDelay {
		u.await(ctx, u.hasRecordsDue, longest)
	}
}

func (u *uplink) hasRecordsDue() bool {
	now := time.Now()
	for _, l := range u.lanes {
		if l.isDue(now) && l.committed.Next < l.Log().Offsets().LastStable {
			return true
		}
	}
	return false
}

// pause reports whether a delay has passed without ctx ending.
func pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}
