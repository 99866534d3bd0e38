package coord

import "github.com/minnow/minnow/protocol/errcode"

// CodeFor turns a failure of the journal into a code that clients act on: to them
// it is the coordinator that failed, not a partition.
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
