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
	// trailingEntries stay in memory behind a snapshot, for a follower that lags a little.
	trailingEntries = 64
	// stuckElections is how many election timeouts a transaction may take before
	// the node falls silent, so that one with a working disk takes over.
	stuckElections = 5
)

// replica drives the RawNode. Raft is advanced ahead of the store, which is
// safe because nothing that rests on a write is seen before the write is saved.
// A lone node's election, or a proposal with its commit, is thus one transaction.
type replica struct {
	node   *Raft
	id     uint64
	raft   *raft.RawNode
	log    *raft.MemoryStorage
	roster roster
	// next gathers the work for the store and the application.
	next work
	// held are proposals that wait for the outcome of a transfer of leadership.
	held []proposal
	// settledAt is the index to commit before the members may change again.
	settledAt uint64
	// guide is a leader that was heard of, and may not be in the roster.
	guide Member

	term, leader  uint64
	election      election
	firstElection firstElection
	// acknowledged is how far this process has told the leader of a term that their logs agree.
	acknowledged struct{ term, index uint64 }
	// isStale says that the node's Status lags.
	isStale bool
}

// raftLog is the log as Raft reads it.
type raftLog struct {
	*raft.MemoryStorage
	roster *roster
}

// Snapshot holds back one that is older than the roster, since a follower turns
// down a snapshot that does not list it. A newer one is on its way.
func (l raftLog) Snapshot() (*raftpb.Snapshot, error) {
	snapshot, err := l.MemoryStorage.Snapshot()
	if err == nil && snapshot.GetMetadata().GetIndex() < l.roster.index {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return snapshot, err
}

// restoreReplica also returns what state holds for the application.
func restoreReplica(n *Raft, state State) (r *replica, stored work, err error) {
	r = &replica{node: n, id: n.options.Self.RaftID}
	if err := r.restore(state); err != nil {
		return nil, work{}, err
	}
	if err := r.drain(); err != nil {
		return nil, work{}, err
	}
	stored, r.next = r.next, work{}
	stored.installed = state.Snapshot
	if state.Snapshot == nil && len(n.options.Seeds) == 0 && n.options.OldPeersWait == 0 {
		err = r.found(nil)
	}
	return r, stored, err
}

func (r *replica) restore(state State) (err error) {
	covered := state.Snapshot.GetMetadata().GetIndex()
	last := covered + uint64(len(state.Entries))
	if commit := state.HardState.GetCommit(); commit < covered || commit > last || covered == 0 && last > 0 {
		return corrupt("the metadata log runs from %d to %d but is committed up to %d", covered+1, last, commit)
	}
	r.log = raft.NewMemoryStorage()
	if err := r.stabilise(state); err != nil {
		return err
	}
	self := r.node.options.Self
	if twin, found := r.roster.byNodeID(self.NodeID); found && twin.RaftID != r.id && len(r.roster.members) == 1 {
		return fmt.Errorf("the metadata belongs to Raft id %x and this node is %x: "+
			"the data directory mixes the files of different nodes", twin.RaftID, r.id)
	}
	r.raft, err = raft.NewRawNode(&raft.Config{
		ID: r.id, Storage: raftLog{r.log, &r.roster}, Applied: covered, Logger: raftLogger{r.node.options.Logger},
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, PreVote: true, CheckQuorum: true, StepDownOnRemoval: true,
		MaxSizePerMsg: maxMessageBytes, MaxInflightMsgs: maxInflight,
		// Proposals are made against the leader's own speculative state.
		DisableProposalForwarding: true,
	})
	return err
}

// stabilise puts a change where Raft reads it back.
func (r *replica) stabilise(change State) (err error) {
	if change.Snapshot != nil {
		if r.roster, _, err = splitSnapshot(change.Snapshot); err != nil {
			return err
		}
		if err := r.log.ApplySnapshot(change.Snapshot); err != nil {
			return err
		}
		r.isStale = true
	}
	if change.HardState != nil {
		if err := r.log.SetHardState(change.HardState); err != nil {
			return err
		}
	}
	return r.log.Append(change.Entries)
}

func (r *replica) run() (err error) {
	// A panic may be a bug here or in another node, so it proves nothing about the stored data.
	defer func() {
		if cause := recover(); cause != nil {
			r.node.options.Logger.Error("the Raft loop has panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the metadata quorum met an internal error (%v): keep the data directory as it is, "+
				"start the node again, and report this with its log", cause)
		}
	}()
	var ticks <-chan time.Time
	r.hurry()
	for err == nil {
		if err = r.flush(); err != nil {
			break
		}
		if len(r.roster.members) == 1 && r.leader == r.id {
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

func (r *replica) tickInterval() time.Duration { return r.node.options.ElectionTimeout / electionTicks }

// flush makes the proposals that wait, and hands on all that Raft has done.
func (r *replica) flush() error {
	r.held = append(r.held, r.node.proposals.take()...)
	// Raft drops proposals during a transfer, which would leave a gap if it then failed.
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
	if r.isStale {
		r.publish()
	}
	r.pass()
	return nil
}

func (r *replica) pass() {
	if !r.next.isEmpty() {
		r.node.unsaved.put(r.next)
	}
	r.next = work{}
}

func (r *replica) drain() error {
	for r.raft.HasReady() {
		ready := r.raft.Ready()
		change := State{HardState: ready.HardState, Entries: ready.Entries}
		if !raft.IsEmptySnap(ready.Snapshot) {
			// One piece of work has its snapshot before its entries.
			r.pass()
			change.Snapshot, r.next.installed = ready.Snapshot, ready.Snapshot
		}
		if err := r.stabilise(change); err != nil {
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

func (r *replica) commit(entries []*raftpb.Entry) error {
	for _, entry := range entries {
		if entry.GetType() == raftpb.EntryNormal {
			continue
		}
		next, change, err := r.roster.after(entry)
		if err != nil {
			return err
		}
		r.raft.ApplyConfChange(change)
		r.roster, r.isStale = next, true
	}
	r.next.committed = append(r.next.committed, entries...)
	return nil
}

// route sends heartbeats now, and holds other messages for the save. A heartbeat
// claims no more than what its receiver has acknowledged, and its answer nothing.
func (r *replica) route(messages []*raftpb.Message) {
	isStuck := r.node.isSaveStuck()
	for _, message := range messages {
		kind := message.GetType()
		if kind == raftpb.MsgSnap {
			// If it is lost after all, the next probe finds that out.
			r.raft.ReportSnapshot(message.GetTo(), raft.SnapshotFinish)
		}
		if kind == raftpb.MsgAppResp && !message.GetReject() {
			if r.acknowledged.term != message.GetTerm() {
				r.acknowledged.term, r.acknowledged.index = message.GetTerm(), 0
			}
			r.acknowledged.index = max(r.acknowledged.index, message.GetIndex())
		}
		if (kind == raftpb.MsgVoteResp || kind == raftpb.MsgPreVoteResp) && !message.GetReject() {
			r.yield()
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
func (r *replica) compact(snapshot *raftpb.Snapshot) error {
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
	if len(r.roster.members) > 1 {
		index -= min(index, trailingEntries)
	}
	if first, err := r.log.FirstIndex(); err != nil || index < first {
		return err
	}
	return r.log.Compact(index)
}

func (r *replica) lastIndex() uint64 {
	last, _ := r.log.LastIndex() // A MemoryStorage always knows it.
	return last
}
