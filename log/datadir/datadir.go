// Package datadir owns the top of a broker's data directory:
//
//	minnow.identity   the format version and whose directory this is
//	minnow.lock       locked while a broker runs
//	minnow.manifest   the partitions that must exist, how long they must be, and their high watermarks
//	minnow.reserve    space held back for when the disk is full, which package space owns
//	minnow.restoring  there from the start of a restore to its end
//	minnow.clock      how the wall clock has jumped, which package dataclock owns
//	minnow.unsynced   there while acknowledged writes may not be on disk
//	minnow.shutdown   the broker epoch of the last clean shutdown
//	minnow.forwarded  how far the uplink has taken each partition
//	minnow.losses     the lost records that no operator has acknowledged
//	metadata.db       the Raft log, which package metadata owns
//	partitions/       a directory for each partition, which package log owns, the files of package
//	                  journal, and minnow.volume
//
// Open changes nothing in a directory that it refuses. The first three files
// and partitions/ are durable before Open first returns, so metadata or a
// partition without them is damage, while any part of them alone is a first
// start that was cut short.
//
// Dir and Manifest are safe for concurrent use.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/journal"
)

const (
	identityName   = "minnow.identity"
	lockName       = "minnow.lock"
	manifestName   = "minnow.manifest"
	reserveName    = "minnow.reserve"
	restoringName  = "minnow.restoring"
	clockName      = "minnow.clock"
	unsyncedName   = "minnow.unsynced"
	metadataName   = "metadata.db"
	partitionsName = "partitions"
)

// OpenOptions describes the broker that opens a directory.
type OpenOptions struct {
	NodeID int32
	// ClusterID is empty if any cluster will do.
	ClusterID string
	// MetadataInMemory says that the broker keeps no file at MetadataPath, so
	// that partitions without one are not damage.
	MetadataInMemory bool
	// RepairJournal has a damaged journal repaired and listed as a loss, and not refused.
	RepairJournal bool
}

// Dir is a data directory that this process has locked.
type Dir struct {
	fs       vfs.FS
	path     string
	lock     io.Closer
	identity identity
	manifest *Manifest
	journal  *journal.Journal
	losses   *Losses
	unsynced bool
}

// Open checks and locks the data directory at path, making it if need be.
// Damage is reported with an error that matches vfs.ErrCorrupt.
func Open(files vfs.FS, path string, want OpenOptions) (*Dir, error) {
	d := &Dir{fs: files, path: filepath.Clean(path)}
	// Inspect before locking, because locking would leave a file in a directory that may not be
	// Minnow's.
	if _, err := d.inspect(want); err != nil {
		return nil, err
	}
	existing := d.nearestExistingAncestor()
	if err := d.makeDirectory(d.path); err != nil {
		return nil, d.unusable(err)
	}
	lock, err := files.Lock(d.join(lockName))
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("data directory %s is %w: stop that broker or pass another --data-dir", d.path, vfs.ErrLocked)
	}
	if err != nil {
		return nil, d.unusable(err)
	}
	d.lock = lock
	if err := d.load(want, existing); err != nil {
		_ = lock.Close() // The first error is the one to report.
		return nil, err
	}
	return d, nil
}

// RaftID returns the node's Raft id, which is never zero.
func (d *Dir) RaftID() uint64 { return d.identity.RaftID }

// DirectoryID returns the id by which Kafka's APIs know this directory.
func (d *Dir) DirectoryID() [16]byte { return [16]byte(d.identity.DirectoryID) }

// Path returns the directory's own path.
func (d *Dir) Path() string { return d.path }

// MetadataPath returns the path of the metadata store's file.
func (d *Dir) MetadataPath() string { return d.join(metadataName) }

// ReservePath returns the path of the reserve in the data directory at path.
func ReservePath(path string) string { return filepath.Join(path, reserveName) }

// ClockPath returns the path of the data clock's file.
func (d *Dir) ClockPath() string { return d.join(clockName) }

// PartitionsPath returns the directory that holds the partitions' directories.
func (d *Dir) PartitionsPath() string { return d.join(partitionsName) }

