//go:build soak

package node

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// That is the one code on which kafkajs asks again. It comes after five seconds.
func TestAutoCreationThatIsStillPendingSaysLeaderNotAvailable(t *testing.T) {
	c := startCluster(t, "controlled.shutdown.enable", "false")
	c.stop(2)
	c.stop(3)
	request := metadataRequest(6, "new")
	request.AllowAutoTopicCreation = true
	wantCode(t, ask[*kmsg.MetadataResponse](c.brokers[1].dial(), request).Topics[0].ErrorCode, errcode.LeaderNotAvailable)
}
