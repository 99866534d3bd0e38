package share

import (
	"context"
	"fmt"
	"time"

	"github.com/minnow/minnow/broker/share/window"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// firstReadBytes is where a read begins, to double until it has enough records.
	// Members ask for hundreds of records but allow tens of megabytes.
	firstReadBytes = 32 << 10
	// recordCopies is how often records are in memory: in a buffer that grows as they are read, and encoded.
	recordCopies = 3
	// maxEmptyReads bounds the aborted or compacted stretches that one look at a partition passes over.
	maxEmptyReads = 64
)

// Memory is where a fetch gets the memory for its records, which it reads and does not send from their files.
type Memory interface {
	// Reserve waits until the response may take so many bytes.
	Reserve(ctx context.Context, bytes int64) error
	// TryReserve is Reserve without the wait.
	TryReserve(bytes int64) bool
	Release()
}

func (f *fetch) limit() log.Isolation {
	if f.policy.ReadCommitted {
		return log.ToLastStable
	}
	return log.ToHighWatermark
}

// hasMinBytes reports whether the partitions have as much as the member waits for.
func (f *fetch) hasMinBytes() bool {
	missing := min(f.request.MinBytes, f.bytes)
	if missing <= 1 {
		return true
	}
	for _, part := range f.parts {
		wanted, ok := f.wanted(part)
		if !ok {
			continue
		}
		fetched, err := part.partition.source.Log().Read(wanted.First, f.limit(), missing, true)
		missing -= int32(fetched.Records.Len())
		fetched.Records.Release()
		if missing <= 0 || err != nil || fetched.Next < fetched.Upto(f.limit()) {
			return true
		}
	}
	return false
}

// acquireAll takes records, and waits for memory if there is none for the first of them. It does
// not wait under a partition's lock, whose next holder may have the memory that it needs.
func (f *fetch) acquireAll(ctx context.Context) {
	for {
		f.missingBytes = 0
		if f.acquireFromEach(); f.delivering {
			return
		}
		if f.memory.Release(); f.missingBytes == 0 || f.memory.Reserve(ctx, f.missingBytes) != nil {
			return
		}
	}
}

// acquireFromEach takes records from one partition after another, while there is room.
func (f *fetch) acquireFromEach() {
	for _, part := range f.parts {
		if p := part.partition; p != nil && part.err == nil && f.records > 0 && f.bytes > 0 {
			p.reading.Lock()
			for reads := 1; f.acquire(part) && reads < maxEmptyReads; {
				reads++
			}
			p.reading.Unlock()
		}
	}
}

// wanted returns what to read from a part's log, if anything.
func (f *fetch) wanted(part *part) (wanted window.Extent, ok bool) {
	p := part.partition
	if p == nil {
		return wanted, false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if p.group.current(p.id) != p {
		part.err = p.retired
		return wanted, false
	}
	offsets := p.source.Log().Offsets()
	if p.window.SkipTo(offsets.Start) {
		p.changed()
	}
	wanted, part.open = p.window.Wanted(f.records, f.policy.limits)
	return wanted, part.open && wanted.First < offsets.Upto(f.limit())
}

// acquire reads a part's log once and locks what it can. It reports whether it
// found only offsets to pass over, so that another read may find records.
func (f *fetch) acquire(part *part) (again bool) {
	wanted, ok := f.wanted(part)
	if !ok {
		return false
	}
	p := part.partition
	found, err := f.read(p, wanted)
	if errcode.Of(err) == errcode.OffsetOutOfRange {
		return true // Retention has just moved the log start.
	}
	if part.err = p.source.OfflineOnStorageError(err); part.err != nil {
		return false
	}

	f.mu.Lock()
	if p.retired != nil || f.session.ended || p.source.MayHaveLostLeadership() {
		f.mu.Unlock()
		return false
	}
	demand := window.Demand{
		Member: f.session.member, Records: f.records, Exact: f.request.ShareAcquireMode == exactCount, LotSize: int64(f.request.BatchSize),
	}
	deliveries, skipped := p.window.Acquire(demand, found.Supply, time.Now(), f.policy.limits)
	if p.scheduleExpiry(); skipped {
		p.changed()
	}
	f.mu.Unlock()

	part.deliveries, part.batches = deliveries, found.only(deliveries)
	for _, d := range deliveries {
		f.records, f.delivering = f.records-(d.Last-d.First+1), true
	}
	if f.bytes -= int32(len(part.batches)); len(deliveries) > 0 {
		f.heldBytes += len(found.data)
	}
	return skipped && len(deliveries) == 0
}

// reading is batches from a log. Supply lists those that can be delivered.
type reading struct {
	window.Supply
	data []byte
}

// read reads until it has the wanted offsets, or all that the log or the response allows.
func (f *fetch) read(p *partition, wanted window.Extent) (reading, error) {
	r := reading{Supply: window.Supply{Extent: window.Extent{First: wanted.First, Last: wanted.First - 1}}}
	for r.Last < wanted.Last && len(r.data) < int(f.bytes) {
		room, before := f.bytes-int32(len(r.data)), len(r.data)
		size := min(room, max(firstReadBytes, int32(before)))
		fetched, err := p.source.Log().Read(r.Last+1, f.limit(), size, true)
		// Only a response's first batch may be larger than the member allows.
		if err != nil || fetched.Next <= r.Last+1 || fetched.Records.Len() > int(room) && (before > 0 || f.delivering) {
			fetched.Records.Release()
			if before > 0 {
				err = nil // The batches before damage are delivered, and the next fetch meets it.
			}
			return r, err
		}
		if neededBytes := recordCopies * int64(f.heldBytes+before+fetched.Records.Len()); !f.memory.TryReserve(neededBytes) {
			fetched.Records.Release()
			f.missingBytes = max(f.missingBytes, neededBytes)
			return r, nil
		}
		r.data, err = fetched.Records.AppendTo(r.data)
		fetched.Records.Release()
		if err == nil {
			err = r.list(r.data[before:], fetched.Aborted)
		}
		if err != nil {
			return r, err
		}
		r.Last = fetched.Next - 1
	}
	return r, nil
}

// list adds the batches of data to the supply, apart from empty and aborted ones.
// Share consumers are sent no aborted list, so the broker must apply it.
func (r *reading) list(data []byte, aborted []log.AbortedTransaction) error {
	for b, err := range log.ReadCommitted(data, aborted) {
		if err != nil {
			return fmt.Errorf("the batches after offset %d: %w", r.Last, err)
		}
		if b.Count() > 0 && !b.IsAborted {
			r.Batches = append(r.Batches, window.Extent{First: b.BaseOffset(), Last: b.LastOffset()})
		}
	}
	return nil
}

// only returns the batches that hold a delivered record, in the reading's own memory.
func (r *reading) only(deliveries []window.Delivery) []byte {
	kept := r.data[:0]
	for b, rest, err := batch.Next(r.data); err == nil; b, rest, err = batch.Next(rest) {
		for len(deliveries) > 0 && deliveries[0].Last < b.BaseOffset() {
			deliveries = deliveries[1:]
		}
		if len(deliveries) > 0 && deliveries[0].First <= b.LastOffset() {
			kept = append(kept, b...)
		}
	}
	return kept
}
