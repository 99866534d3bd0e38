package uplink

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/internal/link/uplink"
)

const (
	partitions = 8
	valueBytes = 100
)

// setting is a site, the Kafka that it forwards to, and the link between them.
type setting struct {
	*testing.T
	site, kafka *harness.Broker
	link        *link
	epoch       time.Time
	// serviceAddress leads to the same Kafka, with the limits of managed services.
	serviceAddress string
}

func newSetting(t *testing.T) *setting {
	properties := harness.SingleNode(t, harness.Properties{
		"transaction.state.log.num.partitions": "1", "auto.create.topics.enable": "false", "socket.request.max.bytes": strconv.Itoa(eventHubsRequestBytes),
	})
	near, far := harness.FreeAddress(t), harness.FreeAddress(t)
	serviceNear, serviceFar := harness.FreeAddress(t), harness.FreeAddress(t)
	properties["listeners"] += ",SITES://" + far + ",SERVICE://" + serviceFar
	properties["advertised.listeners"] += ",SITES://" + near + ",SERVICE://" + serviceNear
	properties["listener.security.protocol.map"] += ",SITES:PLAINTEXT,SERVICE:PLAINTEXT"
	s := &setting{T: t, kafka: harness.StartKafka(t, properties), link: startLink(t, near, far), epoch: time.Now().Add(-time.Hour)}
	s.serviceAddress = serviceNear
	startService(t, serviceNear, serviceFar)
	s.site = harness.StartMinnow(t, harness.SingleNode(t, harness.Properties{
		"minnow.profile": "edge", "minnow.uplink.bootstrap.servers": near, "minnow.uplink.topic.prefix": "site.",
		"minnow.uplink.linger.ms": "0", "minnow.uplink.buffer.bytes": "4194304", "minnow.uplink.dead.letter.topic": "refused",
	}))
	return s
}

func (s *setting) client(broker *harness.Broker, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(broker.Address), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(100*time.Millisecond))...)
	harness.Must(s, err)
	s.Cleanup(client.Close)
	return client
}

func (s *setting) createTopic(broker *harness.Broker, name string, count int32, configs map[string]*string) {
	_, err := kadm.NewClient(s.client(broker)).CreateTopic(harness.Context(s), count, 1, configs, name)
	harness.Must(s, err)
}

// record returns the record with a number. Numbers go round the partitions.
func (s *setting) record(topic string, number int) *kgo.Record {
	value := make([]byte, valueBytes)
	noise := rand.NewPCG(uint64(number), 0)
	for i := range value {
		value[i] = byte(noise.Uint64())
	}
	return &kgo.Record{
		Topic: topic, Partition: int32(number % partitions), Key: fmt.Append(nil, number), Value: value,
		Headers: []kgo.RecordHeader{{Key: "check", Value: value[:4]}}, Timestamp: s.epoch.Add(time.Duration(number) * time.Millisecond),
	}
}

func (s *setting) status(flags ...string) string {
	return harness.Output(s, exec.Command(harness.MinnowBinary(s), append([]string{"uplink", "--bootstrap", s.site.Address}, flags...)...))
}

func (s *setting) report() uplink.Report {
	var answers []report.Answer
	var r uplink.Report
	harness.Must(s, json.Unmarshal([]byte(s.status("--json")), &answers))
	harness.Must(s, json.Unmarshal(answers[0].Report, &r))
	return r
}

func (s *setting) awaitCaughtUp() (r uplink.Report) {
	harness.Eventually(s, func() error {
		if r = s.report(); r.State != uplink.StateIdle || r.BacklogRecords > 0 {
			return errors.New(s.status())
		}
		return nil
	})
	return r
}

// awaitFailure returns once the uplink has noticed that something is wrong.
func (s *setting) awaitFailure() {
	harness.Eventually(s, func() error {
		if r := s.report(); r.State != uplink.StateRetrying {
			return fmt.Errorf("the uplink is %s", r.State)
		}
		return nil
	})
}

// read gives visit every record that a read_committed consumer gets of a topic in Kafka.
func (s *setting) read(topic string, visit func(*kgo.Record)) {
	client := s.client(s.kafka, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	ctx := harness.Context(s)
	unread := make(map[int32]int64)
	harness.Eventually(s, func() error {
		// Markers are written a moment after their commit has been acknowledged.
		stable, stableErr := kadm.NewClient(client).ListCommittedOffsets(ctx, topic)
		ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
		err = errors.Join(stableErr, err, stable.Error(), ends.Error())
		for partition, end := range ends[topic] {
			if stable[topic][partition].Offset != end.Offset {
				err = errors.Join(err, fmt.Errorf("partition %d has an open transaction", partition))
			} else if end.Offset > 0 {
				unread[partition] = end.Offset
			}
		}
		return err
	})
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		harness.Must(s, fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			if !record.Attrs.IsControl() {
				visit(record)
			}
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
		})
	}
}

// fault strikes while the link is stalled in the middle of a transaction.
type fault struct {
	name   string
	strike func(*setting)
}

func faults() []fault {
	quick := []fault{
		{"a cut link", func(s *setting) { s.link.cut(); s.awaitFailure(); s.link.restore() }},
		{"kill -9 of the site", func(s *setting) { s.site.Restart(); s.link.restore() }},
	}
	return harness.Size(quick, append(quick,
		fault{"a silent stall", func(s *setting) { s.awaitFailure(); s.link.restore() }},
		fault{"kill -9 of Kafka", func(s *setting) { s.kafka.Restart(); s.link.restore() }},
	))
}

