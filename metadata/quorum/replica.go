package quorum

import (
	"fmt"
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

const (
	electionTicks   = 10
	heartbeatTicks  = 1
	maxMessageBytes = 1 << 20
	maxInflight     = 64

	// A snapshot is taken when the log costs more to replay than the last
	// snapshot does to restore, and at least minLogBytes. That keeps a start
	// quick, and the cost of snapshots for each change constant.
	minLogBytes        = 128 << 10
	entryOverheadBytes = 256
)

// replica drives the RawNode. It is not safe for concurrent use.
type replica struct {
	raft        *raft.RawNode
	log         *raft.MemoryStorage
	store       Store
	application Application
	report      func(Status)

	// unsaved is what raft has been told is stable and the store has yet to get.
	unsaved State
	voters  *raftpb.ConfState
	applied uint64
	// logBytes is the cost of replaying the entries applied since the snapshot.
	logBytes      int
	snapshotBytes int
}

func openReplica(options Options, report func(Status)) (*replica, error) {
	r := &replica{log: raft.NewMemoryStorage(), store: options.Store, application: options.Application, report: report}
	state, err := r.store.Load()
	if err != nil {
		return nil, err
	}
	if state.isEmpty() {
		state = founding(options.ID)
		r.unsaved = state
	}
	if err := check(state, options.ID); err != nil {
		return nil, err
	}
	if err := r.restore(state); err != nil {
		return nil, err
	}
	r.raft, err = raft.NewRawNode(&raft.Config{
		ID: options.ID, Storage: r.log, Applied: r.applied, Logger: raftLogger{options.Logger},
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, PreVote: true, CheckQuorum: true,
		MaxSizePerMsg: maxMessageBytes, MaxInflightMsgs: maxInflight,
		// Proposals are made against the leader's own speculative state.
		DisableProposalForwarding: true,
	})
	return r, err
}

func (r *replica) restore(state State) error {
	covered := state.Snapshot.GetMetadata()
	r.voters, r.applied, r.snapshotBytes = covered.GetConfState(), covered.GetIndex(), len(state.Snapshot.GetData())
	if r.snapshotBytes > 0 {
		if err := r.application.Restore(state.Snapshot.GetData()); err != nil {
			return err
		}
	}
	// The data stays out of memory: the application can encode it again.
	if err := r.log.ApplySnapshot(&raftpb.Snapshot{Metadata: covered}); err != nil {
		return err
	}
	if err := r.stabilise(state); err != nil {
		return err
	}
	return r.apply(state.Entries[:state.HardState.GetCommit()-r.applied])
}

func (r *replica) campaign() error {
	if err := r.raft.Campaign(); err != nil {
		return fmt.Errorf("electing the controller: %w", err)
	}
	return r.commit(nil)
}

// commit takes proposals through raft, the store and the application.
//
// Raft is advanced ahead of the store, which is safe because nothing it does is
// seen before the save. A whole election, or proposals with their commit index,
// therefore cost one transaction.
func (r *replica) commit(proposals [][]byte) error {
	for _, data := range proposals {
		if err := r.raft.Propose(data); err != nil {
			return fmt.Errorf("proposing a metadata change: %w", err)
		}
	}
	var committed []*raftpb.Entry
	for r.raft.HasReady() {
		ready := r.raft.Ready()
		change := State{HardState: ready.HardState, Entries: ready.Entries}
		if err := r.stabilise(change); err != nil {
			return err
		}
		r.unsaved.merge(change)
		committed = append(committed, ready.CommittedEntries...)
		r.raft.Advance(ready)
	}
	if r.unsaved.isEmpty() {
		return nil
	}
	if err := r.store.Save(r.unsaved); err != nil {
		return err
	}
	r.unsaved = State{}
	status := r.raft.BasicStatus()
	r.report(Status{Term: status.GetTerm(), Committed: status.GetCommit()})
	if err := r.apply(committed); err != nil {
		return err
	}
	if r.logBytes < max(minLogBytes, r.snapshotBytes) {
		return nil
	}
	return r.compact()
}

// stabilise puts entries and the hard state where raft reads them back.
func (r *replica) stabilise(change State) error {
	if change.HardState != nil {
		if err := r.log.SetHardState(change.HardState); err != nil {
			return err
		}
	}
	return r.log.Append(change.Entries)
}

func (r *replica) apply(entries []*raftpb.Entry) error {
	var proposals [][]byte
	for _, entry := range entries {
		if entry.GetType() != raftpb.EntryNormal {
			return fmt.Errorf("entry %d of the metadata log changes the quorum, which needs a newer Minnow", entry.GetIndex())
		}
		// Each new leader writes an empty entry.
		if data := entry.GetData(); len(data) > 0 {
			proposals = append(proposals, data)
		}
		r.applied = entry.GetIndex()
		r.logBytes += len(entry.GetData()) + entryOverheadBytes
	}
	if len(proposals) == 0 {
		return nil
	}
	extraBytes, err := r.application.Apply(proposals)
	r.logBytes += extraBytes
	return err
}

// compact replaces the applied entries with a snapshot.
func (r *replica) compact() error {
	data, err := r.application.Snapshot()
	if err != nil {
		return err
	}
	snapshot, err := r.log.CreateSnapshot(r.applied, r.voters, nil)
	if err != nil {
		return err
	}
	snapshot.Data = data
	change := State{Snapshot: snapshot}
	last, err := r.log.LastIndex()
	if err == nil && last > r.applied {
		change.Entries, err = r.log.Entries(r.applied+1, last+1, math.MaxUint64)
	}
	if err != nil {
		return err
	}
	if err := r.store.Save(change); err != nil {
		return err
	}
	r.logBytes, r.snapshotBytes = 0, len(data)
	return r.log.Compact(r.applied)
}

// founding is the state of a new quorum: a snapshot of nothing, which names the voters.
func founding(voter uint64) State {
	return State{
		HardState: &raftpb.HardState{Term: new(uint64(1)), Commit: new(uint64(1))},
		Snapshot: &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
			Index: new(uint64(1)), Term: new(uint64(1)), ConfState: &raftpb.ConfState{Voters: []uint64{voter}},
		}},
	}
}

// check turns down a stored state that raft would panic on, or that this node
// could never lead.
func check(state State, id uint64) error {
	covered := state.Snapshot.GetMetadata().GetIndex()
	last := covered + uint64(len(state.Entries))
	if commit := state.HardState.GetCommit(); covered == 0 || commit < covered || commit > last {
		return corrupt("the metadata log runs from %d to %d but is committed up to %d", covered+1, last, commit)
	}
	if voters := state.Snapshot.GetMetadata().GetConfState().GetVoters(); id == raft.None || !slices.Equal(voters, []uint64{id}) {
		return fmt.Errorf("the metadata belongs to Raft ids %x and this node is %x: "+
			"the data directory mixes the files of different nodes", voters, id)
	}
	return nil
}
