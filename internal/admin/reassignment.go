package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// movesAtOnce limits how many partitions are reassigned at a time, and so how much extra disk space
// a plan needs while it runs.
const movesAtOnce = 200

// MoveProgress is how far a plan has come.
type MoveProgress struct {
	Moved  int
	Copied int64
}

// Execute carries out a plan. Unless throttle is 0, each broker copies at most that many bytes a
// second (KIP-73). After a failure or a cancellation, finished moves stay and the others are
// cancelled. The throttle is always removed at the end.
func (c *Client) Execute(ctx context.Context, plan Plan, throttle int64, progress func(MoveProgress)) (err error) {
	if err := c.checkReplicas(ctx, plan.Moves); err != nil {
		return err
	}
	cleanUp := func(undo func(context.Context) error) {
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout)
		defer cancel()
		err = errors.Join(err, undo(detached))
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
		err = c.move(ctx, moves, &done, progress)
		if err != nil {
			var keys []protocol.TopicPartition
			for _, move := range moves {
				keys = append(keys, move.key())
			}
			cleanUp(func(ctx context.Context) error { return c.cancelReassignments(ctx, keys) })
			return err
		}
	}
	return nil
}

// move starts some reassignments (KIP-455), waits for them to finish, and then moves the leaders.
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
	for delays := newBackoff(); ; {
		moving, err := c.reassignments(ctx)
		if err != nil && KindOf(err) != Unavailable { // The controller may be changing.
			return err
		}
		if err == nil {
			now := c.progressOf(ctx, moves, moving, partitions, *done)
			progress(now)
			if now.Moved == done.Moved+len(moves) {
				*done = now
				return c.electPreferredLeaders(ctx, moves, partitions)
			}
		}
		if err := delays.Wait(ctx); err != nil {
			return c.Explain(err)
		}
	}
}

// progressOf adds the progress of the running moves to done.
func (c *Client) progressOf(ctx context.Context, moves []Move, moving []protocol.TopicPartition, partitions kadm.TopicsSet, done MoveProgress) MoveProgress {
	var sizes map[int32]partitionValues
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

// electPreferredLeaders makes the first replica of each moved partition its leader, and checks that
// the partition has the planned replicas.
func (c *Client) electPreferredLeaders(ctx context.Context, moves []Move, partitions kadm.TopicsSet) error {
	deadline := time.Now().Add(c.timeout)
	for delays := newBackoff(); ; {
		metadata, err := c.metadata(ctx, partitions.Topics())
		if err != nil {
			return err
		}
		misplaced, needElection := checkMoves(moves, metadata)
		switch late := time.Now().After(deadline); {
		case misplaced == nil && (len(needElection) == 0 || late):
			return nil // The cluster itself will elect a preferred replica that cannot lead yet.
		case late:
			return errorf(Conflict, "%s-%d did not reach its new brokers: something else has moved it or cancelled the move", misplaced.Topic, misplaced.Partition)
		}
		if len(needElection) > 0 {
			if _, err := c.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, needElection); err != nil {
				return c.failure(err, "", "elect leaders")
			}
		}
		if err := delays.Wait(ctx); err != nil {
			return c.Explain(err)
		}
	}
}

// checkMoves returns a move whose partition does not have the planned replicas, if there is one. It
// also returns the partitions whose first replica is in sync but is not the leader. Deleted topics
// are ignored.
func checkMoves(moves []Move, metadata *kmsg.MetadataResponse) (misplaced *Move, needElection kadm.TopicsSet) {
	states := maps.Collect(partitionsOf(metadata.Topics...))
	for _, move := range moves {
		switch state, exists := states[move.key()]; {
		case !exists:
		case !slices.Equal(state.Replicas, move.To):
			misplaced = &move
		case state.Leader != move.To[0] && slices.Contains(state.ISR, move.To[0]):
			needElection.Add(move.Topic, move.Partition)
		}
	}
	return misplaced, needElection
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

// cancelReassignments cancels the reassignments of some partitions, if they are still running.
func (c *Client) cancelReassignments(ctx context.Context, keys []protocol.TopicPartition) error {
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
			keys = append(keys, protocol.TopicPartition{Topic: topic.Topic, Partition: partition.Partition})
		}
	}
	slices.SortFunc(keys, protocol.TopicPartition.Compare)
	return keys, nil
}

// CancelMoves cancels every reassignment, whoever started it, and removes every replication
// throttle. It returns the number of reassignments.
func (c *Client) CancelMoves(ctx context.Context) (int, error) {
	moving, err := c.reassignments(ctx)
	if err == nil {
		err = c.cancelReassignments(ctx, moving)
	}
	if err == nil {
		err = c.removeThrottles(ctx)
	}
	return len(moving), err
}

