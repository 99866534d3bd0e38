package clientcmd

import (
	"io"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

func TestProduceReadsFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1)
	file := s.file("\ufeffa\tone\r\n\r\n  \r\nb\t\r\nc\ttwo\tthree")
	s.expect(cli.ExitNotFound, "produce t "+file, "--create")
	s.prints("produce t "+file+` -K \t --tombstones -H h=1 --create --json=false -z zstd`, "Wrote 3 records (15 B) to t.\n")
	s.prints("consume t -K =", "a=one\nb=\nc=two\tthree\n")
	s.ok("consume t --long", "key=b [h=1] (null)")
}

func TestABadLineIsNamedAndAFileWithOneWritesNothing(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1)
	s.ok("topic create t -c cleanup.policy=compact -c max.message.bytes=1000")
	const good = `{"key":"k","value":"v"}` + "\n\n"
	for bad, want := range map[string]string{
		`{"key":"k"`:                          "line 3: it is not JSON",
		`{"value":1}`:                         "line 3: the record has no key",
		`{"key":"k","value":1,"partition":1}`: `line 3: topic "t" has no partition 1`,
		`{"key":"k","value":"` + strings.Repeat("x", 1000) + `"}`: "line 3: a record of 1001 bytes does not fit",
	} {
		s.expect(cli.ExitFailure, "produce t --json "+s.file(good)+" "+s.file(good+bad), want, "(0 records written)")
	}
	s.prints("consume t", "")
	s.with(good+"oops\n"+good).expect(cli.ExitFailure, "produce t --json", "standard input, line 3", "(1 record written)")
	s.prints("consume t", "v\n")
	s.with(`{"key":"k","value":1,"timestamp":9000000000000}`).expect(cli.ExitFailure, "produce t --json", "line 1: cannot write to partition 0")
	s.with(strings.Repeat("x", 900)).ok("produce t -k 1234")
}

func TestRecordsSurviveACopyThroughJSONAndStayTextInATerminal(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.topics=a:2,b:2,c:1", "log.retention.ms=-1")
	const records = `{"topic":"a","partition":0,"offset":0,"timestamp":5,"key":null,"value":"\u001b[2J<b>\u009b\n","headers":[]}
{"topic":"a","partition":1,"offset":0,"timestamp":6,"key":"/w==","keyEncoding":"base64","value":null,"headers":[{"key":"h","value":null},{"key":"h","value":"/g==","valueEncoding":"base64"}]}
{"topic":"a","partition":1,"offset":1,"timestamp":7,"key":"","value":"","headers":[]}
`
	s.with(records).prints("produce a --json --allow-expired",
		`{"topic":"a","records":3,"bytes":11,"partitions":[{"partition":0,"records":1,"firstOffset":0,"lastOffset":0},{"partition":1,"records":2,"firstOffset":0,"lastOffset":1}]}`+"\n")
	s.prints("consume a --json", records)
	s.with(s.ok("consume a --json")).ok("produce b --json --allow-expired")
	s.prints("consume b --json", strings.ReplaceAll(records, `"topic":"a"`, `"topic":"b"`))
	s.prints("consume a -p 0", "\x1b[2J<b>\u009b\n\n")
	s.typing("").prints("consume a -p 0", `\x1b[2J<b>\u009b\n`+"\n")
	s.ok("produce c --whole " + s.file("\x00\xff\r\n"))
	s.prints("consume c --raw", "\x00\xff\r\n")
}

func TestKeysGoWhereOtherClientsSendThem(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.topics=t:7")
	for _, key := range []string{"alice", "bob", ""} {
		record := &kgo.Record{Topic: "t", Key: []byte(key)}
		must(t, s.client().ProduceSync(t.Context(), record).FirstErr())
		if got := decode[written](s.with(`{"value":1}`), "produce t --key="+key).Partitions[0].Partition; got != record.Partition {
			t.Errorf("%q went to partition %d, not %d", key, got, record.Partition)
		}
	}
}

