// Package rebuild creates the metadata from which a cluster can start again, after it has
// lost a majority of its voters or every copy of its metadata. It implements "minnow
// metadata recover".
//
// It works on stopped nodes. A Survey lists what one node's disk holds. NewPlan takes the
// surveys of all the surviving nodes and the newest metadata available, from a survivor or
// a backup, and amends that metadata until it agrees with the disks. One node, the founder,
// gets the result and becomes the only voter of a new quorum. The others get an empty
// metadata store and join it.
//
// The package never changes a partition's files. It never writes metadata that would make a
// broker delete a surveyed replica, unless the topic is known to have been deleted. New
// leader epochs and producer ids are higher than any that were found.
//
// Nothing here is safe for concurrent use. The directory's lock keeps brokers out.
package rebuild

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"

	"github.com/minnow/minnow/internal/platform/textfile"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/txn"
)

const (
	surveyFormat = 1
	// maxSurveyBytes has room for a million replicas with the longest names.
	maxSurveyBytes = 512 << 20
	maxPartitions  = 1_000_000
	// maxProducerID is higher than any id that a cluster assigns. Larger ids are ignored,
	// because a client can put any number in a batch and could otherwise exhaust the ids.
	maxProducerID = math.MaxInt64 / 2
)

// Survey is what one stopped node has on disk. It holds no secret and no record.
type Survey struct {
	Format      int   `json:"format"`
	NodeID      int32 `json:"nodeId"`
	DirectoryID ID    `json:"directoryId"`
	// ClusterID is empty if neither the metadata nor the settings gave one.
	ClusterID string `json:"clusterId"`
	// Metadata is zero if the node has none that can be read.
	Metadata            Position  `json:"metadata"`
	MaxProducerID       int64     `json:"maxProducerId"`
	MaxCoordinatorEpoch int32     `json:"maxCoordinatorEpoch"`
	Replicas            []Replica `json:"replicas"`
	// UnseenEpochs is how many leader epochs an earlier restore of the same archive may have used.
	UnseenEpochs int32 `json:"-"`
}

// Position is where a node's metadata log ends.
type Position struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
	// Controller says that the node can vote.
	Controller bool `json:"controller"`
}

// Replica is one partition's directory that has held records.
type Replica struct {
	TopicID ID `json:"topicId"`
	// Topic is empty, and the two counts zero, if the directory does not say.
	Topic             string `json:"topic"`
	Partition         int32  `json:"partition"`
	Partitions        int32  `json:"partitionCount"`
	ReplicationFactor int32  `json:"replicationFactor"`
	StartOffset       int64  `json:"startOffset"`
	EndOffset         int64  `json:"endOffset"`
	LeaderEpoch       int32  `json:"leaderEpoch"`
	MaxTimestamp      int64  `json:"maxTimestamp"`
	Damaged           bool   `json:"damaged"`
}

// ID is the id of a topic or a directory, in hexadecimal as text.
type ID [16]byte

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	decoded, err := hex.AppendDecode(nil, text)
	if err != nil || len(decoded) != len(id) {
		return fmt.Errorf("%.40q is not 32 hexadecimal digits", text)
	}
	*id = ID(decoded)
	return nil
}

// Progress is called with how many of a node's partitions have been read. It may be nil.
type Progress func(done, total int)

// TakeSurvey surveys a stopped node. It reads every partition, and changes nothing.
func TakeSurvey(ctx context.Context, dir *datadir.Stopped, keys quorum.Keys, progress Progress) (*Survey, error) {
	survey, _, err := readMetadata(dir, keys)
	if err != nil {
		return nil, err
	}
	stored, err := log.ListStored(dir.Files(), dir.PartitionsPath())
	if err != nil {
		return nil, err
	}
	if err := dir.ReadJournal(); err != nil {
		return nil, err
	}
	if damage := dir.JournalDamage; damage != nil {
		return nil, fmt.Errorf("%s: %s: %s", damage.Path, damage.Detail, datadir.Advice(dir.Path()))
	}
	partitions := dir.Keys(stored)
	for done, key := range partitions {
		if progress != nil {
			progress(done, len(partitions))
		}
		var scanner txn.LogScanner
		found, err := log.Inspect(ctx, log.InspectOptions{
			FS: dir.Files(), Root: dir.PartitionsPath(), Key: key, Bounds: dir.Listed[key], Journal: dir.Journal,
			Visit: survey.producerCollector(&scanner),
		})
		if err != nil {
			return nil, err
		}
		if found.Foreign {
			return nil, fmt.Errorf("%s: %s: %s", found.Faults[0].Path, found.Faults[0].Detail, datadir.Advice(dir.Path()))
		}
		survey.noteProducer(scanner.MaxProducerID)
		survey.Add(key, found)
	}
	return survey, nil
}

