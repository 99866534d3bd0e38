package log

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

// The names in a partition's directory.
const (
	identityName   = "partition"
	checkpointName = "checkpoint"
	segmentSuffix  = ".log"
	indexSuffix    = ".idx"
	// unfinishedSuffix marks a replacement segment that is still being written.
	unfinishedSuffix = ".unfinished"
	// quarantineSuffix marks bytes that a repair has taken out of a segment.
	quarantineSuffix = ".quarantine"
	// damagedName is an empty file that marks the replica as damaged.
	damagedName = "damaged"
)

// ListStored returns the partitions that have a directory under root.
func ListStored(files vfs.FS, root string) (map[protocol.TopicIDPartition]bool, error) {
	entries, err := files.List(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list partitions: %w", err)
	}
	stored := make(map[protocol.TopicIDPartition]bool, len(entries))
	for _, entry := range entries {
		if key, ok := parseDirectoryName(entry.Name); ok && entry.IsDir {
			stored[key] = true
		}
	}
	return stored, nil
}

// RemoveStored deletes the directory of a partition that is not open. It leaves
// the manifest and the journal to the caller.
func RemoveStored(files vfs.FS, root string, key protocol.TopicIDPartition) error {
	err := files.RemoveAll(filepath.Join(root, directoryName(key)))
	if err == nil {
		// Otherwise a power cut could bring the files back, under the journal's entries for a new log.
		err = files.SyncDir(root)
	}
	if err != nil {
		return fmt.Errorf("remove a partition's directory: %w", err)
	}
	return nil
}

// directoryName writes the topic id in hexadecimal, because Kafka's base64 form needs a case-sensitive
// file system.
func directoryName(key protocol.TopicIDPartition) string {
	return fmt.Sprintf("%x-%d", key.TopicID, key.Partition)
}

func parseDirectoryName(name string) (protocol.TopicIDPartition, bool) {
	var key protocol.TopicIDPartition
	idText, partitionText, _ := strings.Cut(name, "-")
	id, idErr := hex.DecodeString(idText)
	partition, partitionErr := strconv.ParseInt(partitionText, 10, 32)
	if idErr != nil || partitionErr != nil {
		return key, false
	}
	copy(key.TopicID[:], id)
	key.Partition = int32(partition)
	return key, directoryName(key) == name
}

func (l *Log) directory() string {
	return filepath.Join(l.root, directoryName(l.key))
}

func (l *Log) path(name string) string {
	return filepath.Join(l.directory(), name)
}

// segmentID names a segment's files. Compaction gives each rewrite the next
// generation, so that no file is ever replaced under a reader.
type segmentID struct {
	base       int64
	generation uint32
}

// compareSegmentIDs orders segments by base offset, and those with the same base newest first.
func compareSegmentIDs(a, b segmentID) int {
	return cmp.Or(cmp.Compare(a.base, b.base), cmp.Compare(b.generation, a.generation))
}

func (id segmentID) fileName(suffix string) string {
	if id.generation == 0 {
		return fmt.Sprintf("%020d%s", id.base, suffix)
	}
	return fmt.Sprintf("%020d.%d%s", id.base, id.generation, suffix)
}

// parseFileName is the inverse of fileName.
func parseFileName(name string) (id segmentID, suffix string, ok bool) {
	suffix = filepath.Ext(name)
	baseText, generationText, rewritten := strings.Cut(strings.TrimSuffix(name, suffix), ".")
	base, err := strconv.ParseUint(baseText, 10, 63)
	var generation uint64
	if err == nil && rewritten {
		generation, err = strconv.ParseUint(generationText, 10, 32)
	}
	id = segmentID{base: int64(base), generation: uint32(generation)}
	return id, suffix, err == nil && id.fileName(suffix) == name
}

func (l *Log) createDirectory() error {
	if err := l.fs.MkdirAll(l.directory()); err != nil {
		return err
	}
	err := l.writeIdentity()
	l.hasDirectory, l.lacksIdentity = true, err != nil
	return err
}

// identity is text, so that an operator can find a topic's directories with grep.
func (l *Log) identity() string {
	return fmt.Sprintf("\ntopic=%s\ntopic.id=%x\npartition=%d\n", l.topic, l.key.TopicID, l.key.Partition)
}

// TopicSize is the size of a partition's topic when the partition was opened. The partition's
// directory records it, so that lost metadata can be rebuilt. Zero means unknown.
type TopicSize struct {
	Partitions, Replicas int32
}

func (l *Log) encodeIdentity() []byte {
	return vfs.AddChecksum(fmt.Appendf(nil, "%spartitions=%d\nreplicas=%d\n", l.identity(), l.topicSize.Partitions, l.topicSize.Replicas))
}

func (l *Log) isIdentifiedBy(text []byte) bool { return strings.HasPrefix(string(text), l.identity()) }

func parseIdentity(text string) (topic string, shape TopicSize) {
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		number, _ := strconv.ParseUint(value, 10, 31)
		switch name {
		case "topic":
			topic = value
		case "partitions":
			shape.Partitions = int32(number)
		case "replicas":
			shape.Replicas = int32(number)
		}
	}
	return topic, shape
}

// writeIdentity writes the identity file without syncing it. The metadata has the same facts, and Open
// writes the file again if a power cut destroyed it.
func (l *Log) writeIdentity() error {
	return writeUnsynced(l.fs, l.path(identityName), l.encodeIdentity())
}

// checkIdentity refuses a directory that was copied from another partition, and
// reports whether the identity file is intact.
func (l *Log) checkIdentity() (intact bool, err error) {
	found, err := vfs.ReadChecksummed(l.fs, l.path(identityName))
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, vfs.ErrCorrupt):
		return false, nil
	case err != nil:
		return false, err
	case !l.isIdentifiedBy(found):
		return false, damage("%s belongs to another partition (%.400q)", l.directory(), strings.Join(strings.Fields(string(found)), " "))
	}
	return true, nil
}

func writeUnsynced(files vfs.FS, path string, data []byte) error {
	file, err := files.Create(path)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, 0)
	return errors.Join(err, file.Close())
}

func isNotExist(err error) bool { return errors.Is(err, fs.ErrNotExist) }

func removeIfPresent(files vfs.FS, path string) error {
	if err := files.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// obsoleteFiles returns the names of the segment files that are not part of the log, because they were
// deleted, replaced, truncated or never finished. The list of segments must not change during the
// call.
func (l *Log) obsoleteFiles(entries []vfs.Entry) []string {
	live := make(map[segmentID]bool, len(l.segments))
	for _, s := range l.segments {
		live[s.segmentID] = true
	}
	var names []string
	for _, entry := range entries {
		id, suffix, ok := parseFileName(entry.Name)
		if isPatchFile(entry.Name) || ok && (suffix == unfinishedSuffix || !live[id] && (suffix == segmentSuffix || suffix == indexSuffix)) {
			names = append(names, entry.Name)
		}
	}
	return names
}

// removeDurably removes files and syncs the directory. The sync is needed because their offsets may be
// reused.
func (l *Log) removeDurably(names []string) error {
	for _, name := range names {
		if err := l.fs.Remove(l.path(name)); err != nil {
			return err
		}
	}
	if len(names) == 0 {
		return nil
	}
	return l.fs.SyncDir(l.directory())
}

// IsSegment reports whether path names a file of records.
func IsSegment(path string) bool {
	suffix := filepath.Ext(path)
	return suffix == segmentSuffix || suffix == unfinishedSuffix || isPatchFile(path)
}
