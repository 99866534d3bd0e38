package doctor

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/txn"
)

const (
	// EvidenceName is the report in which a broker sends its Evidence to another.
	EvidenceName = "evidence"
	// maxLocalFindings limits the findings of one kind in an Evidence.
	maxLocalFindings = 256
)

// Broker holds the parts of a broker from which evidence is collected.
type Broker struct {
	NodeID       int32
	Recorder     *monitor.Recorder
	Image        *metadata.Image
	Replicas     *replica.Set
	Groups       *groupcoord.Service
	Transactions *txn.Service
	// Send sends a request to another broker.
	Send func(ctx context.Context, nodeID int32, request kmsg.Request) (kmsg.Response, error)
	// Authorizer is nil if there are no ACLs.
	Authorizer *acl.Authorizer
	// Uplink is the zero value if the broker has no uplink.
	Uplink Uplink
	Losses datadir.LossList
	// UnknownSchemas has at most one record of each topic.
	UnknownSchemas []UnknownSchema
}

// Evidence is what one broker saw. Brokers of different releases exchange it, so JSON fields may be
// added but not changed.
type Evidence struct {
	monitor.ClientActivity
	// Findings are the problems that the broker could diagnose without the others.
	Findings         []report.Finding  `json:"findings"`
	BlockedConsumers []blockedConsumer `json:"holds"`
	// Transactions are the unfinished transactions that the broker coordinates. ListsAll says that
	// none is missing.
	Transactions []transaction `json:"transactions"`
	ListsAll     bool          `json:"listsAll"`

	Losses datadir.LossList `json:"losses"`
	// MinISRs maps a topic to its min.insync.replicas. It has only the topics in which this broker leads
	// an under-replicated partition.
	MinISRs map[string]int `json:"minIsrs,omitempty"`

	id int32
}

// age returns how long ago something happened on this broker. Ages can be compared
// across brokers, whatever their clocks say.
func (e *Evidence) age(at monitor.Uptime) time.Duration { return e.Now - at }

// Collect returns the broker's evidence.
func (b Broker) Collect(ctx context.Context) *Evidence {
	e, now := &Evidence{ClientActivity: b.Recorder.ClientActivity(), Losses: b.Losses, id: b.NodeID}, time.Now().Round(0)
	groups := b.Groups.Summaries(ctx, true)
	exists := make(map[string]bool, len(groups))
	for _, group := range groups {
		exists[monitor.Truncate(group.ID)] = true
	}
	e.MissingOffsets = slices.DeleteFunc(e.MissingOffsets, func(start monitor.MissingOffsets) bool { return !exists[start.Group] })

	for _, found := range [][]report.Finding{
		b.denials(e, now), b.offlineReplicas(now), stalledRebalances(groups, now), idleMembers(b.Image, groups, now),
		misspeltSubscriptions(b.Image, groups, now), b.failingUplink(now), b.stoppedUplink(now), b.loopingUplink(now),
		b.commitsBelowLogStart(ctx, groups, now), b.unknownSchemas(now),
	} {
		e.Findings = append(e.Findings, found[:min(len(found), maxLocalFindings)]...)
	}
	e.Denials = nil
	e.MinISRs = b.minISRs()
	e.BlockedConsumers = b.blockedConsumers(e)
	e.Transactions, e.ListsAll = b.unfinishedTransactions(ctx)
	return e
}
