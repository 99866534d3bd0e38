package groups

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

const (
	shareGroup = "workers"
	shareTopic = "jobs"
)

// Five Java share consumers work on one partition while one of them is killed, and then the partition's leader, twice.
// They accept whatever they are given, so a record that came back would be accepted a second time.
func TestShareConsumersThroughAKillAndAFailover(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, harness.Properties{
		"min.insync.replicas":                   "2",
		"group.share.min.heartbeat.interval.ms": "200",
		"group.share.heartbeat.interval.ms":     "200",
	})
	cluster.CreateTopic(t, shareTopic, 1, nil)
	startAtEarliest(t, cluster)
	classes := []string{harness.CompileJava(t, "testdata/ShareWorker.java")}
	var workers []*harness.Process
	for range 5 {
		workers = append(workers, harness.Start(t, harness.Java(t, classes, "ShareWorker", cluster.Address, shareTopic, shareGroup)))
	}
	feed := cluster.StartFeed(t, func(int) *kgo.Record { return &kgo.Record{Topic: shareTopic} })

	awaitAccepts(workers)
	workers[0].Kill()
	awaitAccepts(workers[1:])
	for range 2 {
		cluster.AwaitHealthy()
		leader := cluster.Node(cluster.Nodes[0].Leaders(shareTopic)[0])
		leader.Kill()
		awaitAccepts(workers[1:])
		leader.Restart()
	}

	sent := feed.Stop()
	admin, ctx := cluster.Admin(t), harness.Context(t)
	harness.Eventually(t, func() error {
		groups, err := admin.DescribeShareGroupOffsets(ctx, shareGroup)
		if offset := groups[shareGroup].Offsets[shareTopic][0]; err == nil && offset.StartOffset != int64(sent) {
			return fmt.Errorf("the group is at %+v, want %d", offset, sent)
		}
		return err
	})

	reports := map[string]int{}
	for _, worker := range workers {
		worker.Kill()
		for line := range strings.Lines(worker.Stdout()) {
			reports[line]++
		}
	}
	// A kill can swallow a first delivery, so not every tenth record is released.
	releases := 0
	for offset := range sent {
		count := func(event string) int { return reports[fmt.Sprintln(event, offset)] }
		if releases += count("released"); count("seen") <= count("released") || count("accepted") > 1 {
			t.Errorf("record %d was seen %d times, released %d times and accepted %d times", offset, count("seen"), count("released"), count("accepted"))
		}
	}
	if releases == 0 {
		t.Error("no record was released")
	}
	t.Logf("%d records", sent)
}

// awaitAccepts waits until each worker has accepted a further record.
func awaitAccepts(workers []*harness.Process) {
	before := make([]int, len(workers))
	for i, worker := range workers {
		before[i] = len(worker.Stdout())
	}
	for i, worker := range workers {
		worker.Await(func() error {
			if !strings.Contains(worker.Stdout()[before[i]:], "accepted") {
				return fmt.Errorf("worker %d of %d accepts nothing", i+1, len(workers))
			}
			return nil
		})
	}
}

func startAtEarliest(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig,
		ResourceName: shareGroup,
		Configs:      []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "share.auto.offset.reset", Value: new("earliest")}},
	}}
	response, err := request.RequestWith(harness.Context(t), cluster.Client(t))
	harness.Must(t, err)
	harness.Must(t, kerr.ErrorForCode(response.Resources[0].ErrorCode))
}
