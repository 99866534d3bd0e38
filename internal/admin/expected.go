package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
)

// A person confirms an action after seeing a preview, and the cluster may change in
// between. So a destructive operation takes the state that was shown, compares it with
// the current state just before it acts, and fails with CodeChanged if they differ.
// Kafka's protocol has no conditional writes, so a change during the last round trip goes
// unnoticed. A caller that showed nothing passes the zero value, which skips the check.

// CodeChanged is the code of an action that was refused because its preview is out of date.
const CodeChanged = "CHANGED"

func changedf(format string, args ...any) error {
	return errorf(Conflict, "%s, so nothing was changed", fmt.Sprintf(format, args...)).withCode(CodeChanged)
}

// ExpectedTopic is what was shown of a topic before its deletion was confirmed.
type ExpectedTopic struct {
	// TopicID refuses the deletion if the name now belongs to a topic with another id.
	TopicID string `json:"topicId,omitempty"`
	// Records refuses the deletion if the topic now has more records.
	Records *int64 `json:"records,omitempty"`
}

// ExpectedGroup is what was shown of a group before its deletion was confirmed.
type ExpectedGroup struct {
	// Offsets refuses the deletion if the group's committed offsets now differ.
	Offsets []GroupOffset `json:"offsets,omitempty"`
}

// ExpectedTransaction identifies the transaction that was chosen for an abort. If
// startedAt is given, all three fields must match the open transaction.
type ExpectedTransaction struct {
	ProducerID    int64     `json:"producerId,omitempty"`
	ProducerEpoch int16     `json:"producerEpoch,omitempty"`
	StartedAt     time.Time `json:"startedAt,omitzero"`
}

func checkTopicID(topic kmsg.MetadataResponseTopic, expected string) error {
	if expected != "" && expected != protocol.TopicID(topic.TopicID).Base64() {
		return changedf("topic %q was deleted and created again since it was shown", stringOf(topic.Topic))
	}
	return nil
}

func (c *Client) checkRecordCount(ctx context.Context, name string, expected *int64) error {
	if expected == nil {
		return nil
	}
	topic, err := c.DescribeTopic(ctx, name)
	if err == nil && topic.Records != nil && *topic.Records > *expected {
		return changedf("a producer has written to topic %q since it was shown, and its record count went from %d to %d", name, *expected, *topic.Records)
	}
	return err
}

func (c *Client) checkConfigs(ctx context.Context, topic string, expected map[string]*string) error {
	if len(expected) == 0 {
		return nil
	}
	configs, err := c.TopicConfigs(ctx, topic)
	for _, config := range configs {
		if value, named := expected[config.Name]; named && stringOf(value) != stringOf(config.Value) {
			return changedf("%s of topic %q went from %q to %q since it was shown", config.Name, topic, stringOf(value), stringOf(config.Value))
		}
	}
	return err
}

// checkOffset compares one committed offset with the one that was shown. Nil stands for no commit.
func (g *GroupDetail) checkOffset(key protocol.TopicPartition, expected *int64) error {
	describe := func(offset *int64) string {
		if offset == nil {
			return "none"
		}
		return strconv.FormatInt(*offset, 10)
	}
	if shown, current := describe(expected), describe(g.committed.of(key)); shown != current {
		return changedf("the offset of group %q in %s-%d went from %s to %s since it was shown", g.Name, key.Topic, key.Partition, shown, current)
	}
	return nil
}

func (e ExpectedGroup) check(group *GroupDetail) error {
	if e.Offsets == nil {
		return nil
	}
	shown := make(map[protocol.TopicPartition]*int64)
	for key := range group.committed {
		shown[key] = nil
	}
	for _, row := range e.Offsets {
		shown[protocol.TopicPartition{Topic: row.Topic, Partition: row.Partition}] = row.Offset
	}
	for _, key := range slices.SortedFunc(maps.Keys(shown), protocol.TopicPartition.Compare) {
		if err := group.checkOffset(key, shown[key]); err != nil {
			return err
		}
	}
	return nil
}

// checkPreview compares the offsets of a dry run with the changes that would be made now.
func (g *GroupDetail) checkPreview(preview, planned []OffsetChange) error {
	targets := make(map[protocol.TopicPartition]int64)
	for _, change := range planned {
		targets[protocol.TopicPartition{Topic: change.Topic, Partition: change.Partition}] = change.To
	}
	for _, change := range preview {
		key := protocol.TopicPartition{Topic: change.Topic, Partition: change.Partition}
		if err := g.checkOffset(key, change.From); err != nil {
			return err
		}
		if target, isPlanned := targets[key]; isPlanned && target != change.To {
			return changedf("%s-%d no longer has offset %d", key.Topic, key.Partition, change.To)
		}
	}
	return nil
}

func (e ExpectedTransaction) check(current Transaction) error {
	isSame := e.StartedAt.Equal(current.StartedAt) && e.ProducerID == current.ProducerID && e.ProducerEpoch == current.ProducerEpoch
	if e != (ExpectedTransaction{}) && !isSame {
		return changedf("the transaction of %q that was shown has ended, and another is open now", current.TransactionalID)
	}
	return nil
}

// CheckMoves compares the plan with the moves of an earlier dry run.
func (p Plan) CheckMoves(expected []Move) error {
	isSame := func(a, b Move) bool {
		return a.key() == b.key() && slices.Equal(a.From, b.From) && slices.Equal(a.To, b.To)
	}
	if expected != nil && !slices.EqualFunc(p.Moves, expected, isSame) {
		return changedf("the cluster now needs other moves than those that were shown")
	}
	return nil
}

// checkReplicas verifies that every partition is still on the brokers that its move starts from.
func (c *Client) checkReplicas(ctx context.Context, moves []Move) error {
	response, err := c.metadata(ctx, nil)
	if err != nil {
		return err
	}
	states := maps.Collect(partitionsOf(response.Topics...))
	for _, move := range moves {
		if current := states[move.key()]; current != nil && !slices.Equal(current.Replicas, move.From) {
			return changedf("the replicas of %s-%d went from %v to %v since the plan was made", move.Topic, move.Partition, move.From, current.Replicas)
		}
	}
	return nil
}
