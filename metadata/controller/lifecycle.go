package controller

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// LastRun is what a broker's data directory says about the last process that used it.
type LastRun struct {
	// CleanShutdownEpoch is the broker epoch in which it was last shut down cleanly, or
	// zero. If that is the epoch that the controller knows, no process has run as this
	// broker since, so the directory is not an old copy (KIP-966).
	CleanShutdownEpoch int64
	// MayHaveLostWrites means that it acknowledged writes before it synced them, and crashed.
	MayHaveLostWrites bool
}

// Register starts a new incarnation of this node's broker, in one commit, and
// returns when the Image has it. From then on the node sends heartbeats, and
// gets the broker unfenced whenever it has been fenced.
//
// A broker that proves a clean shutdown keeps its places in ISRs, and leads its
// partitions again with a higher leader epoch. One whose data directory is new loses
// those places. Any other keeps them, as an unverified replica.
func (n *Service) Register(ctx context.Context, broker metadata.Broker, lastRun LastRun) (epoch int64, err error) {
	if broker.Nonce = rand.Uint64() | 1; broker.DirectoryID == [16]byte{} {
		broker.DirectoryID = n.options.DirectoryID
	}
	sent := time.Now()
	result, err := n.callWithRetry(ctx, registration{broker: broker, lastRun: lastRun})
	if err != nil {
		return 0, err
	}
	epoch = result.number
	n.lastConfirmed.Store(&sent)
	if n.self.CompareAndSwap(nil, &incarnation{id: broker.ID, epoch: epoch}) {
		close(n.registered)
	}
	_, err = n.quorum.Await(ctx, func(quorum.Status) bool {
		listed := n.Image().Broker(broker.ID)
		return listed == nil || !listed.Fenced
	})
	return epoch, err
}

func (n *Service) sendHeartbeats() {
	select {
	case <-n.registered:
	case <-n.ctx.Done():
		return
	}
	self, interval := *n.self.Load(), config.BrokerHeartbeatIntervalMs.Duration(n.options.Settings)
	for {
		// The controller expects none from a lone broker in its own process.
		_, err := n.quorum.Await(n.ctx, func(status quorum.Status) bool { return !n.isLoneBroker(status, self) })
		if err != nil || n.ctx.Err() != nil {
			return
		}
		// Only the Image is believed: an answer may be that of a deposed controller.
		listed := n.Image().Broker(self.id)
		if listed == nil {
			n.logger.Warn("this broker was unregistered, and gets no partitions until it is restarted")
			return
		}
		if listed.Epoch != self.epoch {
			n.fail(fmt.Errorf("another process has registered as broker %d: give each node an id of its own", self.id))
			return
		}
		ctx, cancel := context.WithTimeout(n.ctx, interval)
		sent := time.Now()
		// ask waits until the Image is as new as the answer, so HasSession sees any fencing before it.
		if !n.IsDiskStalled() {
			if _, err := n.call(ctx, heartbeat{incarnation: self, knowsFenced: listed.Fenced}); err == nil {
				n.lastConfirmed.Store(&sent)
			}
		}
		<-ctx.Done()
		cancel()
	}
}

// isLoneBroker reports whether this node is both the controller and the only broker.
func (n *Service) isLoneBroker(status quorum.Status, self incarnation) bool {
	brokers := n.Image().Brokers()
	return status.Leader == n.options.RaftID && len(brokers) == 1 && brokers[0].Epoch == self.epoch && !brokers[0].Fenced
}

// HasSession reports whether this broker can be sure that it has not been fenced. If
// not, others may lead its partitions without its knowing. The session is counted from
// when a heartbeat was sent, so it ends here before it ends at the controller. It also
// ends while no controller is known, since one that had been deposed may have answered.
func (n *Service) HasSession() bool {
	self := n.self.Load()
	if self == nil {
		return false
	}
	if listed := n.Image().Broker(self.id); listed == nil || listed.Epoch != self.epoch || listed.Fenced {
		return false
	}
	status, _ := n.quorum.Watch()
	if n.isInEveryMajority(status) || n.isLoneBroker(status, *self) {
		return true
	}
	return status.Leader != 0 && time.Since(*n.lastConfirmed.Load()) < config.BrokerSessionTimeoutMs.Duration(n.options.Settings)
}

// isInEveryMajority reports whether this node is one of at most two voters, so that nothing is decided without it.
func (n *Service) isInEveryMajority(status quorum.Status) bool {
	voters, isVoter := 0, false
	for _, member := range status.Members {
		if member.Voter {
			voters++
			isVoter = isVoter || member.RaftID == n.options.RaftID
		}
	}
	return isVoter && voters <= 2
}

// ReportDamage takes this broker's replica of a partition out of the ISR and the
// eligible replicas, unless no other of them is running. After an error, ask again.
func (n *Service) ReportDamage(ctx context.Context, topicID protocol.TopicID, partition int32) error {
	self := n.self.Load()
	if self == nil {
		return errcode.New(errcode.BrokerIDNotRegistered, "the broker has yet to register")
	}
	_, err := n.call(ctx, damage{incarnation: *self, topicID: topicID, partition: partition})
	return err
}

// ReportLogs describes some of this broker's replicas to the controller, which may
// then elect a leader. The format level must be at least VerifiedReplicasLevel.
func (n *Service) ReportLogs(ctx context.Context, brokerEpoch int64, reports []metadata.LogReport) error {
	_, err := n.call(ctx, logReports{incarnation{id: n.options.Settings.NodeID(), epoch: brokerEpoch}, reports})
	return err
}

// ControlledShutdown prepares for a shutdown: it moves this broker's leaderships and
// places in ISRs to others, and then the quorum's leadership. It returns at once
// on a lone node, and as soon as no majority of the voters is in reach.
func (n *Service) ControlledShutdown(ctx context.Context) error {
	self, image := n.self.Load(), n.Image()
	if self != nil && len(image.Brokers()) > 1 && image.Broker(self.id) != nil {
		asking, cancel := context.WithCancel(ctx)
		var unreachable error
		watched := make(chan struct{})
		go func() {
			defer close(watched)
			if _, err := n.quorum.Await(asking, func(s quorum.Status) bool { return !s.Reachable }); err == nil {
				unreachable = errcode.New(errcode.NotController, "no majority of the voters is in reach")
			}
			cancel()
		}()
		_, err := n.call(asking, shutdown{*self})
		cancel()
		if <-watched; err != nil {
			return cmp.Or(unreachable, err)
		}
	}
	n.quorum.StepDown(ctx)
	return nil
}
