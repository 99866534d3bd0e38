package commands

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

// session has a command on each line, after its exit code. Its input follows a "<".
const session = `0 health
0 topic create orders --partitions 3 --config retention.ms=-1
1 topic create orders
0 topic alter orders --config max.message.bytes=2000 --partitions 4
0 produce orders --json -z gzip < {"key":"a","value":{"n":1},"headers":{"h":"1"},"timestamp":1000}
0 produce orders --json < {"key":"a","value":null,"timestamp":2000}
0 produce orders --json < {"key":"b","value":"/w==","valueEncoding":"base64","timestamp":3000}
5 produce order < x
0 consume orders --json
0 consume orders --long --from @2000
0 consume orders --group billing --limit 1
0 group describe billing
0 group reset billing --to latest --yes
0 group reset billing --shift -1 --yes --json
0 group list
0 topic truncate orders --before -1 --yes
0 topic describe orders
0 topic list --json
0 transaction list
5 transaction abort absent --yes
0 user create alice < wonderland
0 user list
4 consume orders --user alice:wrong
4 consume orders --user alice:wonderland
4 group describe billing --user alice:wonderland
0 acl create --principal alice --consumer --topic ord --group bill --prefixed
0 consume orders --group billing --follow --limit 1 --user alice:wonderland --json
0 acl list --topic orders
0 acl delete --principal alice --yes
0 user delete alice --yes
0 cluster rebalance
1 cluster drain 1 --yes
0 cluster cancel --yes
0 group delete billing --yes
0 topic delete orders --yes
5 topic describe orders`

func minnow(t *testing.T, address, line string) *exec.Cmd {
	command := exec.Command(harness.MinnowBinary(t), strings.Fields(line)...)
	command.Env = []string{"MINNOW_BOOTSTRAP=" + address}
	return command
}

// play returns what each command of the session printed.
func play(t *testing.T, start func(harness.Properties) *harness.Broker) (printed []string) {
	properties := harness.SingleNode(t, harness.Properties{
		"authorizer.class.name":                              "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                                        "User:ANONYMOUS",
		"sasl.enabled.mechanisms":                            "SCRAM-SHA-512",
		"offsets.topic.num.partitions":                       "1",
		"group.initial.rebalance.delay.ms":                   "0",
		"listener.name.login.scram-sha-512.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
	})
	login := properties.AddListener(t, "LOGIN", "SASL_PLAINTEXT")
	broker := start(properties)
	// Ids are random, and compressors differ.
	unstable := regexp.MustCompile(`ID: .*|"id":"[^"]*"|"bytes":\d+,"under|\d+ B\b`)
	for step := range strings.Lines(session) {
		line, input, _ := strings.Cut(strings.TrimSpace(step[2:]), " < ")
		command := minnow(t, broker.Address, line+" --timeout 1m")
		if command.Stdin = strings.NewReader(input); strings.Contains(line, "--user") {
			command.Args = append(command.Args, "--bootstrap", login)
		}
		result := harness.Run(t, command)
		if fmt.Sprint(result.ExitCode) != step[:1] {
			t.Fatalf("minnow %s: %+v", line, result)
		}
		printed = append(printed, "minnow "+line+"\n"+unstable.ReplaceAllString(result.Stdout+result.Stderr, "…"))
	}
	return printed
}

func TestCommandsPrintTheSameForKafkaAndMinnow(t *testing.T) {
	t.Parallel()
	ours := play(t, func(properties harness.Properties) *harness.Broker {
		return harness.StartMinnow(t, properties, "--profile", "kafka")
	})
	var kafka *harness.Broker
	theirs := play(t, func(properties harness.Properties) *harness.Broker {
		kafka = harness.StartKafka(t, properties)
		return kafka
	})
	// Kafka gives only offsets, so its counts are marked as upper bounds, which also widens their columns.
	unmarked := func(printed string) string {
		return regexp.MustCompile(` +`).ReplaceAllString(strings.NewReplacer("<=", "", "at most ", "", `AtMost":true`, `AtMost":false`).Replace(printed), " ")
	}
	for i := range ours {
		if unmarked(ours[i]) != unmarked(theirs[i]) {
			t.Errorf("with Minnow: %s\nwith Kafka: %s", ours[i], theirs[i])
		}
	}
	if mark := `"recordsAtMost":true`; strings.Contains(strings.Join(ours, ""), mark) || !strings.Contains(strings.Join(theirs, ""), mark) {
		t.Error("the count of records must be exact with Minnow, and an upper bound with Kafka")
	}
	expectStreamsMember(t, kafka.Address)
}

// expectStreamsMember joins a group by the Streams protocol (KIP-1071), which only Kafka has.
func expectStreamsMember(t *testing.T, address string) {
	harness.Output(t, minnow(t, address, "topic create words"))
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	harness.Must(t, err)
	defer client.Close()
	request := kmsg.NewPtrStreamsGroupHeartbeatRequest()
	request.Group, request.MemberID, request.ProcessID, request.RebalanceTimeoutMillis = "counting", "member", new("process"), 60_000
	request.ActiveTasks, request.StandbyTasks, request.WarmupTasks = []kmsg.TaskIDs{}, []kmsg.TaskIDs{}, []kmsg.TaskIDs{}
	request.Topology = &kmsg.StreamsGroupHeartbeatRequestTopology{
		Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{{SubtopologyID: "0", SourceTopics: []string{"words"}}},
	}
	response, err := request.RequestWith(t.Context(), client.SeedBrokers()[0])
	harness.Must(t, err)
	if response.ErrorCode != 0 {
		t.Fatalf("the member could not join: %+v", response)
	}
	if listed := harness.Output(t, minnow(t, address, "group list --json")); !regexp.MustCompile(`"type":"streams".*"memberCount":1,`).MatchString(listed) {
		t.Errorf("the groups are %s", listed)
	}
}

func TestRebalanceEvensLoadOntoANewBrokerWhileRecordsFlow(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 2, nil)
	run := func(line string) string {
		return harness.Output(t, minnow(t, cluster.Nodes[0].Address, line+" --timeout 1m"))
	}
	expectLoads := func(want string) {
		t.Helper()
		harness.Eventually(t, func() error {
			var status struct {
				Brokers []struct{ Replicas, Leaders int }
			}
			harness.Must(t, json.Unmarshal([]byte(run("cluster status --json")), &status))
			if got := fmt.Sprint(status.Brokers); got != want {
				return fmt.Errorf("the replicas and leaders are %s, want %s", got, want)
			}
			return nil
		})
	}
	run("topic create orders --partitions 6 --replicas 2")
	feed := cluster.StartFeed(t, func(number int) *kgo.Record { return &kgo.Record{Topic: "orders", Partition: int32(number % 6)} })
	feed.AwaitProgress()

	newcomer := cluster.Join()
	expectLoads("[{6 3} {6 3} {0 0}]")
	run("cluster rebalance --throttle 10MiB --yes")
	expectLoads("[{4 2} {4 2} {4 2}]")
	feed.AwaitProgress()

	run("cluster drain 3 --yes")
	newcomer.Stop()
	harness.Eventually(t, func() error { return minnow(t, cluster.Nodes[0].Address, "cluster remove 3 --yes").Run() })
	run("cluster rebalance --yes")
	expectLoads("[{6 3} {6 3}]")
	run("health --wait 1m")
	if sent, stored := feed.Stop(), strings.Count(run("consume orders"), "\n"); stored != sent {
		t.Errorf("%d records are stored, want %d", stored, sent)
	}
}
