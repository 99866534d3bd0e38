package report

import (
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
)

// Losses is the lost records that no operator has acknowledged.
type Losses struct {
	// Losses is sorted with the oldest first.
	Losses []datadir.Loss `json:"losses"`
	// SilentBrokers lists the live brokers that did not answer. They may know of more losses.
	SilentBrokers []int32 `json:"silentBrokers"`
}

// NewAcknowledgement returns a request that acknowledges some losses, and then asks
// for those that are left.
func NewAcknowledgement(ids []string) *kmsg.DescribeClusterRequest {
	return reportRequest{Name: LossesName, Acknowledge: ids}.request()
}

// Acknowledges reports whether a request acknowledges losses.
func Acknowledges(request *kmsg.DescribeClusterRequest) bool {
	requested, _ := decodeRequest(request) // Server.Serve refuses a request that does not decode.
	return len(requested.Acknowledge) > 0
}

// FilterLosses removes from a response the losses of topics for which keepsTopic is false. A loss
// without a topic stays, since it could belong to any topic.
func FilterLosses(response *kmsg.DescribeClusterResponse, keepsTopic func(string) bool) {
	answers, err := Answers(response)
	if err != nil {
		return
	}
	for i, answer := range answers {
		var losses Losses
		if answer.Decode(&losses) == nil {
			losses.Losses = slices.DeleteFunc(losses.Losses, func(loss datadir.Loss) bool { return loss.Topic != "" && !keepsTopic(loss.Topic) })
			answers[i].Report, _ = json.Marshal(losses) // It has just been decoded.
		}
	}
	encoded, _ := json.Marshal(answers)
	response.UnknownTags.Set(protocol.ReportTag, encoded)
}
