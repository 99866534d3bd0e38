package api

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// report puts parts into response, and returns their records in the same order.
func (f *fetch) report(response *kmsg.FetchResponse, parts []*fetchPart) []protocol.Records {
	f.records, f.results = slices.Grow(f.records, len(parts))[:len(parts)], slices.Grow(f.results, len(parts))[:len(parts)]
	records, results := f.records, f.results
	first := 0
	for i, part := range parts {
		f.describe(&results[i], part)
		f.redirect(response, &results[i], part)
		if part.err == nil {
			records[i] = &part.fetched.Records
		}
		if topic := part.key.topic; i+1 == len(parts) || parts[i+1].key.topic != topic {
			response.Topics = append(response.Topics,
				kmsg.FetchResponseTopic{Topic: topic.name, TopicID: topic.id, Partitions: results[first : i+1]})
			first = i + 1
		}
	}
	return records
}

// count notes that the request has been served, and what its reader got.
func (f *fetch) count(code int16) {
	recorder := f.server.Recorder
	now := recorder.Now()
	var noted *metadata.Topic
	for i := range f.parts {
		part := &f.parts[i]
		switch fetched := &part.fetched; {
		case part.err != nil:
			code = cmp.Or(code, errcode.Of(part.err))
		case f.isFollower():
			if size := fetched.Records.Len(); size > 0 {
				recorder.ReplicationBytesOut.Add(int64(size))
			}
		case part.topic != noted || fetched.Records.Len() > 0 || f.request.IsolationLevel == readCommitted:
			got := monitor.FetchResult{Topic: part.topic.Name, Partition: part.key.index, StableOffset: fetched.LastStable}
			if got.Bytes = int64(fetched.Records.Len()); got.Bytes > 0 {
				got.Records = fetched.Next - part.offset
			}
			got.IsBlocked = f.request.IsolationLevel == readCommitted && part.offset >= fetched.LastStable && fetched.LastStable < fetched.HighWatermark
			f.server.witness.Delivered(f.call.Seen, now, part.replica, got)
			noted = part.topic
		}
	}
	recorder.Served(f.call.Seen, kmsg.Fetch.Int16(), f.call.arrived, code)
}

// refuse answers with one error, which the versions that name topics repeat for each partition.
func (f *fetch) refuse(w *protocol.Writer, response *kmsg.FetchResponse, err error) error {
	response.ErrorCode = errcode.Of(err)
	f.count(response.ErrorCode)
	var parts []*fetchPart
	if response.Version < 13 {
		for _, position := range positionsOf(&f.request, nil) {
			parts = append(parts, &fetchPart{fetchPosition: position, err: err})
		}
	}
	return w.WriteFetch(f.call.correlationID, response, f.report(response, parts))
}

func (f *fetch) describe(result *kmsg.FetchResponseTopicPartition, part *fetchPart) {
	result.Default()
	result.Partition, result.ErrorCode = part.key.index, errcode.Of(part.err)
	if result.ErrorCode == errcode.KafkaStorageError && f.request.Version < 6 {
		result.ErrorCode = errcode.NotLeaderForPartition
	}
	if part.err != nil {
		result.HighWatermark = -1
		if f.isFollower() && result.ErrorCode == errcode.OffsetOutOfRange {
			// These tell the follower where to start again.
			result.HighWatermark, result.LogStartOffset = part.fetched.HighWatermark, part.fetched.Start
		}
		if part.replica == nil && !errors.Is(part.err, errRecreated) {
			result.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
		}
		return
	}
	fetched := &part.fetched
	result.HighWatermark, result.LastStableOffset, result.LogStartOffset = fetched.HighWatermark, fetched.LastStable, fetched.Start
	switch {
	case part.diverged:
		result.DivergingEpoch.Epoch, result.DivergingEpoch.EndOffset = part.epoch, part.epochEnd
	case part.redirected:
		result.PreferredReadReplica = part.nearest
	case f.isFollower():
		part.replica.RecordSentBytes(f.replicaID, fetched.Records.Len())
		if part.forwarded != "" {
			replica.SetForwardedTags(&result.UnknownTags, part.forwarded)
		}
		if purged := part.replica.Log().Purged(); fetched.Records.Len() > 0 && (purged > 0 || part.replica.Config().Compact) {
			result.UnknownTags.Set(replica.PurgedTag, binary.BigEndian.AppendUint64(nil, uint64(purged)))
		}
		if part.replica.Config().Compact {
			result.UnknownTags.Set(replica.ReplicatedToAllTag, binary.BigEndian.AppendUint64(nil, uint64(part.replica.ReplicatedToAll())))
		}
	case f.request.IsolationLevel == readCommitted:
		result.AbortedTransactions = make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, len(fetched.Aborted))
		for i, aborted := range fetched.Aborted {
			result.AbortedTransactions[i].ProducerID, result.AbortedTransactions[i].FirstOffset = aborted.ProducerID, aborted.FirstOffset
		}
	}
}

// redirect names the leader to a client that has the wrong one or the wrong
// epoch, which saves it a Metadata request.
func (f *fetch) redirect(response *kmsg.FetchResponse, result *kmsg.FetchResponseTopicPartition, part *fetchPart) {
	if response.Version < 16 || (result.ErrorCode != errcode.NotLeaderForPartition && result.ErrorCode != errcode.FencedLeaderEpoch) {
		return
	}
	at, epoch, found := f.server.leaderAddress(f.call.Client, part.key.topic, true, part.key.index)
	if !found {
		return
	}
	result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch = at.nodeID, epoch
	if !f.isFollower() && !slices.ContainsFunc(response.Brokers, func(listed kmsg.FetchResponseBroker) bool { return listed.NodeID == at.nodeID }) {
		response.Brokers = append(response.Brokers, kmsg.FetchResponseBroker{NodeID: at.nodeID, Host: at.host, Port: at.port, Rack: at.rack})
	}
}
