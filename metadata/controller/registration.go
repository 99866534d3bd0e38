package controller

import (
	"slices"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// incarnation identifies one registration of a broker, by its id and broker epoch (KIP-380).
type incarnation struct {
	id    int32
	epoch int64
}

// The messages by which the controller tracks which brokers are alive (KIP-631). Kafka handles
// them in ClusterControlManager and BrokerHeartbeatManager.
type (
	// registration is answered with the broker's new epoch.
	registration struct {
		broker  metadata.Broker
		lastRun LastRun
	}
	// heartbeat renews a broker's session. A fenced broker is unfenced only once it has seen
	// the fencing in its own image, because only then has it stopped acting as a leader.
	heartbeat struct {
		incarnation
		knowsFenced bool
	}
	// shutdown is a controlled shutdown: it moves the broker's leaderships to other brokers.
	shutdown struct{ incarnation }
	// lostContact comes from the quorum's transport. It reports that a node's process is dead,
	// or else when the node was last heard from.
	lostContact struct {
		id    int32
		dead  bool
		since time.Time
	}
)

// brokerEvent is the effect of changing a broker's state.
type brokerEvent struct {
	id   int32
	what string
}

// decide registers a broker with a new epoch. What happens to its replicas depends on how its
// last run ended:
//
//   - After a clean shutdown they keep their places in the ISRs.
//   - With a new data directory they are removed from the ISRs and from the eligible replicas.
//   - Otherwise they keep their places but become unverified. See log_comparison.go.
func (message registration) decide(c *machine) outcome {
	broker := message.broker
	if broker.ID < 0 {
		return refuse(errcode.InvalidRequest, "broker id %d is negative", broker.ID)
	}
	previous := c.image.Broker(broker.ID)
	if previous != nil && broker.Nonce != 0 && previous.Nonce == broker.Nonce {
		return outcome{number: previous.Epoch}
	}
	broker.Epoch, broker.Fenced, broker.ShuttingDown = c.image.Offset(), false, false
	changes := c.newPartitionChanges()
	changes.changedBroker = &broker
	// A broker that was unregistered may have been wiped since. A zero directory id means that
	// a metadata recovery marked the broker as lost, and left it only the partitions that no
	// other broker has, so any directory is accepted.
	changes.lostEverything = previous == nil || previous.DirectoryID != broker.DirectoryID && previous.DirectoryID != [16]byte{}
	isVerified := previous != nil && previous.Epoch == message.lastRun.CleanShutdownEpoch
	canCompareLogs := c.image.FormatLevel() >= metadata.VerifiedReplicasLevel
	if changes.lostEverything || message.lastRun.MayHaveLostWrites && !canCompareLogs {
		changes.lossyBroker = broker.ID
	}
	if previous == nil {
		changes.growInternalTopics(broker.ID)
	}
	decision := changes.updatePartitions(func(p *metadata.Partition) bool {
		switch {
		case !slices.Contains(p.Replicas, broker.ID):
		case len(p.Replicas) == 1:
			// The only replica must lead, whatever it has lost.
			if changes.lostEverything && canCompareLogs {
				*p = p.WithUncleanEpoch(p.LeaderEpoch + 1)
				return true
			}
		case changes.lossyBroker == broker.ID:
			p.ISR = metadata.Without(p.ISR, broker.ID)
			return true
		case !isVerified && canCompareLogs && slices.Contains(p.CompleteReplicas(), broker.ID):
			*p = p.WithUnverified(append(metadata.Without(p.Unverified(), broker.ID), broker.ID))
			if p.Leader == broker.ID {
				p.Leader = metadata.NoLeader
			}
			return true
		}
		return !p.AcceptsWrites()
	})
	// The broker's record comes last, so that it increases the epoch of every partition that
	// the broker now leads.
	decision.records, decision.number = append(decision.records, metadata.BrokerRecord(&broker)), broker.Epoch
	if c.isOnlyBroker() {
		c.startSessions()
	}
	c.lastHeard[broker.ID] = c.now
	return decision
}

// registeredBroker returns a copy of the sender's registration. It fails if the broker is not
// registered, or has registered again with a newer epoch.
func (c *machine) registeredBroker(sender incarnation) (*metadata.Broker, error) {
	switch broker := c.image.Broker(sender.id); {
	case broker == nil:
		return nil, errcode.New(errcode.BrokerIDNotRegistered, "broker %d is not registered", sender.id)
	case broker.Epoch != sender.epoch:
		return nil, errcode.New(errcode.StaleBrokerEpoch, "broker %d has epoch %d, not %d", sender.id, broker.Epoch, sender.epoch)
	default:
		return new(*broker), nil
	}
}

func (message heartbeat) decide(c *machine) outcome {
	broker, err := c.registeredBroker(message.incarnation)
	if err != nil {
		return outcome{err: err}
	}
	if !broker.Fenced {
		c.lastHeard[broker.ID] = c.now
	}
	if !broker.Fenced || !message.knowsFenced || broker.ShuttingDown {
		return outcome{immediate: true}
	}
	broker.Fenced, c.lastHeard[broker.ID] = false, c.now
	changes := c.newPartitionChanges()
	changes.changedBroker = broker
	return changes.electWhereLeaderless().withBrokerState(broker, "unfenced a broker that is back")
}

// decide moves the broker out of every ISR. The broker keeps leading only the partitions that
// no other replica could lead.
func (message shutdown) decide(c *machine) outcome {
	broker, err := c.registeredBroker(message.incarnation)
	if err != nil {
		return outcome{err: err}
	}
	broker.ShuttingDown = true
	changes := c.newPartitionChanges()
	changes.changedBroker = broker
	return changes.updatePartitions(func(p *metadata.Partition) bool {
		if !slices.Contains(p.ISR, broker.ID) {
			return false
		}
		p.ISR = metadata.Without(p.ISR, broker.ID)
		return p.Leader != broker.ID || changes.firstVerified(*p, p.CompleteReplicas()) != metadata.NoLeader
	}).withBrokerState(broker, "moved leadership away from a broker that is shutting down")
}

// fence marks a registered broker as dead and removes it from every ISR. That elects a new
// leader for each partition that it led.
func (c *machine) fence(id int32, why string) outcome {
	broker := new(*c.image.Broker(id))
	broker.Fenced = true
	delete(c.lastHeard, id)
	changes := c.newPartitionChanges()
	changes.changedBroker = broker
	return changes.updatePartitions(func(p *metadata.Partition) bool {
		if !slices.Contains(p.ISR, id) {
			return false
		}
		p.ISR = metadata.Without(p.ISR, id)
		return true
	}).withBrokerState(broker, "fenced a broker that "+why)
}

func (o outcome) withBrokerState(broker *metadata.Broker, what string) outcome {
	o.records = append(o.records, metadata.BrokerStateRecord(broker))
	o.effects = append(o.effects, brokerEvent{id: broker.ID, what: what})
	return o
}

func (message lostContact) decide(c *machine) outcome {
	if broker := c.image.Broker(message.id); broker == nil || broker.Fenced {
		return outcome{}
	}
	if message.dead {
		return c.fence(message.id, "has stopped")
	}
	c.lastHeard[message.id] = message.since
	return outcome{}
}

// startSessions gives every unfenced broker a full session timeout, counted from now.
func (c *machine) startSessions() {
	for _, broker := range c.image.Brokers() {
		if !broker.Fenced {
			c.lastHeard[broker.ID] = c.now
		}
	}
}

// isOnlyBroker reports whether the controller's own broker is the only one. Such a broker sends
// no heartbeats.
func (c *machine) isOnlyBroker() bool {
	brokers := c.image.Brokers()
	if c.pending != nil {
		brokers = c.pending.Brokers()
	}
	return len(brokers) == 1 && brokers[0].ID == c.static.NodeID()
}

// nextExpiry returns the broker whose session expires first. expiry is zero if there is none.
func (c *machine) nextExpiry() (id int32, expiry time.Time) {
	if c.isOnlyBroker() {
		return 0, time.Time{}
	}
	timeout := config.BrokerSessionTimeoutMs.Duration(c.static)
	for candidate, heard := range c.lastHeard {
		if ends := heard.Add(timeout); expiry.IsZero() || ends.Before(expiry) || ends.Equal(expiry) && candidate < id {
			id, expiry = candidate, ends
		}
	}
	return id, expiry
}

func (c *machine) expireSession() outcome {
	id, expiry := c.nextExpiry()
	if expiry.IsZero() || expiry.After(c.now) {
		return outcome{}
	}
	if broker := c.image.Broker(id); broker == nil || broker.Fenced {
		delete(c.lastHeard, id)
		return outcome{}
	}
	return c.fence(id, "has gone silent")
}
