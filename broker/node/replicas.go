package node

import (
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/replica/eviction"
	"github.com/minnow/minnow/broker/replica/forwarding"
	"github.com/minnow/minnow/broker/replica/scrub"
)

// replicaServices are the services that work directly on the replicas' logs. All are nil on a node
// that is only a controller.
type replicaServices struct {
	forwarding *forwarding.Tracker
	evictor    *eviction.Evictor
	scrubber   *scrub.Scrubber
}

// Forwarding returns how far the uplink has forwarded the broker's partitions.
func (n *Node) Forwarding() *forwarding.Tracker { return n.forwarding }

// Evictor returns the service that drops old records when the disk is full.
func (n *Node) Evictor() *eviction.Evictor { return n.evictor }

// Scrubber returns the service that verifies stored records in the background.
func (n *Node) Scrubber() *scrub.Scrubber { return n.scrubber }

// newReplicas creates the replica set, still without partitions, and the services around it.
func (n *Node) newReplicas() {
	n.replicas = replica.NewSet(replica.Options{
		NodeID: n.Settings().NodeID(), Settings: n.Settings, FS: n.storage.files, Dir: n.storage.dir,
		Syncs: &n.recorder.Syncs, Controller: n.metadata, Peers: n.peers, DataClock: n.clock, Logger: n.logger,
		JournalBytes: n.storage.journalBytes(n.Settings()),
	})
	n.forwarding = forwarding.NewTracker(n.replicas)
	n.evictor = eviction.New(n.storage.limiter, n.replicas, n.forwarding)
	n.scrubber = scrub.New(n.replicas)
	n.replicas.Uplink, n.replicas.Space = n.forwarding, n.evictor
}
