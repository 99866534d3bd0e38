package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/journal"
)

// contents summarises a listing of the directory.
type contents struct {
	identity      *identity
	hasIdentity   bool
	hasManifest   bool
	hasMetadata   bool
	hasPartitions bool
	hasVolumeMark bool
	journalFiles  []vfs.Entry
	// manifestInUse says that the manifest has listed a partition.
	manifestInUse bool
	unsynced      bool
	restoring     bool
	isKafkaDir    bool
	// unknownName is a name that Minnow does not use and that is not harmless.
	unknownName string
}

// inspect reads the directory, and refuses it unless want may use it.
func (d *Dir) inspect(want OpenOptions) (contents, error) {
	found, err := d.list()
	if err != nil {
		return found, d.unusable(err)
	}
	if found.restoring {
		return found, d.halfRestored()
	}
	used := found.hasMetadata || found.hasPartitions || found.manifestInUse
	if !found.hasIdentity {
		switch {
		case found.isKafkaDir:
			return found, fmt.Errorf("data directory %s belongs to Apache Kafka, whose files Minnow does not use: pass another --data-dir", d.path)
		case found.unknownName != "":
			return found, fmt.Errorf("data directory %s is not Minnow's, as it holds %q: pass an empty or new directory as --data-dir", d.path, found.unknownName)
		case used:
			return found, d.missing(identityName)
		}
		return found, nil
	}

	file, err := vfs.ReadFile(d.fs, d.join(identityName))
	if err != nil {
		return found, d.unusable(err)
	}
	found.identity, err = decodeIdentity(file)
	if err == nil {
		err = found.identity.check(want)
	}
	switch {
	case errors.Is(err, vfs.ErrCorrupt):
		return found, fmt.Errorf("data directory %s %w: %s", d.path, err, Advice(d.path))
	case err != nil:
		return found, fmt.Errorf("data directory %s %w", d.path, err)
	case used && !found.hasManifest:
		return found, d.missing(manifestName)
	case (found.hasPartitions || found.manifestInUse) && !found.hasMetadata && !want.MetadataInMemory:
		return found, d.missing(metadataName)
	}
	return found, d.checkVolume(found, found.identity.Format)
}

func (d *Dir) missing(name string) error {
	advice := Advice(d.path)
	if name == metadataName {
		advice = MetadataAdvice
	}
	return fmt.Errorf("%w: data directory %s has been used, but its %s is missing: %s", vfs.ErrCorrupt, d.path, name, advice)
}

func (d *Dir) list() (contents, error) {
	var found contents
	entries, err := d.fs.List(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return found, nil
	}
	if err != nil {
		return found, err
	}
	for _, entry := range entries {
		switch entry.Name {
		case identityName:
			found.hasIdentity = true
		case manifestName:
			found.hasManifest, found.manifestInUse = true, entry.SizeBytes > headerBytes
		case restoringName:
			found.restoring = true
		case unsyncedName:
			found.unsynced = true
		case metadataName:
			found.hasMetadata = entry.SizeBytes > 0
		case partitionsName:
			partitions, err := d.fs.List(d.PartitionsPath())
			if err != nil {
				return found, err
			}
			found.hasVolumeMark = slices.ContainsFunc(partitions, func(e vfs.Entry) bool { return e.Name == volumeMarkName })
			found.journalFiles = slices.DeleteFunc(slices.Clone(partitions), func(e vfs.Entry) bool { return !journal.IsFile(e.Name) })
			found.hasPartitions = slices.ContainsFunc(partitions, func(e vfs.Entry) bool {
				return e.Name != volumeMarkName && !journal.IsFile(e.Name) && !isHarmless(e.Name)
			})
		case lockName, reserveName, identityName + vfs.TemporarySuffix, manifestName + vfs.TemporarySuffix:
		case clockName, clockName + vfs.TemporarySuffix, scrubName, scrubName + vfs.TemporarySuffix:
		case "meta.properties", "__cluster_metadata-0", "recovery-point-offset-checkpoint":
			found.isKafkaDir = true
		default:
			if found.unknownName == "" && !isHarmless(entry.Name) {
				found.unknownName = entry.Name
			}
		}
	}
	return found, nil
}

// isHarmless reports whether name is one that file systems, desktops and
// version control put into directories that people think of as empty.
func isHarmless(name string) bool {
	switch name {
	case "lost+found", ".snapshot", ".snapshots", ".zfs",
		".DS_Store", ".fseventsd", ".Spotlight-V100", ".TemporaryItems",
		"System Volume Information", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini",
		".gitignore", ".gitkeep", ".keep", "CACHEDIR.TAG":
		return true
	}
	return strings.HasPrefix(name, ".Trash") || strings.HasPrefix(name, "._")
}