// producerCollector returns a batch visitor that collects producer ids. It also reads
// __transaction_state, to find ids that were assigned but never used in a batch.
func (s *Survey) producerCollector(scanner *txn.LogScanner) func(string, batch.Batch) {
	return func(topic string, b batch.Batch) {
		s.noteProducer(b.ProducerID())
		if topic == metadata.TransactionsTopic {
			_ = Replay(scanner, b) // An unreadable record has no producer id to collect.
		}
	}
}

// Replay applies the records of a batch of __transaction_state to a scanner.
func Replay(scanner *txn.LogScanner, b batch.Batch) (err error) {
	if b.IsTransactional() {
		return nil
	}
	scanErr := batch.Scan(b, func(record *batch.Record) bool {
		err = scanner.Apply(record.Key, record.Value)
		return err == nil
	})
	return errors.Join(scanErr, err)
}

func (s *Survey) noteProducer(id int64) {
	if id <= maxProducerID {
		s.MaxProducerID = max(s.MaxProducerID, id)
	}
}

// NewSurvey returns the survey of a node with no metadata and no partitions.
func NewSurvey(owner *datadir.Owner) *Survey {
	return &Survey{Format: surveyFormat, NodeID: owner.NodeID, DirectoryID: owner.DirectoryID, ClusterID: owner.ClusterID, Replicas: []Replica{}}
}

// Add adds one inspected partition to the survey.
func (s *Survey) Add(key protocol.TopicIDPartition, found *log.Inspection) {
	s.noteProducer(found.MaxProducerID)
	s.MaxCoordinatorEpoch = max(s.MaxCoordinatorEpoch, found.MaxCoordinatorEpoch)
	if found.End == 0 {
		return
	}
	s.Replicas = append(s.Replicas, Replica{
		TopicID: ID(key.TopicID), Topic: found.Topic, Partition: key.Partition,
		Partitions: found.TopicSize.Partitions, ReplicationFactor: found.TopicSize.Replicas,
		StartOffset: found.Start, EndOffset: found.End, LeaderEpoch: found.LastEpoch, MaxTimestamp: found.MaxTimestamp, Damaged: found.SegmentsDamaged,
	})
}

// readMetadata returns a survey without the partitions, and the node's metadata image. The image
// is nil if the node has no readable metadata.
func readMetadata(dir *datadir.Stopped, keys quorum.Keys) (*Survey, *metadata.Image, error) {
	if dir.Owner == nil || dir.Listed == nil {
		return nil, nil, fmt.Errorf("data directory %s has a damaged identity or manifest: first %s", dir.Path(), datadir.Advice(dir.Path()))
	}
	if err := dir.CheckVolume(); err != nil {
		return nil, nil, err
	}
	survey := NewSurvey(dir.Owner)
	stored, image, err := ReadStore(dir.MetadataPath(), keys)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, vfs.ErrCorrupt), err == nil && stored.Index == 0:
		return survey, nil, nil
	case errors.Is(err, quorum.ErrWrongKey):
		return nil, nil, fmt.Errorf("%w; if the key is lost, move that file away", err)
	case err != nil:
		return nil, nil, err
	}
	survey.ClusterID, survey.Metadata = image.ClusterID(), Position{Term: stored.Term, Index: stored.Index}
	for _, member := range stored.Members {
		if member.RaftID == dir.Owner.RaftID {
			survey.Metadata.Controller = member.Voter || member.Address != ""
		}
	}
	return survey, image, nil
}

// ReadStore reads a stopped node's metadata file, and replays it into an image.
func ReadStore(path string, keys quorum.Keys) (*quorum.Log, *metadata.Image, error) {
	stored, err := quorum.ReadBolt(path, keys)
	if err != nil {
		return stored, nil, err
	}
	image, err := metadata.Replay(stored)
	return stored, image, err
}

// ReadSurvey decodes and checks a survey in JSON.
func ReadSurvey(r io.Reader) (*Survey, error) {
	var survey Survey
	if err := json.NewDecoder(textfile.Decode(io.LimitReader(r, maxSurveyBytes))).Decode(&survey); err != nil {
		return nil, fmt.Errorf("it is not what minnow metadata survey prints: %w", err)
	}
	if survey.Format > surveyFormat {
		return nil, fmt.Errorf("it has format %d, and this Minnow reads formats up to %d: run a newer Minnow", survey.Format, surveyFormat)
	}
	if survey.Format < 1 || survey.NodeID < 0 || survey.DirectoryID == (ID{}) || survey.MaxProducerID > maxProducerID {
		return nil, errors.New("it is not what minnow metadata survey prints")
	}
	return &survey, nil
}
