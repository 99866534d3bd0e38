package uplink

import (
	"bytes"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/internal/link/uplink/servicetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// eventHubsRequestBytes is the size above which Azure Event Hubs closes the connection.
const eventHubsRequestBytes = 1_046_528

// confluentPolicy refuses a topic as Confluent Cloud does. It also ignores the timestamp
// type, so that the uplink has to read Kafka's clock from a transaction.
func confluentPolicy(topic *kmsg.CreateTopicsRequestTopic) string {
	for i, config := range topic.Configs {
		number, _ := strconv.Atoi(*config.Value)
		switch {
		case config.Name == "segment.bytes" && number < 50<<20:
			return fmt.Sprintf("Config property 'segment.bytes' with value '%d' is lower than the minimum allowed value of 52428800.", number)
		case config.Name == "min.cleanable.dirty.ratio":
			return "Config property 'min.cleanable.dirty.ratio' cannot be changed."
		case config.Name == "message.timestamp.type":
			topic.Configs[i].Value = new("CreateTime")
		}
	}
	if topic.ReplicationFactor != 3 {
		return "Topic replication factor must be 3"
	}
	topic.ReplicationFactor = 1 // Kafka has one broker.
	return ""
}

// startService puts the limits of both services in front of one of Kafka's listeners.
// Kafka itself limits the size of requests.
func startService(t *testing.T, address, upstream string) {
	service := &servicetest.Service{Policy: confluentPolicy, RefusedCodecs: []batch.Codec{batch.Zstd}, CodecError: errcode.UnsupportedForMessageFormat}
	listener, err := net.Listen("tcp", address)
	harness.Must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", upstream); err != nil {
				_ = near.Close()
			} else {
				running.Go(func() { service.Relay(near, far) })
			}
		}
	})
	t.Cleanup(func() { // The site has stopped by now, which ends the relays.
		_ = listener.Close()
		running.Wait()
	})
}

// behindService returns the setting of a second site, which forwards through the service.
func (s *setting) behindService() *setting {
	other := *s
	other.site = harness.StartMinnow(s.T, harness.SingleNode(s.T, harness.Properties{
		"minnow.uplink.bootstrap.servers": s.serviceAddress, "minnow.uplink.topic.prefix": "managed.", "minnow.uplink.positions.topic": "managed-positions",
		"log.message.timestamp.after.max.ms": "86400000", "log.retention.ms": "-1",
	}))
	return &other
}

func managedService(s *setting) {
	const total = 80_000 // about 10 MB, so that produce rounds outgrow a request
	s = s.behindService()
	s.createTopic(s.site, "readings", partitions, nil)
	var records []*kgo.Record
	for number := range total {
		records = append(records, s.record("readings", number))
	}
	harness.Must(s, s.client(s.site).ProduceSync(harness.Context(s), records...).FirstErr())
	if r := s.awaitCaughtUp(); strings.Contains(fmt.Sprint(r.LastError), "EOF") || !strings.Contains(fmt.Sprint(r.Events), "now gzip") || !strings.Contains(fmt.Sprint(r.Events), "segment.bytes") {
		s.Errorf("the report is\n%s", s.status("--all"))
	}
	var counts [partitions]int
	received := 0
	s.read("managed.readings", func(got *kgo.Record) {
		if want := s.record(got.Topic, counts[got.Partition]*partitions+int(got.Partition)); !bytes.Equal(got.Value, want.Value) {
			s.Fatalf("offset %d of partition %d has record %s where %s is due", got.Offset, got.Partition, got.Key, want.Key)
		}
		counts[got.Partition]++
		received++
	})
	if received != total {
		s.Errorf("Kafka has %d of %d records", received, total)
	}
	wrongTimestamps(s)
}

// wrongTimestamps demands that Kafka has the records with timestamps that its retention keeps.
func wrongTimestamps(s *setting) {
	s.createTopic(s.site, "clocks", 1, nil)
	times := []time.Time{time.UnixMilli(5000), time.Now().Add(-8 * 24 * time.Hour), time.Now().Add(-48 * time.Hour), time.Now().Add(2 * time.Hour)}
	var records []*kgo.Record
	for _, at := range times {
		records = append(records, &kgo.Record{Topic: "clocks", Timestamp: at})
	}
	began := time.Now().Add(-time.Minute)
	harness.Must(s, s.client(s.site).ProduceSync(harness.Context(s), records...).FirstErr())
	s.awaitCaughtUp()
	var got []string
	s.read("managed.clocks", func(record *kgo.Record) {
		original := times[len(got)].UnixMilli()
		switch headers := fmt.Sprintf("%s", record.Headers); {
		case record.Timestamp.UnixMilli() == original && headers == "[]":
			got = append(got, "kept")
		case record.Timestamp.After(began) && record.Timestamp.Before(time.Now()) && headers == fmt.Sprintf("[{minnow.uplink.timestamp %d}]", original):
			got = append(got, "now")
		default:
			got = append(got, record.Timestamp.String()+headers)
		}
	})
	if fmt.Sprint(got) != "[now now kept now]" || !strings.Contains(s.status("--check"), "restamped") {
		s.Errorf("the timestamps are %v, and the report is\n%s", got, s.status())
	}
}

func TestTheCheckFailsOnALoop(t *testing.T) {
	first, second := harness.SingleNode(t, nil), harness.SingleNode(t, nil)
	clientAddress := func(properties harness.Properties) string {
		listener, _, _ := strings.Cut(properties["advertised.listeners"], ",")
		_, address, _ := strings.Cut(listener, "://")
		return address
	}
	first["minnow.uplink.bootstrap.servers"], second["minnow.uplink.bootstrap.servers"] = clientAddress(second), clientAddress(first)
	for _, broker := range []*harness.Broker{harness.StartMinnow(t, first), harness.StartMinnow(t, second)} {
		harness.Eventually(t, func() error {
			output, err := exec.Command(harness.MinnowBinary(t), "uplink", "--check", "--bootstrap", broker.Address).CombinedOutput()
			if err == nil || !bytes.Contains(output, []byte("form a loop")) {
				return fmt.Errorf("the check printed:\n%s", output)
			}
			return nil
		})
	}
}
