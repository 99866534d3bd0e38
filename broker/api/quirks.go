package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// This file has the behaviour of Apache Kafka that looks accidental, and that Minnow copies on
// purpose, because a client or a tool may rely on it. integration/differential compares the two.

const (
	// minProduceVersion is the first version with the record format that Minnow stores.
	minProduceVersion = 3
	// advertisedProduceVersion is lower, although those versions are refused, because librdkafka does
	// not compress unless it sees version 0. Kafka has done the same since KIP-896.
	advertisedProduceVersion = 0
)

// errUndefinedValue answers a field whose value has no meaning, such as an unknown isolation level
// or an empty topic name in DescribeTopicPartitions. In Kafka these raise an unexpected exception.
var errUndefinedValue = &errcode.Error{Code: errcode.UnknownServerError}

// noMessage returns the error message of a result without an error. The field is nullable, but in
// several responses Kafka leaves it at its default, which is the empty string.
func noMessage() *string { return new("") }

// singleKeyMessage returns the top-level message of a FindCoordinator response, where Kafka always
// has a text, even without an error.
func singleKeyMessage(code int16, message *string) *string {
	if message == nil || *message == "" {
		return new(errcode.Name(code))
	}
	return message
}

// noAbortedTransactions is what Fetch returns for a partition that the broker does not have. For
// other errors Kafka returns a null list.
func noAbortedTransactions() []kmsg.FetchResponseTopicPartitionAbortedTransaction {
	return []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
}

// hasUnknownEnum reports whether an ACL or a filter has the value UNKNOWN in one of its fields. Kafka
// fails to parse such a request, and closes the connection.
func hasUnknownEnum(kind kmsg.ACLResourceType, pattern kmsg.ACLResourcePatternType, operation kmsg.ACLOperation, permission kmsg.ACLPermissionType) bool {
	return kind == 0 || pattern == 0 || operation == 0 || permission == 0
}

// namesUnlessIDs returns the topic names that a Metadata request is answered for. If the request
// has even one topic id, Kafka ignores all of its names.
func namesUnlessIDs(names []string, ids []protocol.TopicID) []string {
	if len(ids) > 0 {
		return nil
	}
	return names
}

// timesOutAtOnce reports whether a request to the controller times out without changing anything.
// That is what Kafka's controller does with a timeout of zero, which once meant "do not wait".
func timesOutAtOnce(timeoutMillis int32) bool { return timeoutMillis <= 0 }

// viaControllerIgnoringTimeout is the handler of the APIs whose timeout field Kafka does not read.
func viaControllerIgnoringTimeout[Request kmsg.Request](s *Server, ctx context.Context, _ *Call, request Request) kmsg.Response { //nolint:revive // The Server comes first, as in a method expression.
	return s.forward(ctx, request, defaultTimeoutMillis)
}

// minAddVoterTimeoutMillis gives the controller time to validate an AddRaftVoter, which Kafka does
// before it starts the request's timer.
const minAddVoterTimeoutMillis = 100

// codecCheckVersion returns the Produce version against which a batch's codec is checked. Kafka
// refuses zstd in an old version only if the partition exists.
func codecCheckVersion(request *kmsg.ProduceRequest, b *produceBatch) int16 {
	if !b.topic.HasPartition(b.result.Partition) {
		return request.MaxVersion()
	}
	return request.Version
}

// withLogStart returns the error of a failed append, and adds the log start offset to the batch's
// result if Kafka does. That depends on which of Kafka's catch clauses handles the error.
func withLogStart(b *produceBatch, version int16, err error) error {
	switch errcode.Of(err) {
	case errcode.CorruptMessage, errcode.MessageTooLarge, errcode.RecordListTooLarge, errcode.NotLeaderForPartition, errcode.KafkaStorageError:
		return err
	}
	if b.replica.Log() != nil && batch.IsSingle(b.records, version) {
		b.result.LogStartOffset = b.replica.Log().Offsets().Start
	}
	return err
}
