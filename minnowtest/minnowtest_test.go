package minnowtest_test

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/minnow/minnow/minnowtest"
)

const day = 24 * time.Hour

func TestTwoHundredBrokersRunAtOnce(t *testing.T) {
	clusters := make([]*minnowtest.Cluster, 200)
	for i := range clusters {
		clusters[i] = minnowtest.Start(t, minnowtest.WithTopic("t", 1))
	}
	var producers sync.WaitGroup
	for i, kafka := range clusters {
		client := connect(t, kafka, kgo.ProducerBatchCompression(kgo.NoCompression()))
		producers.Go(func() {
			if err := send(t, client, "t", fmt.Sprint(i)); err != nil {
				t.Error(err)
			}
		})
	}
	producers.Wait()
	for i, kafka := range clusters {
		wantValues(t, kafka.Records("t"), fmt.Sprint(i))
	}
}

func TestNothingOutlivesTheTest(t *testing.T) {
	directory := t.TempDir()
	for _, variable := range []string{"TMPDIR", "TMP"} {
		t.Setenv(variable, directory)
	}
	test := new(recorder)
	kafka := minnowtest.Start(test, minnowtest.WithBrokers(3), minnowtest.WithTopic("t", 1))
	kafka.Produce("t", value("x"))
	kafka.Kill(1)
	kafka.Kill(2)
	kafka.Kill(3)
	kafka.Restart(2)
	test.end()
	if left, _ := os.ReadDir(directory); len(left) > 0 || test.output.Len() > 0 {
		t.Errorf("left behind: %v; output: %s", left, &test.output)
	}
}

func TestAFailedTestShowsTheBrokersLog(t *testing.T) {
	t.Parallel()
	for _, options := range [][]minnowtest.Option{nil, {minnowtest.WithLogger(slog.New(slog.DiscardHandler))}} {
		test := &recorder{failed: true}
		minnowtest.Start(test, options...)
		test.end()
		if shown := strings.Contains(test.output.String(), "msg=listening"); shown != (options == nil) {
			t.Errorf("with %d options, the output is %q", len(options), &test.output)
		}
	}
}

func TestABadOptionFailsTheTestAndSaysWhy(t *testing.T) {
	t.Parallel()
	for want, option := range map[string]minnowtest.Option{
		"from 1 to 15 brokers, not 0":    minnowtest.WithBrokers(0),
		"num.partitons":                  minnowtest.WithSetting("num.partitons", "3"),
		"minnow.ephemeral cannot be set": minnowtest.WithSetting("minnow.ephemeral", "false"),
		`the topic "a b"`:                minnowtest.WithTopic("a b", 1),
		"INVALID_PARTITIONS":             minnowtest.WithTopic("t", 0),
		`"compact" is not KEY=VALUE`:     minnowtest.WithTopic("t", 1, "compact"),
		"missing.yaml":                   minnowtest.WithSeed("missing.yaml"),
		"minnow.uplink.topics cannot":    minnowtest.WithSetting("minnow.uplink.topics", "t"),
		"above zero":                     minnowtest.WithTimeout(0),
	} {
		test := new(recorder)
		if got := test.failure(func() { minnowtest.Start(test, minnowtest.Option{}, option) }); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		test.end()
	}
}

func TestRecordsCrossBetweenTheTestAndAClientUnchanged(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("ours", 5), minnowtest.WithTopic("theirs", 5))
	at := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	headers := []minnowtest.Header{{Key: "null"}, {Key: "empty", Value: []byte{}}, {Key: "null", Value: []byte("ü")}}
	for i := range 20 {
		kafka.Produce("ours", minnowtest.Record{Key: fmt.Append(nil, "key", i), Value: [][]byte{nil, {}, {0xff}}[i%3], Headers: headers, Timestamp: at})
	}
	client := connect(t, kafka, kgo.ConsumeTopics("ours"))
	for copied := 0; copied < 20; {
		fetches := client.PollFetches(bounded(t))
		must(t, fetches.Err())
		for _, r := range fetches.Records() {
			must(t, client.ProduceSync(bounded(t), &kgo.Record{Topic: "theirs", Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}).FirstErr())
			copied++
		}
	}
	ours, theirs := kafka.Records("ours"), kafka.WaitRecords("theirs", 20)
	if !reflect.DeepEqual(ours, theirs) || !reflect.DeepEqual(ours[0].Headers, headers) || !ours[0].Timestamp.Equal(at) {
		t.Errorf("written:\n%v\ncopied by a client:\n%v", ours, theirs)
	}
}

