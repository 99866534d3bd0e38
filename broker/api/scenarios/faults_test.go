package scenarios

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/testcluster/fault"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestASessionWhoseTopicWasCreatedAgainIsAnsweredWhileAFaultIsActive(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t")
	b.Options.Faults = fault.NewSet(api.ErrorPlace)
	b.Restart()
	if _, err := b.Faults().Add(fault.Spec{API: "Heartbeat", Disconnect: true}); err != nil {
		t.Fatal(err)
	}
	w, opening := b.Dial(), nodetest.FetchRequest("t", 0)
	opening.Version, opening.SessionEpoch, opening.Topics[0].TopicID = 13, 0, b.Image().Topic("t").ID
	session := nodetest.Ask[*kmsg.FetchResponse](w, opening).SessionID
	nodetest.Ask[*kmsg.DeleteTopicsResponse](w, nodetest.TopicDeletion(6, "t"))
	nodetest.Ask[*kmsg.CreateTopicsResponse](w, nodetest.TopicCreation(7, 1, "t"))

	next := &kmsg.FetchRequest{Version: 13, ReplicaID: -1, SessionID: session, SessionEpoch: 1}
	nodetest.WantCode(t, w.Fetch(next)[0].ErrorCode, errcode.InconsistentTopicID)
}
