package report

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxSilence is how long a node may go without answering the quorum's leader before it is
// reported. In Minnow and in Kafka, a healthy node answers more than once a second.
const maxSilence = 5 * time.Second

// NewQuorumRequest returns the request that describes the metadata quorum.
func NewQuorumRequest() *kmsg.DescribeQuorumRequest {
	return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: 0}}},
	}}
}

// UnresponsiveNodes returns the nodes that the quorum's leader has not heard from lately.
// The leader gives its own time as that of its last fetch, so only one clock is involved.
func UnresponsiveNodes(quorum kmsg.DescribeQuorumResponseTopicPartition) (ids []int32) {
	var now int64
	for _, voter := range quorum.CurrentVoters {
		now = max(now, voter.LastFetchTimestamp)
	}
	for _, node := range slices.Concat(quorum.CurrentVoters, quorum.Observers) {
		if now-node.LastFetchTimestamp > maxSilence.Milliseconds() {
			ids = append(ids, node.ReplicaID)
		}
	}
	return ids
}
