package report

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// LossesName is a Losses. The broker that is asked answers for the whole cluster.
const LossesName = "losses"

// Losses is the lost records that no operator has acknowledged.
type Losses struct {
	// Losses is oldest first.
	Losses []Loss `json:"losses"`
	// SilentBrokers has the live brokers that did not answer, and may know of more.
	SilentBrokers []int32 `json:"silentBrokers"`
}

// Loss is a range of records that the cluster had acknowledged, and has given up.
type Loss struct {
	// ID names the loss in an acknowledgement.
	ID string `json:"id"`
	// Time is when the records were given up.
	Time time.Time `json:"time"`
	// Broker is the node that gave them up.
	Broker int32 `json:"broker"`
	// Topic is empty if the cause is "unlisted".
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// First is the first lost offset, or -1 if that is not known.
	First int64 `json:"first"`
	// Last is the last lost offset, or -1 if that is not known.
	Last int64 `json:"last"`
	// Cause is a stable word for scripts, such as "quarantine" or "unclean_election".
	Cause string `json:"cause"`
	// Detail may say more.
	Detail string `json:"detail,omitempty"`
}

// Offsets describes the range, as in "40 to 49".
func (l Loss) Offsets() string {
	switch {
	case l.First < 0 && l.Last < 0:
		return "unknown"
	case l.First < 0:
		return fmt.Sprintf("up to %d", l.Last)
	case l.Last < 0:
		return fmt.Sprintf("from %d", l.First)
	case l.First == l.Last:
		return fmt.Sprint(l.First)
	}
	return fmt.Sprintf("%d to %d", l.First, l.Last)
}

// String describes the loss, as in "orders-0, offsets 40 to 49 (quarantine)".
func (l Loss) String() string {
	if l.Topic == "" {
		return l.Detail
	}
	return fmt.Sprintf("%s-%d, offsets %s (%s)", l.Topic, l.Partition, l.Offsets(), l.Cause)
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
			losses.Losses = slices.DeleteFunc(losses.Losses, func(loss Loss) bool { return loss.Topic != "" && !keepsTopic(loss.Topic) })
			answers[i].Report, _ = json.Marshal(losses) // It has just been decoded.
		}
	}
	encoded, _ := json.Marshal(answers)
	response.UnknownTags.Set(tag, encoded)
}
