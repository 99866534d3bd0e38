package datadir

import (
	"errors"
	"fmt"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/journal"
)

// Journal returns the journal of the directory's partitions.
func (d *Dir) Journal() *journal.Journal { return d.journal }

// openJournal reads the journal. It is in partitions/, so that it is on the same volume as the records.
func (d *Dir) openJournal(found contents, mayRepair bool) error {
	at := journal.Location{FS: d.fs, Directory: d.PartitionsPath(), Entries: found.journalFiles, CheckVolume: d.CheckVolume}
	opened, damage, err := journal.Open(at, d.manifest.Keys())
	d.journal = opened
	switch {
	case err == nil && damage == nil:
		// A broker must start on a full disk, since only then can its records be deleted.
		err = d.journal.Confirm()
		if vfs.IsNoSpace(err) {
			return nil
		}
	case err == nil && !mayRepair:
		return fmt.Errorf("%w: %s: %s: %s", vfs.ErrCorrupt, damage.Path, damage.Detail, Advice(d.path))
	case err == nil:
		err = d.repairJournal(d.losses, damage)
	}
	if err != nil {
		return d.unusable(err)
	}
	return nil
}

// repairJournal records that a damaged journal may have lost records, and rewrites it without the damage.
func (d *Dir) repairJournal(losses *Losses, damage *journal.Damage) error {
	// Nothing tells which partitions the damaged part was for. So the cluster must not count on any
	// replica here to have every committed record.
	if err := d.SetUnsynced(true); err != nil {
		return err
	}
	detail := fmt.Sprintf("the journal was damaged (%s), so records that were acknowledged just before a crash may be missing", damage.Detail)
	if err := losses.Record(UnlistedLoss(detail)); err != nil {
		return err
	}
	return d.journal.Trim()
}

// ReadJournal sets Journal and JournalDamage.
func (s *Stopped) ReadJournal() error {
	found, err := s.dir.list()
	if err != nil {
		return err
	}
	at := journal.Location{FS: s.dir.fs, Directory: s.PartitionsPath(), Entries: found.journalFiles}
	s.Journal, s.JournalDamage, err = journal.Open(at, s.Keys(nil))
	s.dir.journal = s.Journal
	return err
}

// RepairJournal gives up the damaged part of the journal, and lists that as a loss.
func (s *Stopped) RepairJournal() error {
	losses, err := s.Losses()
	if err != nil {
		return err
	}
	return errors.Join(s.dir.repairJournal(losses, s.JournalDamage), s.Journal.Close())
}
