package coord

import "github.com/minnow/minnow/protocol/errcode"

// CodeFor maps a failure of the journal to the error code that a coordinator returns. Clients
// do not know about the journal's partition, so they must see a coordinator error.
func CodeFor(err error) int16 {
	switch code := errcode.Of(err); code {
	case errcode.UnknownTopicOrPartition, errcode.NotEnoughReplicas, errcode.NotEnoughReplicasAfterAppend, errcode.RequestTimedOut:
		return errcode.CoordinatorNotAvailable
	case errcode.NotLeaderForPartition, errcode.KafkaStorageError:
		return errcode.NotCoordinator
	case errcode.MessageTooLarge, errcode.RecordListTooLarge:
		return errcode.UnknownServerError
	default:
		return code
	}
}
