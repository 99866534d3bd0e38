//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

const (
	// bulkRequests is a gigabyte in batches of 250 KB.
	bulkRequests   = 4000
	smallRequests  = 160_000
	latencySamples = 2000
)

func percentile(sorted []float64, percent int) float64 { return sorted[len(sorted)*percent/100] }

func milliseconds(since time.Time) float64 { return time.Since(since).Seconds() * 1000 }

// measureStart launches each product as it is shipped, on a new data directory.
func measureStart(s *session) {
	// A first launch brings a product's files into the page cache, and is not counted.
	for _, p := range s.products {
		harness.Scope(func(t harness.T) { p.deploy(t, 1, asShipped) })
	}
	inTurn(s.rounds, s.products, func(p product) {
		harness.Scope(func(t harness.T) {
			quiesce(t, 0)
			d := p.deploy(t, 1, asShipped)
			s.results.add(firstMetadata, p.name, milliseconds(d.launched))
			// Shorter pauses between tries keep the client's waiting out of the broker's time.
			client, err := kgo.NewClient(kgo.SeedBrokers(d.addresses...), kgo.AllowAutoTopicCreation(), kgo.ProducerLinger(0),
				kgo.MetadataMinAge(10*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
				kgo.UnknownTopicRetries(-1), kgo.ConsumerGroup("first"))
			harness.Must(t, err)
			defer client.Close()
			ctx := harness.Context(t)
			harness.Must(t, client.ProduceSync(ctx, &kgo.Record{Topic: "first", Value: []byte("hello")}).FirstErr())
			client.AddConsumeTopics("first")
			for fetches := client.PollFetches(ctx); fetches.NumRecords() == 0; fetches = client.PollFetches(ctx) {
				harness.Must(t, ctx.Err())
			}
			s.results.add(firstRecord, p.name, milliseconds(d.launched))
			time.Sleep(2 * time.Second)
			s.results.add(idleMemory, p.name, d.memory("VmRSS"))
		})
	})
}

// contest is who takes part in some rows.
type contest struct {
	products []product
	size     int
	mode     durability
	// bare, if set, is the bare server's round.
	bare func(*session, bareServer)
}

// compete starts every product, and has them take turns at a round while the others idle. The first round warms
// them up, and is not counted.
func (s *session) compete(c contest, round func(d *deployment, add func(row, float64), isWarmUp bool)) {
	harness.Scope(func(t harness.T) {
		var turns []func()
		for _, p := range c.products {
			d := p.deploy(t, c.size, c.mode)
			round(d, func(row, float64) {}, true)
			turns = append(turns, func() { round(d, func(r row, value float64) { s.results.add(r, d.name, value) }, false) })
		}
		if c.bare != nil && s.bare != "" {
			turns = append(turns, func() { harness.Scope(func(t harness.T) { c.bare(s, startBare(t, s.bare)) }) })
		}
		inTurn(s.rounds, turns, func(turn func()) { turn() })
	})
}

func measureCached(s *session) {
	s.compete(contest{products: s.products, size: 1, mode: cached, bare: limitCached}, func(d *deployment, add func(row, float64), isWarmUp bool) {
		written, spent := d.produce(bulk(s.scaled(bulkRequests)))
		add(bulkProduce, spent.megabytesPerSecond())
		add(bulkProduceCPU, spent.cpuPerGigabyte())
		spent = d.fetch(written, spent.records, isWarmUp)
		add(bulkFetch, spent.megabytesPerSecond())
		add(bulkFetchCPU, spent.cpuPerGigabyte())
		d.remove(written)

		requests, samples := s.scaled(smallRequests), s.scaled(latencySamples)
		if isWarmUp {
			requests, samples = 3*requests, 5*samples
		}
		add(smallProduce, d.produceAndRemove(small(requests)).requestsPerSecond())
		latencies := d.latencies(samples)
		add(medianLatency, percentile(latencies, 50))
		add(tailLatency, percentile(latencies, 99))
		add(peakMemory, d.memory("VmHWM"))
	})
}

// measureOld reads records from before a restart, which Minnow verifies before it sends them. They are in the page
// cache, where verifying costs the most in comparison.
func measureOld(s *session) {
	durable := slices.DeleteFunc(slices.Clone(s.products), func(p product) bool { return p.name == kfake })
	stored, records := make(map[*deployment]topic), int64(0)
	s.compete(contest{products: durable, size: 1, mode: cached}, func(d *deployment, add func(row, float64), isWarmUp bool) {
		if isWarmUp {
			writing := bulk(s.scaled(bulkRequests))
			written, spent := d.produce(writing)
			d.kill()
			d.launch()
			stored[d], records = d.awaitServing(writing.partitions, written.name)[0], spent.records
		}
		spent := d.fetch(stored[d], records, isWarmUp)
		add(oldFetch, spent.megabytesPerSecond())
		add(oldFetchCPU, spent.cpuPerGigabyte())
	})
}

func measureFsynced(s *session) {
	s.compete(contest{products: s.products, size: 1, mode: fsynced, bare: limitFsynced}, func(d *deployment, add func(row, float64), isWarmUp bool) {
		requests := s.scaled(16_000)
		if isWarmUp {
			requests *= 3
		}
		add(fsyncedBulk, d.produceAndRemove(bulk(s.scaled(bulkRequests/2))).megabytesPerSecond())
		add(fsyncedSmall, d.produceAndRemove(small(requests)).requestsPerSecond())
		spanning := load{connections: 2, requests: s.scaled(150), partitions: 100, records: 1, valueBytes: 100, spans: true}
		add(fsyncedSpanning, d.produceAndRemove(spanning).requestsPerSecond())
	})
}

func measureCluster(s *session) {
	replicating := slices.DeleteFunc(slices.Clone(s.products), func(p product) bool { return p.name == kfake })
	s.compete(contest{products: replicating, size: 3, mode: cached}, func(d *deployment, add func(row, float64), isWarmUp bool) {
		// Each broker leads two partitions, and has the same number of connections.
		large, tiny := bulk(s.scaled(bulkRequests/2)), small(s.scaled(60_000))
		large.connections, large.partitions, tiny.connections, tiny.partitions = 3, 6, 18, 6
		if isWarmUp {
			tiny.requests *= 5
		}
		add(clusterBulk, d.produceAndRemove(large).megabytesPerSecond())
		add(clusterSmall, d.produceAndRemove(tiny).requestsPerSecond())
	})
}

// measurePartitions has at most three rounds, since each takes Kafka over a minute.
func measurePartitions(s *session) {
	const partitions = 50
	var names []string
	for number := range s.scaled(100) {
		names = append(names, fmt.Sprint("topic-", number))
	}
	inTurn(min(s.rounds, 3), s.products, func(p product) {
		harness.Scope(func(t harness.T) {
			quiesce(t, 0)
			d := p.deploy(t, 1, asShipped)
			start := time.Now()
			d.create(partitions, names...)
			d.awaitServing(partitions, names...)
			s.results.add(createMany, p.name, milliseconds(start))
			time.Sleep(time.Second)
			s.results.add(manyMemory, p.name, d.memory("VmRSS"))
			d.kill()
			d.launch()
			d.awaitServing(partitions, names...)
			s.results.add(restartMany, p.name, milliseconds(d.launched))
		})
	})
}
