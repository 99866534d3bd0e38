package log

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

// Capture is a snapshot of a log, for a backup. Until it is released, retention and compaction do not
// remove its segment files. It is not safe for concurrent use.
type Capture struct {
	log   *Log
	state *snapshot
	// slices has the contents of each of the state's segments.
	slices []Slice
}

// CaptureTogether captures several logs at the same instant, so the result is what killing the process
// at that instant would have left. It skips logs that never held a record. Appends and reads wait only
// while memory is copied. Calls that share a log must not overlap.
func CaptureTogether(logs []*Log) (captures []*Capture, err error) {
	for _, l := range logs {
		if err := l.openSegments(); err != nil {
			return nil, fmt.Errorf("partition %s: %w", l.name(), err)
		}
	}
	for _, l := range logs {
		l.mu.Lock()
	}
	for _, l := range logs {
		if err == nil && l.offsets.End > 0 {
			c := &Capture{log: l}
			captures, err = append(captures, c), c.take()
		}
		l.mu.Unlock()
	}
	if err != nil {
		for _, c := range captures {
			c.Release()
		}
		return nil, err
	}
	return captures, nil
}

// openSegments opens the segment files in advance, so that the capture itself does not wait for the
// disk.
func (l *Log) openSegments() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := 0; i < len(l.segments) && !l.closed; i++ {
		if err := l.openFile(l.segments[i]); err != nil {
			return err
		}
	}
	return nil
}

// take fills the capture. The caller holds mu.
func (c *Capture) take() error {
	l := c.log
	if l.closed || l.held&truncationLock != 0 {
		return fmt.Errorf("partition %s is being closed or truncated", l.name())
	}
	c.state = l.snapshot()
	c.slices = make([]Slice, len(l.segments))
	for i, s := range l.segments {
		c.state.segments[i].index = index{}
		if s.size == 0 {
			continue
		}
		if err := l.pin(s); err != nil {
			return fmt.Errorf("partition %s: %w", l.name(), err)
		}
		c.slices[i] = l.newSlice(s, s.head(), s.tail())
	}
	return nil
}

// Key names the partition.
func (c *Capture) Key() protocol.TopicIDPartition { return c.log.key }

// SizeBytes returns the size of the captured segments.
func (c *Capture) SizeBytes() (total int64) {
	for i := range c.state.segments {
		total += c.state.segments[i].size
	}
	return total
}

// Export writes all the partition's files but the indexes, and verifies each batch. begin is called
// with each file's size and its slash-separated path below the root. Export can be called only once,
// because it releases each segment after writing it.
func (c *Capture) Export(ctx context.Context, begin func(path string, sizeBytes int64) (io.Writer, error)) error {
	l := c.log
	directory := directoryName(l.key) + "/"
	for _, file := range []struct {
		name string
		data []byte
	}{{identityName, l.encodeIdentity()}, {checkpointName, vfs.AddChecksum(c.state.encode())}} {
		w, err := begin(directory+file.name, int64(len(file.data)))
		if err == nil {
			_, err = w.Write(file.data)
		}
		if err != nil {
			return err
		}
	}
	for i := range c.state.segments {
		s := &c.state.segments[i]
		w, err := begin(directory+s.fileName(segmentSuffix), s.size)
		if err == nil && s.size > 0 {
			err = c.exportSegment(ctx, w, s, c.slices[i])
		}
		if err != nil {
			return err
		}
		c.slices[i].Release()
		c.slices[i] = Slice{}
	}
	return nil
}

func (c *Capture) exportSegment(ctx context.Context, w io.Writer, s *segment, slice Slice) error {
	s.file = slice.file
	for cursor := c.log.newVerifier(s, c.state.epochs, s.head(), s.size); cursor.more() && ctx.Err() == nil; {
		b, err := cursor.batch()
		switch {
		case slice.isTruncated():
			return errTruncated
		case err != nil:
			return err
		}
		if _, err := w.Write(b); err != nil {
			return err
		}
		cursor.advance(b)
	}
	return ctx.Err()
}

// Release releases the segments. It may be called more than once.
func (c *Capture) Release() {
	for _, slice := range c.slices {
		slice.Release()
	}
	c.slices = nil
}

// Directory returns the path of a partition's directory.
func Directory(root string, key protocol.TopicIDPartition) string {
	return filepath.Join(root, directoryName(key))
}

// ParseExported returns the partition of a path that Export could have produced, and an error for any
// other path. An accepted path cannot lead outside the root.
func ParseExported(path string) (protocol.TopicIDPartition, error) {
	directory, name, _ := strings.Cut(path, "/")
	key, isPartition := parseDirectoryName(directory)
	_, suffix, isSegmentFile := parseFileName(name)
	if !isPartition || key.Partition < 0 || name != identityName && name != checkpointName && (!isSegmentFile || suffix != segmentSuffix) {
		return key, errors.New("it is not a file of a partition")
	}
	return key, nil
}

// Import writes a file that Export gave, and syncs its contents. The partition
// is ready to be opened once it has been inspected and repaired, which makes its
// indexes and syncs its names.
func Import(files vfs.FS, root, path string, contents io.Reader) error {
	key, err := ParseExported(path)
	if err != nil {
		return err
	}
	if err := files.MkdirAll(Directory(root, key)); err != nil {
		return err
	}
	return writeSynced(files, filepath.Join(root, filepath.FromSlash(path)), func(w io.Writer) error {
		_, err := io.Copy(w, contents)
		return err
	})
}
