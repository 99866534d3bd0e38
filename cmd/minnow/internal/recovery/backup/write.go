package backup

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
)

// Snapshot is a consistent view of a node at one instant. It keeps deleted segments on disk
// until it is released.
type Snapshot struct {
	header   Header
	image    *metadata.Image
	keys     quorum.Keys
	captures []*log.Capture
	// clock and losses are set only in a full backup.
	clock  []byte
	losses []datadir.Loss
}

func newSnapshot(nodeID int32, members []quorum.Member, keys quorum.Keys, image *metadata.Image) *Snapshot {
	s := &Snapshot{image: image, keys: keys, header: Header{
		Format: formatVersion, Kind: MetadataOnly, Created: time.Now().UTC().Truncate(time.Second),
		ClusterID: image.ClusterID(), NodeID: nodeID, Controllers: []int32{}, Encrypted: keys.Encrypts(),
	}}
	for _, member := range members {
		if member.Voter || member.Address != "" {
			s.header.Controllers = append(s.header.Controllers, member.NodeID)
		}
	}
	for range image.Topics() {
		s.header.Topics++
	}
	return s
}

// isLone reports whether a node is the only one in its cluster, and so has every record.
func isLone(nodeID int32, members []quorum.Member, image *metadata.Image) bool {
	brokers := image.Brokers()
	return len(members) == 1 && len(brokers) == 1 && brokers[0].ID == nodeID
}

func (s *Snapshot) addRecords(captures []*log.Capture, clock []byte, losses []datadir.Loss) {
	s.clock, s.losses = clock, losses
	slices.SortFunc(captures, func(a, b *log.Capture) int { return a.Key().Compare(b.Key()) })
	s.captures, s.header.Kind, s.header.Partitions = captures, Full, len(captures)
	for _, capture := range captures {
		s.header.SegmentBytes += capture.SizeBytes()
	}
}

// Release lets go of the segments. It may be called more than once.
func (s *Snapshot) Release() {
	for _, capture := range s.captures {
		capture.Release()
	}
}

// archiveWriter writes tar entries, and tracks how many bytes of the current one remain.
type archiveWriter struct {
	entries   *tar.Writer
	created   time.Time
	remaining int64
}

func (w *archiveWriter) begin(name string, sizeBytes int64) error {
	err := w.entries.WriteHeader(&tar.Header{Name: name, Size: sizeBytes, Mode: 0o600, ModTime: w.created, Format: tar.FormatUSTAR})
	w.remaining = sizeBytes
	return err
}

func (w *archiveWriter) Write(data []byte) (int, error) {
	n, err := w.entries.Write(data)
	w.remaining -= int64(n)
	return n, err
}

func (w *archiveWriter) put(name string, contents []byte) error {
	if err := w.begin(name, int64(len(contents))); err != nil {
		return err
	}
	_, err := w.Write(contents)
	return err
}

// abandon pads the current entry and ends the archive with an error entry, because a
// streaming reader has no other way to learn the cause.
func (w *archiveWriter) abandon(ctx context.Context, cause error) {
	zeros := make([]byte, bufferBytes)
	for w.remaining > 0 {
		if _, err := w.Write(zeros[:min(w.remaining, bufferBytes)]); err != nil || ctx.Err() != nil {
			return
		}
	}
	_ = w.put(errorName, []byte(cause.Error())) // The archive is incomplete either way.
}

// Write writes the archive, once. Damage in a segment matches vfs.ErrCorrupt.
func (s *Snapshot) Write(ctx context.Context, to io.Writer) error {
	// A clock that is wrong by centuries must not prevent a backup.
	created := time.Unix(min(max(s.header.Created.Unix(), 0), 1<<33-1), 0)
	buffered, sum := bufio.NewWriterSize(to, bufferBytes), sha256.New()
	w := &archiveWriter{entries: tar.NewWriter(io.MultiWriter(buffered, sum)), created: created}
	if err := s.writeContents(ctx, w); err != nil {
		if errors.Is(err, vfs.ErrCorrupt) {
			err = fmt.Errorf("%w: stop the broker and run minnow check", err)
		}
		w.abandon(ctx, err)
		_ = buffered.Flush() // The first error is the one to report.
		return err
	}
	if err := w.begin(checksumName, checksumBytes); err != nil {
		return err
	}
	if _, err := io.WriteString(w, hex.EncodeToString(sum.Sum(nil))+"\n"); err != nil {
		return err
	}
	return cmp.Or(w.entries.Close(), buffered.Flush())
}

func (s *Snapshot) writeContents(ctx context.Context, w *archiveWriter) error {
	header, err := json.Marshal(s.header)
	if err != nil {
		return err
	}
	image, err := s.image.Encode()
	if err != nil {
		return err
	}
	losses, err := json.Marshal(datadir.LossList{Losses: s.losses})
	if err != nil {
		return err
	}
	if err := cmp.Or(w.put(headerName, append(header, '\n')), w.put(metadataName, s.keys.EncodeEnvelope([]byte(metadataPurpose), image)),
		w.put(clockName, s.clock), w.put(lossesName, losses)); err != nil {
		return err
	}
	for _, capture := range s.captures {
		err := capture.Export(ctx, func(path string, sizeBytes int64) (io.Writer, error) {
			return w, w.begin(partitionPrefix+path, sizeBytes)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Save verifies an archive while it copies it to a file. It writes a temporary file and
// renames it once it is complete and synced, so an existing file survives a failure.
func Save(ctx context.Context, r io.Reader, path string) (archive *Archive, err error) {
	// CreateTemp uses mode 0600, which hides the credentials from other users.
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer func() {
		if err != nil {
			_ = os.Remove(file.Name()) // If this fails, the name shows that the file is partial.
		}
	}()
	if archive, err = Verify(ctx, io.TeeReader(r, file)); err == nil {
		err = file.Sync()
	}
	if err := cmp.Or(err, file.Close()); err != nil {
		return nil, err
	}
	if err = vfs.OS().Rename(file.Name(), path); err != nil {
		return nil, err
	}
	return archive, vfs.OS().SyncDir(filepath.Dir(path))
}
