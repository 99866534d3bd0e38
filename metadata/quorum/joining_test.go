package quorum

import (
	"errors"
	"strings"
	"testing"

	"github.com/minnow/minnow/metadata/internal/transport"
	"github.com/minnow/minnow/metadata/internal/wire"
)

func TestWaitingNodeNamesWhatIsInItsWay(t *testing.T) {
	answering := func(id int32) *wire.Hello { return &wire.Hello{Sender: Member{NodeID: id}.encode()} }
	err := probeResults{
		{Seed: Seed{NodeID: 2, Address: "valid:9093"}, hello: answering(2)},
		{Seed: Seed{NodeID: AnyNode, Address: "valid:9094"}, hello: answering(7)},
		{Seed: Seed{NodeID: 3, Address: "swapped:9093"}, hello: answering(4)},
		{Seed: Seed{NodeID: 5, Address: "stranger:9093"}, err: transport.ErrForeign},
	}.describeFailures()
	for text, wanted := range map[string]bool{
		"valid": false, "swapped:9093 is node 4, but is listed as node 3": true, "cannot reach stranger:9093": true,
	} {
		if strings.Contains(err.Error(), text) != wanted {
			t.Errorf("whether %q has %q should be %v", err, text, wanted)
		}
	}
	if errors.Is(err, transport.ErrForeign) {
		t.Error("one stranger among the seeds would stop the node")
	}
}
