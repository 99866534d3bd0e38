package store

// A reset or a deletion whose sender has timed out may still arrive minutes later, when the
// group is consuming again. So each such request describes the state that it expects to
// replace, and is rejected if the state has changed.

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

var errChanged = errcode.New(errcode.CoordinatorNotAvailable, "the state has changed since it was listed: ask again")

// listing is the result of List, by partition.
type listing map[protocol.TopicIDPartition]*Entry

// encodeExpected returns the value of protocol.ShareExpectTag. It is empty for a partition
// without state.
func encodeExpected(e *Entry) []byte {
	if e == nil {
		return nil
	}
	field := binary.BigEndian.AppendUint32(nil, uint32(e.StateEpoch))
	field = binary.BigEndian.AppendUint64(field, uint64(e.Start))
	return binary.BigEndian.AppendUint32(field, uint32(e.Done))
}

// retryIfUnchanged is like retry, but lists the group's current state before each attempt.
func (c *Client) retryIfUnchanged(ctx context.Context, group string, entries []*Entry, attempt func(context.Context, pendingEntries, listing)) {
	c.retry(ctx, group, entries, func(ctx context.Context, pending pendingEntries) {
		all, err := c.List(ctx, group)
		if err != nil {
			for _, e := range pending {
				e.Err = err
			}
			return
		}
		listed := make(listing, len(all))
		for _, e := range all {
			listed[e.TopicIDPartition] = e
		}
		attempt(ctx, pending, listed)
	})
}

// checkExpected rejects a change if the partition's state is not the one that the request's tag
// expects.
func (s *step) checkExpected(partition protocol.TopicIDPartition, tags *kmsg.Tags) error {
	found, err := s.find(partition)
	if err != nil {
		return err
	}
	var current *Entry
	if found != nil {
		current = &Entry{Progress: found.Progress, Done: found.done()}
	}
	if expected, isConditional := protocol.Tag(tags, protocol.ShareExpectTag); isConditional && !bytes.Equal(expected, encodeExpected(current)) {
		return errChanged
	}
	return nil
}
