package store

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	minRetryDelay = 5 * time.Millisecond
	maxRetryDelay = 250 * time.Millisecond
)

// Entry is one partition in a call of a Client, which fills in Err.
type Entry struct {
	protocol.TopicIDPartition
	Progress
	// Done is set only by List. It counts the offsets at or above Start that are done.
	Done int32
	// Err is an *errcode.Error. After CoordinatorNotAvailable, the change may or may not have
	// been made.
	Err error
}

// Client reads and writes a group's state on whichever broker stores it, like Kafka's
// Persister.
type Client struct {
	// Send sends a request to the current leader of the group's partition of the state topic.
	Send func(ctx context.Context, group string, request kmsg.Request) (kmsg.Response, error)
	// Timeout bounds each call, with its retries.
	Timeout time.Duration
}

// Create initializes the partitions that have no state, each with its entry's Start.
func (c *Client) Create(ctx context.Context, group string, entries []*Entry) {
	c.retry(ctx, group, entries, func(ctx context.Context, pending pendingEntries) { c.initialize(ctx, group, pending, nil) })
}

// Reset replaces the partitions' state, each with its entry's Start.
func (c *Client) Reset(ctx context.Context, group string, entries []*Entry) {
	c.retryIfUnchanged(ctx, group, entries, func(ctx context.Context, pending pendingEntries, listed listing) {
		c.initialize(ctx, group, pending, listed)
	})
}

// initialize replaces the state of partitions that still match listed. If listed is nil it only
// creates missing state.
func (c *Client) initialize(ctx context.Context, group string, pending pendingEntries, listed listing) {
	request := &kmsg.InitializeShareGroupStateRequest{GroupID: group}
	if listed == nil {
		request.UnknownTags.Set(protocol.ShareKeepTag, nil)
	}
	for _, e := range pending {
		p := kmsg.InitializeShareGroupStateRequestTopicPartition{Partition: e.Partition, StateEpoch: anyEpoch, StartOffset: e.Start}
		if listed != nil {
			p.UnknownTags.Set(protocol.ShareExpectTag, encodeExpected(listed[e.TopicIDPartition]))
		}
		request.Topics = append(request.Topics,
			kmsg.InitializeShareGroupStateRequestTopic{TopicID: e.TopicID, Partitions: []kmsg.InitializeShareGroupStateRequestTopicPartition{p}})
	}
	for _, topic := range send[kmsg.InitializeShareGroupStateResponse](ctx, c, request).Topics {
		for _, p := range topic.Partitions {
			// The other broker has not seen the new partition yet, so leave the entry pending
			// to retry it.
			if p.ErrorCode != errcode.UnknownTopicOrPartition {
				pending.setResult(topic.TopicID, p.Partition, p.ErrorCode, p.ErrorMessage)
			}
		}
	}
}

// Read fills in each entry's progress. The caller is the partitions' leader, and sets
// LeaderEpoch.
func (c *Client) Read(ctx context.Context, group string, entries []*Entry) {
	c.retry(ctx, group, entries, func(ctx context.Context, pending pendingEntries) {
		request := &kmsg.ReadShareGroupStateRequest{GroupID: group}
		for _, e := range pending {
			request.Topics = append(request.Topics, kmsg.ReadShareGroupStateRequestTopic{
				TopicID: e.TopicID, Partitions: []kmsg.ReadShareGroupStateRequestTopicPartition{{Partition: e.Partition, LeaderEpoch: e.LeaderEpoch}},
			})
		}
		for _, topic := range send[kmsg.ReadShareGroupStateResponse](ctx, c, request).Topics {
			for _, p := range topic.Partitions {
				e := pending.setResult(topic.TopicID, p.Partition, p.ErrorCode, p.ErrorMessage)
				if e == nil {
					continue
				}
				e.StateEpoch, e.Start, e.Ranges = p.StateEpoch, p.StartOffset, nil
				for _, b := range p.StateBatches {
					e.Ranges = append(e.Ranges, Range{b.FirstOffset, b.LastOffset, State(b.DeliveryState), b.DeliveryCount})
				}
			}
		}
	})
}

// Write merges the partitions' progress into what is stored, and waits for the commit.
func (c *Client) Write(ctx context.Context, group string, entries []*Entry) {
	c.retry(ctx, group, entries, func(ctx context.Context, pending pendingEntries) {
		request := &kmsg.WriteShareGroupStateRequest{Version: 1, GroupID: group}
		for _, e := range pending {
			p := kmsg.WriteShareGroupStateRequestTopicPartition{
				Partition: e.Partition, StateEpoch: e.StateEpoch, LeaderEpoch: e.LeaderEpoch, StartOffset: e.Start, DeliveryCompleteCount: e.done(),
			}
			for _, r := range e.Ranges {
				p.StateBatches = append(p.StateBatches, kmsg.WriteShareGroupStateRequestTopicPartitionStateBatch{
					FirstOffset: r.First, LastOffset: r.Last, DeliveryState: int8(r.State), DeliveryCount: r.Count,
				})
			}
			request.Topics = append(request.Topics,
				kmsg.WriteShareGroupStateRequestTopic{TopicID: e.TopicID, Partitions: []kmsg.WriteShareGroupStateRequestTopicPartition{p}})
		}
		for _, topic := range send[kmsg.WriteShareGroupStateResponse](ctx, c, request).Topics {
			for _, p := range topic.Partitions {
				pending.setResult(topic.TopicID, p.Partition, p.ErrorCode, p.ErrorMessage)
			}
		}
	})
}

