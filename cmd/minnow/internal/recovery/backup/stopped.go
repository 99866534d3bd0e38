package backup

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/minnow/minnow/cmd/minnow/internal/recovery/rebuild"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol"
)

// maxOpenFiles keeps a backup or a restore of many segments within any descriptor limit.
const maxOpenFiles = 64

// WriteStopped writes an archive of the data directory of a node that is not
// running. For a full one, it first recovers the partitions as a start would.
func WriteStopped(ctx context.Context, to io.Writer, settings *config.Settings, keys quorum.Keys, metadataOnly bool) (err error) {
	files := vfs.NewCache(vfs.OS(), maxOpenFiles)
	stopped, err := datadir.OpenStopped(files, settings.DataDir())
	if err != nil {
		return err
	}
	if err := stopped.Close(); err != nil {
		return err
	}
	var options datadir.OpenOptions
	if stopped.Owner != nil {
		options.NodeID = stopped.Owner.NodeID
	}
	dir, err := datadir.Open(files, settings.DataDir(), options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	stored, image, err := rebuild.ReadStore(dir.MetadataPath(), keys)
	if err != nil {
		return err
	}
	if image.ClusterID() == "" {
		return fmt.Errorf("the node in %s has not joined a cluster yet", dir.Path())
	}
	snapshot := newSnapshot(options.NodeID, stored.Members, keys, image)
	if metadataOnly || !isLone(options.NodeID, stored.Members, image) {
		return snapshot.Write(ctx, to)
	}

	logs, err := openLogs(files, dir, image, settings)
	defer func() {
		snapshot.Release()
		for _, l := range logs {
			err = errors.Join(err, l.Close())
		}
	}()
	if err != nil {
		return err
	}
	captures, err := log.CaptureTogether(logs)
	if err != nil {
		return err
	}
	clock, _ := vfs.ReadFile(files, dir.ClockPath()) // The clock file is optional, so ignore an error.
	snapshot.addRecords(captures, clock, dir.Losses().List().Losses)
	return snapshot.Write(ctx, to)
}

// openLogs opens every partition. On an error it also returns the logs opened so far, for closing.
func openLogs(files vfs.FS, dir *datadir.Dir, image *metadata.Image, settings *config.Settings) (logs []*log.Log, err error) {
	stored, err := log.ListStored(files, dir.PartitionsPath())
	if err != nil {
		return nil, err
	}
	for topic := range image.Topics() {
		topicConfig := settings.Topic(topic.Configs)
		for index, state := range topic.Partitions {
			key := protocol.TopicIDPartition{TopicID: topic.ID, Partition: int32(index)}
			l, err := log.Open(log.Options{
				FS: files, Root: dir.PartitionsPath(), Topic: topic.Name, Key: key, Manifest: dir.Manifest(), Journal: dir.Journal(),
				OnDisk: stored[key], Config: topicConfig, TopicSize: log.TopicSize{Partitions: int32(len(topic.Partitions)), Replicas: int32(len(state.Replicas))},
			})
			if err != nil {
				return logs, fmt.Errorf("%w: %s", err, datadir.Advice(dir.Path()))
			}
			logs = append(logs, l)
		}
	}
	return logs, nil
}
