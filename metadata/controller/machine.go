package controller

import (
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// maxRequestItems is Kafka's limit on what one request may create or delete. In
	// CreateTopics, each topic, partition and config counts as one item.
	maxRequestItems = 10_000
	// maxNamedPartitions limits requests that write little but still occupy the controller for
	// each partition that they name.
	maxNamedPartitions = 100_000
)

// machine is the controller's state machine. Its receiver is named c, for controller.
type machine struct {
	// static is this node's settings, without the dynamic configs of the image.
	static    *config.Settings
	committed func() *metadata.Image
	random    *rand.Rand

	// image includes every record proposed before the current step.
	image *metadata.Image
	// pending holds the records applied since image was built, or is nil.
	pending *metadata.Delta

	// The remaining fields are soft state, which a new controller starts without.

	// now is the monotonic time of the current step.
	now time.Time
	// lastHeard is when each unfenced broker's session was last renewed.
	lastHeard map[int32]time.Time
	// damageReported is when each broker began its latest series of damage reports.
	damageReported map[int32]time.Time
	// comparisons holds the log reports for partitions that are waiting for an election.
	comparisons map[protocol.TopicIDPartition]*comparison
	// electionDue is set after a config change, which may have enabled unclean elections.
	electionDue bool
	// lastRebalance is when preferred leaders were last elected, or when this controller
	// started.
	lastRebalance time.Time
}

// outcome is the controller's decision on one message, like Kafka's ControllerResult.
type outcome struct {
	// response and number make up the reply, unless err rejects the whole message.
	response kmsg.Response
	number   int64
	err      error
	records  []*record.Record
	effects  []effect
	// immediate sends the reply without waiting for the commit.
	immediate bool
}

type output = coord.Output[effect]

// newMachine returns a controller. Its first step starts from the image that committed returns
// at that time.
func newMachine(settings *config.Settings, committed func() *metadata.Image, random *rand.Rand) *machine {
	return &machine{
		static: settings, committed: committed, random: random,
		lastHeard: make(map[int32]time.Time), damageReported: make(map[int32]time.Time), comparisons: make(map[protocol.TopicIDPartition]*comparison),
	}
}

// Apply applies a proposed record to the speculative image.
func (c *machine) Apply(r coord.Record) error {
	if c.pending == nil {
		c.pending = metadata.NewDelta(c.image)
	}
	err := c.pending.Apply(r.Offset, r.Value)
	c.electionDue = c.electionDue || c.pending.ConfigsChanged && len(c.image.Brokers()) > 1
	return err
}

// Loaded starts the sessions of the brokers, and writes the first records of a new cluster.
func (c *machine) Loaded(now coord.Time, _ int32) output {
	c.begin(now)
	c.startSessions()
	c.lastRebalance = c.now
	return c.bootstrap().output(0)
}

// Refused does nothing, because the sender of the rejected request has received the error.
func (c *machine) Refused(now coord.Time, _ []coord.Record, _ error) output {
	c.begin(now)
	return output{}
}

// step handles one message. The controller never parks a request.
func (c *machine) step(now coord.Time, ticket coord.Ticket[reply], m message) output {
	c.begin(now)
	return m.decide(c).output(ticket)
}

// Deadline is always zero in a cluster of one broker, so an idle single broker has no timer.
func (c *machine) Deadline() time.Time {
	if c.electionDue {
		return c.now
	}
	_, expiry := c.nextExpiry()
	if rebalance := c.nextRebalance(); expiry.IsZero() || !rebalance.IsZero() && rebalance.Before(expiry) {
		return rebalance
	}
	return expiry
}

// Tick does one piece of the work that is due.
func (c *machine) Tick(now coord.Time) output {
	c.begin(now)
	if c.electionDue {
		c.electionDue = false
		return c.newPartitionChanges().electWhereLeaderless().output(0)
	}
	if due := c.nextRebalance(); !due.IsZero() && !due.After(c.now) {
		return c.rebalanceLeaders().output(0)
	}
	return c.expireSession().output(0)
}

// begin brings the speculative image up to date at the start of a step.
func (c *machine) begin(now coord.Time) {
	c.now = now.Monotonic
	if c.pending != nil {
		c.image, _ = c.pending.Finish()
		c.pending = nil
	}
	// Switch to the committed image once it has caught up. Keeping both would double the
	// memory.
	if committed := c.committed(); c.image == nil || committed.Offset() == c.image.Offset() {
		c.image = committed
	}
}

// output encodes the outcome for the runtime. ticket is zero if nobody waits for a reply.
func (o outcome) output(ticket coord.Ticket[reply]) output {
	result := output{Effects: o.effects}
	for _, r := range o.records {
		value, err := record.Encode(r)
		if err != nil {
			return refuse(errcode.InvalidRequest, "the change cannot be stored: %v", err).output(ticket)
		}
		result.Records = append(result.Records, coord.Record{Value: value})
	}
	switch {
	case ticket == 0:
	case o.err != nil:
		result.Reply(ticket.Fail(o.err))
	case o.immediate:
		result.ReplyNow(ticket.With(reply{o.response, o.number}))
	default:
		result.Reply(ticket.With(reply{o.response, o.number}))
	}
	return result
}

// refuse rejects a whole message.
func refuse(code int16, format string, args ...any) outcome {
	return outcome{err: errcode.New(code, format, args...)}
}

// settings returns this node's settings with the image's dynamic configs applied.
func (c *machine) settings() *config.Settings {
	clusterWide, own := c.image.BrokerConfigs(metadata.ClusterWide), c.image.BrokerConfigs(c.static.NodeID())
	if len(clusterWide)+len(own) == 0 {
		return c.static
	}
	return c.static.WithDynamic(clusterWide, own)
}

// countBy counts how often each key occurs among the items of a request.
func countBy[Item any, Key comparable](items []Item, key func(Item) Key) map[Key]int {
	counts := make(map[Key]int)
	for _, item := range items {
		counts[key(item)]++
	}
	return counts
}

func tooManyItems(what string) error {
	return errcode.New(errcode.PolicyViolation, "one request can hold at most %d %s: split it", maxRequestItems, what)
}

// checkPartitionLimit rejects new partitions that would take the cluster past its limit.
func (c *machine) checkPartitionLimit(added int) error {
	if c.image.PartitionCount()+added > metadata.MaxClusterPartitions {
		return errcode.New(errcode.PolicyViolation,
			"the cluster has %d partitions and can hold %d: delete some topics first", c.image.PartitionCount(), metadata.MaxClusterPartitions)
	}
	return nil
}

func refuseTooManyNamed() outcome {
	return refuse(errcode.PolicyViolation, "one request can name at most %d partitions: split it, or name none to mean all", maxNamedPartitions)
}

// sumBy adds up the sizes of a request's items.
func sumBy[Item any](items []Item, size func(Item) int) (sum int) {
	for _, item := range items {
		sum += size(item)
	}
	return sum
}
