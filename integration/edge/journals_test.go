//go:build linux

package edge

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/minnow/minnow/integration/harness"
)

// The groups spread over all the partitions of the offsets topic, and each replaces its large commit with a small one.
func TestLargeCommitsLeaveNoBuffersBehind(t *testing.T) {
	const partitions = 140
	broker := startEdge(t, harness.Properties{"offsets.topic.num.partitions": "50", "minnow.durability": "os"}, "--memory-limit", "64MiB")
	broker.CreateTopic(t, "t", partitions, nil)
	admin := broker.Admin(t)
	for group := range 120 {
		for _, metadata := range []string{strings.Repeat("m", 4000), "m"} {
			var offsets kadm.Offsets
			for partition := range int32(partitions) {
				offsets.Add(kadm.Offset{Topic: "t", Partition: partition, At: 1, LeaderEpoch: -1, Metadata: metadata})
			}
			harness.Must(t, admin.CommitAllOffsets(harness.Context(t), fmt.Sprint("group", group), offsets))
		}
	}
	peak := procField(t, broker, "status", "VmHWM") << 10
	if t.Logf("peak RSS %.1f MiB", float64(peak)/mebibyte); peak >= 64*mebibyte {
		t.Error("that is over the memory limit")
	}
}