const (
	leaderRate       = "leader.replication.throttled.rate"
	followerRate     = "follower.replication.throttled.rate"
	leaderReplicas   = "leader.replication.throttled.replicas"
	followerReplicas = "follower.replication.throttled.replicas"
)

// throttle sets the replication throttles for some moves. restore puts the previous values back,
// and must be called even after an error.
func (c *Client) throttle(ctx context.Context, moves []Move, bytesPerSecond int64) (restore func(context.Context) error, err error) {
	var oldBrokers, oldTopics configChanges
	restore = func(ctx context.Context) error { return c.setThrottles(ctx, oldBrokers, oldTopics) }
	running, _, err := c.throttleResources(ctx)
	if err != nil {
		return restore, err
	}
	brokers, topics, rate := configChanges{}, configChanges{}, strconv.FormatInt(bytesPerSecond, 10)
	for _, broker := range running {
		brokers[broker] = map[string]*string{leaderRate: &rate, followerRate: &rate}
	}
	for _, move := range moves {
		if len(move.added()) > 0 {
			topics.listReplicas(move, leaderReplicas, move.From)
			topics.listReplicas(move, followerReplicas, move.added())
		}
	}
	oldBrokers, oldTopics, err = c.throttles(ctx, running, slices.Collect(maps.Keys(topics)))
	if err != nil {
		return restore, err
	}
	return restore, c.setThrottles(ctx, brokers, topics)
}

// listReplicas adds replicas of a moving partition to one of its topic's lists of throttled
// replicas.
func (c configChanges) listReplicas(move Move, key string, brokers []int32) {
	if c[move.Topic] == nil {
		c[move.Topic] = make(map[string]*string)
	}
	for _, broker := range brokers {
		if entry, listed := fmt.Sprintf("%d:%d", move.Partition, broker), c[move.Topic][key]; listed == nil {
			c[move.Topic][key] = &entry
		} else {
			*listed += "," + entry
		}
	}
}

// throttleResources names the running brokers and all topics.
func (c *Client) throttleResources(ctx context.Context) (brokers, topics []string, err error) {
	metadata, err := c.metadata(ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	for _, broker := range metadata.Brokers {
		brokers = append(brokers, strconv.Itoa(int(broker.NodeID)))
	}
	for _, topic := range metadata.Topics {
		topics = append(topics, stringOf(topic.Topic))
	}
	return brokers, topics, nil
}

// throttles returns the throttle configs that are set directly on some brokers and topics. A config
// that is not set has the value nil.
func (c *Client) throttles(ctx context.Context, brokers, topics []string) (ofBrokers, ofTopics configChanges, err error) {
	read := func(kind kmsg.ConfigResourceType, resources []string, source string, keys ...string) (configChanges, error) {
		described, err := c.describeConfigs(ctx, kind, resources, keys...)
		values := configChanges{}
		for _, resource := range resources {
			values[resource] = map[string]*string{keys[0]: nil, keys[1]: nil}
			for _, config := range described[resource] {
				if config.Source == source {
					values[resource][config.Name] = config.Value
				}
			}
		}
		return values, err
	}
	ofBrokers, brokersErr := read(kmsg.ConfigResourceTypeBroker, brokers, SourceBroker, leaderRate, followerRate)
	ofTopics, topicsErr := read(kmsg.ConfigResourceTypeTopic, topics, SourceTopic, leaderReplicas, followerReplicas)
	if err := cmp.Or(brokersErr, topicsErr); err != nil {
		return nil, nil, err
	}
	return ofBrokers, ofTopics, nil
}

func (c *Client) setThrottles(ctx context.Context, brokers, topics configChanges) error {
	topicsErr := c.alterConfigs(ctx, kmsg.ConfigResourceTypeTopic, topics, false)
	if KindOf(topicsErr) == NotFound {
		topicsErr = nil // A deleted topic has no throttle.
	}
	return errors.Join(topicsErr, c.alterConfigs(ctx, kmsg.ConfigResourceTypeBroker, brokers, false))
}

func (c *Client) removeThrottles(ctx context.Context) error {
	brokers, topics, err := c.throttleResources(ctx)
	if err != nil {
		return err
	}
	ofBrokers, ofTopics, err := c.throttles(ctx, brokers, topics)
	if err != nil {
		return err
	}
	for _, values := range slices.Concat(slices.Collect(maps.Values(ofBrokers)), slices.Collect(maps.Values(ofTopics))) {
		maps.DeleteFunc(values, func(_ string, value *string) bool { return value == nil })
		for key := range values {
			values[key] = nil
		}
	}
	return c.setThrottles(ctx, ofBrokers, ofTopics)
}
