package workload

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/history"
)

// FetchOffset adds a group's stable offset to a history. It names the partition, since
// a fetch of all offsets does not wait for a transaction that holds a group's first one.
func FetchOffset(ctx context.Context, client *kgo.Client, seen *history.History, group string, partition history.Partition) error {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.RequireStable = group, true
	request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: partition.Topic, Partitions: []int32{partition.Index}}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return err
	}
	answer := response.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return err
	}
	seen.FetchedOffset(group, partition, answer.Offset)
	return nil
}
