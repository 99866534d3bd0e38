package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/protocol"
)

// Owner identifies the node that a directory belongs to.
type Owner struct {
	NodeID int32
	// ClusterID is empty unless one was configured at the first start.
	ClusterID   string
	RaftID      uint64
	DirectoryID [16]byte
}

// Stopped is the locked directory of a node that is not running, for the commands that check and
// repair it. Unlike a Dir, it opens even if it is damaged. It is not safe for concurrent use.
type Stopped struct {
	dir *Dir
	// Owner is nil if the identity file is missing or damaged. RawIdentity is then
	// what is left of it.
	Owner       *Owner
	RawIdentity []byte
	// Listed is the manifest's content, or nil if that is missing or damaged.
	Listed map[protocol.TopicIDPartition]Bounds
	// ManifestFault says what is wrong with the manifest, if anything.
	ManifestFault string
	// HasPartitions says that the node has held records.
	HasPartitions bool
	// Journal is nil until ReadJournal. JournalDamage says what is wrong with it, if anything.
	Journal       *journal.Journal
	JournalDamage *journal.Damage

	highWatermarks map[protocol.TopicIDPartition]int64
}

// OpenStopped locks a data directory that has been used, and changes nothing in it.
func OpenStopped(files vfs.FS, path string) (*Stopped, error) {
	d := &Dir{fs: files, path: filepath.Clean(path)}
	found, err := d.list()
	switch {
	case err != nil:
		return nil, d.unusable(err)
	case found.restoring:
		return nil, d.halfRestored()
	case !found.hasIdentity && !found.hasManifest && !found.hasMetadata:
		return nil, fmt.Errorf("%s is not a data directory of Minnow's (%w): pass one as --data-dir", d.path, fs.ErrNotExist)
	}
	if err := d.lockStopped(); err != nil {
		return nil, err
	}
	s := &Stopped{dir: d, HasPartitions: found.hasPartitions || found.manifestInUse}
	if err := errors.Join(s.readIdentity(), s.readManifest()); err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s %w", d.path, err), s.Close())
	}
	return s, nil
}

func (d *Dir) lockStopped() (err error) {
	d.lock, err = d.fs.Lock(d.join(lockName))
	if errors.Is(err, vfs.ErrLocked) {
		return fmt.Errorf("data directory %s is %w: stop that broker first", d.path, vfs.ErrLocked)
	} else if err != nil {
		return d.unusable(err)
	}
	return nil
}

func (s *Stopped) readIdentity() (err error) {
	s.RawIdentity, err = vfs.ReadFile(s.dir.fs, s.IdentityPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	i, err := decodeIdentity(s.RawIdentity)
	if err == nil {
		s.Owner = i.owner()
	} else if !errors.Is(err, vfs.ErrCorrupt) {
		return err
	}
	return nil
}

func (i *identity) owner() *Owner {
	return &Owner{NodeID: i.NodeID, ClusterID: i.ClusterID, RaftID: i.RaftID, DirectoryID: [16]byte(i.DirectoryID)}
}

func (s *Stopped) readManifest() error {
	data, err := vfs.ReadFile(s.dir.fs, s.ManifestPath())
	if errors.Is(err, fs.ErrNotExist) {
		s.ManifestFault = "it is missing"
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	found, fault := decodeManifest(data)
	if fault != nil {
		s.ManifestFault = fmt.Sprint("it is ", fault)
		return nil
	}
	s.Listed, s.highWatermarks = found.state.entries, found.state.highWatermarks
	if found.validMarks < 2 {
		s.ManifestFault = "one of its two marks fails its checksum"
	}
	return nil
}

// Files returns the file system that the directory is on.
func (s *Stopped) Files() vfs.FS { return s.dir.fs }

// Path returns the directory's own path.
func (s *Stopped) Path() string { return s.dir.path }

// IdentityPath returns the path of the identity file.
func (s *Stopped) IdentityPath() string { return s.dir.join(identityName) }

// ManifestPath returns the path of the manifest.
func (s *Stopped) ManifestPath() string { return s.dir.join(manifestName) }

// MetadataPath returns the path of the metadata store's file.
func (s *Stopped) MetadataPath() string { return s.dir.MetadataPath() }

// PartitionsPath returns the directory that holds the partitions' directories.
func (s *Stopped) PartitionsPath() string { return s.dir.PartitionsPath() }

// Keys returns, in order, the partitions that are listed, among stored, or in Journal.
func (s *Stopped) Keys(stored map[protocol.TopicIDPartition]bool) []protocol.TopicIDPartition {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(stored)), maps.Keys(s.Listed))
	if s.Journal != nil {
		keys = append(keys, s.Journal.UnrecoveredKeys()...)
	}
	slices.SortFunc(keys, protocol.TopicIDPartition.Compare)
	return slices.Compact(keys)
}

// SetOwner durably replaces the identity file.
func (s *Stopped) SetOwner(owner Owner) error {
	i := identity{Format: formatVersion, NodeID: owner.NodeID, ClusterID: owner.ClusterID, RaftID: owner.RaftID, DirectoryID: owner.DirectoryID[:]}
	s.Owner = &owner
	return vfs.ReplaceFile(s.dir.fs, s.IdentityPath(), i.encode())
}

