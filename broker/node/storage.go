package node

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/stall"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/datadir/space"
	"github.com/minnow/minnow/metadata/quorum"
)

// storage is a node's open data directory. Its files pass through a cache of descriptors, the disk
// budget and the stall detector.
type storage struct {
	files   *vfs.Cache
	dir     *datadir.Dir
	limiter *space.Limiter
	stalls  *stall.Detector
	store   *metadataStore
	keys    quorum.Keys
	// temporary is a directory to remove on close, or empty.
	temporary string
}

// Disk replaces everything that a node keeps across restarts, for a node that must not use the
// operating system's file system.
type Disk struct {
	Files vfs.FS
	// Path, if set, replaces the data directory of the settings.
	Path string
	// Metadata replaces the bbolt file, which needs a real file system.
	Metadata quorum.Store
}

// openDisk opens the storage on disk or, if that is nil, on the operating system's file system.
func openDisk(disk *Disk, settings *config.Settings, logger *slog.Logger) (*storage, error) {
	if disk != nil {
		return openStorage(disk.Files, cmp.Or(disk.Path, settings.DataDir()), disk.Metadata, settings, logger)
	}
	if !config.Ephemeral.Get(settings) {
		return openStorage(vfs.OS(), settings.DataDir(), nil, settings, logger)
	}
	path, err := os.MkdirTemp("", "minnow-")
	if err != nil {
		return nil, fmt.Errorf("cannot make a temporary data directory: %w", err)
	}
	opened, err := openStorage(vfs.WithoutSync(vfs.OS()), path, quorum.NewMemory(), settings, logger)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(path))
	}
	opened.temporary = path
	return opened, nil
}

// openStorage opens the data directory at path. Metadata goes to store or, if
// that is nil, to a file in the directory.
func openStorage(files vfs.FS, path string, store quorum.Store, settings *config.Settings, logger *slog.Logger) (_ *storage, err error) {
	var keys quorum.Keys
	if keyFile := config.EncryptionKeyFile.Get(settings); keyFile != "" {
		if keys, err = quorum.ReadKeys(keyFile); err != nil {
			return nil, err
		}
	}
	stalls := stall.NewDetector(stall.Options{
		Files: files, DataPath: path, PartitionsPath: datadir.PartitionsPath(path), Timeout: config.DiskTimeoutMs.Duration(settings), Logger: logger,
	})
	defer func() {
		if err != nil {
			stalls.Close()
		}
	}()
	limiter := space.NewLimiter(space.Options{
		FS: stalls.Files(), Path: path, ReservePath: datadir.ReservePath(path), HoldsRecords: log.IsSegment,
		BudgetBytes: config.DiskBudget.Get(settings), SegmentBytes: settings.Topic(nil).SegmentBytes,
	})
	cache := vfs.NewCache(limiter.Files(), int(shareDescriptors(vfs.DescriptorLimit()).files))
	dir, err := datadir.Open(cache, path, datadir.OpenOptions{
		NodeID: settings.NodeID(), ClusterID: config.ClusterID.Get(settings), MetadataInMemory: store != nil,
		RepairJournal: config.QuarantineEnable.Get(settings),
	})
	if err != nil {
		return nil, err
	}
	wrapped := &metadataStore{Store: store, stalls: stalls, limiter: limiter}
	if store == nil {
		if wrapped.Store, err = quorum.OpenBolt(dir.MetadataPath(), keys); err != nil {
			return nil, errors.Join(withMetadataAdvice(err), dir.Close())
		}
		if quorum.WasSalvaged(wrapped.Store) {
			logger.Warn("repaired a garbled meta page; nothing was lost, but check the disk", "path", dir.MetadataPath())
		}
		wrapped.path = dir.MetadataPath()
		wrapped.chargedBytes = wrapped.fileBytes()
	}
	return &storage{files: cache, dir: dir, limiter: limiter, stalls: stalls, store: wrapped, keys: keys}, nil
}

// journalBytes returns the size of each of the journal's two files. A larger journal has the segments
// synced less often. It depends on the memory limit because recovery reads it into memory.
func (s *storage) journalBytes(settings *config.Settings) int64 {
	const least, most, diskShare, memoryShare = 128 << 10, 16 << 20, 64, 32
	size, disk := min(most, settings.MemoryShare(memoryShare)), s.limiter.State()
	for _, room := range []int64{disk.BudgetBytes, disk.VolumeTotalBytes} {
		if room > 0 {
			size = min(size, room/diskShare)
		}
	}
	return vfs.Blocks(max(size, least))
}

func (s *storage) close() error {
	s.stalls.Close()
	err := s.dir.Close()
	if s.temporary != "" {
		err = errors.Join(err, os.RemoveAll(s.temporary))
	}
	return err
}

// MetadataKeys returns the keys that encrypt the node's metadata, and so its backups.
func (n *Node) MetadataKeys() quorum.Keys { return n.storage.keys }

// ClockHistory returns the data clock as it is saved, for a backup.
func (n *Node) ClockHistory() []byte { return n.clock.History() }

func withMetadataAdvice(err error) error {
	if errors.Is(err, vfs.ErrCorrupt) {
		return fmt.Errorf("%w: %s", err, datadir.MetadataAdvice)
	}
	return err
}

// metadataStepBytes is how much of the disk's reserve a failed metadata write gets for each retry.
const metadataStepBytes = 64 << 10

// metadataStore wraps the store of the Raft log. bbolt writes its file directly and not through vfs,
// so this wrapper does for it what the file system wrappers do for all other files: it times the
// syncs, detects a stalled disk, and counts the file against the disk budget.
type metadataStore struct {
	quorum.Store
	stalls  *stall.Detector
	limiter *space.Limiter
	saves   *monitor.Histogram
	// path is empty if the store is not a file.
	path         string
	chargedBytes int64
}

func (s *metadataStore) Save(change quorum.State) error {
	began := time.Now()
	defer func() { s.saves.Observe(time.Since(began)) }()
	return s.stalls.Sync(func() error {
		err := s.Store.Save(change)
		if s.path == "" {
			return err
		}
		for errors.Is(err, quorum.ErrNoSpace) && s.limiter.UseLastReserve(metadataStepBytes) {
			err = s.Store.Save(change)
		}
		size := s.fileBytes()
		s.limiter.Charge(size - s.chargedBytes)
		s.chargedBytes = size
		return err
	})
}

func (s *metadataStore) fileBytes() int64 {
	info, err := os.Stat(s.path)
	if err != nil {
		return s.chargedBytes
	}
	return vfs.Blocks(info.Size())
}
