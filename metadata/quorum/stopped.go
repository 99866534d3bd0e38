package quorum

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"go.etcd.io/raft/v3/raftpb"
)

// Log is the content of the store of a node that is not running.
type Log struct {
	// Term and Index are those of the last entry, and zero in an empty store.
	Term, Index uint64
	// Committed is a lower bound, because the commit index is saved only along with other
	// changes.
	Committed uint64
	// Members is the membership after the last entry.
	Members []Member
	// Snapshot is the Application's state at SnapshotIndex. It may be empty.
	Snapshot      []byte
	SnapshotIndex uint64
	Entries       []Entry
	// MetaPageDamaged means that one of bbolt's two meta pages is corrupt. No data was lost.
	MetaPageDamaged bool
}

// Entry is a proposal, a membership change, or the empty entry that starts a term.
type Entry struct {
	Term, Index uint64
	Proposal    []byte
	// Change says what happens to Member, or is empty.
	Change string
	Member Member
}

// ReadBolt checks and reads a bbolt file, and never writes to it. Its errors are
// those of OpenBolt, and fs.ErrNotExist.
func ReadBolt(path string, keys Keys) (*Log, error) {
	store := &boltStore{path: path, keys: keys, readOnly: true}
	salvaged, err := store.checkFile()
	if salvaged != nil {
		log, err := salvaged.log()
		if err == nil {
			log.MetaPageDamaged = true
		}
		return log, err
	}
	if err == nil {
		err = store.open()
	}
	if err != nil {
		return nil, fmt.Errorf("opening the metadata in %s: %w", path, err)
	}
	state, err := store.Load()
	if err := errors.Join(err, store.Close()); err != nil {
		return nil, err
	}
	return state.log()
}

func (s *State) log() (_ *Log, err error) {
	log, members := &Log{Committed: s.HardState.GetCommit()}, membership{}
	if s.Snapshot != nil {
		if members, log.Snapshot, err = splitSnapshot(s.Snapshot); err != nil {
			return nil, err
		}
		log.Term, log.Index, log.SnapshotIndex = s.Snapshot.GetMetadata().GetTerm(), members.index, members.index
	}
	for _, stored := range s.Entries {
		entry := Entry{Term: stored.GetTerm(), Index: stored.GetIndex()}
		if stored.GetType() == raftpb.EntryNormal {
			entry.Proposal = stored.GetData()
		} else {
			next, change, err := members.after(stored)
			if err != nil {
				return nil, err
			}
			entry.Change = describeChange(change.GetType())
			if change.GetType() == raftpb.ConfChangeRemoveNode {
				entry.Member, _ = members.byRaftID(change.GetNodeId())
			} else {
				entry.Member, _ = next.byRaftID(change.GetNodeId())
			}
			members = next
		}
		log.Term, log.Index, log.Entries = entry.Term, entry.Index, append(log.Entries, entry)
	}
	log.Members = members.members
	return log, nil
}

// Refound returns the state of a new quorum whose only member is self, and whose Application
// starts from snapshot. The quorum has a new id, so nodes of an earlier quorum cannot join or
// disturb it.
func Refound(self Member, term uint64, snapshot []byte) (State, error) {
	self.Voter = true
	founding, err := membership{quorumID: rand.Uint64() | 1}.with(self).snapshot(term, 1, snapshot)
	return State{Snapshot: founding, HardState: &raftpb.HardState{Term: &term, Commit: new(uint64(1))}}, err
}

// WriteBolt durably replaces the file at path, which must not be open. A crash leaves either
// the old file or the new one.
func WriteBolt(path string, keys Keys, state State) error {
	if err := (&boltStore{path: path, keys: keys}).create(state); err != nil {
		return fmt.Errorf("writing the metadata in %s: %w", path, err)
	}
	return nil
}