func TestRecordsAreThoseThatWereCommitted(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("t", 1))
	client := connect(t, kafka, kgo.TransactionalID("x"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	var want []string
	for i := range 7 {
		// The log is longer than one read, and transactions span reads.
		text := strings.Repeat(fmt.Sprint(i), 30_000)
		must(t, client.BeginTransaction())
		must(t, send(t, client, "t", text))
		must(t, send(t, client, "t", text))
		wantValues(t, kafka.Records("t"), want...)
		must(t, client.EndTransaction(bounded(t), kgo.TransactionEndTry(i%3 == 0)))
		if i%3 == 0 {
			want = append(want, text, text)
		}
	}
	wantValues(t, kafka.Records("t"), want...)
}

func TestWhatDoesNotExistIsNamed(t *testing.T) {
	t.Parallel()
	f := startFailing(t, minnowtest.WithTopic("t", 2), minnowtest.WithTopic("table", 1, "cleanup.policy=compact"))
	f.want(`Produce: there is no topic "u"`, func() { f.Produce("u", value("x")) })
	f.want("has no partition 2", func() { f.Produce("t", minnowtest.Record{Partition: 2}) })
	f.want(`the key "a" belongs in partition 0, not 1`, func() { f.Produce("t", minnowtest.Record{Key: []byte("a"), Partition: 1}) })
	f.want("has no key", func() { f.Produce("table", value("x")) })
	f.want(`Records: there is no topic "u"`, func() { f.Records("u") })
	f.want("TOPIC_ALREADY_EXISTS", func() { f.CreateTopic("t", 1) })
	f.want("there is no broker 2: the only one is 1", func() { f.Kill(2) })
	f.want("there is no broker -1", func() { f.MoveLeader("t", 0, -1) })
	f.want("no other running broker", func() { f.MoveLeader("t", 0, minnowtest.AnyBroker) })
	f.want("no peers", func() { f.Isolate(1) })
	f.want(`there is no group "g"`, func() { f.Rebalance("g") })
	f.want("cannot advance by -1s", func() { f.Advance(-time.Second) })
	f.want("", func() { f.Stop(1) })
	f.want("no broker is running", func() { f.Records("t") })
}

func TestAdvanceAgesWhatIsStoredAndNothingThatFollows(t *testing.T) {
	t.Parallel()
	for _, brokers := range []int{1, 3} {
		kafka := minnowtest.Start(t, minnowtest.WithBrokers(brokers), minnowtest.WithTopic("t", 1))
		client := connect(t, kafka)
		must(t, send(t, client, "t", "first"))
		kafka.Advance(4 * day)
		must(t, send(t, client, "t", "second"))
		kafka.Restart(1)
		kafka.Advance(3*day - time.Hour)
		wantValues(t, kafka.Records("t"), "first", "second")
		kafka.Advance(time.Hour)
		wantValues(t, kafka.Records("t"), "second")
		kafka.Advance(4 * day)
		wantValues(t, kafka.Records("t"))
	}
}

func TestAdvanceCompactsAndThenRemovesTombstones(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("t", 1,
		"cleanup.policy=compact", "min.compaction.lag.ms=3600000", "min.cleanable.dirty.ratio=0"))
	pair := func(key, text string) minnowtest.Record {
		return minnowtest.Record{Key: []byte(key), Value: []byte(text)}
	}
	kafka.Produce("t", pair("a", "1"), pair("b", "2"), pair("a", "3"), minnowtest.Record{Key: []byte("b")})
	kafka.Advance(time.Minute)
	wantValues(t, kafka.Records("t"), "1", "2", "3", "")
	kafka.Advance(time.Hour)
	wantValues(t, kafka.Records("t"), "3", "")
	kafka.Produce("t", pair("c", "4"))
	kafka.Advance(2 * time.Hour)
	wantValues(t, kafka.Records("t"), "3", "", "4")
	kafka.Produce("t", pair("c", "5"))
	kafka.Advance(day)
	wantValues(t, kafka.Records("t"), "3", "5")
}

