package store

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// The pause between attempts doubles from the first to the last.
const (
	firstPause = 5 * time.Millisecond
	lastPause  = 250 * time.Millisecond
)

// Entry is one partition in a call of a Client, which fills in Err.
type Entry struct {
	protocol.TopicIDPartition
	Progress
	// Done is set by List only. It counts the offsets above Start that are done.
	Done int32
	// Err is an *errcode.Error. CoordinatorNotAvailable leaves the outcome unknown.
	Err error
}

// Client reaches a group's state, wherever it is kept.
type Client struct {
	// Send gives a request to the broker that keeps the group's state at present.
	Send func(ctx context.Context, group string, request kmsg.Request) (kmsg.Response, error)
	// Timeout bounds each call, with its retries.
	Timeout time.Duration
}

// Create gives state to those of the partitions that have none, with Start as given.
func (c *Client) Create(ctx context.Context, group string, entries []*Entry) {
	c.each(ctx, group, entries, func(ctx context.Context, pending pendingEntries) { c.initialize(ctx, group, pending, nil) })
}

// Reset gives the partitions new state, with Start as given.
func (c *Client) Reset(ctx context.Context, group string, entries []*Entry) {
	c.eachIfUnchanged(ctx, group, entries, func(ctx context.Context, pending pendingEntries, listed listing) {
		c.initialize(ctx, group, pending, listed)
	})
}

// initialize replaces state that is still as listed. With a nil listing it replaces none.
func (c *Client) initialize(ctx context.Context, group string, pending pendingEntries, listed listing) {
	request := &kmsg.InitializeShareGroupStateRequest{GroupID: group}
	if listed == nil {
		request.UnknownTags.Set(keepTag, nil)
	}
	for _, e := range pending {
		p := kmsg.InitializeShareGroupStateRequestTopicPartition{Partition: e.Partition, StateEpoch: anyEpoch, StartOffset: e.Start}
		if listed != nil {
			p.UnknownTags.Set(expectTag, encodeExpected(listed[e.TopicIDPartition]))
		}
		request.Topics = append(request.Topics,
			kmsg.InitializeShareGroupStateRequestTopic{TopicID: e.TopicID, Partitions: []kmsg.InitializeShareGroupStateRequestTopicPartition{p}})
	}
	for _, topic := range send[kmsg.InitializeShareGroupStateResponse](ctx, c, request).Topics {
		for _, p := range topic.Partitions {
			// The caller knows of the partition, so the other broker soon will.
			if p.ErrorCode != errcode.UnknownTopicOrPartition {
				pending.settle(topic.TopicID, p.Partition, p.ErrorCode, p.ErrorMessage)
			}
		}
	}
}

