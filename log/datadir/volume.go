package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/protocol"
)

// partitions/ is often a separate volume, or a link to one. An empty marker file in it distinguishes
// that volume from the empty mount point that appears when it is not mounted. A format 1 directory
// gets the file at its next start.
const (
	volumeMarkName   = "minnow.volume"
	volumeMarkFormat = 2
)

// ErrVolumeMissing means that partitions/ is not the one that the node has been using. That is not
// damage: the volume may be mounted again, so no records may be given up because of it.
var ErrVolumeMissing = errors.New("its volume may not be mounted")

// MissingAdvice ends a message about records whose directory is missing.
func MissingAdvice(path string) string {
	return "mount the volume or put the directory back, and nothing is lost; if it is gone for good, " +
		"run minnow check --repair --data-dir " + wording.ShellQuote(path) + " while the broker is stopped"
}

func (d *Dir) volumeMarkPath() string { return filepath.Join(d.PartitionsPath(), volumeMarkName) }

// CheckVolume returns ErrVolumeMissing if partitions/ has gone away since Open.
func (d *Dir) CheckVolume() error {
	// Space is the one query that needs no descriptor, and costs the same however full a directory is.
	if _, err := d.fs.Space(d.volumeMarkPath()); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return d.checkUnmarkedVolume(d.manifest.Keys())
}

// checkUnmarkedVolume accepts a partitions/ without the mark if it has one of the
// listed partitions, as it does when only the partitions were copied to a new disk.
func (d *Dir) checkUnmarkedVolume(listed []protocol.TopicIDPartition) error {
	for _, key := range listed {
		name := fmt.Sprintf("%x-%d", key.TopicID, key.Partition)
		if _, err := d.fs.Space(filepath.Join(d.PartitionsPath(), name)); !errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	return fmt.Errorf("%s is missing, or has none of the files that this node left there, so %w: %s",
		d.PartitionsPath(), ErrVolumeMissing, MissingAdvice(d.path))
}

// checkVolume is CheckVolume for a directory that is not open.
func (d *Dir) checkVolume(found contents, format int) error {
	if found.hasVolumeMark {
		return nil
	}
	stopped := &Stopped{dir: d}
	if err := stopped.readManifest(); err != nil {
		return fmt.Errorf("data directory %s %w", d.path, err)
	}
	// The metadata and minnow.unsynced are made after the mark, so a first start that was cut short has neither.
	if len(stopped.Listed) == 0 && (format < volumeMarkFormat || !found.hasMetadata && !found.unsynced) {
		return nil
	}
	return d.checkUnmarkedVolume(stopped.Keys(nil))
}

// markVolume durably makes partitions/ and its mark. It makes a mark that exists again,
// since a start that was killed may not have synced it.
func (d *Dir) markVolume() error {
	if err := d.makeDirectory(d.PartitionsPath()); err != nil {
		return err
	}
	mark, err := d.fs.Create(d.volumeMarkPath())
	if err != nil {
		return err
	}
	return errors.Join(mark.Close(), d.fs.SyncDir(d.PartitionsPath()))
}

// makeDirectory is MkdirAll with a clear error for a dangling symbolic link.
func (d *Dir) makeDirectory(path string) error {
	err := d.fs.MkdirAll(path)
	if link, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s is a link to a directory that is missing, so %w: mount it or, if it is gone for good, remove the link",
			link.Path, ErrVolumeMissing)
	}
	return err
}

// CheckVolume returns ErrVolumeMissing if a broker would not start for that reason.
func (s *Stopped) CheckVolume() error {
	found, err := s.dir.list()
	if err != nil {
		return s.dir.unusable(err)
	}
	format := 0
	if stored, err := decodeIdentity(s.RawIdentity); err == nil {
		format = stored.Format
	}
	return s.dir.checkVolume(found, format)
}

// AcceptVolume lets a broker start on partitions/ as it is now.
func (s *Stopped) AcceptVolume() error {
	if err := s.dir.markVolume(); err != nil {
		return err
	}
	return s.dir.fs.SyncDir(s.dir.path)
}

// OnVolume wraps a file system so that it creates no partition directory while the volume is not
// mounted. Mounting it again would hide the records in such a directory.
func (d *Dir) OnVolume(files vfs.FS) vfs.FS { return volumeFS{files, d} }

type volumeFS struct {
	vfs.FS
	dir *Dir
}

func (v volumeFS) MkdirAll(path string) error {
	if strings.HasPrefix(path, v.dir.PartitionsPath()) {
		if err := v.dir.CheckVolume(); err != nil {
			return err
		}
	}
	return v.FS.MkdirAll(path)
}
