//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/protocol/batch"
)

const inFlight = 5

// load is a shape of produce traffic.
type load struct {
	connections, requests int
	partitions            int32
	records, valueBytes   int
	// spans puts every partition into each request. Otherwise they take turns.
	spans bool
}

func bulk(requests int) load {
	return load{connections: 2, requests: requests, partitions: 4, records: 250, valueBytes: 1000}
}

func small(requests int) load {
	return load{connections: 16, requests: requests, partitions: 4, records: 1, valueBytes: 100}
}

// effort is what some work took.
type effort struct {
	seconds, cpuSeconds float64
	requests, bytes     int
	records             int64
}

func (e effort) requestsPerSecond() float64  { return float64(e.requests) / e.seconds }
func (e effort) megabytesPerSecond() float64 { return float64(e.bytes) / 1e6 / e.seconds }
func (e effort) cpuPerGigabyte() float64     { return e.cpuSeconds / (float64(e.bytes) / 1e9) }

// timed runs the workers at once.
func (d *deployment) timed(workers []func() error) effort {
	failures := make([]error, len(workers))
	var running sync.WaitGroup
	cpu, start := d.cpu(), time.Now()
	for i, work := range workers {
		running.Go(func() { failures[i] = work() })
	}
	running.Wait()
	spent := effort{seconds: time.Since(start).Seconds(), cpuSeconds: d.cpu() - cpu}
	if err := errors.Join(failures...); err != nil {
		d.t.Fatalf("%s: %v", d.name, err)
	}
	return spent
}

func (d *deployment) dial(address string) *wire {
	w, err := dial(address)
	harness.Must(d.t, err)
	return w
}

// produce writes a load to a new topic, and checks that the topic then has every record.
func (d *deployment) produce(l load) (topic, effort) {
	records := batchOf(l.records, l.valueBytes)
	quiesce(d.t, l.requests*len(records)*len(d.addresses))
	written := d.newTopic(l.partitions)
	leaders, each, perRequest := slices.Sorted(maps.Keys(written.led)), max(1, l.requests/l.connections), 1
	var workers []func() error
	for i := range l.connections {
		leader := leaders[i%len(leaders)]
		led := written.led[leader]
		var frames [][]byte
		if l.spans {
			frames, perRequest = append(frames, encode(produceRequest(written.name, records, led...))), len(led)
		} else {
			for turn := range led {
				frames = append(frames, encode(produceRequest(written.name, records, led[(turn+i)%len(led)])))
			}
		}
		w := d.dial(leader)
		defer w.Close()
		workers = append(workers, func() error { return w.pipeline(frames, each) })
	}
	spent := d.timed(workers)
	spent.requests = each * l.connections
	spent.bytes = spent.requests * perRequest * len(records)
	spent.records = int64(spent.requests*perRequest*l.records) + int64(l.partitions)
	if found, err := countRecords(written); err != nil || found != spent.records {
		d.t.Fatalf("%s has %d of %d records: %v", d.name, found, spent.records, err)
	}
	return written, spent
}

// produceAndRemove is produce for a load that nobody reads.
func (d *deployment) produceAndRemove(l load) effort {
	written, spent := d.produce(l)
	d.remove(written)
	return spent
}

// pipeline sends each request as soon as fewer than inFlight await their responses.
func (w *wire) pipeline(frames [][]byte, count int) error {
	response := &kmsg.ProduceResponse{Version: 9}
	for i := range count + inFlight {
		if i >= inFlight {
			if err := errors.Join(w.receive(response), refusalIn(response)); err != nil {
				return err
			}
		}
		if i < count {
			if err := w.send(frames[i%len(frames)]); err != nil {
				return err
			}
		}
	}
	return nil
}

// fetch reads a topic of a lone broker over two connections, and checks that it has so many records.
func (d *deployment) fetch(read topic, records int64, verifies bool) effort {
	var readers [2]reader
	var workers []func() error
	led := read.led[d.addresses[0]]
	for i := range readers {
		readers[i] = reader{wire: d.dial(d.addresses[0]), request: fetchRequest(read.name, led[i*len(led)/2:(i+1)*len(led)/2]...), verifies: verifies}
		defer readers[i].Close()
		workers = append(workers, readers[i].readToEnd)
	}
	spent := d.timed(workers)
	spent.bytes = readers[0].bytes + readers[1].bytes
	if found := readers[0].records + readers[1].records; found != records {
		d.t.Fatalf("%s gave %d of %d records", d.name, found, records)
	}
	return spent
}

// reader is a consumer that counts.
type reader struct {
	*wire
	request  *kmsg.FetchRequest
	response kmsg.FetchResponse
	// verifies has it check each batch's CRC, at the expense of the broker's share of the cores.
	verifies bool
	bytes    int
	records  int64
}

func (r *reader) readToEnd() error {
	for more := true; more; {
		err := r.send(encode(r.request))
		if err == nil {
			more, err = r.takeResponse()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// takeResponse moves the request past what has come, and reports whether there is more.
func (r *reader) takeResponse() (more bool, err error) {
	r.response.Version = r.request.Version
	if err := r.receive(&r.response); err != nil || len(r.response.Topics) == 0 {
		return true, errors.Join(err, kerr.ErrorForCode(r.response.ErrorCode))
	}
	asked := r.request.Topics[0].Partitions
	for _, fetched := range r.response.Topics[0].Partitions {
		position := &asked[slices.IndexFunc(asked, func(p kmsg.FetchRequestTopicPartition) bool { return p.Partition == fetched.Partition })].FetchOffset
		// Kafka ends a response with a part of a batch.
		for b, rest, cut := batch.Next(fetched.RecordBatches); cut == nil; b, rest, cut = batch.Next(rest) {
			if b.BaseOffset() != *position || r.verifies && b.Verify() != nil {
				return false, fmt.Errorf("the batch at offset %d is damaged or out of place", *position)
			}
			*position, r.bytes, r.records = b.LastOffset()+1, r.bytes+len(b), r.records+int64(b.Count())
		}
		more, err = more || *position < fetched.HighWatermark, errors.Join(err, kerr.ErrorForCode(fetched.ErrorCode))
	}
	return more, err
}

// latencies returns, sorted and in milliseconds, how long records took from being sent to reaching a consumer that was waiting.
func (d *deployment) latencies(count int) (sorted []float64) {
	quiesce(d.t, 0)
	watched := d.newTopic(1)
	defer d.remove(watched)
	producer, consumer := d.dial(d.addresses[0]), reader{wire: d.dial(d.addresses[0]), request: fetchRequest(watched.name, 0)}
	defer producer.Close()
	defer consumer.Close()
	harness.Must(d.t, consumer.readToEnd())
	frame, acknowledgement := encode(produceRequest(watched.name, batchOf(1, 100), 0)), &kmsg.ProduceResponse{Version: 9}
	for range count {
		harness.Must(d.t, consumer.send(encode(consumer.request)))
		time.Sleep(time.Millisecond) // For the fetch to find nothing, and wait.
		before, start := consumer.records, time.Now()
		harness.Must(d.t, producer.send(frame))
		_, err := consumer.takeResponse()
		if err == nil && consumer.records == before {
			err = consumer.readToEnd()
		}
		sorted = append(sorted, time.Since(start).Seconds()*1000)
		harness.Must(d.t, errors.Join(err, producer.receive(acknowledgement), refusalIn(acknowledgement)))
	}
	slices.Sort(sorted)
	return sorted
}
