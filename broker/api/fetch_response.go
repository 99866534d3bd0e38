package api

import (
	"cmp"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api/fetchsession"
	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/observer"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// reply updates the session, and sends the partitions that the session says the client needs.
func (f *fetch) reply(w *protocol.Writer, session fetchsession.Context) error {
	recordBytes := 0
	f.response.SessionID = f.server.sessions.Finish(session, time.Now(), f.sessionResult, func(i int) {
		f.included = append(f.included, &f.parts[i])
		recordBytes += f.parts[i].fetched.Records.Len()
	})
	f.response.ThrottleMillis = f.server.chargeQuota(&f.call, f.quota, recordBytes)
	return f.write(w)
}

// replyWithError sends a response with a top-level error.
func (f *fetch) replyWithError(w *protocol.Writer, err error) error {
	f.response.ErrorCode = errcode.Of(err)
	return f.write(w)
}

// replyInvalid answers a request with a meaningless value. The versions that name topics repeat the
// error for each partition.
func (f *fetch) replyInvalid(w *protocol.Writer) error {
	if !f.usesTopicIDs() {
		for _, position := range fetchsession.PositionsOf(&f.request, nil) {
			f.included = append(f.included, &fetchPart{Position: position, err: errUndefinedValue})
		}
	}
	return f.replyWithError(w, errUndefinedValue)
}

func (f *fetch) sessionResult(i int) fetchsession.Result {
	part := &f.parts[i]
	result := fetchsession.Result{Key: part.Key, MustSend: part.err != nil || part.diverged || part.redirected}
	if part.topic != nil {
		result.TopicName = part.topic.Name
	}
	// After an error the offsets stay unknown, so the first response without the error includes them.
	if fetched := &part.fetched; part.err == nil {
		result.HasRecords = fetched.Records.Len() > 0
		result.Offsets = fetchsession.Offsets{
			IsKnown: true, HighWatermark: fetched.HighWatermark, LastStable: fetched.LastStable, LogStart: fetched.Start, Forwarded: part.forwarded,
		}
	}
	return result
}

// write sends the response with the included partitions.
func (f *fetch) write(w *protocol.Writer) error {
	f.observe()
	parts := f.included
	f.records, f.results = resized(f.records, len(parts)), resized(f.results, len(parts))
	first := 0
	for i, part := range parts {
		f.describe(&f.results[i], part)
		f.addLeaderHint(&f.results[i], part)
		if part.err == nil {
			f.records[i] = &part.fetched.Records
		}
		if i+1 == len(parts) || parts[i+1].Topic != part.Topic || parts[i+1].TopicID != part.TopicID {
			f.response.Topics = append(f.response.Topics,
				kmsg.FetchResponseTopic{Topic: part.Topic, TopicID: part.TopicID, Partitions: f.results[first : i+1]})
			first = i + 1
		}
	}
	if f.isFollower() {
		f.response.Brokers = nil // A follower has the addresses in its own metadata.
	}
	return w.WriteFetch(f.call.correlationID, &f.response, f.records)
}

// describe fills in the result for one partition, apart from its records.
func (f *fetch) describe(result *kmsg.FetchResponseTopicPartition, part *fetchPart) {
	result.Default()
	result.Partition, result.ErrorCode = part.Partition, errcode.Of(part.err)
	if result.ErrorCode == errcode.KafkaStorageError && f.request.Version < 6 {
		result.ErrorCode = errcode.NotLeaderForPartition
	}
	if part.err != nil {
		result.HighWatermark = -1
		if f.isFollower() && result.ErrorCode == errcode.OffsetOutOfRange {
			// The follower needs these offsets to truncate its log or to restart it.
			result.HighWatermark, result.LogStartOffset = part.fetched.HighWatermark, part.fetched.Start
		}
		if part.replica == nil && !errors.Is(part.err, errRecreated) {
			result.AbortedTransactions = noAbortedTransactions()
		}
		return
	}
	fetched := &part.fetched
	result.HighWatermark, result.LastStableOffset, result.LogStartOffset = fetched.HighWatermark, fetched.LastStable, fetched.Start
	switch {
	case part.diverged:
		result.DivergingEpoch.Epoch, result.DivergingEpoch.EndOffset = part.epoch, part.epochEnd
	case part.redirected:
		result.PreferredReadReplica = part.preferredReplica
	case f.isFollower():
		part.replica.RecordSentBytes(f.replicaID, fetched.Records.Len())
		part.writeExtensions(&result.UnknownTags)
	case f.request.IsolationLevel == readCommitted:
		result.AbortedTransactions = make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, len(fetched.Aborted))
		for i, aborted := range fetched.Aborted {
			result.AbortedTransactions[i].ProducerID, result.AbortedTransactions[i].FirstOffset = aborted.ProducerID, aborted.FirstOffset
		}
	}
}

// addLeaderHint names the leader to a client that has the wrong leader or the wrong leader epoch.
func (f *fetch) addLeaderHint(result *kmsg.FetchResponseTopicPartition, part *fetchPart) {
	if f.response.Version >= 16 && isWrongLeader(result.ErrorCode) {
		image, hint := f.server.Metadata.Image(), &result.CurrentLeader
		hint.LeaderID, hint.LeaderEpoch = leaderHint(f.call.Client, image, image.TopicByID(part.TopicID), part.Partition, &f.response.Brokers)
	}
}

// observe passes the outcome of the request to the observer. Idle partitions must cost little, so it
// passes only one idle partition for each topic, unless an open transaction could be blocking them.
func (f *fetch) observe() {
	firstCode, isReadCommitted := f.response.ErrorCode, f.request.IsolationLevel == readCommitted
	var lastTopic *metadata.Topic
	for i := range f.parts {
		part, fetched := &f.parts[i], &f.parts[i].fetched
		if part.err != nil {
			firstCode = cmp.Or(firstCode, errcode.Of(part.err))
			if errcode.Of(part.err) == errcode.OffsetOutOfRange && part.Offset >= 0 && part.Offset < fetched.Start && !f.isFollower() {
				f.server.observer.FetchedBelowLogStart(&f.call.observed, part.topic.Name, part.Partition, part.Offset, fetched.Start)
			}
			continue
		}
		if fetched.Records.Len() == 0 && (f.isFollower() || part.topic == lastTopic && !isReadCommitted) {
			continue
		}
		read := monitor.FetchResult{Topic: part.topic.Name, Partition: part.Partition, Bytes: int64(fetched.Records.Len()), StableOffset: fetched.LastStable}
		if read.Bytes > 0 {
			read.Records = fetched.Next - part.Offset
		}
		read.IsBlocked = isReadCommitted && part.Offset >= fetched.LastStable && fetched.LastStable < fetched.HighWatermark
		f.reads = append(f.reads, observer.Read{Replica: part.replica, FetchResult: read})
		lastTopic = part.topic
	}
	f.server.observer.Fetched(&f.call.observed, f.isFollower(), f.reads, firstCode)
}
