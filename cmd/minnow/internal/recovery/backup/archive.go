// Package backup writes, verifies and restores Minnow's archives.
//
// An archive is a POSIX tar file with these entries, in this order. Any change to the format
// needs a new format number in the header.
//
//	minnow-backup.json      the Header
//	metadata                the metadata image, encrypted if the node's metadata is
//	clock                   the history of the data clock (since format 2)
//	losses                  the list of lost records (since format 2)
//	partitions/DIR/NAME     a full archive's partitions, as in a data directory but without indexes
//	checksum                the SHA-256 of every byte before this entry's contents, in hexadecimal
//
// Only zeros follow. If the writer fails, it ends with an entry named "error" that gives the
// cause, in place of the checksum. So Verify detects any changed byte and any truncation.
//
// A full archive holds a single broker's data as a crash at one instant would have left it.
// Functions may be called concurrently, on different directories.
package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/minnow/minnow/cmd/minnow/internal/recovery/rebuild"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
)

const (
	formatVersion = 2

	headerName      = "minnow-backup.json"
	metadataName    = "metadata"
	clockName       = "clock"
	lossesName      = "losses"
	partitionPrefix = "partitions/"
	checksumName    = "checksum"
	errorName       = "error"
	// metadataPurpose is authenticated with the encrypted metadata, so that it is valid only in a backup.
	metadataPurpose = "backup"

	maxHeaderBytes   = 64 << 10
	maxMetadataBytes = 1 << 30
	maxSmallBytes    = 16 << 20
	// trailerBytes is what follows the checksum: the rest of its block, and tar's two empty ones.
	trailerBytes = 3*512 - checksumBytes
	// checksumBytes counts the line end too.
	checksumBytes = 2*sha256.Size + 1
	bufferBytes   = 256 << 10
)

// The kinds of archive.
const (
	// Full has a lone broker's metadata, records, offsets and transactions.
	Full = "full"
	// MetadataOnly has topics, configs, users, ACLs and quotas.
	MetadataOnly = "metadata"
)

// ErrDamaged is matched by every error about an archive's contents.
var ErrDamaged = errors.New("the archive is damaged or incomplete")

// Header says what an archive holds.
type Header struct {
	Format    int       `json:"format"`
	Kind      string    `json:"kind"`
	Created   time.Time `json:"createdAt"`
	ClusterID string    `json:"clusterId"`
	// NodeID is the node that wrote the archive, and Controllers those that could vote.
	NodeID      int32   `json:"nodeId"`
	Controllers []int32 `json:"controllers"`
	// Encrypted says whether the metadata is encrypted. Records never are.
	Encrypted bool `json:"encrypted"`
	Topics    int  `json:"topicCount"`
	// Partitions and SegmentBytes count the records' partitions and bytes, and are zero without records.
	Partitions   int   `json:"partitionCount"`
	SegmentBytes int64 `json:"segmentBytes"`
}

// Archive is an archive that has been read to its end and verified.
type Archive struct {
	Header
	// SHA256 is the checksum that it ends with.
	SHA256 string `json:"sha256"`

	storedImage []byte
	// clock and losses are empty in format 1.
	clock  []byte
	losses datadir.LossList
}

// Image decrypts and decodes the metadata.
func (a *Archive) Image(keys quorum.Keys) (*metadata.Image, error) {
	encoded, err := keys.DecodeEnvelope([]byte(metadataPurpose), a.storedImage)
	if err != nil {
		return nil, fmt.Errorf("reading the archive's metadata: %w", err)
	}
	return metadata.DecodeImage(encoded)
}

// Verify reads an archive to its end. It needs no key.
func Verify(ctx context.Context, r io.Reader) (*Archive, error) {
	return read(ctx, r, func(string, io.Reader) error { return nil })
}

// source reads an archive and remembers any I/O error, so that it is not reported as damage.
type source struct {
	ctx    context.Context
	reader io.Reader
	err    error
}

