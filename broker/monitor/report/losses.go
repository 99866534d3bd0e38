package report

import (
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
)

// LossesName is a Losses. The broker that is asked answers for the whole cluster.
const LossesName = "losses"

// Losses is the lost records that no operator has acknowledged.
type Losses struct {
	// Losses is oldest first.
	Losses []datadir.Loss `json:"losses"`
	// SilentBrokers has the live brokers that did not answer, and may know of more.
	SilentBrokers []int32 `json:"silentBrokers"`
}

// NewAcknowledgement returns a request that acknowledges some losses, and then asks
// for those that are left.
func NewAcknowledgement(ids []string) *kmsg.DescribeClusterRequest {
	return question{Name: LossesName, Acknowledge: ids}.request()
}

// Acknowledges reports whether a request acknowledges losses.
func Acknowledges(request *kmsg.DescribeClusterRequest) bool {
	asked, _ := questionOf(request) // Desk.Serve refuses one that does not decode.
	return len(asked.Acknowledge) > 0
}

// AsksForLosses reports whether a request asks for the report LossesName.
func AsksForLosses(request *kmsg.DescribeClusterRequest) bool {
	asked, err := questionOf(request)
	return err == nil && asked.Name == LossesName
}

// FilterLosses takes the losses of other topics out of the response to such a request.
// A loss without a topic stays, since it may be of any.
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
