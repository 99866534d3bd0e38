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
	// Committed is a lower bound: the commit index is not saved by itself.
	Committed uint64
	// Members are as the last entry leaves them.
	Members []Member
	// Snapshot is the Application's state at SnapshotIndex. It may be empty.
	Snapshot      []byte
	SnapshotIndex uint64
	Entries       []Entry
	// MetaPageDamaged says that the file has a garbled meta page, which has cost nothing.
	MetaPageDamaged bool
}

// Entry is a proposal, a change of members, or else the first entry of a term.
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
	log, members := &Log{Committed: s.HardState.GetCommit()}, roster{}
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
			if entry.Change = describeChange(change.GetType()); change.GetType() == raftpb.ConfChangeRemoveNode {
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

// Refound returns the content of a store whose only member is self, and whose
// Application starts from a snapshot. It is a new quorum, which the nodes of any
// earlier one cannot join or disturb.
func Refound(self Member, term uint64, snapshot []byte) (State, error) {
	self.Voter = true
	founding, err := roster{quorumID: rand.Uint64() | 1}.with(self).snapshot(term, 1, snapshot)
	return State{Snapshot: founding, HardState: &raftpb.HardState{Term: &term, Commit: new(uint64(1))}}, err
}

// WriteBolt durably replaces the file at path, which nobody has open. A crash
// leaves either the old file or the new.
func WriteBolt(path string, keys Keys, state State) error {
	if err := (&boltStore{path: path, keys: keys}).create(state); err != nil {
		return fmt.Errorf("writing the metadata in %s: %w", path, err)
	}
	return nil
}

// Seal puts data in the envelope that the store's values have, encrypted if the
// store is. The purpose is not stored, and Unseal must be given the same.
func (k Keys) Seal(purpose string, data []byte) []byte { return k.seal([]byte(purpose), data) }

// Unseal undoes Seal. Its errors match vfs.ErrCorrupt or ErrWrongKey.
func (k Keys) Unseal(purpose string, sealed []byte) ([]byte, error) {
	return k.unseal([]byte(purpose), sealed)
}

// Encrypts reports whether Seal does.
func (k Keys) Encrypts() bool { return k.active != noKey }