// SetListed durably replaces the manifest. The logs must already be synced up to the listed bounds.
func (s *Stopped) SetListed(listed map[protocol.TopicIDPartition]Bounds) error {
	state := manifestState{entries: listed, highWatermarks: make(map[protocol.TopicIDPartition]int64)}
	for key, bounds := range listed {
		state.highWatermarks[key] = min(s.highWatermarks[key], bounds.Synced)
	}
	s.Listed, s.ManifestFault = listed, ""
	return vfs.ReplaceFile(s.dir.fs, s.ManifestPath(), encodeManifest(state.all()))
}

// OptionalPaths returns the checksummed files that a node can do without. Any may be missing.
func (s *Stopped) OptionalPaths() []string {
	return []string{s.dir.join(forwardedName), s.dir.ClockPath(), s.dir.join(scrubName)}
}

// Close gives up the lock.
func (s *Stopped) Close() error { return s.dir.lock.Close() }

// BeginRestore makes a new directory for a node, which no broker will open before
// FinishRestore. path must be missing, empty, or left by a restore that did not finish.
func BeginRestore(files vfs.FS, path string, nodeID int32) (*Stopped, error) {
	d := &Dir{fs: files, path: filepath.Clean(path)}
	if err := d.checkRestorable(); err != nil {
		return nil, err
	}
	existing := d.nearestExistingAncestor()
	if err := files.MkdirAll(d.path); err != nil {
		return nil, d.unusable(err)
	}
	if err := d.lockStopped(); err != nil {
		return nil, err
	}
	d.identity = newIdentity(OpenOptions{NodeID: nodeID})
	s := &Stopped{dir: d, Owner: d.identity.owner(), Listed: map[protocol.TopicIDPartition]Bounds{}}
	if err := d.checkRestorable(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := d.layOutForRestore(existing); err != nil {
		return nil, errors.Join(d.unusable(err), s.Close())
	}
	return s, nil
}

// CheckRestorable returns the refusal that BeginRestore would, and writes nothing.
func CheckRestorable(files vfs.FS, path string) error {
	return (&Dir{fs: files, path: filepath.Clean(path)}).checkRestorable()
}

func (d *Dir) checkRestorable() error {
	entries, err := d.fs.List(d.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return d.unusable(err)
	}
	if slices.ContainsFunc(entries, func(entry vfs.Entry) bool { return entry.Name == restoringName }) {
		return nil
	}
	for _, entry := range entries {
		if entry.Name != lockName && !isHarmless(entry.Name) {
			return fmt.Errorf("data directory %s is not empty, as it holds %q: restore into a new directory, "+
				"or keep its records and take only the metadata with minnow metadata recover --backup", d.path, entry.Name)
		}
	}
	return nil
}

func (d *Dir) layOutForRestore(existingAncestor string) error {
	if err := vfs.WriteFile(d.fs, d.join(restoringName), nil); err != nil {
		return err
	}
	if err := d.fs.SyncDir(d.path); err != nil {
		return err
	}
	// This attempt or an earlier one may have created any of the parents. Errors are ignored, because
	// parents that already existed may refuse a sync.
	for child := d.path; child != filepath.Dir(child); child = filepath.Dir(child) {
		_ = d.fs.SyncDir(filepath.Dir(child))
	}
	// minnow.restoring is created only in an empty directory, so these files come from an earlier
	// attempt.
	if err := errors.Join(d.fs.RemoveAll(d.PartitionsPath()), d.fs.RemoveAll(d.MetadataPath())); err != nil {
		return err
	}
	return d.create(existingAncestor)
}

// FinishRestore lets brokers open the directory. All that is in it must be synced.
func (s *Stopped) FinishRestore() error {
	if err := s.dir.fs.SyncDir(s.dir.path); err != nil {
		return err
	}
	if err := s.dir.fs.Remove(s.dir.join(restoringName)); err != nil {
		return err
	}
	return s.dir.fs.SyncDir(s.dir.path)
}

func (d *Dir) halfRestored() error {
	return fmt.Errorf("%w: data directory %s holds a restore that did not finish: run minnow restore again", vfs.ErrCorrupt, d.path)
}

// Advice ends a message about damage to the data directory at path.
func Advice(path string) string {
	return "run minnow check --data-dir " + wording.ShellQuote(path) + ", which says what can be repaired and at what cost"
}

// MetadataAdvice ends a message about metadata that is damaged or missing.
const MetadataAdvice = "run minnow metadata recover, whose --help has the steps, or " + ReplacementAdvice

// ReplacementAdvice ends a message about damage that replacing the node also repairs. It
// has a condition, since the node may hold the only copy of some partitions.
const ReplacementAdvice = "if minnow health shows that the rest of its cluster has a quorum and a leader for every partition, " +
	"move this directory aside and start the node with an empty data directory"

// ClockPath returns the path of the data clock's file.
func (s *Stopped) ClockPath() string { return s.dir.ClockPath() }
