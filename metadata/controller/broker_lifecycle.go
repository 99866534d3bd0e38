package controller

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// LastRun describes how the last process that used a broker's data directory ended.
type LastRun struct {
	// CleanShutdownEpoch is the broker epoch of the last clean shutdown, or zero. If it equals
	// the epoch that the controller has, no process has run as this broker since, so the
	// directory cannot be an old copy (KIP-966).
	CleanShutdownEpoch int64
	// MayHaveLostWrites means that the process acknowledged writes before syncing them, and
	// then crashed.
	MayHaveLostWrites bool
}

// Register registers this node's broker with the controller, and returns once the registration
// is in the image. From then on the service sends heartbeats, which also unfence the broker
// whenever it has been fenced. This file corresponds to Kafka's BrokerLifecycleManager.
func (s *Service) Register(ctx context.Context, broker metadata.Broker, lastRun LastRun) (epoch int64, err error) {
	broker.Nonce = rand.Uint64() | 1
	if broker.DirectoryID == [16]byte{} {
		broker.DirectoryID = s.options.DirectoryID
	}
	sent := time.Now()
	result, err := s.callWithRetry(ctx, registration{broker: broker, lastRun: lastRun})
	if err != nil {
		return 0, err
	}
	epoch = result.number
	s.lastConfirmed.Store(&sent)
	if s.self.CompareAndSwap(nil, &incarnation{id: broker.ID, epoch: epoch}) {
		close(s.registered)
	}
	_, err = s.quorum.Await(ctx, func(quorum.Status) bool {
		listed := s.Image().Broker(broker.ID)
		return listed == nil || !listed.Fenced
	})
	return epoch, err
}

func (s *Service) sendHeartbeats() {
	select {
	case <-s.registered:
	case <-s.ctx.Done():
		return
	}
	self, interval := *s.self.Load(), config.BrokerHeartbeatIntervalMs.Duration(s.options.Settings)
	for {
		// A single broker in the controller's own process needs no heartbeats.
		_, err := s.quorum.Await(s.ctx, func(status quorum.Status) bool { return !s.isLoneBroker(status, self) })
		if err != nil || s.ctx.Err() != nil {
			return
		}
		// Trust only the committed image. A heartbeat's reply could come from a controller that
		// has been replaced.
		listed := s.Image().Broker(self.id)
		if listed == nil {
			s.logger.Warn("this broker was unregistered, and gets no partitions until it is restarted")
			return
		}
		if listed.Epoch != self.epoch {
			s.fail(fmt.Errorf("another process has registered as broker %d: give each node an id of its own", self.id))
			return
		}
		ctx, cancel := context.WithTimeout(s.ctx, interval)
		sent := time.Now()
		// call waits until the image is as new as the reply, so HasSession sees any earlier
		// fencing.
		if !s.IsDiskStalled() {
			if _, err := s.call(ctx, heartbeat{incarnation: self, knowsFenced: listed.Fenced}); err == nil {
				s.lastConfirmed.Store(&sent)
			}
		}
		<-ctx.Done()
		cancel()
	}
}

// isLoneBroker reports whether this node is both the controller and the only broker.
func (s *Service) isLoneBroker(status quorum.Status, self incarnation) bool {
	brokers := s.Image().Brokers()
	return status.Leader == s.options.RaftID && len(brokers) == 1 && brokers[0].Epoch == self.epoch && !brokers[0].Fenced
}

// HasSession reports whether this broker is certain that it has not been fenced. Without a
// session, other brokers may already be leading its partitions.
//
// The session is measured from when a heartbeat was sent, so it expires here before it expires
// on the controller. It is also invalid while no quorum leader is known, because the last reply
// may have come from a controller that had been replaced.
func (s *Service) HasSession() bool {
	self := s.self.Load()
	if self == nil {
		return false
	}
	if listed := s.Image().Broker(self.id); listed == nil || listed.Epoch != self.epoch || listed.Fenced {
		return false
	}
	status, _ := s.quorum.Watch()
	if s.isInEveryMajority(status) || s.isLoneBroker(status, *self) {
		return true
	}
	return status.Leader != 0 && time.Since(*s.lastConfirmed.Load()) < config.BrokerSessionTimeoutMs.Duration(s.options.Settings)
}

// isInEveryMajority reports whether this node is one of at most two voters. The quorum then
// cannot commit anything, including a fencing, without it.
func (s *Service) isInEveryMajority(status quorum.Status) bool {
	voters, isVoter := 0, false
	for _, member := range status.Members {
		if member.Voter {
			voters++
			isVoter = isVoter || member.RaftID == s.options.RaftID
		}
	}
	return isVoter && voters <= 2
}

// ReportDamage removes this broker's replica of a partition from the ISR and from the eligible
// replicas, unless no other complete replica is running. The caller must retry after an error.
func (s *Service) ReportDamage(ctx context.Context, topicID protocol.TopicID, partition int32) error {
	self := s.self.Load()
	if self == nil {
		return errcode.New(errcode.BrokerIDNotRegistered, "the broker has yet to register")
	}
	_, err := s.call(ctx, damageReport{incarnation: *self, topicID: topicID, partition: partition})
	return err
}

// ReportLogs tells the controller how far some of this broker's logs go, so that it can elect a
// leader. The format level must be at least metadata.VerifiedReplicasLevel.
func (s *Service) ReportLogs(ctx context.Context, brokerEpoch int64, reports []metadata.LogReport) error {
	_, err := s.call(ctx, logReports{incarnation{id: s.options.Settings.NodeID(), epoch: brokerEpoch}, reports})
	return err
}

// ControlledShutdown moves this broker's partition leaderships to other brokers and takes it
// out of the ISRs, and then transfers the quorum's leadership. It returns at once on a single
// node, and gives up as soon as no majority of the voters is reachable.
func (s *Service) ControlledShutdown(ctx context.Context) error {
	self, image := s.self.Load(), s.Image()
	if self != nil && len(image.Brokers()) > 1 && image.Broker(self.id) != nil {
		errUnreachable := errcode.New(errcode.NotController, "no majority of the voters is in reach")
		calling, cancel := context.WithCancelCause(ctx)
		var watcher sync.WaitGroup
		watcher.Go(func() {
			if _, err := s.quorum.Await(calling, func(status quorum.Status) bool { return !status.Reachable }); err == nil {
				cancel(errUnreachable)
			}
		})
		_, err := s.call(calling, shutdown{*self})
		cancel(nil)
		watcher.Wait()
		if err != nil && errors.Is(context.Cause(calling), errUnreachable) {
			return errUnreachable
		}
		if err != nil {
			return err
		}
	}
	s.quorum.StepDown(ctx)
	return nil
}

// IsDiskStalled reports whether this broker has stopped its heartbeats because its disk has
// stalled, so that the controller fences it. Its own image may never show the fencing, because
// applying metadata needs the disk too. It is always false for the only broker of a cluster.
func (s *Service) IsDiskStalled() bool {
	return s.options.IsDiskStalled != nil && s.options.IsDiskStalled() && len(s.Image().Brokers()) > 1
}
