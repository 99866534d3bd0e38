package uplink

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/replica/forwarding"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/link"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

// spuriousWakeDelay is a pause after a wake-up that found no work. Without it, every write
// to a stopped source would cause a scan of all the sources.
const spuriousWakeDelay = 50 * time.Millisecond

// uplink is the state that is kept across sessions.
type uplink struct {
	node     *node.Node
	replicas *replica.Set
	marks    *forwarding.Tracker
	logger   *slog.Logger
	warnings *lograte.Logger
	// settings is updated by refreshSources.
	settings     config.Uplink
	link         link.Link
	rounds       roundSizer
	requestLimit requestLimit
	// codec is the configured one, until the upstream refuses it.
	codec batch.Codec
	// wake is signalled when a source has new committed records, or another uplink
	// asks for the route.
	wake chan struct{}

	// batchesPacked counts batches. It orders sources of equal priority round-robin.
	batchesPacked uint64
	// positionsTopicID is the upstream topic that was last checked and used.
	positionsTopicID protocol.TopicID
	// reader is an unfinished read of the positions topic, or nil.
	reader *positionsReader
	// obsolete has the partitions of deleted topics whose positions are to be removed.
	obsolete map[protocol.TopicIDPartition]bool
	// firstEpochs has the partitions that were already a source in leader epoch 0. A repair
	// reopens a log without a new epoch, so epoch 0 alone does not prove that nothing was
	// forwarded.
	firstEpochs map[protocol.TopicIDPartition]bool
	// slow is the record for which the next session is opened, or nil.
	slow            *slowRecord
	reconnectDelays backoff.Backoff
	// isReconnecting is set from a failed session until the next success.
	isReconnecting bool

	// loops reports whether a topic's records would loop, by the route fetched at routeAskedAt.
	loops        func(topic string) bool
	routeAskedAt time.Time
	// routeRetryDelay is the delay before fetching an incomplete route again, or zero if it is complete.
	routeRetryDelay time.Duration
	routeRetries    backoff.Backoff

	mu      sync.Mutex
	sources map[protocol.TopicIDPartition]*sourcePartition
	route   route
	// routeChangedAt is when the route's list of clusters last changed.
	routeChangedAt time.Time
	// upstreamHasReports says that the upstream is a Minnow, which may have an uplink of its own.
	upstreamHasReports bool
	// isRouteWanted is set when another uplink has asked for the route.
	isRouteWanted bool
	// summary has the parts of a report that are not computed from the sources.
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

// newUplink returns an uplink, and registers its reports and metrics with the node.
func newUplink(n *node.Node) *uplink {
	settings := n.Settings().Uplink()
	u := &uplink{
		node: n, replicas: n.Replicas(), marks: n.Forwarding(), logger: n.Logger(), warnings: lograte.New(n.Logger()), settings: settings,
		link:            link.Link{Dial: n.DialOut, BytesPerSecond: func() int64 { return config.UplinkBytesPerSecond.Get(n.Settings()) }},
		rounds:          newRoundSizer(settings.BufferBytes),
		reconnectDelays: link.NewBackoff(),
		routeRetries:    backoff.Backoff{Min: minRouteInterval, Max: link.MaxIdleDelay},
		codec:           codecNamed(settings.Compression),
		wake:            make(chan struct{}, 1),
		obsolete:        make(map[protocol.TopicIDPartition]bool),
		firstEpochs:     make(map[protocol.TopicIDPartition]bool),
		sources:         make(map[protocol.TopicIDPartition]*sourcePartition),
		summary:         Report{State: StateConnecting, Upstream: settings.BootstrapServers, Delivery: settings.Delivery},
	}
	n.Report(ReportName, func(context.Context) (any, error) { return u.report().abridged(), nil })
	u.route = route{u.ownHop("")}
	u.loops = u.route.loopFinder()
	n.Report(report.UplinkRouteName, u.serveRoute)
	n.Metrics(u.emitMetrics)
	n.WatchUplink(u.evidence)
	return u
}

// run forwards until ctx ends. It opens a session at once, even with nothing to send, to
// end any transaction that a crash left open and to reveal wrong credentials early.
func (u *uplink) run(ctx context.Context) {
	u.refreshSources()
	for ctx.Err() == nil {
		if err := u.runSession(ctx); err == nil {
			u.await(ctx, u.hasWork, nil)
		} else if ctx.Err() == nil {
			u.noteFailure(err)
			u.awaitReconnect(ctx)
		}
	}
}

// runSession opens a session and forwards in it. It returns nil if the session ends because
// it is idle, or because the next one needs a different transaction timeout.
func (u *uplink) runSession(ctx context.Context) error {
	s, err := u.openSession(ctx)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	for ctx.Err() == nil {
		u.refreshIfReassigned()
		if err := s.loadPositions(ctx); err != nil {
			return err
		}
		if err := s.refreshRoute(ctx); err != nil {
			return err
		}
		if s.slowRecord == nil && !u.hasWork() {
			u.noteSuccess()
			if !u.await(ctx, u.hasWork, time.After(link.IdleTimeout)) {
				return nil
			}
			continue
		}
		began := time.Now()
		hasMore, err := s.forward(ctx)
		if err != nil {
			return err
		}
		u.noteSuccess()
		if s.slowRecord != nil || u.slow != nil {
			return nil // The transaction timeout is fixed by InitProducerId, so changing it needs a new session.
		}
		if !hasMore {
			_ = backoff.Sleep(ctx, max(u.settings.Linger, time.Millisecond)-time.Since(began))
		}
	}
	return nil
}

func (u *uplink) isExactlyOnce() bool { return u.settings.Delivery == config.ExactlyOnce }

// isInCluster reports whether another broker may have led a source before, or may lead it later.
func (u *uplink) isInCluster() bool {
	return u.node.Settings().HasPeers() || len(u.node.Image().Brokers()) > 1
}

func (u *uplink) hasWork() bool {
	now := time.Now()
	for _, src := range u.sources {
		if src.isDue(now) {
			return true
		}
	}
	return len(u.obsolete) > 0 || u.slow != nil || u.isRouteDue()
}

// await waits until condition is true, and returns false if ctx ends or timeout fires first.
func (u *uplink) await(ctx context.Context, condition func() bool, timeout <-chan time.Time) bool {
	for wasWoken := false; ; {
		// Start the timer before the check, or a retry that became due between the two would be missed.
		retry := u.nextRetry()
		if condition() {
			return true
		}
		if wasWoken {
			_ = backoff.Sleep(ctx, spuriousWakeDelay)
		}
		select {
		case <-u.wake:
			wasWoken = true
		case <-u.marks.Reassigned():
			u.refreshSources()
		case <-retry:
		case <-timeout:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// nextRetry returns a timer for the earliest retry of a source or of the route, or nil if
// there is none.
func (u *uplink) nextRetry() <-chan time.Time {
	now := time.Now()
	var first time.Time
	if due := u.routeDueAt(); due.After(now) {
		first = due
	}
	for _, src := range u.sources {
		if src.retryAt.After(now) && (first.IsZero() || src.retryAt.Before(first)) {
			first = src.retryAt
		}
	}
	if first.IsZero() {
		return nil
	}
	return time.After(first.Sub(now))
}

// awaitReconnect waits after a failed session. It waits longer than link.MaxReconnectDelay
// only while there are no records to send.
func (u *uplink) awaitReconnect(ctx context.Context) {
	u.isReconnecting = true
	delay := u.reconnectDelays.Next()
	idleDelay := time.After(link.Jitter(delay))
	_ = backoff.Sleep(ctx, link.Jitter(min(delay, link.MaxReconnectDelay)))
	u.refreshIfReassigned()
	if delay > link.MaxReconnectDelay {
		u.await(ctx, u.hasRecordsDue, idleDelay)
	}
}

func (u *uplink) hasRecordsDue() bool {
	now := time.Now()
	for _, src := range u.sources {
		if src.isDue(now) && src.committed.Next < src.Log().Offsets().LastStable {
			return true
		}
	}
	return false
}