// Manifest returns the list of partitions.
func (d *Dir) Manifest() *Manifest { return d.manifest }

// Close flushes the manifest, closes the journal and gives up the lock.
func (d *Dir) Close() error {
	return errors.Join(d.manifest.close(), d.journal.Close(), d.lock.Close())
}

func (d *Dir) join(name string) string { return filepath.Join(d.path, name) }

// load finishes Open under the lock.
func (d *Dir) load(want OpenOptions, existingAncestor string) error {
	found, err := d.inspect(want)
	if err != nil {
		return err
	}
	if found.identity == nil {
		d.identity = newIdentity(want)
		err = d.create(existingAncestor)
	} else {
		d.identity, d.unsynced = *found.identity, found.unsynced
		err = d.resume(found)
	}
	if err != nil {
		return d.unusable(err)
	}
	d.losses, err = openLosses(d.fs, d.join(lossesName), d.identity.NodeID)
	if err != nil {
		return d.unusable(err)
	}
	d.manifest, err = openManifest(d.fs, d.join(manifestName))
	if err != nil && !errors.Is(err, vfs.ErrCorrupt) {
		return d.unusable(err)
	}
	if err != nil {
		return err
	}
	if err := d.openJournal(found, want.RepairJournal); err != nil {
		return errors.Join(err, d.manifest.close())
	}
	return nil
}

// create lays out a new directory. The identity comes last, and its sync of the
// directory covers the other names.
func (d *Dir) create(existingAncestor string) error {
	if err := d.markVolume(); err != nil {
		return err
	}
	if err := vfs.WriteFile(d.fs, d.join(manifestName), encodeManifest(nil)); err != nil {
		return err
	}
	for child := d.path; child != existingAncestor; child = filepath.Dir(child) {
		// A parent that the broker may not read cannot be one that it has just created, so it needs no
		// sync.
		if err := d.fs.SyncDir(filepath.Dir(child)); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return vfs.ReplaceFile(d.fs, d.join(identityName), d.identity.encode())
}

// resume opens a directory that has been used before. It checks that it is writable, completes an
// interrupted first start, and syncs names that a killed broker may have left unsynced.
func (d *Dir) resume(found contents) error {
	scratch := d.join(manifestName + vfs.TemporarySuffix)
	probe, err := d.fs.Create(scratch)
	if err != nil {
		return err
	}
	if err := errors.Join(probe.Close(), d.fs.Remove(scratch)); err != nil {
		return err
	}
	// The mark is durable before the identity says format 2.
	if !found.hasVolumeMark || d.identity.Format < volumeMarkFormat {
		if err := d.markVolume(); err != nil {
			return err
		}
	}
	if d.identity.Format < formatVersion {
		// Older files need no conversion. The new number keeps older releases from opening the newer
		// files.
		d.identity.Format = formatVersion
		if err := vfs.ReplaceFile(d.fs, d.join(identityName), d.identity.encode()); err != nil {
			return err
		}
	}
	if !found.hasManifest {
		return vfs.ReplaceFile(d.fs, d.join(manifestName), encodeManifest(nil))
	}
	return d.fs.SyncDir(d.path)
}

// nearestExistingAncestor returns the last directory above d.path that a first
// start changes.
func (d *Dir) nearestExistingAncestor() string {
	ancestor := filepath.Dir(d.path)
	for ancestor != filepath.Dir(ancestor) {
		// Space tests for existence, because its cost does not depend on the size of the directory.
		if _, err := d.fs.Space(ancestor); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		ancestor = filepath.Dir(ancestor)
	}
	return ancestor
}

func (d *Dir) unusable(cause error) error {
	if errors.Is(cause, ErrVolumeMissing) {
		return cause
	}
	return fmt.Errorf("data directory %s cannot be used (%w): make it a writable directory or pass another --data-dir", d.path, cause)
}

// PartitionsPath returns the directory of partitions in the data directory at path.
func PartitionsPath(path string) string { return filepath.Join(path, partitionsName) }