// Delete removes the partitions' state.
func (c *Client) Delete(ctx context.Context, group string, entries []*Entry) {
	c.retryIfUnchanged(ctx, group, entries, func(ctx context.Context, pending pendingEntries, listed listing) {
		request := &kmsg.DeleteShareGroupStateRequest{GroupID: group}
		for _, e := range pending {
			p := kmsg.DeleteShareGroupStateRequestTopicPartition{Partition: e.Partition}
			p.UnknownTags.Set(protocol.ShareExpectTag, encodeExpected(listed[e.TopicIDPartition]))
			request.Topics = append(request.Topics,
				kmsg.DeleteShareGroupStateRequestTopic{TopicID: e.TopicID, Partitions: []kmsg.DeleteShareGroupStateRequestTopicPartition{p}})
		}
		for _, topic := range send[kmsg.DeleteShareGroupStateResponse](ctx, c, request).Topics {
			for _, p := range topic.Partitions {
				pending.setResult(topic.TopicID, p.Partition, p.ErrorCode, p.ErrorMessage)
			}
		}
	})
}

// List returns every partition for which the group has state, in order and without ranges.
func (c *Client) List(ctx context.Context, group string) (entries []*Entry, err error) {
	outcome := &Entry{}
	c.retry(ctx, group, []*Entry{outcome}, func(ctx context.Context, pending pendingEntries) {
		request := &kmsg.ReadShareGroupStateSummaryRequest{Version: 1, GroupID: group}
		request.UnknownTags.Set(protocol.ShareListTag, nil)
		reply, _ := c.Send(ctx, group, request)
		response, ok := reply.(*kmsg.ReadShareGroupStateSummaryResponse)
		if !ok {
			return
		}
		entries, outcome.Err = nil, nil
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != errcode.None {
					outcome.Err = errorOf(p.ErrorCode, p.ErrorMessage)
					continue
				}
				entries = append(entries, &Entry{
					TopicIDPartition: protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: p.Partition}, Done: p.DeliveryCompleteCount,
					Progress: Progress{StateEpoch: p.StateEpoch, LeaderEpoch: p.LeaderEpoch, Start: p.StartOffset},
				})
			}
		}
	})
	return entries, outcome.Err
}

// send returns an empty response if the request fails, which leaves every entry pending.
func send[Response any](ctx context.Context, c *Client, request kmsg.Request) *Response {
	reply, _ := c.Send(ctx, groupOf(request), request)
	if response, ok := any(reply).(*Response); ok {
		return response
	}
	return new(Response)
}

var errUnavailable = errcode.New(errcode.CoordinatorNotAvailable, "the broker that keeps the group's share state cannot be reached, or cannot commit")

// retry calls attempt with a batch of pending entries at a time, until every entry has a result
// or the timeout ends. No two entries may have the same partition.
func (c *Client) retry(ctx context.Context, group string, entries []*Entry, attempt func(context.Context, pendingEntries)) {
	if group == "" { // The store's response would list no partitions.
		for _, e := range entries {
			e.Err = errcode.New(errcode.InvalidGroupID, "the group id is empty")
		}
		return
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	for _, e := range entries {
		e.Err = errUnavailable
	}
	delay := backoff.Backoff{Min: minRetryDelay, Max: maxRetryDelay}
	for {
		pending, size := make(pendingEntries), 0
		for _, e := range entries {
			if IsUnavailable(e.Err) && (size == 0 || size+recordBytes(group, len(e.Ranges)) <= maxBatchBytes) {
				pending[e.TopicIDPartition], size = e, size+recordBytes(group, len(e.Ranges))
			}
		}
		if len(pending) == 0 {
			return
		}
		attempt(ctx, pending)
		if !pending.anyFinished() && delay.Wait(ctx) != nil {
			return
		}
	}
}

// IsUnavailable reports whether an entry's error is temporary.
func IsUnavailable(err error) bool { return errcode.Of(err) == errcode.CoordinatorNotAvailable }

type pendingEntries map[protocol.TopicIDPartition]*Entry

// setResult records a partition's result. It returns the entry after a success, and otherwise
// nil.
func (p pendingEntries) setResult(topicID protocol.TopicID, index int32, code int16, message *string) *Entry {
	e := p[protocol.TopicIDPartition{TopicID: topicID, Partition: index}]
	if e == nil {
		return nil
	}
	e.Err = errorOf(code, message)
	if e.Err != nil {
		return nil
	}
	return e
}

func (p pendingEntries) anyFinished() bool {
	for _, e := range p {
		if !IsUnavailable(e.Err) {
			return true
		}
	}
	return false
}

func errorOf(code int16, message *string) error {
	switch code {
	case errcode.None:
		return nil
	case errcode.NotCoordinator, errcode.CoordinatorLoadInProgress, errcode.CoordinatorNotAvailable,
		errcode.RequestTimedOut, errcode.NotEnoughReplicas, errcode.NotEnoughReplicasAfterAppend:
		return errUnavailable
	}
	return &errcode.Error{Code: code, Message: *cmp.Or(message, new(""))}
}
