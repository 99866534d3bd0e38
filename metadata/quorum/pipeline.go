package quorum

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// A snapshot is taken when the log costs more to replay than the last snapshot costs to
// restore, and is at least minLogBytes long. That keeps startup fast, and keeps the amortized
// cost of snapshots constant for each change.
const (
	minLogBytes        = 128 << 10
	entryOverheadBytes = 256
)

// work is a unit of Raft's output. It goes first to the Store and then to the Application.
type work struct {
	change State
	// mustSave is false if only the commit index changed. That index can be learned again after
	// a restart, so it is saved with the next transaction.
	mustSave      bool
	proposedBytes int64
	// The remaining fields are acted on only after this change and all earlier ones are saved.
	messages  []*raftpb.Message
	installed *raftpb.Snapshot
	committed []*raftpb.Entry
}

func (w *work) isEmpty() bool {
	return w.change.isEmpty() && w.proposedBytes == 0 && len(w.messages) == 0 && len(w.committed) == 0
}

// save is the saver goroutine. Each iteration writes all the waiting work in one transaction.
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

// apply is the applier goroutine. It also takes the snapshots.
func (n *Raft) apply() error {
	a := &n.applier
	for {
		n.updateStatus(func(s *Status) { s.Applied, s.appliedTerm = a.index, a.term })
		if a.isSnapshotDue() {
			snapshot, err := a.snapshot()
			if err != nil {
				return err
			}
			n.step(func(r *raftLoop) error { return r.compact(snapshot) })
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

// applier passes committed entries to the Application, and tracks its position in the log.
type applier struct {
	application Application
	term, index uint64
	membership  membership
	// logBytes is the cost of replaying the entries applied since the snapshot.
	logBytes      int
	snapshotBytes int
	snapshotIndex uint64
}

// apply passes as many entries as possible in one call of the Application.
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
				if a.membership, _, err = a.membership.after(entry); err != nil {
					return err
				}
			} else if len(entry.GetData()) > 0 {
				// An empty entry is the no-op that a new leader appends.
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
		membership: members, snapshotBytes: len(data), snapshotIndex: members.index,
	}
	// The first snapshot of a new quorum has only the members.
	if len(data) == 0 {
		return nil
	}
	return a.application.Restore(data)
}

// isSnapshotDue is also true after a membership change, because a new member must start from a
// snapshot that lists it.
func (a *applier) isSnapshotDue() bool {
	return a.logBytes >= max(minLogBytes, a.snapshotBytes) || a.membership.index > a.snapshotIndex
}

func (a *applier) snapshot() (*raftpb.Snapshot, error) {
	data, err := a.application.Snapshot()
	if err != nil {
		return nil, err
	}
	a.logBytes, a.snapshotBytes, a.snapshotIndex = 0, len(data), a.index
	return a.membership.snapshot(a.term, a.index, data)
}
