package txn

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol"
)

const (
	empty          = kmsg.TransactionStateEmpty
	ongoing        = kmsg.TransactionStateOngoing
	prepareCommit  = kmsg.TransactionStatePrepareCommit
	prepareAbort   = kmsg.TransactionStatePrepareAbort
	completeCommit = kmsg.TransactionStateCompleteCommit
	completeAbort  = kmsg.TransactionStateCompleteAbort
)

const (
	noProducerID = -1
	noEpoch      = -1
	noTimestamp  = -1

	// lastUsableEpoch is the highest epoch that a producer is given.
	lastUsableEpoch = math.MaxInt16 - 1

	// The versions of the transaction protocol, as stored in records and markers.
	protocolClassic   = 0
	protocolEpochBump = 2
)

// producer is a producer id and epoch, which together identify one instance of a producer.
type producer struct {
	id    int64
	epoch int16
}

func noProducer() producer { return producer{noProducerID, noEpoch} }

// partitionSet is a sorted list without duplicates. It is never modified in place.
type partitionSet []protocol.TopicPartition

func (s partitionSet) with(more ...protocol.TopicPartition) partitionSet {
	union := slices.Concat(s, more)
	slices.SortFunc(union, protocol.TopicPartition.Compare)
	return slices.Compact(union)
}

func (s partitionSet) contains(member protocol.TopicPartition) bool {
	_, found := slices.BinarySearchFunc(s, member, protocol.TopicPartition.Compare)
	return found
}

// byTopic yields each topic with its partitions.
func (s partitionSet) byTopic(yield func(topic string, partitions []int32) bool) {
	for len(s) > 0 {
		topic := s[0].Topic
		var partitions []int32
		for ; len(s) > 0 && s[0].Topic == topic; s = s[1:] {
			partitions = append(partitions, s[0].Partition)
		}
		if !yield(topic, partitions) {
			return
		}
	}
}

// transaction is the stored state of a transactional id, like Kafka's TransactionMetadata.
type transaction struct {
	producer producer
	// previousID is the producer id of the previous record. It differs from producer.id only
	// just after the epoch reached its maximum.
	previousID int64
	// nextID replaces the producer id once this transaction is complete. It is set only if the
	// epoch reached its maximum.
	nextID int64
	// previousEpoch is the epoch before the last increase. A producer that missed the response
	// may retry with it, and gets the current epoch (KIP-360). It is noEpoch once a new
	// instance has started.
	previousEpoch int16

	state         kmsg.TransactionState
	protocol      int16
	partitions    partitionSet
	timeoutMillis int32
	startedMillis int64
	updatedMillis int64
}

// isEnding reports whether the outcome is decided and markers are being written.
func (t transaction) isEnding() bool { return t.state == prepareCommit || t.state == prepareAbort }

func (t transaction) isComplete() bool { return t.state == completeCommit || t.state == completeAbort }

func (t transaction) isIdle() bool { return t.state == empty || t.isComplete() }

// withState returns a copy of t in a new state, as the basis for its next record.
func (t transaction) withState(state kmsg.TransactionState, now coord.Time) transaction {
	t.state, t.previousID, t.updatedMillis = state, t.producer.id, now.Data.UnixMilli()
	return t
}

const (
	keyVersion   = 0
	valueVersion = 1
	// previousEpochTag is a tagged field that Minnow adds, and that Kafka's tools skip. Kafka
	// keeps the previous epoch only in memory, so it wrongly fences a producer that retries
	// across a restart.
	previousEpochTag = 10_000

	// maxIDBytes is the longest string that a record's key can hold.
	maxIDBytes = math.MaxInt16
)

func tombstone(id string) coord.Record {
	key := kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: id}
	return coord.Record{Key: key.AppendTo(nil)}
}

func encodeRecord(id string, t transaction) coord.Record {
	value := kmsg.NewTxnMetadataValue()
	value.Version = valueVersion
	value.ProducerID, value.ProducerEpoch = t.producer.id, t.producer.epoch
	value.PreviousProducerID, value.NextProducerID = t.previousID, t.nextID
	value.State, value.ClientTransactionVersion = t.state, t.protocol
	value.TimeoutMillis, value.StartTimestamp, value.LastUpdateTimestamp = t.timeoutMillis, t.startedMillis, t.updatedMillis
	if t.state != empty {
		// Kafka's reader takes a null list only in state Empty.
		value.Topics = []kmsg.TxnMetadataValueTopic{}
	}
	for topic, partitions := range t.partitions.byTopic {
		value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: partitions})
	}
	if t.previousEpoch != noEpoch {
		value.UnknownTags.Set(previousEpochTag, binary.BigEndian.AppendUint16(nil, uint16(t.previousEpoch)))
	}
	record := tombstone(id)
	record.Value = value.AppendTo(nil)
	return record
}

func decodeKey(data []byte) (id string, err error) {
	var key kmsg.TxnMetadataKey
	if err := key.ReadFrom(data); err != nil {
		return "", fmt.Errorf("reading a transaction record's key: %w", err)
	}
	if key.Version != keyVersion {
		return "", fmt.Errorf("a transaction record's key has the unknown version %d", key.Version)
	}
	return key.TransactionalID, nil
}

func decodeValue(data []byte) (transaction, error) {
	var value kmsg.TxnMetadataValue
	if err := value.ReadFrom(data); err != nil {
		return transaction{}, fmt.Errorf("reading a transaction record: %w", err)
	}
	if value.Version < 0 || value.Version > valueVersion || value.State < empty || value.State > completeAbort {
		return transaction{}, fmt.Errorf("a transaction record has version %d and state %d, one of which is unknown", value.Version, value.State)
	}
	t := transaction{
		producer:      producer{value.ProducerID, value.ProducerEpoch},
		previousID:    value.PreviousProducerID,
		nextID:        value.NextProducerID,
		previousEpoch: noEpoch,
		state:         value.State,
		protocol:      value.ClientTransactionVersion,
		timeoutMillis: value.TimeoutMillis,
		startedMillis: value.StartTimestamp,
		updatedMillis: value.LastUpdateTimestamp,
	}
	for _, topic := range value.Topics {
		t.partitions = appendPartitions(t.partitions, topic.Topic, topic.Partitions)
	}
	t.partitions = t.partitions.with()
	if field, _ := protocol.Tag(&value.UnknownTags, previousEpochTag); len(field) == 2 {
		t.previousEpoch = int16(binary.BigEndian.Uint16(field))
	}
	return t, nil
}

func appendPartitions(list []protocol.TopicPartition, topic string, partitions []int32) []protocol.TopicPartition {
	for _, partition := range partitions {
		list = append(list, protocol.TopicPartition{Topic: topic, Partition: partition})
	}
	return list
}
