package observer

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/protocol/errcode"
)

// Write is the outcome of one batch of a Produce request, for a topic that exists.
type Write struct {
	Topic string
	// Replica, Bytes and Records are set if the batch was appended.
	Replica        *replica.Partition
	Bytes, Records int32
	// ErrorCode and ErrorMessage are set if the batch was rejected.
	ErrorCode    int16
	ErrorMessage *string
}

// Produced records a Produce request. errorCode is the first one in its response.
func (o *Observer) Produced(r *Request, writes []Write, errorCode int16) {
	for i := range writes {
		switch write := &writes[i]; write.ErrorCode {
		case errcode.None:
			bytes, records := int64(write.Bytes), int64(write.Records)
			o.Recorder.Traffic.In(bytes, records)
			write.Replica.Traffic().In(bytes, records)
			r.Connection.Wrote(r.arrived, write.Topic, bytes, records)
		case errcode.MessageTooLarge, errcode.RecordListTooLarge, errcode.InvalidRecord, errcode.InvalidTimestamp, errcode.CorruptMessage,
			errcode.NotEnoughReplicas, errcode.KafkaStorageError, errcode.PolicyViolation:
			// Clients recover from the other errors by themselves, so the doctor need not hear of them.
			message := ""
			if write.ErrorMessage != nil {
				message = *write.ErrorMessage
			}
			r.Connection.Refused(r.arrived, write.Topic, write.ErrorCode, message)
		}
	}
	o.count(r, errorCode)
}

// Read is what a fetch got from one partition, which may be nothing.
type Read struct {
	Replica *replica.Partition
	monitor.FetchResult
}

// Fetched records a Fetch request. errorCode is the first one in its response.
func (o *Observer) Fetched(r *Request, isFollower bool, reads []Read, errorCode int16) {
	now := o.Recorder.Now()
	for _, read := range reads {
		if isFollower {
			o.Recorder.ReplicationBytesOut.Add(read.Bytes)
		} else {
			o.recordRead(r, now, read)
		}
	}
	o.count(r, errorCode)
}

// FetchedBelowLogStart records that a consumer asked for an offset that has been deleted.
func (o *Observer) FetchedBelowLogStart(r *Request, topic string, partition int32, offset, logStart int64) {
	r.Connection.FetchedBelowLogStart(topic, monitor.MissedRecords{Partition: partition, Offset: offset, LogStart: logStart, At: o.Recorder.Now()})
}

// recordRead counts what a consumer read. Browsing records in the console does not count as traffic.
func (o *Observer) recordRead(r *Request, now monitor.Uptime, read Read) {
	if read.Bytes > 0 && r.Connection.Role() != monitor.Console {
		o.Recorder.Traffic.Out(read.Bytes, read.Records)
		read.Replica.Traffic().Out(read.Bytes, read.Records)
	}
	r.Connection.Fetched(now, read.FetchResult)
}

// ShareFetch counts the records that a share consumer acquired.
func ShareFetch(o *Observer, r *Request, _ *kmsg.ShareFetchRequest, response *kmsg.ShareFetchResponse) {
	now := o.Recorder.Now()
	for _, result := range response.Topics {
		topic := o.Image().TopicByID(result.TopicID)
		for i := range result.Partitions {
			p := &result.Partitions[i]
			partition, err := o.Replicas.Partition(result.TopicID, p.Partition)
			if topic == nil || err != nil || p.ErrorCode != errcode.None {
				continue
			}
			got := monitor.FetchResult{Topic: topic.Name, Partition: p.Partition, Bytes: int64(len(p.Records))}
			for _, acquired := range p.AcquiredRecords {
				got.Records += acquired.LastOffset - acquired.FirstOffset + 1
			}
			o.recordRead(r, now, Read{partition, got})
		}
	}
}
