package witness

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxNoted is how many topics or partitions of one request are looked at. It keeps a
// tool that asks about everything from wiping out what is known of consumers.
const maxNoted = 256

func (w *Witness) topic(name string, id protocol.TopicID) *metadata.Topic {
	if name == "" {
		return w.Image().TopicByID(id)
	}
	return w.Image().Topic(name)
}

// freshStarts notes the partitions for which a group turned out to have no offset.
func (w *Witness) freshStarts(caller Caller, request *kmsg.OffsetFetchRequest, response *kmsg.OffsetFetchResponse) {
	note := func(group, name string, id protocol.TopicID, partitions monitor.Partitions) {
		if topic := w.topic(name, id); topic != nil && partitions != 0 {
			caller.Seen.FoundNoOffsets(group, topic.Name, partitions)
		}
	}
	const firstWithGroups = 8
	if request.Version < firstWithGroups {
		for _, topic := range response.Topics[:min(len(response.Topics), maxNoted)] {
			var missing monitor.Partitions
			for _, p := range topic.Partitions {
				if p.Offset < 0 && p.ErrorCode == errcode.None && response.ErrorCode == errcode.None {
					missing = missing.With(p.Partition)
				}
			}
			note(request.Group, topic.Topic, protocol.TopicID{}, missing)
		}
		return
	}
	if len(response.Groups) != 1 || response.Groups[0].ErrorCode != errcode.None {
		return // Only tools ask for several groups.
	}
	group := &response.Groups[0]
	for _, topic := range group.Topics[:min(len(group.Topics), maxNoted)] {
		var missing monitor.Partitions
		for _, p := range topic.Partitions {
			if p.Offset < 0 && p.ErrorCode == errcode.None {
				missing = missing.With(p.Partition)
			}
		}
		note(group.Group, topic.Topic, topic.TopicID, missing)
	}
}

// resets notes the commits of a tool, which has no generation.
func (w *Witness) resets(request *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse) {
	if request.Generation >= 0 {
		return
	}
	for _, result := range response.Topics[:min(len(response.Topics), maxNoted)] {
		if topic := w.topic(result.Topic, result.TopicID); topic != nil && len(result.Partitions) > 0 && result.Partitions[0].ErrorCode == errcode.None {
			w.Recorder.ResetOffsets(request.Group, topic.Name)
		}
	}
}

// seeks notes the requests for the end of partitions that have records.
func (w *Witness) seeks(caller Caller, request *kmsg.ListOffsetsRequest) {
	const latest, consumer = -1, -1
	if request.ReplicaID != consumer || len(request.Topics) > maxNoted {
		return
	}
	for _, asked := range request.Topics {
		topic := w.Image().Topic(asked.Topic)
		if topic == nil {
			continue
		}
		for _, p := range asked.Partitions[:min(len(asked.Partitions), maxNoted)] {
			partition, err := w.Replicas.Partition(topic.ID, p.Partition)
			if p.Timestamp != latest || err != nil || partition.Log() == nil {
				continue
			}
			if offsets := partition.Log().Offsets(); offsets.HighWatermark > offsets.Start {
				caller.Seen.AskedForEndOffset(topic.Name, p.Partition, offsets.HighWatermark-offsets.Start)
			}
		}
	}
}

// shares counts the records that a share consumer acquired.
func (w *Witness) shares(caller Caller, response *kmsg.ShareFetchResponse) {
	now := w.Recorder.Now()
	for _, result := range response.Topics {
		topic := w.Image().TopicByID(result.TopicID)
		for i := range result.Partitions {
			p := &result.Partitions[i]
			partition, err := w.Replicas.Partition(result.TopicID, p.Partition)
			if topic == nil || err != nil || p.ErrorCode != errcode.None {
				continue
			}
			got := monitor.FetchResult{Topic: topic.Name, Partition: p.Partition, Bytes: int64(len(p.Records))}
			for _, acquired := range p.AcquiredRecords {
				got.Records += acquired.LastOffset - acquired.FirstOffset + 1
			}
			w.Delivered(caller.Seen, now, partition, got)
		}
	}
}
