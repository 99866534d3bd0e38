package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// heldSuffix ends the id of a transaction whose markers a scenario holds back, so that nothing waits for them.
const heldSuffix = "-held"

// producer is a transactional producer. Its methods that return a request only build it.
type producer struct {
	*session

	transactionalID string
	id              int64
	epoch           int16
	sequences       map[string]int32 // the next one, by epoch and partition
}

// oldProtocol and newProtocol choose the versions that select a transaction protocol.
func oldProtocol() map[kmsg.Key]int16 {
	return map[kmsg.Key]int16{kmsg.Produce: 11, kmsg.EndTxn: 4, kmsg.TxnOffsetCommit: 4, kmsg.AddPartitionsToTxn: 3}
}

func newProtocol() map[kmsg.Key]int16 { return map[kmsg.Key]int16{kmsg.AddPartitionsToTxn: 3} }

func initProducer(transactionalID *string) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{
		TransactionalID: transactionalID, TransactionTimeoutMillis: longMillis, ProducerID: -1, ProducerEpoch: -1,
	}
}

// producerID gets the id of an idempotent producer.
func (s *session) producerID() int64 {
	return s.send(initProducer(nil)).(*kmsg.InitProducerIDResponse).ProducerID
}

func (s *session) producer(name string, edits ...with) *producer {
	p := &producer{session: s, transactionalID: s.name(name), sequences: map[string]int32{}}
	p.initialise(initProducer(&p.transactionalID), edits...)
	return p
}

// initialise sends a request and adopts the id and epoch that it yields.
func (p *producer) initialise(request *kmsg.InitProducerIDRequest, edits ...with) {
	reply := p.send(request, edits...).(*kmsg.InitProducerIDResponse)
	if reply.ErrorCode == concurrentTransactions {
		reply = p.send(request, edits...).(*kmsg.InitProducerIDResponse)
	}
	if reply.ErrorCode == 0 {
		p.id, p.epoch = reply.ProducerID, reply.ProducerEpoch
	}
}

// withWrongIdentity returns a copy of the producer that is off by so many ids and epochs.
func (p *producer) withWrongIdentity(ids int64, epochs int16) *producer {
	other := *p
	other.id += ids
	other.epoch += epochs
	return &other
}

func (p *producer) bump() *kmsg.InitProducerIDRequest {
	return edited(initProducer(&p.transactionalID), with{"ProducerID": p.id, "ProducerEpoch": p.epoch})
}

func (p *producer) addPartitions(topic string, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: partitions}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: topic, Partitions: partitions}},
		}},
	}
}

func (p *producer) addOffsets(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
}

func (p *producer) sequenceKey(topic string, partition int32) string {
	return fmt.Sprint(p.epoch, topic, partition)
}

func (p *producer) produce(topic string, partition int32, contents ...string) *kmsg.ProduceRequest {
	records := p.batch(contents...).by(p.id, p.epoch, p.sequences[p.sequenceKey(topic, partition)]).flagged(transactionalFlag)
	return edited(produce(topic, partition, records), with{"TransactionID": p.transactionalID})
}

func (p *producer) commitOffset(group, topic string, partition int32, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
				{Partition: partition, Offset: offset, LeaderEpoch: -1, Metadata: new("note")},
			},
		}},
	}
}

func (p *producer) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}
}

// write adds a partition to the transaction, if this version of Produce does not, and produces to it.
func (p *producer) write(topic string, partition int32, contents ...string) {
	if p.version(kmsg.Produce) < 12 {
		p.send(p.addPartitions(topic, partition))
	}
	p.append(topic, partition, contents...)
}

// append produces, and moves on to the next sequence if that succeeds.
func (p *producer) append(topic string, partition int32, contents ...string) {
	if anySucceeded(p.send(p.produce(topic, partition, contents...))) {
		p.sequences[p.sequenceKey(topic, partition)] += int32(len(contents))
	}
}

// writeOffset is write for a group's offset.
func (p *producer) writeOffset(group, topic string, offset int64, edits ...with) {
	if p.version(kmsg.TxnOffsetCommit) < 5 {
		p.send(p.addOffsets(group))
	}
	p.send(p.commitOffset(group, topic, 0, offset), edits...)
}

func (p *producer) commit() { p.end(true) }
func (p *producer) abort()  { p.end(false) }

func (p *producer) end(commit bool) {
	if reply := p.send(p.endRequest(commit)).(*kmsg.EndTxnResponse); reply.ErrorCode == 0 && reply.Version >= 5 {
		p.id, p.epoch = reply.ProducerID, reply.ProducerEpoch
	}
}

func (p *producer) describe() *kmsg.DescribeTransactionsRequest {
	return describeTransactions(p.transactionalID)
}

func describeTransactions(ids ...string) *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: ids}
}

func listTransactions() *kmsg.ListTransactionsRequest {
	return &kmsg.ListTransactionsRequest{DurationFilterMillis: -1}
}

func (p *producer) marker(topic string, commit bool, partitions ...int32) *kmsg.WriteTxnMarkersRequest {
	return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: p.id, ProducerEpoch: p.epoch, Committed: commit,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: partitions}},
	}}}
}