func TestAdvanceExpiresTheOffsetsOfAnEmptyGroup(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("t", 1, "retention.ms=-1"))
	kafka.Produce("t", value("x"))
	t.Run("consume", func(t *testing.T) {
		member(t, kafka, "g", "t", ignore)
		kafka.WaitSettled("g")
	})
	client := connect(t, kafka)
	for _, step := range []struct {
		by   time.Duration
		want int
	}{{6 * day, 1}, {day, 0}} {
		kafka.Advance(step.by)
		response, err := kmsg.NewPtrListGroupsRequest().RequestWith(bounded(t), client)
		if must(t, err); len(response.Groups) != step.want {
			t.Errorf("after another %v there are %d groups", step.by, len(response.Groups))
		}
	}
}

func TestResetReturnsToTheStart(t *testing.T) {
	t.Parallel()
	seed := filepath.Join(t.TempDir(), "seed.yaml")
	must(t, os.WriteFile(seed, []byte("topics:\n  - name: seeded\n    records:\n      - value: kept\n"), 0o600))
	for _, brokers := range []int{1, 3} {
		kafka := minnowtest.Start(t, minnowtest.WithBrokers(brokers), minnowtest.WithSeed(seed), minnowtest.WithTopic("t", 1))
		describe := func() (cluster string, topics []string, producer int64) {
			client := connect(t, kafka)
			defer client.Close()
			producer, _, err := client.ProducerID(bounded(t))
			must(t, err)
			must(t, send(t, client, "t", "new"))
			response, err := kmsg.NewPtrMetadataRequest().RequestWith(bounded(t), client)
			must(t, err)
			for _, topic := range response.Topics {
				topics = append(topics, *topic.Topic)
			}
			return fmt.Sprint(*response.ClusterID, response.Brokers), topics, producer
		}
		cluster, topics, producer := describe()
		kafka.CreateTopic("extra", 1)
		kafka.Advance(30 * day)
		kafka.Inject(minnowtest.Fault{Disconnect: true})
		if brokers > 1 {
			kafka.Isolate(2)
		}
		kafka.Kill(1)

		kafka.Reset()
		wantValues(t, kafka.Records("seeded"), "kept")
		clusterAfter, topicsAfter, producerAfter := describe()
		wantValues(t, kafka.Records("t"), "new")
		if clusterAfter != cluster || !slices.Equal(topicsAfter, topics) || producerAfter <= producer {
			t.Errorf("before: %s, %v, producer %d; after: %s, %v, producer %d", cluster, topics, producer, clusterAfter, topicsAfter, producerAfter)
		}
	}
}

func TestTheControlsNeedNoLogin(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithBrokers(3), minnowtest.WithSetting("minnow.users", "app:secret"), minnowtest.WithTopic("t", 1))
	member(t, kafka, "g", "t", ignore, kgo.SASL(plain.Auth{User: "app", Pass: "secret"}.AsMechanism()))
	kafka.Kill(kafka.Leader("t", 0))
	kafka.Produce("t", value("x"))
	kafka.WaitSettled("g")
}

func TestWithoutSocketsWorksOnRealTimeToo(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithoutSockets(), minnowtest.WithTopic("t", 1))
	if host, _, _ := net.SplitHostPort(kafka.BootstrapServers()); host != "minnow.invalid" {
		t.Errorf("the address is %s", kafka.BootstrapServers())
	}
	must(t, send(t, connect(t, kafka), "t", "x"))
	wantValues(t, kafka.Records("t"), "x")
}

func TestAUsersBuildGetsNoClientAndNoServerButTheBroker(t *testing.T) {
	t.Parallel()
	packages, err := exec.Command("go", "list", "-deps", ".").Output()
	must(t, err)
	for _, unwanted := range []string{"/kgo\n", "/kadm\n", "cobra", "prometheus", "/httpapi", "/console", "internal/link/uplink\n", "\ntesting\n"} {
		if strings.Contains(string(packages), unwanted) {
			t.Errorf("minnowtest depends on %q", unwanted)
		}
	}
}

// BenchmarkStartToFirstRecord runs from Start to the acknowledgement of a record that
// a new franz-go client sends with acks=all and idempotence.
func BenchmarkStartToFirstRecord(b *testing.B) {
	for _, brokers := range []int{1, 3} {
		b.Run(fmt.Sprint("brokers=", brokers), func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				test, began := new(recorder), time.Now()
				kafka := minnowtest.Start(test, minnowtest.WithBrokers(brokers), minnowtest.WithTopic("t", 1))
				must(b, send(b, connect(test, kafka), "t", "x"))
				times = append(times, time.Since(began))
				b.StopTimer()
				test.end()
				b.StartTimer()
			}
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
		})
	}
}
