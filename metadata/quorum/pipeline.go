package quorum

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// A snapshot is taken when the log costs more to replay than the last snapshot
// does to restore, and at least minLogBytes. That keeps a start quick, and the
// cost of snapshots for each change constant.
const (
	minLogBytes        = 128 << 10
	entryOverheadBytes = 256
)

// work is what Raft has done, on its way through the store to the application.
type work struct {
	change State
	// mustSave is false if the change is only of the commit index, which can be
	// learnt again, and so waits for the next transaction.
	mustSave      bool
	proposedBytes int64
	// The rest waits until the change, and all before it, is saved.
	messages  []*raftpb.Message
	installed *raftpb.Snapshot
	committed []*raftpb.Entry
}

func (w *work) isEmpty() bool {
	return w.change.isEmpty() && w.proposedBytes == 0 && len(w.messages) == 0 && len(w.committed) == 0
}

// save puts all the work that is waiting into one transaction, again and again.
func (n *Raft) save() error {
	var change State
	for {
		batch := n.unsaved.await(n.ctx)
		if batch == nil {
			return nil
		}
		mustSave := false
		for _, w := range batch {
			change.merge(w.change)
			mustSave = mustSave || w.mustSave
		}
		if mustSave {
			n.savingSince.Store(new(time.Now()))
			if err := n.options.Store.Save(change); err != nil {
				return err
			}
			n.savingSince.Store(nil)
			change = State{}
		}
		for _, w := range batch {
			n.unsavedBytes.Add(-w.proposedBytes)
			for _, message := range w.messages {
				n.send(message)
			}
			if w.installed != nil || len(w.committed) > 0 {
				n.unapplied.put(work{installed: w.installed, committed: w.committed})
			}
		}
	}
}

func (n *Raft) apply() error {
	a := &n.applier
	for {
		n.post(func(s *Status) { s.Applied, s.appliedTerm = a.index, a.term })
		if a.isSnapshotDue() {
			snapshot, err := a.snapshot()
			if err != nil {
				return err
			}
			n.step(func(r *replica) error { return r.compact(snapshot) })
		}
		batch := n.unapplied.await(n.ctx)
		if batch == nil {
			return nil
		}
		if err := a.apply(batch); err != nil {
			return err
		}
	}
}

// applier feeds the application, and knows where in the log it is.
type applier struct {
	application Application
	term, index uint64
	roster      roster
	// logBytes is the cost of replaying the entries applied since the snapshot.
	logBytes      int
	snapshotBytes int
	snapshotIndex uint64
}

// apply gives the application one call for as many entries as it can.
func (a *applier) apply(batch []work) (err error) {
	var proposals [][]byte
	for _, w := range batch {
		if w.installed != nil {
			// The snapshot covers whatever came before it.
			proposals = nil
			if err := a.restore(w.installed); err != nil {
				return err
			}
		}
		for _, entry := range w.committed {
			a.term, a.index = entry.GetTerm(), entry.GetIndex()
			a.logBytes += len(entry.GetData()) + entryOverheadBytes
			if entry.GetType() != raftpb.EntryNormal {
				if a.roster, _, err = a.roster.after(entry); err != nil {
					return err
				}
			} else if len(entry.GetData()) > 0 {
				// An empty one is the first of a new leader.
				proposals = append(proposals, entry.GetData())
			}
		}
	}
	if len(proposals) == 0 {
		return nil
	}
	extraBytes, err := a.application.Apply(a.term, proposals)
	a.logBytes += extraBytes
	return err
}

func (a *applier) restore(snapshot *raftpb.Snapshot) error {
	members, data, err := splitSnapshot(snapshot)
	if err != nil {
		return err
	}
	*a = applier{
		application: a.application, term: snapshot.GetMetadata().GetTerm(), index: members.index,
		roster: members, snapshotBytes: len(data), snapshotIndex: members.index,
	}
	// The snapshot that founds a quorum has only members.
	if len(data) == 0 {
		return nil
	}
	return a.application.Restore(data)
}

// isSnapshotDue also holds after a change of members, since a new one starts
// from a snapshot that lists it.
func (a *applier) isSnapshotDue() bool {
	return a.logBytes >= max(minLogBytes, a.snapshotBytes) || a.roster.index > a.snapshotIndex
}

func (a *applier) snapshot() (*raftpb.Snapshot, error) {
	data, err := a.application.Snapshot()
	if err != nil {
		return nil, err
	}
	a.logBytes, a.snapshotBytes, a.snapshotIndex = 0, len(data), a.index
	return a.roster.snapshot(a.term, a.index, data)
}