// Read fills in the partitions' progress for their leader, whose LeaderEpoch is given.
func (c *Client) Read(ctx context.Context, group string, entries []*Entry) {
	c.each(ctx, group, entries, func(ctx context.Context, pending pendingEntries) {
		request := &kmsg.ReadShareGroupStateRequest{GroupID: group}
		for _, e := range pending {
			request.Topics = append(request.Topics, kmsg.ReadShareGroupStateRequestTopic{
				TopicID: e.TopicID, Partitions: []kmsg.ReadShareGroupStateRequestTopicPartition{{Partition: e.Partition, LeaderEpoch: e.LeaderEpoch}},
			})
		}
		for _, topic := range send[kmsg.ReadShareGroupStateResponse](ctx, c, request).Topics {
			for _, p := range topic.Partitions {
				e := pending.settle(topic.TopicID, p.Partition, p.ErrorCode, p.ErrorMessage)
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
	c.each(ctx, group, entries, func(ctx context.Context, pending pendingEntries) {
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
				pending.settle(topic.TopicID, p.Partition, p.ErrorCode, p.ErrorMessage)
			}
		}
	})
}

// Delete removes the partitions' state.
func (c *Client) Delete(ctx context.Context, group string, entries []*Entry) {
	c.eachIfUnchanged(ctx, group, entries, func(ctx context.Context, pending pendingEntries, listed listing) {
		request := &kmsg.DeleteShareGroupStateRequest{GroupID: group}
		for _, e := range pending {
			p := kmsg.DeleteShareGroupStateRequestTopicPartition{Partition: e.Partition}
			p.UnknownTags.Set(expectTag, encodeExpected(listed[e.TopicIDPartition]))
			request.Topics = append(request.Topics,
				kmsg.DeleteShareGroupStateRequestTopic{TopicID: e.TopicID, Partitions: []kmsg.DeleteShareGroupStateRequestTopicPartition{p}})
		}
		for _, topic := range send[kmsg.DeleteShareGroupStateResponse](ctx, c, request).Topics {
			for _, p := range topic.Partitions {
				pending.settle(topic.TopicID, p.Partition, p.ErrorCode, p.ErrorMessage)
			}
		}
	})
}

// List returns every partition for which the group has state, in order and without ranges.
func (c *Client) List(ctx context.Context, group string) (entries []*Entry, err error) {
	outcome := &Entry{}
	c.each(ctx, group, []*Entry{outcome}, func(ctx context.Context, pending pendingEntries) {
		request := &kmsg.ReadShareGroupStateSummaryRequest{Version: 1, GroupID: group}
		request.UnknownTags.Set(listTag, nil)
		reply, _ := c.Send(ctx, group, request)
		response, ok := reply.(*kmsg.ReadShareGroupStateSummaryResponse)
		if !ok {
			return
		}
		entries, outcome.Err = nil, nil
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != errcode.None {
					outcome.Err = refusalOf(p.ErrorCode, p.ErrorMessage)
					continue
				}
				entries = append(entries, &Entry{
					TopicIDPartition: protocol.TopicIDPartition{topic.TopicID, p.Partition}, Done: p.DeliveryCompleteCount,
					Progress: Progress{StateEpoch: p.StateEpoch, LeaderEpoch: p.LeaderEpoch, Start: p.StartOffset},
				})
			}
		}
	})
	return entries, outcome.Err
}

// send returns an empty response if there is none, which leaves every entry pending.
func send[Response any](ctx context.Context, c *Client, request kmsg.Request) *Response {
	reply, _ := c.Send(ctx, groupOf(request), request)
	if response, ok := any(reply).(*Response); ok {
		return response
	}
	return new(Response)
}

var errUnavailable = errcode.New(errcode.CoordinatorNotAvailable, "the broker that keeps the group's share state cannot be reached, or cannot commit")

// each makes attempts, on a batch of entries at a time, until all are settled or
// time is up. No two entries may have the same partition.
func (c *Client) each(ctx context.Context, group string, entries []*Entry, attempt func(context.Context, pendingEntries)) {
	if group == "" { // The store would answer for no partition.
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
	for pause := firstPause; ; {
		pending, size := make(pendingEntries), 0
		for _, e := range entries {
			if IsUnavailable(e.Err) && (size == 0 || size+recordBytes(group, len(e.Ranges)) <= maxBatchBytes) {
				pending[e.TopicIDPartition], size = e, size+recordBytes(group, len(e.Ranges))
			}
		}
		if len(pending) == 0 {
			return
		}
		if attempt(ctx, pending); pending.anySettled() {
			continue
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, lastPause)
		case <-ctx.Done():
			return
		}
	}
}

// IsUnavailable reports whether an entry's error may pass.
func IsUnavailable(err error) bool { return errcode.Of(err) == errcode.CoordinatorNotAvailable }

type pendingEntries map[protocol.TopicIDPartition]*Entry

// settle records a result, and returns its entry if that has succeeded.
func (p pendingEntries) settle(topicID protocol.TopicID, index int32, code int16, message *string) *Entry {
	e := p[protocol.TopicIDPartition{topicID, index}]
	if e == nil {
		return nil
	}
	if e.Err = refusalOf(code, message); e.Err != nil {
		return nil
	}
	return e
}

func (p pendingEntries) anySettled() bool {
	for _, e := range p {
		if !IsUnavailable(e.Err) {
			return true
		}
	}
	return false
}

func refusalOf(code int16, message *string) error {
	switch code {
	case errcode.None:
		return nil
	case errcode.NotCoordinator, errcode.CoordinatorLoadInProgress, errcode.CoordinatorNotAvailable,
		errcode.RequestTimedOut, errcode.NotEnoughReplicas, errcode.NotEnoughReplicasAfterAppend:
		return errUnavailable
	}
	refusal := &errcode.Error{Code: code}
	if message != nil {
		refusal.Message = *message
	}
	return refusal
}
