package dropin

import (
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// eachReader runs a test for each client and group protocol.
func eachReader(t *testing.T, test func(t *testing.T, client, protocol string)) {
	for _, client := range []string{"java", "librdkafka"} {
		for _, protocol := range []string{"classic", "consumer"} {
			t.Run(client+"/"+protocol, func(t *testing.T) { test(t, client, protocol) })
		}
	}
}

// startReader starts a consumer that stays out of its group until subscribe is called.
func startReader(t *testing.T, broker *harness.Broker, client, protocol string) (process *harness.Process, subscribe func()) {
	var command *exec.Cmd
	if client == "java" {
		command = harness.Java(t, []string{harness.CompileJava(t, "testdata/Reader.java")}, "Reader", broker.Address, "work", protocol)
	} else {
		command = harness.Python(t, "testdata/reader.py", broker.Address, "work", protocol)
	}
	input, err := command.StdinPipe()
	harness.Must(t, err)
	process = harness.Start(t, command)
	return process, func() {
		_, err := io.WriteString(input, "\n")
		harness.Must(t, err)
	}
}

// replace kills a group's only consumer, has another join, and returns the time from the kill to its first record. It
// demands that the broker gives the reason for the removal.
func replace(t *testing.T, profile, client, protocol, reason string) time.Duration {
	broker := harness.StartBroker(t, harness.Properties{"minnow.profile": profile, "minnow.test.controls": "true", "offsets.topic.replication.factor": "1"})
	broker.CreateTopic(t, "work", 1, nil)
	feed := broker.StartFeed(t, func(int) *kgo.Record { return &kgo.Record{Topic: "work"} })
	first, subscribeFirst := startReader(t, broker, client, protocol)
	successor, subscribeSuccessor := startReader(t, broker, client, protocol)
	subscribeFirst()
	first.AwaitLine("received")
	successor.AwaitLine("waiting")

	killed := time.Now()
	first.Kill()
	subscribeSuccessor()
	successor.AwaitLine("received")
	took := time.Since(killed)
	t.Logf("the successor had a record %v after the kill", took.Round(time.Millisecond))
	feed.Stop()
	if log := broker.Stderr(); strings.Count(log, "member removed from group") != 1 || !strings.Contains(log, reason) {
		t.Errorf("want one removal, because %s:\n%s", reason, log)
	}
	return took
}

func TestAKilledConsumerMakesWayForItsSuccessor(t *testing.T) {
	t.Parallel()
	eachReader(t, func(t *testing.T, client, protocol string) {
		t.Parallel()
		replace(t, "dev", client, protocol, "its connection closed")
	})
}
