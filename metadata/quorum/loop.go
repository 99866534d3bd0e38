package quorum

import (
	"fmt"
	"math"
	"runtime/debug"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

const (
	electionTicks   = 20
	heartbeatTicks  = 2
	maxMessageBytes = 1 << 20
	maxInflight     = 64
	// trailingEntries are kept in memory after a snapshot, so that a slightly lagging follower
	// does not need the snapshot.
	trailingEntries = 64
	// stuckElections is how many election timeouts a transaction may take before the node stops
	// sending messages, so that a node with a working disk is elected.
	stuckElections = 5
)

// raftLoop drives etcd-raft's RawNode. It advances Raft before the Store has saved the changes.
// That is safe because no message or entry that depends on a write leaves the pipeline before
// the write is saved. It lets a single node save an election, or a proposal together with its
// commit, in one transaction.
type raftLoop struct {
	node       *Raft
	id         uint64
	raft       *raft.RawNode
	log        *raft.MemoryStorage
	membership membership
	// next collects the work for the Store and the Application.
	next work
	// held are proposals that wait for a leadership transfer to succeed or fail.
	held []proposal
	// confChangeIndex must be committed before the next membership change may be proposed.
	confChangeIndex uint64
	// leaderHint is a leader that a peer reported. It may not be in the membership yet.
	leaderHint Member

	term, leader  uint64
	election      election
	firstElection firstElection
	// acknowledged is the highest index that this process has acknowledged to the leader of a
	// term.
	acknowledged struct{ term, index uint64 }
	// statusIsStale means that the published Status must be updated.
	statusIsStale bool
}

// raftLog is the log as Raft reads it.
type raftLog struct {
	*raft.MemoryStorage
	membership *membership
}

// Snapshot withholds a snapshot that is older than the last membership change, because a
// follower rejects a snapshot that does not list it. The applier is already making a newer one.
func (l raftLog) Snapshot() (*raftpb.Snapshot, error) {
	snapshot, err := l.MemoryStorage.Snapshot()
	if err == nil && snapshot.GetMetadata().GetIndex() < l.membership.index {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return snapshot, err
}

// restoreLoop builds the loop from the Store's state. stored is the part of that state that the
// Application must apply.
func restoreLoop(n *Raft, state State) (r *raftLoop, stored work, err error) {
	r = &raftLoop{node: n, id: n.options.Self.RaftID}
	if err := r.restore(state); err != nil {
		return nil, work{}, err
	}
	if err := r.drain(); err != nil {
		return nil, work{}, err
	}
	stored, r.next = r.next, work{}
	stored.installed = state.Snapshot
	if state.Snapshot == nil && len(n.options.Seeds) == 0 && n.options.OldPeersWait == 0 {
		err = r.bootstrap(nil)
	}
	return r, stored, err
}

func (r *raftLoop) restore(state State) (err error) {
	covered := state.Snapshot.GetMetadata().GetIndex()
	last := covered + uint64(len(state.Entries))
	if commit := state.HardState.GetCommit(); commit < covered || commit > last || covered == 0 && last > 0 {
		return corrupt("the metadata log runs from %d to %d but is committed up to %d", covered+1, last, commit)
	}
	r.log = raft.NewMemoryStorage()
	if err := r.storeInMemory(state); err != nil {
		return err
	}
	self := r.node.options.Self
	if stored, found := r.membership.byNodeID(self.NodeID); found && stored.RaftID != r.id && len(r.membership.members) == 1 {
		return fmt.Errorf("the metadata belongs to Raft id %x and this node is %x: "+
			"the data directory mixes the files of different nodes", stored.RaftID, r.id)
	}
	r.raft, err = raft.NewRawNode(&raft.Config{
		ID: r.id, Storage: raftLog{r.log, &r.membership}, Applied: covered, Logger: raftLogger{r.node.options.Logger},
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, PreVote: true, CheckQuorum: true, StepDownOnRemoval: true,
		MaxSizePerMsg: maxMessageBytes, MaxInflightMsgs: maxInflight,
		// A proposal is valid only against the speculative state of the leader that made it.
		DisableProposalForwarding: true,
	})
	return err
}

// storeInMemory writes a change to the in-memory log that Raft reads.
func (r *raftLoop) storeInMemory(change State) (err error) {
	if change.Snapshot != nil {
		if r.membership, _, err = splitSnapshot(change.Snapshot); err != nil {
			return err
		}
		if err := r.log.ApplySnapshot(change.Snapshot); err != nil {
			return err
		}
		r.statusIsStale = true
	}
	if change.HardState != nil {
		if err := r.log.SetHardState(change.HardState); err != nil {
			return err
		}
	}
	return r.log.Append(change.Entries)
}

func (r *raftLoop) run() (err error) {
	// A panic may come from a bug here or on another node, so it is not reported as corruption.
	defer func() {
		if cause := recover(); cause != nil {
			r.node.options.Logger.Error("the Raft loop has panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the metadata quorum met an internal error (%v): keep the data directory as it is, "+
				"start the node again, and report this with its log", cause)
		}
	}()
	var ticks <-chan time.Time
	r.campaignEarly()
	for err == nil {
		if err = r.flush(); err != nil {
			break
		}
		if len(r.membership.members) == 1 && r.leader == r.id {
			ticks = nil
		} else if ticks == nil {
			ticks = time.Tick(r.tickInterval())
		}
		select {
		case step := <-r.node.steps:
			err = step(r)
		case <-r.node.proposals.filled:
		case <-ticks:
			r.tick()
		case <-r.node.ctx.Done():
			return nil
		}
	}
	return err
}

func (r *raftLoop) tickInterval() time.Duration {
	return r.node.options.ElectionTimeout / electionTicks
}

// flush passes the waiting proposals to Raft, and passes Raft's output to the saver.
func (r *raftLoop) flush() error {
	r.held = append(r.held, r.node.proposals.take()...)
	// Raft drops proposals during a leadership transfer. If the transfer then failed, the log
	// would have a gap.
	if status := r.raft.BasicStatus(); status.LeadTransferee == raft.None {
		for _, proposed := range r.held {
			r.next.proposedBytes += proposed.cost()
			if status.RaftState != raft.StateLeader || status.GetTerm() != proposed.term {
				continue
			}
			if err := r.raft.Propose(proposed.data); err != nil {
				return fmt.Errorf("proposing a metadata change: %w", err)
			}
		}
		r.held = nil
	}
	if err := r.drain(); err != nil {
		return err
	}
	if r.statusIsStale {
		r.publish()
	}
	r.enqueueWork()
	return nil
}

func (r *raftLoop) enqueueWork() {
	if !r.next.isEmpty() {
		r.node.unsaved.put(r.next)
	}
	r.next = work{}
}

func (r *raftLoop) drain() error {
	for r.raft.HasReady() {
		ready := r.raft.Ready()
		change := State{HardState: ready.HardState, Entries: ready.Entries}
		if !raft.IsEmptySnap(ready.Snapshot) {
			// A work item's snapshot must precede its entries, so start a new item.
			r.enqueueWork()
			change.Snapshot, r.next.installed = ready.Snapshot, ready.Snapshot
		}
		if err := r.storeInMemory(change); err != nil {
			return err
		}
		r.next.change.merge(change)
		r.next.mustSave = r.next.mustSave || ready.MustSync || change.Snapshot != nil
		if err := r.commit(ready.CommittedEntries); err != nil {
			return err
		}
		r.raft.Advance(ready)
		r.route(ready.Messages)
		r.noteLeader()
	}
	return nil
}

func (r *raftLoop) commit(entries []*raftpb.Entry) error {
	for _, entry := range entries {
		if entry.GetType() == raftpb.EntryNormal {
			continue
		}
		next, change, err := r.membership.after(entry)
		if err != nil {
			return err
		}
		r.raft.ApplyConfChange(change)
		r.membership, r.statusIsStale = next, true
	}
	r.next.committed = append(r.next.committed, entries...)
	return nil
}

// route sends heartbeats at once, and holds every other message until the next save. That is
// safe because a heartbeat carries no commit index beyond what its receiver has acknowledged,
// and a heartbeat response promises nothing.
func (r *raftLoop) route(messages []*raftpb.Message) {
	isStuck := r.node.isSaveStuck()
	for _, message := range messages {
		kind := message.GetType()
		if kind == raftpb.MsgSnap {
			// Assume that the snapshot arrives. If it is lost, Raft's next probe notices.
			r.raft.ReportSnapshot(message.GetTo(), raft.SnapshotFinish)
		}
		if kind == raftpb.MsgAppResp && !message.GetReject() {
			if r.acknowledged.term != message.GetTerm() {
				r.acknowledged.term, r.acknowledged.index = message.GetTerm(), 0
			}
			r.acknowledged.index = max(r.acknowledged.index, message.GetIndex())
		}
		if (kind == raftpb.MsgVoteResp || kind == raftpb.MsgPreVoteResp) && !message.GetReject() {
			r.delayCampaign()
		}
		switch {
		case isStuck:
		case kind == raftpb.MsgHeartbeat || kind == raftpb.MsgHeartbeatResp:
			r.node.send(message)
		default:
			r.next.messages = append(r.next.messages, message)
		}
	}
}

// compact replaces the entries that a snapshot covers.
func (r *raftLoop) compact(snapshot *raftpb.Snapshot) error {
	index := snapshot.GetMetadata().GetIndex()
	if current, err := r.log.Snapshot(); err != nil || index <= current.GetMetadata().GetIndex() {
		return err
	}
	if _, err := r.log.CreateSnapshot(index, snapshot.GetMetadata().GetConfState(), snapshot.GetData()); err != nil {
		return err
	}
	change := State{Snapshot: snapshot}
	if last := r.lastIndex(); last > index {
		var err error
		if change.Entries, err = r.log.Entries(index+1, last+1, math.MaxUint64); err != nil {
			return err
		}
	}
	r.next.change.merge(change)
	r.next.mustSave = true
	if len(r.membership.members) > 1 {
		index -= min(index, trailingEntries)
	}
	if first, err := r.log.FirstIndex(); err != nil || index < first {
		return err
	}
	return r.log.Compact(index)
}

func (r *raftLoop) lastIndex() uint64 {
	last, _ := r.log.LastIndex() // A MemoryStorage never fails here.
	return last
}