func TestUplinkToKafka(t *testing.T) {
	s := newSetting(t)
	for _, step := range []struct {
		name string
		run  func(*setting)
	}{
		{"records arrive exactly once and in order through faults", exactlyOnce},
		{"refused records go to the dead-letter topic", deadLetters},
		{"a recreated topic is noticed", recreated},
		{"a managed service's refusals and wrong timestamps are adapted to", managedService},
	} {
		// The steps share the processes, which belong to the whole test.
		t.Log(step.name)
		step.run(s)
	}
	t.Log("\n" + s.status("--all", "--check"))
	measureIdle(s)
}

func exactlyOnce(s *setting) {
	total, rounds := harness.Size(30_000, 1_000_000), 3*len(faults())
	s.createTopic(s.site, "readings", partitions, nil)
	producer := s.client(s.site)
	s.awaitCaughtUp()
	for round := range rounds {
		var records []*kgo.Record
		for number := round * total / rounds; number < (round+1)*total/rounds; number++ {
			records = append(records, s.record("readings", number))
		}
		f, moment := faults()[round/3], []string{"among the records", "before a commit", "after a commit"}[round%3]
		s.link.stallWhen([]trigger{afterBytes(rand.IntN(len(records) * valueBytes)), isCommit, atCommitAnswer()}[round%3])
		harness.Must(s, producer.ProduceSync(harness.Context(s), records...).FirstErr())
		harness.Eventually(s, func() error {
			if _, isStalled := s.link.state(); !isStalled {
				return errors.New("the link has not stalled")
			}
			return nil
		})
		s.Logf("%s %s, with %d records waiting", f.name, moment, s.report().BacklogRecords)
		f.strike(s)
		if r := s.awaitCaughtUp(); len(r.Events) > 0 {
			s.Errorf("there were events: %v", r.Events)
		}
	}

	var counts [partitions]int
	received := 0
	s.read("site.readings", func(got *kgo.Record) {
		want := s.record(got.Topic, counts[got.Partition]*partitions+int(got.Partition))
		if !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Value, want.Value) || got.Timestamp.UnixMilli() != want.Timestamp.UnixMilli() ||
			len(got.Headers) != 1 || !bytes.Equal(got.Headers[0].Value, want.Headers[0].Value) {
			s.Fatalf("offset %d of partition %d has record %s where %s is due, or it has changed", got.Offset, got.Partition, got.Key, want.Key)
		}
		counts[got.Partition]++
		received++
	})
	if received != total {
		s.Fatalf("Kafka has %d of %d records", received, total)
	}
	carried, _ := s.link.state()
	s.Logf("%d records arrived once and in order through %d faults, in %d bytes on the link", received, rounds, carried)
}

func deadLetters(s *setting) {
	s.createTopic(s.kafka, "site.strict", 1, map[string]*string{
		"max.message.bytes": new("2000"), "message.timestamp.before.max.ms": new("86400000"), "cleanup.policy": new("compact"),
	})
	s.createTopic(s.site, "strict", 1, nil)
	var records []*kgo.Record
	for i := range 40 {
		records = append(records, s.record("strict", i*partitions))
	}
	for _, other := range records {
		records[5].Value = append(records[5].Value[:len(records[5].Value):len(records[5].Value)], other.Value...)
	}
	// A refused timestamp is replaced, and makes no dead letter.
	records[20].Timestamp, records[39].Key = time.UnixMilli(1), nil
	harness.Must(s, s.client(s.site).ProduceSync(harness.Context(s), records...).FirstErr())
	s.awaitCaughtUp()

	taken, refused := 0, ""
	s.read("site.strict", func(*kgo.Record) { taken++ })
	s.read("refused", func(record *kgo.Record) {
		code, _, _ := strings.Cut(string(record.Headers[6].Value), ":")
		refused += fmt.Sprintf("%s %s; ", record.Headers[4].Value, code)
	})
	if taken != 38 || refused != "5 MESSAGE_TOO_LARGE; 39 INVALID_RECORD; " {
		s.Errorf("Kafka took %d records, and the dead letters are %s", taken, refused)
	}
}

func recreated(s *setting) {
	_, err := kadm.NewClient(s.client(s.kafka)).DeleteTopic(harness.Context(s), "site.strict")
	harness.Must(s, err)
	s.createTopic(s.kafka, "site.strict", 1, nil)
	harness.Must(s, s.client(s.site).ProduceSync(harness.Context(s), s.record("strict", 800)).FirstErr())
	r := s.awaitCaughtUp()
	var keys []string
	s.read("site.strict", func(record *kgo.Record) { keys = append(keys, string(record.Key)) })
	if r.Events[0].Kind != uplink.EventUpstreamRecreated || !slices.Equal(keys, []string{"800"}) {
		s.Errorf("the new topic has %v, and the events are %v", keys, r.Events)
	}
}

// measureIdle counts on the link itself, over a period that includes the closing of
// the idle connections.
func measureIdle(s *setting) {
	period := harness.Size(time.Second, 4*time.Minute)
	before, _ := s.link.state()
	<-time.After(period)
	after, _ := s.link.state()
	perDay := (after - before) * int64(24*time.Hour/period)
	s.Logf("idle for %s: %d bytes on the link, which makes %d a day", period, after-before, perDay)
	if perDay >= 1_000_000 {
		s.Error("that is not under 1 MB")
	}
}
