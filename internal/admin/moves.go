package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// movesAtOnce bounds the partitions that have extra replicas at any time, and so
// the disk that a plan needs beyond its result.
const movesAtOnce = 200

// MoveProgress is how far a plan has come.
type MoveProgress struct {
	Moved  int
	Copied int64
}

// Execute carries out a plan, copying at most throttle bytes a second to or from
// each broker unless that is 0. If it fails or the context ends, finished moves
// stay and the others are called off. Either way it leaves no throttle behind.
func (c *Client) Execute(ctx context.Context, plan Plan, throttle int64, progress func(MoveProgress)) (err error) {
	if err := c.checkReplicas(ctx, plan.Moves); err != nil {
		return err
	}
	cleanUp := func(undo func(context.Context) error) {
		lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout)
		defer cancel()
		err = errors.Join(err, undo(lasting))
	}
	if throttle > 0 {
		restore, err := c.throttle(ctx, plan.Moves, throttle)
		defer cleanUp(restore)
		if err != nil {
			return err
		}
	}
	var done MoveProgress
	for moves := range slices.Chunk(plan.Moves, movesAtOnce) {
		if err = c.move(ctx, moves, &done, progress); err != nil {
			var keys []protocol.TopicPartition
			for _, move := range moves {
				keys = append(keys, move.key())
			}
			cleanUp(func(ctx context.Context) error { return c.callOff(ctx, keys) })
			return err
		}
	}
	return nil
}

func (c *Client) move(ctx context.Context, moves []Move, done *MoveProgress, progress func(MoveProgress)) error {
	var request kadm.AlterPartitionAssignmentsReq
	var partitions kadm.TopicsSet
	for _, move := range moves {
		request.Assign(move.Topic, move.Partition, move.To)
		partitions.Add(move.Topic, move.Partition)
	}
	if err := c.reassign(ctx, request); err != nil {
		return err
	}
	for tries := 0; ; tries++ {
		moving, err := c.reassignments(ctx)
		if err != nil && KindOf(err) != Unavailable { // The controller may be changing.
			return err
		}
		if err == nil {
			now := c.measure(ctx, moves, moving, partitions, *done)
			if progress(now); now.Moved == done.Moved+len(moves) {
				*done = now
				return c.lead(ctx, moves, partitions)
			}
		}
		if err := pause(ctx, tries); err != nil {
			return c.Explain(err)
		}
	}
}

// measure adds to done what has become of the moves that are under way.
func (c *Client) measure(ctx context.Context, moves []Move, moving []protocol.TopicPartition, partitions kadm.TopicsSet, done MoveProgress) MoveProgress {
	var sizes map[int32]figures
	if len(moving) > 0 {
		sizes = c.replicaSizes(ctx, partitions)
	}
	for _, move := range moves {
		if _, isMoving := slices.BinarySearchFunc(moving, move.key(), protocol.TopicPartition.Compare); !isMoving {
			done.Moved, done.Copied = done.Moved+1, done.Copied+move.Bytes
			continue
		}
		var copied int64
		for _, broker := range move.added() {
			copied += sizes[broker][move.key()]
		}
		done.Copied += min(copied, move.Bytes)
	}
	return done
}

// lead makes each moved partition's first replica its leader, and checks that the
// partition is where it was meant to go.
func (c *Client) lead(ctx context.Context, moves []Move, partitions kadm.TopicsSet) error {
	deadline := time.Now().Add(c.timeout)
	for tries := 0; ; tries++ {
		metadata, err := c.metadata(ctx, partitions.Topics())
		if err != nil {
			return err
		}
		astray, unled := checkMoves(moves, metadata)
		switch late := time.Now().After(deadline); {
		case astray == nil && (len(unled) == 0 || late):
			return nil // A replica that cannot lead yet is given the lead later by the cluster itself.
		case late:
			return errorf(Conflict, "%s-%d did not reach its new brokers: something else has moved it or called the move off", astray.Topic, astray.Partition)
		}
		if len(unled) > 0 {
			if _, err := c.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, unled); err != nil {
				return c.failure(err, "", "elect leaders")
			}
		}
		if err := pause(ctx, tries); err != nil {
			return c.Explain(err)
		}
	}
}

// checkMoves returns a move that has not happened, and the partitions that are not
// led by their first replica although it is in sync. It passes over deleted topics.
func checkMoves(moves []Move, metadata *kmsg.MetadataResponse) (astray *Move, unled kadm.TopicsSet) {
	states := make(map[protocol.TopicPartition]kmsg.MetadataResponseTopicPartition)
	for _, topic := range metadata.Topics {
		for _, partition := range topic.Partitions {
			states[protocol.TopicPartition{text(topic.Topic), partition.Partition}] = partition
		}
	}
	for _, move := range moves {
		switch state, exists := states[move.key()]; {
		case !exists:
		case !slices.Equal(state.Replicas, move.To):
			astray = &move
		case state.Leader != move.To[0] && slices.Contains(state.ISR, move.To[0]):
			unled.Add(move.Topic, move.Partition)
		}
	}
	return astray, unled
}

func (c *Client) reassign(ctx context.Context, request kadm.AlterPartitionAssignmentsReq) error {
	responses, err := c.admin.AlterPartitionAssignments(ctx, request)
	err = c.failure(err, "", "move partitions")
	for _, response := range responses.Sorted() {
		if !errors.Is(response.Err, kerr.NoReassignmentInProgress) && !errors.Is(response.Err, kerr.UnknownTopicOrPartition) {
			err = cmp.Or(err, c.failure(response.Err, response.ErrMessage, "move %s-%d", response.Topic, response.Partition))
		}
	}
	return err
}

func (c *Client) callOff(ctx context.Context, keys []protocol.TopicPartition) error {
	if len(keys) == 0 {
		return nil
	}
	var request kadm.AlterPartitionAssignmentsReq
	for _, key := range keys {
		request.CancelAssign(key.Topic, key.Partition)
	}
	return c.reassign(ctx, request)
}

// reassignments returns the partitions that are being moved, sorted.
func (c *Client) reassignments(ctx context.Context) (keys []protocol.TopicPartition, err error) {
	response, err := (&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: c.timeoutMillis()}).RequestWith(ctx, c.kafka)
	if err == nil && response.ErrorCode != errcode.None {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return nil, c.failure(err, "", "list the moves of partitions")
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			keys = append(keys, protocol.TopicPartition{topic.Topic, partition.Partition})
		}
	}
	slices.SortFunc(keys, protocol.TopicPartition.Compare)
	return keys, nil
}

// CancelMoves calls off every move, whoever began it, and removes every throttle
// on replication. It returns the number of moves.
func (c *Client) CancelMoves(ctx context.Context) (int, error) {
	moving, err := c.reassignments(ctx)
	if err == nil {
		err = c.callOff(ctx, moving)
	}
	if err == nil {
		err = c.removeThrottles(ctx)
	}
	return len(moving), err
}
