package node

import (
	"errors"
	"slices"

	"github.com/minnow/minnow/metadata"
)

// TouchDisk makes an idle node check, in the background, whether its disk still answers.
func (n *Node) TouchDisk() { n.storage.stalls.Touch() }

// Ready returns why the node should not be given clients, or why the next node of a
// rolling restart should not be stopped yet. It never waits for the disk.
func (n *Node) Ready() error {
	switch {
	case n.storage.stalls.IsStalled():
		return errors.New("the disk has stopped answering")
	case n.metadata.IsJoiningVoters():
		return errors.New("the node has yet to become a voter")
	case !n.IsBroker():
		return nil
	}
	// A broker that cannot reach the controller would not learn that it has been fenced, so check for
	// a leader too.
	quorum, _ := n.metadata.Quorum()
	image := n.Image()
	if self := image.Broker(n.Settings().NodeID()); quorum.Leader == 0 || self == nil || self.Fenced || self.ShuttingDown {
		return errors.New("the broker is stopped, shutting down, fenced, or without a controller")
	}
	if !n.hasCaughtUp.Load() && n.isCatchingUp(image) {
		return errors.New("the broker's replicas are still catching up")
	}
	return nil
}

// isCatchingUp reports whether a replica on this broker is outside its ISR and has a leader to fetch
// from. Ready stops asking once all replicas have been in sync since the broker was started or fenced.
// Under heavy load every broker may lag on some partition, and then none would be ready.
func (n *Node) isCatchingUp(image *metadata.Image) bool {
	self, isComplete := n.Settings().NodeID(), true
	for topic := range image.Topics() {
		for index, state := range topic.Partitions {
			// A replica that a reassignment is still adding does not count: the partition had its full
			// redundancy without it.
			if !slices.Contains(state.Replicas, self) || slices.Contains(state.ISR, self) || slices.Contains(state.Adding(), self) {
				continue
			}
			replica, err := n.replicas.Partition(topic.ID, int32(index))
			if state.Leader != metadata.NoLeader && (err != nil || !replica.LeaderIsOffline()) {
				return true
			}
			isComplete = false // There is nothing to copy from until another broker is back.
		}
	}
	n.hasCaughtUp.Store(isComplete)
	return false
}

// resetReadinessIfFenced makes a broker that was fenced, and so left every ISR, catch up again before
// it is ready.
func (n *Node) resetReadinessIfFenced(image *metadata.Image) {
	if self := image.Broker(n.Settings().NodeID()); self != nil && self.Fenced {
		n.hasCaughtUp.Store(false)
	}
}
