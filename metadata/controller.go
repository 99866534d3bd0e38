package metadata

import (
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol/errcode"
)

// controller is the coord.Machine that decides every change of metadata.
type controller struct {
	static    *config.Settings
	committed func() *Image
	random    *rand.Rand

	// image includes every record proposed before the current step.
	image *Image
	// pending holds the records applied since, if there are any.
	pending *draft
}

// outcome is the controller's decision on one message.
type outcome struct {
	// response is an error if the message is refused as a whole.
	response any
	records  []*record.Record
	effects  []any
}

// barrier is answered with itself, once all that came before it is committed.
type barrier struct{}

// newController returns a controller that starts, when it is told that it is
// loaded, from the image that committed then returns.
func newController(settings *config.Settings, committed func() *Image, random *rand.Rand) *controller {
	return &controller{static: settings, committed: committed, random: random}
}

// Apply takes a proposed record into the speculative image.
func (c *controller) Apply(r coord.Record) error {
	if c.pending == nil {
		c.pending = newDraft(c.image)
	}
	return c.pending.applyEncoded(r.Offset, r.Value)
}

// Step answers every message at once.
func (c *controller) Step(_ coord.Time, input coord.Input) coord.Output {
	if c.pending != nil {
		c.image, _ = c.pending.finish()
		c.pending = nil
	}
	decided := c.decide(input.Message)
	output := coord.Output{Effects: decided.effects}
	for _, r := range decided.records {
		value, err := encode(r)
		if err != nil {
			output = coord.Output{}
			decided.response = errcode.New(errcode.InvalidRequest, "the change cannot be stored: %v", err)
			break
		}
		output.Records = append(output.Records, coord.Record{Value: value})
	}
	if input.Ticket != 0 {
		output.Reply(input.Ticket, decided.response)
	}
	return output
}

// Deadline is zero: nothing that the controller does is driven by time.
func (c *controller) Deadline() time.Time { return time.Time{} }

// Tick is never due.
func (c *controller) Tick(coord.Time) coord.Output { return coord.Output{} }

func (c *controller) decide(message any) outcome {
	switch message := message.(type) {
	case coord.Loaded:
		c.image = c.committed()
		return c.found()
	case coord.Refused:
		return outcome{}
	case barrier:
		return outcome{response: message}
	case registration:
		return c.register(message.broker)
	case producerIDsWanted:
		return c.reserveProducerIDs()
	case *kmsg.CreateTopicsRequest:
		return c.createTopics(message)
	case *kmsg.DeleteTopicsRequest:
		return c.deleteTopics(message)
	case *kmsg.CreatePartitionsRequest:
		return c.createPartitions(message)
	case *kmsg.AlterConfigsRequest:
		return c.alterConfigs(message)
	case *kmsg.IncrementalAlterConfigsRequest:
		return c.incrementalAlterConfigs(message)
	case *kmsg.UpdateFeaturesRequest:
		return c.updateFeatures(message)
	default:
		return refuse(errcode.InvalidRequest, "the controller does not take a %T", message)
	}
}

// refuse turns down a whole message.
func refuse(code int16, format string, args ...any) outcome {
	return outcome{response: errcode.New(code, format, args...)}
}

// settings returns this node's settings under the dynamic configs of the image.
func (c *controller) settings() *config.Settings {
	clusterWide, own := c.image.BrokerConfigs(ClusterWide), c.image.BrokerConfigs(c.static.NodeID())
	if len(clusterWide)+len(own) == 0 {
		return c.static
	}
	return c.static.WithDynamic(clusterWide, own)
}

// tally counts how often each key occurs among the items of a request.
func tally[Item any, Key comparable](items []Item, key func(Item) Key) map[Key]int {
	counts := make(map[Key]int)
	for _, item := range items {
		counts[key(item)]++
	}
	return counts
}