func TestConsumeSeeksAndStops(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.topics=t:2", "log.retention.ms=-1")
	s.with(`{"value":"a","timestamp":1000}` + "\n" + `{"value":"b","timestamp":2000}` + "\n" + `{"value":"c"}`).ok("produce t --json -p 0 --allow-expired")
	s.with("X\n").ok("produce t -p 1")
	for flags, want := range map[string]string{
		"--from 1": "bc", "--from -1": "cX", "--from 0:2": "cX", "--from latest": "", "--from 99": "", "--from 1h": "cX", "--from @9000000000000": "",
		"--from 1970-01-01T00:00:02Z": "bcX", "--until @2000": "a", "--until 0:1": "aX", "-n 2": "ab", "-p 1": "X", "--search x": "X",
	} {
		s.prints("consume t --raw "+flags, want)
	}
	s.expect(cli.ExitNotFound, "consume t -p 2", "has no partition 2")
}

func TestConsumeStopsAtTransactionsAndAbortFreesIt(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.topics=t")
	producer := s.client(kgo.TransactionalID("job"), kgo.DefaultProduceTopic("t"))
	for _, value := range []string{"committed", "aborted", "open"} {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
		if value != "open" {
			must(t, producer.EndTransaction(t.Context(), value == "committed"))
		}
	}
	s.ok("consume t", "committed An open transaction holds back the last 1 offset")
	s.prints("consume t --uncommitted", "committed\naborted\nopen\n")
	s.ok("transaction list --open", "job Ongoing", "t:0")
	s.expect(cli.ExitNotFound, "transaction abort jbo -y")
	s.ok("transaction abort job -y")
	s.expect(cli.ExitFailure, "transaction abort job -y", "has no open transaction")
	s.with("after\n").ok("produce t")
	s.prints("consume t", "committed\nafter\n")
	if producer.EndTransaction(t.Context(), kgo.TryCommit) == nil {
		t.Error("the producer was not fenced")
	}
}

func (j job) expectLine(t *testing.T, want string) {
	t.Helper()
	if got, err := j.stdout.ReadString('\n'); got != want+"\n" {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestFollowSeesNewPartitionsAndEndsWithItsTopic(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.topics=t")
	s.with("old\n").ok("produce t")
	follower := s.background("consume t --follow")
	follower.expectLine(t, "old")
	s.ok("topic alter t -p 2 -y")
	s.with("new\n").ok("produce t -p 1")
	follower.expectLine(t, "new")
	s.ok("topic delete t -y")
	if code, stderr := follower.wait(); code != cli.ExitNotFound || !strings.Contains(stderr, "was deleted") {
		t.Errorf("exit %d, %s", code, stderr)
	}
}

func TestProduceCountsWhatItWroteWhenItCannotGoOn(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.topics=a,b")
	start := func(topic string) (job, io.Writer) {
		typing := s
		stdin, keyboard := io.Pipe()
		t.Cleanup(func() { keyboard.Close() })
		typing.stdin = stdin
		producer := typing.background("produce --timeout 1s " + topic)
		_, _ = io.WriteString(keyboard, "a\n")
		s.eventually("consume "+topic, "a")
		return producer, keyboard
	}
	producer, _ := start("a")
	producer.interrupt()
	if code, stderr := producer.wait(); code != cli.ExitFailure || stderr != "minnow: interrupted (1 record written)\n" {
		t.Errorf("exit %d, %s", code, stderr)
	}
	producer, keyboard := start("b")
	must(t, s.cluster.Stop(1))
	_, _ = io.WriteString(keyboard, "b\n")
	if code, stderr := producer.wait(); code != cli.ExitUnavailable || !strings.Contains(stderr, "line ") || !strings.Contains(stderr, " written)") {
		t.Errorf("exit %d, %s", code, stderr)
	}
}