func (s *source) Read(data []byte) (n int, err error) {
	if err = s.ctx.Err(); err == nil {
		n, err = s.reader.Read(data)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	return n, err
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// read verifies an archive, and passes each partition file to extract on the way.
func read(ctx context.Context, r io.Reader, extract func(path string, contents io.Reader) error) (*Archive, error) {
	from, sum := &source{ctx: ctx, reader: r}, sha256.New()
	buffered := bufio.NewReaderSize(from, bufferBytes)
	if front, _ := buffered.Peek(4); isCompressed(front) { // A read error is stored in from, and reported later.
		return nil, errors.New("the file is compressed: decompress it, and pass the tar file")
	}
	entries, archive := tar.NewReader(io.TeeReader(buffered, sum)), &Archive{}
	err := archive.readLeadingEntries(entries)
	for err == nil && archive.SHA256 == "" {
		switch entry, nextErr := entries.Next(); {
		case nextErr != nil:
			err = damaged("it ends, or cannot be read, before its checksum")
		case entry.Name == checksumName:
			archive.SHA256 = hex.EncodeToString(sum.Sum(nil))
			err = archive.readEnd(entries, buffered)
		default:
			err = archive.readPartitionFile(entry, entries, extract)
		}
	}
	if from.err != nil {
		return nil, from.err
	}
	if err != nil {
		return nil, err
	}
	return archive, nil
}

// isCompressed recognizes gzip, zstd, xz and bzip2, so that a compressed archive is not reported as damaged.
func isCompressed(front []byte) bool {
	return slices.ContainsFunc([]string{"\x1f\x8b", "\x28\xb5\x2f\xfd", "\xfd7zX", "BZh"}, func(magic string) bool {
		return strings.HasPrefix(string(front), magic)
	})
}

func (a *Archive) readLeadingEntries(entries *tar.Reader) error {
	text, ok := readEntry(entries, headerName, maxHeaderBytes)
	var version struct {
		Format int `json:"format"`
	}
	if !ok || json.Unmarshal(text, &version) != nil {
		return damaged("it does not begin as those of minnow backup do")
	}
	// A newer format may have changed any field but this one.
	if version.Format > formatVersion {
		return fmt.Errorf("the archive has format %d, and this Minnow reads formats up to %d: run a newer Minnow", version.Format, formatVersion)
	}
	if json.Unmarshal(text, &a.Header) != nil || a.Format < 1 || a.Kind != Full && a.Kind != MetadataOnly || a.NodeID < 0 {
		return damaged("its header is malformed")
	}
	if a.storedImage, ok = readEntry(entries, metadataName, maxMetadataBytes); !ok {
		return damaged("its metadata is missing or cut short")
	}
	if a.Format == 1 {
		return nil
	}
	if a.clock, ok = readEntry(entries, clockName, maxSmallBytes); !ok {
		return damaged("its clock is missing or cut short")
	}
	text, ok = readEntry(entries, lossesName, maxSmallBytes)
	if !ok || json.Unmarshal(text, &a.losses) != nil {
		return damaged("its list of losses is missing or malformed")
	}
	return nil
}

func readEntry(entries *tar.Reader, name string, maxBytes int64) (contents []byte, ok bool) {
	entry, err := entries.Next()
	if err != nil || entry.Name != name || entry.Typeflag != tar.TypeReg || entry.Size > maxBytes {
		return nil, false
	}
	contents, err = io.ReadAll(entries)
	return contents, err == nil
}

func (a *Archive) readPartitionFile(entry *tar.Header, contents io.Reader, extract func(string, io.Reader) error) error {
	if entry.Name == errorName {
		reason, _ := io.ReadAll(io.LimitReader(contents, maxHeaderBytes)) // A partial message is still useful.
		return damaged("the broker gave it up: %s", reason)
	}
	path, isPartitions := strings.CutPrefix(entry.Name, partitionPrefix)
	if _, err := log.ParseExported(path); err != nil || !isPartitions || a.Kind != Full || entry.Typeflag != tar.TypeReg || len(entry.PAXRecords) > 0 {
		return damaged("it has an entry %.200q, which no archive of its kind has", entry.Name)
	}
	return extract(path, contents)
}

func (a *Archive) readEnd(checksum, rest io.Reader) error {
	// A failure to read shows as a mismatch, and read then reports its cause.
	stated, _ := io.ReadAll(io.LimitReader(checksum, checksumBytes+1))
	if string(stated) != a.SHA256+"\n" {
		return damaged("its checksum does not match")
	}
	if trailer, _ := io.ReadAll(io.LimitReader(rest, trailerBytes+1)); !bytes.Equal(trailer, make([]byte, trailerBytes)) {
		return damaged("it does not end after its checksum as a tar file does")
	}
	return nil
}

// ForRecovery returns the archive's metadata in the form that package rebuild needs.
func (a *Archive) ForRecovery(keys quorum.Keys) *rebuild.Backup {
	return &rebuild.Backup{ClusterID: a.ClusterID, Controllers: a.Controllers, Image: func() (*metadata.Image, error) { return a.Image(keys) }}
}
