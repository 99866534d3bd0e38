//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

// measureDefaults compares the brokers as users do: Minnow fsyncs before it acknowledges, and Kafka does not.
func measureDefaults(s *session) {
	durable := slices.DeleteFunc(slices.Clone(s.products), func(p product) bool { return p.name == kfake })
	// The topic of 2,000 partitions is kept between rounds, since Kafka takes long to make and remove it.
	wideTopics := make(map[*deployment]topic)
	s.compete(contest{products: durable, size: 1, mode: defaultDurability}, func(d *deployment, add func(row, float64), isWarmUp bool) {
		scaled := s.scaled
		if isWarmUp {
			scaled = func(amount int) int { return 3 * s.scaled(amount) }
			wideTopics[d] = d.newTopic(2000)
		}
		add(defaultBulk, d.produceAndRemove(bulk(s.scaled(bulkRequests/2))).megabytesPerSecond())
		add(defaultSmall, d.produceAndRemove(small(scaled(smallRequests/2))).requestsPerSecond())
		spanning := load{connections: 2, requests: scaled(3000), partitions: 100, records: 1, valueBytes: 100, spans: true}
		add(defaultSpanning, d.produceAndRemove(spanning).requestsPerSecond())
		add(defaultWide, d.produceAcross(wideTopics[d], scaled(600)).requestsPerSecond())
		add(defaultTransactions, d.transact(scaled(500)).requestsPerSecond())
		add(defaultCommits, d.commitOffsets(scaled(1500)).requestsPerSecond())
	})
}

// produceAcross has four connections send so many requests each. A request has a record for 100 partitions,
// and they go round all of the topic's.
func (d *deployment) produceAcross(written topic, each int) effort {
	const connections, perRequest = 4, 100
	records, address := batchOf(1, 100), d.addresses[0]
	quiesce(d.t, connections*each*perRequest*len(records))
	before, err := countRecords(written)
	harness.Must(d.t, err)
	var workers []func() error
	for i := range connections {
		var frames [][]byte
		for partitions := range slices.Chunk(written.led[address], perRequest) {
			frames = append(frames, encode(produceRequest(written.name, records, partitions...)))
		}
		first := i * len(frames) / connections
		w := d.dial(address)
		defer w.Close()
		workers = append(workers, func() error { return w.pipeline(slices.Concat(frames[first:], frames[:first]), each) })
	}
	spent := d.timed(workers)
	spent.requests = connections * each
	if after, err := countRecords(written); err != nil || after-before != int64(spent.requests*perRequest) {
		d.t.Fatalf("%s has %d of %d records: %v", d.name, after-before, spent.requests*perRequest, err)
	}
	return spent
}

// transact has four clients commit so many transactions each, with a record for each of three partitions.
func (d *deployment) transact(each int) effort {
	const clients, partitions = 4, 3
	quiesce(d.t, 0)
	written, ctx := d.newTopic(partitions), harness.Context(d.t)
	defer d.remove(written)
	var workers []func() error
	for i := range clients {
		client, err := kgo.NewClient(kgo.SeedBrokers(d.addresses...), kgo.TransactionalID(fmt.Sprint(written.name, "-", i)),
			kgo.DefaultProduceTopic(written.name), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
		harness.Must(d.t, err)
		defer client.Close()
		commit := func() error {
			if err := client.BeginTransaction(); err != nil {
				return err
			}
			var records []*kgo.Record
			for partition := range int32(partitions) {
				records = append(records, &kgo.Record{Partition: partition, Value: make([]byte, 100)})
			}
			return errors.Join(client.ProduceSync(ctx, records...).FirstErr(), client.EndTransaction(ctx, kgo.TryCommit))
		}
		harness.Must(d.t, commit()) // The first one finds the coordinator, and is not timed.
		workers = append(workers, repeated(each, commit))
	}
	spent := d.timed(workers)
	spent.requests = clients * each
	return spent
}

// commitOffsets has 16 groups commit so many offsets each, one request at a time.
func (d *deployment) commitOffsets(each int) effort {
	const groups = 16
	quiesce(d.t, 0)
	read, address := d.newTopic(1), d.addresses[0]
	defer d.remove(read)
	var workers []func() error
	for i := range groups {
		request := &kmsg.OffsetCommitRequest{Version: 8, Group: fmt.Sprint("group-", i), Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: read.name, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1, LeaderEpoch: -1}}},
		}}
		w, frame, response := d.dial(address), encode(request), &kmsg.OffsetCommitResponse{Version: request.Version}
		defer w.Close()
		commit := func() error {
			if err := errors.Join(w.send(frame), w.receive(response)); err != nil {
				return err
			}
			return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
		}
		// Asking for the coordinator makes the offsets topic.
		d.await(func() error {
			_, err := ask[*kmsg.FindCoordinatorResponse](address, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: request.Group})
			return errors.Join(err, commit())
		})
		workers = append(workers, repeated(each, commit))
	}
	spent := d.timed(workers)
	spent.requests = groups * each
	return spent
}

// repeated returns a worker that takes a step so many times.
func repeated(count int, step func() error) func() error {
	return func() error {
		for range count {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	}
}
