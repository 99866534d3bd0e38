package controller

import (
	"slices"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// incarnation is one registration of a broker.
type incarnation struct {
	id    int32
	epoch int64
}

// What brokers and the quorum tell the controller.
type (
	// registration is answered with the broker's new epoch.
	registration struct {
		broker  metadata.Broker
		lastRun LastRun
	}
	// heartbeat keeps a session alive. It unfences a broker that has seen itself
	// fenced, and so knows what it no longer leads.
	heartbeat struct {
		incarnation
		knowsFenced bool
	}
	// shutdown asks for a broker's duties to go to others.
	shutdown struct{ incarnation }
	// lostContact says that a node is dead, or else since when it has been silent.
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
	r := c.revise()
	r.changing = &broker
	// A broker that was unregistered may have been wiped since, too. One without a
	// directory was given up by a recovery, which left it only what nobody else has.
	r.emptied = previous == nil || previous.DirectoryID != broker.DirectoryID && previous.DirectoryID != [16]byte{}
	isVerified := previous != nil && previous.Epoch == message.lastRun.CleanShutdownEpoch
	canCompareLogs := c.image.FormatLevel() >= metadata.VerifiedReplicasLevel
	if r.emptied || message.lastRun.MayHaveLostWrites && !canCompareLogs {
		r.distrusted = broker.ID
	}
	if previous == nil {
		r.growInternalTopics(broker.ID)
	}
	decided := r.everyPartition(func(p *metadata.Partition) bool {
		switch {
		case !slices.Contains(p.Replicas, broker.ID):
		case len(p.Replicas) == 1:
			// A sole replica is the best there is, whatever it has lost.
			if r.emptied && canCompareLogs {
				*p = p.WithUncleanEpoch(p.LeaderEpoch + 1)
				return true
			}
		case r.distrusted == broker.ID:
			p.ISR = metadata.Without(p.ISR, broker.ID)
			return true
		case !isVerified && canCompareLogs && slices.Contains(p.CompleteReplicas(), broker.ID):
			*p = p.WithUnverified(append(metadata.Without(p.Unverified(), broker.ID), broker.ID))
			if p.Leader == broker.ID {
				p.Leader = metadata.NoLeader
			}
			return true
		}
		return !p.TakesWrites()
	})
	// This record comes last, so that every partition which the broker then leads gets a new epoch.
	decided.records, decided.number = append(decided.records, metadata.BrokerRecord(&broker)), broker.Epoch
	if c.isAlone() {
		c.startSessions()
	}
	c.lastHeard[broker.ID] = c.now
	return decided
}

// brokerOf returns a copy of the broker, unless it has registered again or not at all.
func (c *machine) brokerOf(sender incarnation) (*metadata.Broker, error) {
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
	broker, err := c.brokerOf(message.incarnation)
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
	r := c.revise()
	r.changing = broker
	return r.electWhereLeaderless().withState(broker, "unfenced a broker that is back")
}

// shutDown leaves a broker only the partitions that nobody else could lead.
func (message shutdown) decide(c *machine) outcome {
	broker, err := c.brokerOf(message.incarnation)
	if err != nil {
		return outcome{err: err}
	}
	broker.ShuttingDown = true
	r := c.revise()
	r.changing = broker
	return r.everyPartition(func(p *metadata.Partition) bool {
		if !slices.Contains(p.ISR, broker.ID) {
			return false
		}
		p.ISR = metadata.Without(p.ISR, broker.ID)
		return p.Leader != broker.ID || r.firstVerified(*p, p.CompleteReplicas()) != metadata.NoLeader
	}).withState(broker, "moved leadership away from a broker that is shutting down")
}

// fence takes a registered broker out of every ISR, and so out of every leadership.
func (c *machine) fence(id int32, why string) outcome {
	broker := new(*c.image.Broker(id))
	broker.Fenced = true
	delete(c.lastHeard, id)
	r := c.revise()
	r.changing = broker
	return r.everyPartition(func(p *metadata.Partition) bool {
		if !slices.Contains(p.ISR, id) {
			return false
		}
		p.ISR = metadata.Without(p.ISR, id)
		return true
	}).withState(broker, "fenced a broker that "+why)
}

func (o outcome) withState(broker *metadata.Broker, what string) outcome {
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

// startSessions gives every unfenced broker a whole session.
func (c *machine) startSessions() {
	for _, broker := range c.image.Brokers() {
		if !broker.Fenced {
			c.lastHeard[broker.ID] = c.now
		}
	}
}

// isAlone reports whether the only broker is the controller's own, which then sends no heartbeats.
func (c *machine) isAlone() bool {
	brokers := c.image.Brokers()
	if c.pending != nil {
		brokers = c.pending.Brokers()
	}
	return len(brokers) == 1 && brokers[0].ID == c.static.NodeID()
}

// nextExpiry returns the session that ends first. The time is zero if none does.
func (c *machine) nextExpiry() (id int32, expiry time.Time) {
	if c.isAlone() {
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
