//go:build linux

package scale

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

// probed is the topic on which costs are measured.
const probed = "probed"

// site is a broker on which the costs of requests are measured.
type site struct {
	*subject
	w *wire
	// stored counts the batches of the probed topic's second partition, and names the names that have been made up.
	stored int64
	names  int
}

func newSite(b *testing.B) *site {
	s := &site{subject: start(b, harness.Properties{
		"minnow.durability": "os", "log.segment.bytes": "1048576",
		"group.consumer.session.timeout.ms": "3600000", "group.consumer.max.session.timeout.ms": "3600000",
	})}
	s.w = s.dial()
	s.w.createTopic(probed, 2)
	s.store(1000)
	// These make the internal topics.
	harness.Eventually(b, func() error {
		for kind := range int8(2) {
			request := &kmsg.FindCoordinatorRequest{Version: 2, CoordinatorKey: "key", CoordinatorType: kind}
			if code := ask[*kmsg.FindCoordinatorResponse](s.w, request).ErrorCode; code != 0 {
				return fmt.Errorf("error %d", code)
			}
		}
		return nil
	})
	return s
}

func (s *site) newName() string {
	s.names++
	return fmt.Sprint("name-", s.names)
}

func (s *site) store(batches int) {
	const pipelined = 100
	frames := bytes.Repeat(frameOf(produceRequest(probed, 1, make([]byte, 1000))), pipelined)
	for range batches / pipelined {
		s.w.send(frames)
		for range pipelined {
			_, err := s.w.skip()
			harness.Must(s.t, err)
		}
		s.stored += pipelined
	}
}

func (s *site) commit(group string) {
	request := &kmsg.OffsetCommitRequest{Version: 5, Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: probed, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)},
	}}
	s.w.wantSuccess("committing", ask[*kmsg.OffsetCommitResponse](s.w, request).Topics[0].Partitions[0].ErrorCode)
}

// heartbeat joins a group with the epoch 0, and leaves it with -1.
func (s *site) heartbeat(group string, epoch int32) {
	request := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	request.Version, request.Group, request.MemberID, request.MemberEpoch = 1, group, "member", epoch
	if epoch == 0 {
		request.RebalanceTimeoutMillis, request.SubscribedTopicNames, request.Topics = 60_000, []string{probed}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	}
	s.w.wantSuccess("a heartbeat", ask[*kmsg.ConsumerGroupHeartbeatResponse](s.w, request).ErrorCode)
}

func (s *site) transact() {
	id := s.newName()
	producer := ask[*kmsg.InitProducerIDResponse](s.w, &kmsg.InitProducerIDRequest{Version: 1, TransactionalID: &id, TransactionTimeoutMillis: 60_000})
	s.w.wantSuccess("a producer id", producer.ErrorCode)
	s.w.wantSuccess("adding a partition", ask[*kmsg.AddPartitionsToTxnResponse](s.w, &kmsg.AddPartitionsToTxnRequest{
		Version: 2, TransactionalID: id, ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: probed, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0].ErrorCode)
	s.w.wantSuccess("ending a transaction", ask[*kmsg.EndTxnResponse](s.w, &kmsg.EndTxnRequest{
		Version: 2, TransactionalID: id, ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch, Commit: true,
	}).ErrorCode)
}

// probe is a piece of work whose cost should not depend on what else the broker holds.
type probe struct {
	name string
	// repeats is how often it runs for one sample.
	repeats int
	run     func(*site)
}

func probes() []probe {
	return []probe{
		{"produce", 200, func(s *site) { s.w.produce(probed, 1, make([]byte, 100)) }},
		{"fetch", 200, func(s *site) { s.w.fetch(probed, 1, rand.Int64N(s.stored)) }},
		{"metadata", 200, func(s *site) {
			request := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new(probed)}}}
			s.w.wantSuccess("metadata", ask[*kmsg.MetadataResponse](s.w, request).Topics[0].ErrorCode)
		}},
		{"offset-by-time", 200, func(s *site) {
			request := &kmsg.ListOffsetsRequest{Version: 1, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
				{Topic: probed, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: 1, Timestamp: time.Now().UnixMilli()}}},
			}}
			s.w.wantSuccess("listing", ask[*kmsg.ListOffsetsResponse](s.w, request).Topics[0].Partitions[0].ErrorCode)
		}},
		{"commit", 100, func(s *site) { s.commit("probing") }},
		{"join-and-leave", 50, func(s *site) { s.heartbeat("visited", 0); s.heartbeat("visited", -1) }},
		{"transaction", 20, (*site).transact},
		{"connect", 50, func(s *site) { _ = s.crowd(1)[0].Close() }},
		{"create-and-delete", 5, func(s *site) {
			name := s.newName()
			s.w.createTopic(name, 1)
			request := &kmsg.DeleteTopicsRequest{Version: 3, TopicNames: []string{name}, TimeoutMillis: 60_000}
			s.w.wantSuccess("deleting", ask[*kmsg.DeleteTopicsResponse](s.w, request).Topics[0].ErrorCode)
		}},
	}
}

// compare reports the broker's CPU time for a probe on two sites, and their ratio. They take turns, so that both meet
// the same machine.
func compare(b *testing.B, p probe, small, large *site) {
	const samples = 9
	costs := map[*site][]float64{}
	for range samples {
		for _, s := range []*site{small, large} {
			before := s.cpuTime()
			for range p.repeats {
				p.run(s)
			}
			costs[s] = append(costs[s], float64((s.cpuTime()-before).Microseconds())/float64(p.repeats))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(costs[small]), p.name+"-µs")
	b.ReportMetric(median(costs[large])/median(costs[small]), p.name+"-ratio")
}

// BenchmarkTenTimes reports what each probe costs a broker, and how many times that it costs one which holds ten times
// as much. Run it with -benchtime 1x.
func BenchmarkTenTimes(b *testing.B) {
	for _, dimension := range []struct {
		name string
		size int
		fill func(s *site, count int)
	}{
		{"partitions", 10_000, func(s *site, count int) { s.w.addPartitions(count) }},
		{"groups", 2000, func(s *site, count int) {
			for range count {
				group := s.newName()
				s.commit(group)
				s.heartbeat(group, 0)
			}
		}},
		{"connections", 500, func(s *site, count int) { s.crowd(count) }},
		{"batches", 100_000, (*site).store},
	} {
		b.Run(dimension.name, func(b *testing.B) {
			small, large := newSite(b), newSite(b)
			dimension.fill(small, dimension.size)
			dimension.fill(large, 10*dimension.size)
			for _, p := range probes() {
				compare(b, p, small, large)
			}
		})
	}
}

// BenchmarkTheTenThousandthTopic compares the creation of the 10th to the 189th topic with that of as many from the 10,000th.
func BenchmarkTheTenThousandthTopic(b *testing.B) {
	small, large := newSite(b), newSite(b)
	create := probe{"create", 20, func(s *site) { s.w.createTopic(s.newName(), 1) }}
	const madeByNewSite = 3
	for s, next := range map[*site]int{small: 10, large: 10_000} {
		for range next - 1 - madeByNewSite {
			create.run(s)
		}
	}
	compare(b, create, small, large)
}
