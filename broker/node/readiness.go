package node

import (
	"errors"
	"slices"

	"github.com/minnow/minnow/metadata"
)

// TouchDisk has an idle node find out, in the background, whether its disk still answers.
func (n *Node) TouchDisk() { n.storage.watch.Touch() }

// Ready returns why the node should not be given clients, or why the next node of a
// rolling restart should not be stopped yet. It never waits for the disk.
func (n *Node) Ready() error {
	switch {
	case n.storage.watch.IsStalled():
		return errors.New("the disk has stopped answering")
	case n.metadata.IsJoiningVoters():
		return errors.New("the node has yet to become a voter")
	case !n.IsBroker():
		return nil
	}
	// A broker that is cut off cannot learn that it has been fenced.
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

// isCatchingUp reports whether a replica here is out of sync and can do something about it. It is
// asked only until they have all been in sync once since the broker was started or fenced: under
// heavy load every broker may be behind somewhere, and clients would then be sent to none.
func (n *Node) isCatchingUp(image *metadata.Image) bool {
	self, isComplete := n.Settings().NodeID(), true
	for topic := range image.Topics() {
		for index, state := range topic.Partitions {
			// A replica that a reassignment is adding was not part of the partition's redundancy before.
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

// noteFencing has a broker that was fenced, and so left every ISR, prove itself ready again.
func (n *Node) noteFencing(image *metadata.Image) {
	if self := image.Broker(n.Settings().NodeID()); self != nil && self.Fenced {
		n.hasCaughtUp.Store(false)
	}
}
