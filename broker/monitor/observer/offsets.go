package observer

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxInspected is how many topics or partitions of one request are recorded. Without it, a tool that
// asks about everything would push the records of real consumers out of the Recorder's tables.
const maxInspected = 256

func (o *Observer) topic(name string, id protocol.TopicID) *metadata.Topic {
	if name == "" {
		return o.Image().TopicByID(id)
	}
	return o.Image().Topic(name)
}

// OffsetFetch records the partitions for which a group has no committed offset.
func OffsetFetch(o *Observer, r *Request, request *kmsg.OffsetFetchRequest, response *kmsg.OffsetFetchResponse) {
	record := func(group, name string, id protocol.TopicID, partitions monitor.Partitions) {
		if topic := o.topic(name, id); topic != nil && partitions != 0 {
			r.Connection.FoundNoOffsets(group, topic.Name, partitions)
		}
	}
	const firstWithGroups = 8
	if request.Version < firstWithGroups {
		for _, topic := range response.Topics[:min(len(response.Topics), maxInspected)] {
			var missing monitor.Partitions
			for _, p := range topic.Partitions {
				if p.Offset < 0 && p.ErrorCode == errcode.None && response.ErrorCode == errcode.None {
					missing = missing.With(p.Partition)
				}
			}
			record(request.Group, topic.Topic, protocol.TopicID{}, missing)
		}
		return
	}
	if len(response.Groups) != 1 || response.Groups[0].ErrorCode != errcode.None {
		return // Only tools ask for several groups.
	}
	group := &response.Groups[0]
	for _, topic := range group.Topics[:min(len(group.Topics), maxInspected)] {
		var missing monitor.Partitions
		for _, p := range topic.Partitions {
			if p.Offset < 0 && p.ErrorCode == errcode.None {
				missing = missing.With(p.Partition)
			}
		}
		record(group.Group, topic.Topic, topic.TopicID, missing)
	}
}

// OffsetCommit records an offset reset by a tool, which it recognizes by the missing generation.
func OffsetCommit(o *Observer, _ *Request, request *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse) {
	if request.Generation >= 0 {
		return
	}
	for _, result := range response.Topics[:min(len(response.Topics), maxInspected)] {
		if topic := o.topic(result.Topic, result.TopicID); topic != nil && len(result.Partitions) > 0 && result.Partitions[0].ErrorCode == errcode.None {
			o.Recorder.ResetOffsets(request.Group, topic.Name)
		}
	}
}

// ListOffsets records a consumer's request for the end offset of a partition that has records.
func ListOffsets(o *Observer, r *Request, request *kmsg.ListOffsetsRequest, _ *kmsg.ListOffsetsResponse) {
	const latest, consumer = -1, -1
	if request.ReplicaID != consumer || len(request.Topics) > maxInspected {
		return
	}
	for _, wanted := range request.Topics {
		topic := o.Image().Topic(wanted.Topic)
		if topic == nil {
			continue
		}
		for _, p := range wanted.Partitions[:min(len(wanted.Partitions), maxInspected)] {
			partition, err := o.Replicas.Partition(topic.ID, p.Partition)
			if p.Timestamp != latest || err != nil || partition.Log() == nil {
				continue
			}
			if offsets := partition.Log().Offsets(); offsets.HighWatermark > offsets.Start {
				r.Connection.AskedForEndOffset(topic.Name, p.Partition, offsets.HighWatermark-offsets.Start)
			}
		}
	}
}
