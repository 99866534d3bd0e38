//go:build soak

package scenarios

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/errcode"
)

// That is the one code on which kafkajs asks again. It comes after five seconds.
func TestAutoCreationThatIsStillPendingSaysLeaderNotAvailable(t *testing.T) {
	c := nodetest.StartCluster(t, "controlled.shutdown.enable", "false")
	c.Stop(2)
	c.Stop(3)
	request := nodetest.MetadataRequest(6, "new")
	request.AllowAutoTopicCreation = true
	nodetest.WantCode(t, nodetest.Ask[*kmsg.MetadataResponse](c.Brokers[1].Dial(), request).Topics[0].ErrorCode, errcode.LeaderNotAvailable)
}
