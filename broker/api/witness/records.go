package witness

import (
	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// Appended counts a producer's batch.
func (w *Witness) Appended(seen *monitor.Connection, now monitor.Uptime, topic string, partition *replica.Partition, records batch.Batch) {
	bytes, count := int64(len(records)), int64(records.Count())
	w.Recorder.Traffic.In(bytes, count)
	partition.Traffic().In(bytes, count)
	seen.Wrote(now, topic, bytes, count)
}

// Refused notes a batch that its topic, which may be nil, did not take. It passes
// over the refusals from which clients recover by themselves.
func Refused(seen *monitor.Connection, now monitor.Uptime, topic *metadata.Topic, err error) {
	switch code := errcode.Of(err); code {
	case errcode.MessageTooLarge, errcode.RecordListTooLarge, errcode.InvalidRecord, errcode.InvalidTimestamp, errcode.CorruptMessage,
		errcode.NotEnoughReplicas, errcode.KafkaStorageError, errcode.PolicyViolation:
		if topic == nil {
			return
		}
		message := ""
		if text := errcode.MessageOf(err); text != nil {
			message = *text
		}
		seen.Refused(now, topic.Name, code, message)
	}
}

// Delivered counts what a consumer got from a partition, which may be nothing. What
// somebody looks at in the console is not traffic.
func (w *Witness) Delivered(seen *monitor.Connection, now monitor.Uptime, partition *replica.Partition, got monitor.FetchResult) {
	if got.Bytes > 0 && seen.Role() != monitor.Console {
		w.Recorder.Traffic.Out(got.Bytes, got.Records)
		partition.Traffic().Out(got.Bytes, got.Records)
	}
	seen.Fetched(now, got)
}

// Created notes those of the topics that a Metadata request named which have come to
// exist since the image before.
func (w *Witness) Created(seen *monitor.Connection, before *metadata.Image, names []string) {
	after := w.Image()
	if after == before {
		return
	}
	for _, name := range names {
		if topic := after.Topic(name); topic != nil && before.Topic(name) == nil && !metadata.IsInternal(name) {
			seen.Created(topic.Name, topic.ID)
		}
	}
}
