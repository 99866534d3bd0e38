package clientcmd

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
)

func TestATopicFromCreationToDeletion(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1)
	s.prints("topic list --json", "[]\n")
	s.ok("topic create orders --dry-run", "would create")
	s.prints("topic create orders -p 2 -c retention.ms=86400000 --json", `[{"name":"orders","partitionCount":2,"replicationFactor":1,"existed":false}]`+"\n")
	s.ok("topic create orders --if-not-exists", "exists already, with 2 partitions")
	s.expect(cli.ExitFailure, "topic create fresh orders", `"orders" already exists`)
	s.expect(cli.ExitUsage, "topic create fresh -c retention.m=1", "did you mean retention.ms?")
	s.expect(cli.ExitUsage, "topic create a/b", `cannot create topic "a/b"`)
	s.prints("topic list --names", "orders\n")

	s.with("a\nb\n").ok("produce orders -p 1")
	id := decode[admin.TopicDetail](s, "topic describe orders").ID
	if got, want := s.ok("topic list --json"), `[{"name":"orders","id":"`+id+`","internal":false,"partitionCount":2,"replicationFactor":1,"records":2,"recordsAtMost":false,"bytes":`; !strings.HasPrefix(got, want) ||
		!strings.HasSuffix(got, `,"underReplicated":0,"offline":0,"unresponsive":0,"cleanupPolicy":"delete"}]`+"\n") {
		t.Errorf("got %s", got)
	}

	s.expect(cli.ExitUsage, "topic alter orders -p 1", "cannot be taken away")
	s.expect(cli.ExitUsage, "topic alter orders -p 3", "pass --yes")
	s.expect(cli.ExitUsage, "topic alter orders -p 3 -c retention.ms=soon -y", "retention.ms")
	s.ok("topic list", "orders 2 1 2")
	s.ok("topic alter orders -p 3 -c segment.ms=3600000 -y")
	s.ok("topic describe orders", "retention.ms 86400000 topic", "segment.ms 3600000 topic", "1 1 0 1 1 0 2 2", "2 1 0 1 1 0 0 0")
	s.ok("topic alter orders --unset retention.ms")
	s.ok("topic describe orders --all-configs", "retention.ms 604800000")

	s.expect(cli.ExitNotFound, "topic delete orders Order --yes", `topic "Order" does not exist`)
	s.expect(cli.ExitNotFound, "topic describe ordres", `did you mean "orders"?`)
	s.expect(cli.ExitUsage, "topic delete orders", `would delete topic "orders" with 2 records: pass --yes`)
	s.with("y\n").expect(cli.ExitUsage, "topic delete orders")
	s.typing("\n").expect(cli.ExitFailure, "topic delete orders", "nothing was changed")
	s.prints("__complete topic delete or", "orders\n:4\n")
	s.typing("y\n").ok("topic delete orders", "Go ahead?", "Deleted orders.")
	s.prints("topic delete orders --if-exists --json", `{"deleted":[]}`+"\n")
}

func TestTruncateDeletesOnlyWhatWasShown(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.topics=t:2")
	s.with("a\nb\nc\n").ok("produce t -p 0")
	s.with("x\n").ok("produce t -p 1")
	s.expect(cli.ExitUsage, "topic truncate t --before 0:30 -y", "ends at offset 3")
	s.ok("topic truncate t --before latest --dry-run", "would delete 4 records")
	s.prints("topic truncate t --before 0:1 -y --json", `[{"topic":"t","partition":0,"from":0,"to":1}]`+"\n")
	s.prints("consume t", "b\nc\nx\n")
	s.agreeingAfter(func() { s.with("late\n").ok("produce t -p 0") }).ok("topic truncate t --before latest", "Deleted 3 records")
	s.prints("consume t -g g", "late\n")
	for _, line := range []string{"topic delete __consumer_offsets -y", "topic truncate __consumer_offsets --before latest -y", "produce __consumer_offsets"} {
		s.expect(cli.ExitUsage, line, "is internal")
	}
}

func TestAWrongCommandLineIsRefusedBeforeConnecting(t *testing.T) {
	t.Parallel()
	s := shell{T: t, environment: []string{"MINNOW_BOOTSTRAP=" + closedAddress(t)}}
	for line, want := range map[string]string{
		"topic":                                 "needs a command: one of alter, create",
		"topic lst --json":                      "did you mean minnow topic list?",
		"topic describe":                        "topic describe needs TOPIC",
		"topic describe a b":                    `no further argument such as "b"`,
		"topic create a -p 0":                   "--partitions is 0",
		"topic create a -c x":                   "takes KEY=VALUE",
		"topic alter a":                         "needs --config",
		"topic truncate a":                      "needs --before",
		"topic truncate a --before=":            "it is empty",
		"topic list -X acks=1":                  "would have no effect",
		"topic list --user alice":               "set MINNOW_CLIENT_PASSWORD",
		"topic list --timeout 0":                "--timeout is 0s",
		"topic list --bootstrap=":               "--bootstrap is empty",
		"topic list --client-config absent":     `"absent"`,
		"produce a absent":                      `cannot read the file "absent"`,
		"produce a .":                           "is a directory",
		"produce a --json -K :":                 "cannot be used together",
		"produce a -z zip":                      "must be none, gzip",
		"consume a --from 2030-01-02":           "write 2030-01-02T00:00:00Z for UTC",
		"consume a -f --until 3":                "cannot be used together",
		"consume a -n 0":                        "at least 1",
		"group reset g":                         "needs --to",
		"acl delete -y":                         "needs --principal",
		"acl delete --principal= --topic t -y":  "would stand for everything",
		"acl create --principal a -t a* -o all": "--prefixed",
		"user create alice hunter2":             "takes only the user's name",
		"cluster drain one":                     "not a node's id",
		"cluster rebalance --throttle 10":       "from 1KiB up",
	} {
		s.expect(cli.ExitUsage, line, want)
	}
}

func TestTopicCreateWarnsOfACappedReplicationFactor(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1)
	s.ok("topic create orders --replicas 3 --dry-run", "warning: the replication factor of orders is 1, not 3")
	s.ok("topic create orders --replicas 3", "warning: the replication factor of orders is 1, not 3", "Created topic orders")
}

func TestADeletionCountsOnlyRecordsThatCanBeRead(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.topics=t")
	producer := s.client(kgo.TransactionalID("till"))
	for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}, &kgo.Record{Topic: "t"}).FirstErr())
		must(t, producer.EndTransaction(t.Context(), commit))
	}
	s.eventually("topic truncate t --before latest --dry-run", "t 0 0 6 +6 This would delete 2 records")
	must(t, producer.BeginTransaction())
	must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).FirstErr())
	s.ok("topic list", "t 1 1 <=3")
	s.expect(cli.ExitUsage, "topic delete t", "with at most 3 records")
}
