package node

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/stall"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/datadir/space"
	"github.com/minnow/minnow/metadata/quorum"
)

// storage is where a node keeps everything.
type storage struct {
	files *vfs.Cache
	dir   *datadir.Dir
	guard *space.Limiter
	watch *stall.Detector
	store quorum.Store
	keys  quorum.Keys
	// temporary is a directory to remove on close, or empty.
	temporary string
}

// Disk is all that a node keeps across restarts, for one that is not to use the
// operating system's file system.
type Disk struct {
	Files vfs.FS
	// Path, if set, replaces the data directory of the settings.
	Path string
	// Metadata stands in for the bbolt file, which needs a real file system.
	Metadata quorum.Store
}

// openDisk opens the storage on a disk, or with nil on the operating system's.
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
	watch := stall.NewDetector(stall.Options{
		Files: files, DataPath: path, PartitionsPath: datadir.PartitionsPath(path), Timeout: config.DiskTimeoutMs.Duration(settings), Logger: logger,
	})
	defer func() {
		if err != nil {
			watch.Close()
		}
	}()
	guard := space.NewLimiter(space.Options{
		FS: watch.Files(), Path: path, ReservePath: datadir.ReservePath(path), HoldsRecords: log.IsSegment,
		BudgetBytes: config.DiskBudget.Get(settings), SegmentBytes: settings.Topic(nil).SegmentBytes,
	})
	cache := vfs.NewCache(guard.Files(), int(shareDescriptors(vfs.DescriptorLimit()).files))
	dir, err := datadir.Open(cache, path, datadir.OpenOptions{
		NodeID: settings.NodeID(), ClusterID: config.ClusterID.Get(settings), MetadataInMemory: store != nil,
	})
	if err != nil {
		return nil, err
	}
	if store == nil {
		if store, err = quorum.OpenBolt(dir.MetadataPath(), keys); err != nil {
			return nil, errors.Join(adviseOnMetadata(err), dir.Close())
		}
		if quorum.WasSalvaged(store) {
			logger.Warn("repaired a garbled meta page; nothing was lost, but check the disk", "path", dir.MetadataPath())
		}
		store = guardStore(store, guard, dir.MetadataPath())
	}
	return &storage{files: cache, dir: dir, guard: guard, watch: watch, store: watchedStore{store, watch}, keys: keys}, nil
}

func (s *storage) close() error {
	s.watch.Close()
	err := s.dir.Close()
	if s.temporary != "" {
		err = errors.Join(err, os.RemoveAll(s.temporary))
	}
	return err
}
