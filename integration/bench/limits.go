//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"time"

	"github.com/minnow/minnow/integration/harness"
)

// bareServer is the program in the directory bare, which stands where a broker would.
type bareServer struct{ *deployment }

// limitCached moves the bytes of measureCached with no broker in the way.
func limitCached(s *session, b bareServer) {
	spent := b.store("store", bulk(s.scaled(bulkRequests)))
	s.results.add(bulkProduce, limit, spent.megabytesPerSecond())
	s.results.add(bulkProduceCPU, limit, spent.cpuPerGigabyte())
	spent = b.serve(spent.bytes)
	s.results.add(bulkFetch, limit, spent.megabytesPerSecond())
	s.results.add(bulkFetchCPU, limit, spent.cpuPerGigabyte())
	s.results.add(smallProduce, limit, b.store("store", small(s.scaled(smallRequests))).requestsPerSecond())
	latencies := b.latencies(s.scaled(latencySamples))
	s.results.add(medianLatency, limit, percentile(latencies, 50))
	s.results.add(tailLatency, limit, percentile(latencies, 99))
}

func limitFsynced(s *session, b bareServer) {
	s.results.add(fsyncedBulk, limit, b.store("sync", bulk(s.scaled(bulkRequests/2))).megabytesPerSecond())
}

func startBare(t harness.T, binary string) bareServer {
	d := &deployment{t: t, name: limit, addresses: []string{harness.FreeAddress(t)}}
	d.processes = append(d.processes, harness.Start(t, exec.Command(binary, d.addresses[0], t.TempDir())))
	d.await(func() error {
		probe, err := net.Dial("tcp", d.addresses[0])
		if err != nil {
			return err
		}
		return probe.Close()
	})
	return bareServer{d}
}

func (b bareServer) open(verb, name string, blockBytes int) *wire {
	w := b.dial(b.addresses[0])
	_, err := fmt.Fprintln(w, verb, name, blockBytes)
	harness.Must(b.t, err)
	return w
}

// store sends blocks the size of a load's batches, each connection to a file of its own.
func (b bareServer) store(verb string, l load) effort {
	block := batchOf(l.records, l.valueBytes)
	each := max(1, l.requests/l.connections/inFlight) * inFlight
	quiesce(b.t, l.requests*len(block))
	var workers []func() error
	for i := range l.connections {
		w := b.open(verb, fmt.Sprint(l.records, "-", i), len(block))
		defer w.Close()
		workers = append(workers, func() (err error) {
			for sent := 0; sent < each+inFlight && err == nil; sent++ {
				if sent >= inFlight {
					_, err = w.reader.ReadByte()
				}
				if sent < each && err == nil {
					_, err = w.Write(block)
				}
			}
			return err
		})
	}
	spent := b.timed(workers)
	spent.requests, spent.bytes = each*l.connections, each*l.connections*len(block)
	return spent
}

// serve reads back the bulk load's files, which have so many bytes together, in pieces the size of a fetch.
func (b bareServer) serve(bytes int) effort {
	l := bulk(0)
	var workers []func() error
	for i := range l.connections {
		workers = append(workers, func() error {
			w := b.open("serve", fmt.Sprint(l.records, "-", i), 0)
			defer w.Close()
			piece := make([]byte, 2*partitionFetchBytes)
			for left := bytes / l.connections; left > 0; left -= len(piece) {
				if _, err := io.ReadFull(w, piece[:min(left, len(piece))]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	spent := b.timed(workers)
	spent.bytes = bytes
	return spent
}

func (b bareServer) latencies(count int) (sorted []float64) {
	quiesce(b.t, 0)
	block := batchOf(1, 100)
	producer, consumer := b.open("store", "watched", len(block)), b.open("watch", "watched", 0)
	defer producer.Close()
	defer consumer.Close()
	_, err := consumer.reader.ReadByte()
	harness.Must(b.t, err)
	for range count {
		time.Sleep(time.Millisecond)
		start := time.Now()
		_, sendErr := producer.Write(block)
		_, receiveErr := io.ReadFull(consumer.reader, block)
		sorted = append(sorted, milliseconds(start))
		_, err := producer.reader.ReadByte()
		harness.Must(b.t, errors.Join(sendErr, receiveErr, err))
	}
	slices.Sort(sorted)
	return sorted
}
