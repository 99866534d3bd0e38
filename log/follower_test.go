package log

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// placed gives a batch the offset and epoch that a leader would.
func placed(b batch.Batch, offset int64, epoch int32) batch.Batch {
	b.SetBaseOffset(offset)
	b.SetLeaderEpoch(epoch)
	return b
}

func (f *fixture) follow(batches ...batch.Batch) error {
	_, err := f.AppendAsFollower(slices.Concat(batches...), f.now)
	return err
}

func TestFollowerKeepsOffsetsEpochsGapsAndEmptyBatches(t *testing.T) {
	f := newFixture(t, segmentsOf(500))
	var builder batch.Builder
	emptied, err := builder.Filter(placed(idempotent(1, 0, 4, 3), 20, 3), noHorizon, func(*batch.Record) bool { return false })
	f.must(err)
	f.must(f.follow(placed(sized(200, testMillis), 0, 1)))
	f.acknowledge()
	f.BeginEpoch(9)
	f.must(f.Checkpoint())
	equal(t, "last epoch", f.LastEpoch(), 1)

	f.must(f.follow(placed(sized(200, testMillis), 5, 1)))
	f.acknowledge()
	f.cutPower()
	f.must(f.follow(placed(sized(600, testMillis), 9, 3), emptied))
	f.acknowledge()
	f.cutPower()
	equalSlices(t, "batches", baseOffsets(f.all()), []int64{0, 5, 9, 20})
	equal(t, "last epoch", f.LastEpoch(), 3)
	epoch, end := f.EndOfEpoch(2)
	equal(t, "end of epoch", [2]int64{int64(epoch), end}, [2]int64{1, 9})

	f.epoch = 10
	equal(t, "the producer carries on under the new leader", f.add(idempotent(1, 0, 7, 1)), 23)
}

func TestFollowerRefusesBadBatchesWhole(t *testing.T) {
	f := newFixture(t, testConfig())
	at := func(offset int64, epoch int32) batch.Batch { return placed(sized(200, testMillis), offset, epoch) }
	f.must(f.follow(at(0, 2)))
	flipped := at(2, 2)
	flipped[100] ^= 1
	for _, second := range []batch.Batch{flipped, at(2, 2)[:150], at(1, 2), at(2, 1), at(math.MaxInt64, 2), make([]byte, 70)} {
		wantCode(t, f.follow(at(1, 2), second), errcode.CorruptMessage)
	}
	wantCode(t, f.follow(at(1, 1)), errcode.CorruptMessage)
	wantCode(t, f.follow(at(0, 2)), errcode.OffsetOutOfRange)
	equal(t, "size", f.SizeBytes(), 200)
	equal(t, "operations", describe(f.operations(func() { f.must(f.follow(at(1, 2), at(2, 2))) })), "write .log")
}

func TestTruncationOfUncommittedBatchesRestoresDeletedProducerState(t *testing.T) {
	f := newFixture(t, segmentsOf(120))
	f.add(transactional(1, 0, 0))
	f.acknowledge()
	f.must(f.DeleteBefore(1))
	want := f.Producers()
	f.add(abortMarker(1, 1))
	f.add(idempotent(2, 0, 0, 3))
	f.restart()
	f.must(f.TruncateTo(3))
	equal(t, "the end is where the batch began", f.Offsets().End, 2)
	f.must(f.TruncateTo(1))
	f.cutPower()
	equalSlices(t, "producers", f.Producers(), want)
	equal(t, "aborts", len(f.transactions.Aborted), 0)
}

func TestTruncationBelowTheLogStartResets(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(5)
	f.acknowledge()
	f.must(f.DeleteBefore(4))
	f.must(f.TruncateTo(2))
	f.cutPower()
	equal(t, "offsets", f.Offsets(), Offsets{2, 2, 2, 2, 2})
	equal(t, "last epoch", f.LastEpoch(), -1)
}

func TestCutFailsHeldSlicesAndFreesTheirNames(t *testing.T) {
	f := newFixture(t, segmentsOf(400))
	f.fill(3)
	f.acknowledge()
	f.fill(1)
	var held []Slice
	for _, offset := range []int64{0, 3} {
		fetched, err := f.Read(offset, ToLogEnd, 1000, true)
		f.must(err)
		held = append(held, fetched.Records)
	}
	f.must(f.DeleteBefore(2))
	f.must(f.TruncateTo(3))
	f.fill(1)
	wantCode(t, held[1].SendTo(io.Discard), errcode.NotLeaderForPartition)
	f.must(f.ResetTo(0))
	f.fill(4)
	for _, slice := range held {
		_, err := slice.AppendTo(nil)
		wantCode(t, err, errcode.NotLeaderForPartition)
		wantCode(t, slice.SendTo(io.Discard), errcode.NotLeaderForPartition)
		slice.Release()
	}
	f.restart()
	equal(t, "batches", len(f.all()), 4)
}

func TestResetCanBeCutShortAnywhere(t *testing.T) {
	for _, c := range []struct{ batches, offset int64 }{{0, 7}, {6, 0}, {6, 3}, {6, 4}, {6, 9}} {
		for n, reached := 0, true; reached; n++ {
			f := newFixture(t, segmentsOf(400))
			f.fill(int(c.batches))
			f.acknowledge()
			f.must(f.DeleteBefore(c.batches / 2))
			old := f.Offsets()
			happened := killAt(f.disk, n)
			err := f.ResetTo(c.offset)
			if reached = happened(); !reached {
				f.must(err)
			}
			crashed := f.disk
			for seed := range uint64(6) {
				f.must(f.openOn(crashed.PowerCut(seeded(seed))))
				got := f.AdvanceHighWatermark(math.MaxInt64)
				done, partly := got.Start == c.offset && got.End == c.offset, got.Start == c.offset && got.End <= old.End
				if !done && (!reached || got != old && !partly) {
					t.Fatalf("%+v, operation %d: recovered %+v", c, n, got)
				}
				equal(t, "batches", int64(len(f.all())), got.End-got.Start)
			}
		}
	}
}

// followerStep copies batches, with gaps, or truncates, or does what a leader does.
func (m *model) followerStep(f *fixture, rng *rand.Rand) error {
	offsets := f.Offsets()
	switch rng.IntN(6) {
	case 0:
		// Below a deleted offset, only the undos know what the model knows.
		floor := offsets.HighWatermark
		if offsets.Start == 0 && rng.IntN(2) == 0 {
			floor = 0
		}
		offset := floor + rng.Int64N(offsets.End-floor+1)
		kept := &model{batches: m.batches[:len(m.batches)-len(m.from(offset))]}
		if kept.end() < offsets.Start || offset >= offsets.End {
			return nil
		}
		m.synced = min(m.synced, kept.end())
		if err := f.TruncateTo(offset); err != nil {
			return err
		}
		m.batches, m.synced = kept.batches, kept.end()
		f.epoch++
		return nil
	case 1, 2:
		b := placed(m.nextBatch(rng, f.now.UnixMilli()), offsets.End+rng.Int64N(3)*200, f.epoch)
		err := f.follow(b)
		if err == nil {
			m.batches = append(m.batches, b)
		}
		return err
	default:
		return m.step(f, rng)
	}
}

func (m *model) runAsFollower(f *fixture, rng *rand.Rand, steps int) error {
	for range steps {
		if err := m.followerStep(f, rng); err != nil {
			return err
		}
	}
	return nil
}

// crashFollowerEverywhere stops a workload with truncations at each of its file
// operations. After the recovery it appends and cuts the power, twice.
func crashFollowerEverywhere(t *testing.T, seed uint64, steps int) {
	for n := 0; ; n++ {
		f, m := newFixture(t, workloadConfig()), &model{}
		happened := killAt(f.disk, n)
		err := m.runAsFollower(f, seeded(seed), steps)
		if !happened() {
			f.must(err)
			f.disk.Intercept(nil)
			m.compare(f)
			return
		}
		t.Run(fmt.Sprintf("seed %d operation %d", seed, n), func(t *testing.T) {
			rng := seeded(seed<<20 + uint64(n))
			for range 2 {
				carryOn(successor(t, f), m, f.disk.Kill(), rng)
				carryOn(successor(t, f), m, f.disk.PowerCut(rng), rng)
			}
		})
	}
}

func TestFollowerCrashAtEveryOperation(t *testing.T) {
	crashFollowerEverywhere(t, 1, 90)
}

func TestTruncationMatchesTheModel(t *testing.T) {
	for seed := range uint64(6) {
		f, m, rng := newFixture(t, segmentsOf(6000)), &model{}, seeded(seed)
		for round := range 12 {
			f.must(m.runAsFollower(f, rng, 25))
			if round%4 == 3 {
				highWatermark := f.Offsets().HighWatermark
				f.restart()
				f.AdvanceHighWatermark(highWatermark)
			}
			m.compare(f)
			f.must(scrubAll(f))
		}
	}
}

func scrubAll(f *fixture) (err error) {
	for next := int64(0); err == nil && next < f.Offsets().End; {
		next, _, err = f.Scrub(f.t.Context(), next, 1)
	}
	return err
}

func TestScrubFindsEveryFlippedBit(t *testing.T) {
	f := newFixture(t, testConfig())
	for f.epoch = 1; f.epoch < 4; f.epoch++ {
		f.add(stamped(batch.Plain(), testMillis, testMillis))
	}
	f.restart()
	f.must(scrubAll(f))
	intact, err := vfs.ReadFile(f.disk, f.segmentPath(0))
	f.must(err)
	for bit := range 8 * len(intact) {
		flipped := bytes.Clone(intact)
		flipped[bit/8] ^= 1 << (bit % 8)
		f.must(vfs.WriteFile(f.disk, f.segmentPath(0), flipped))
		if err := scrubAll(f); !errors.Is(err, vfs.ErrCorrupt) {
			t.Fatalf("byte %d, bit %d: got %v, want damage", bit/8, bit%8, err)
		}
	}
	f.must(f.ResetTo(0))
	f.must(scrubAll(f))
}

func TestPurgeLimitKeepsTombstonesAndMarkers(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	f.segmentOf("a=1", "a")
	f.put(batch.Header{ProducerID: 1, Transactional: true}, "b=1")
	f.add(abortMarker(1, 0))
	f.put(batch.Header{ProducerID: 1, ProducerEpoch: 1}, "c=1")
	compactBelow := func(limit int64) []int64 {
		f.LimitPurge(limit)
		f.now = f.now.Add(2 * time.Hour)
		f.segmentOf("d=1")
		f.must(f.Compact(t.Context(), f.now, NewCleaner(0)))
		return slices.DeleteFunc(baseOffsets(f.all()), func(offset int64) bool { return offset > 3 })
	}
	compactBelow(0)
	equalSlices(t, "past their time", compactBelow(1), []int64{0, 3})
	equalSlices(t, "the tombstone is below the limit", compactBelow(3), []int64{3})
	equalSlices(t, "both are", compactBelow(4), nil)
}

// TestTruncationUnderReaders keeps replacing the tail with batches of another
// size, so that a reader who missed a cut would meet nonsense.
func TestTruncationUnderReaders(t *testing.T) {
	topic := segmentsOf(5000)
	l, _ := openOnDisk(t, topic, 2)
	ctx, stop := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for _, action := range []func() error{
		func() error { return readAndCheck(l, l.Offsets().End/2) },
		func() error { _, _, err := l.Scrub(t.Context(), l.Offsets().End/2, 1000); return err },
		func() error { _, _, err := l.MaxTimestamp(); return errors.Join(err, l.Checkpoint()) },
	} {
		group.Go(func() {
			for ctx.Err() == nil {
				if err := action(); errcode.Of(err) == errcode.UnknownServerError {
					t.Error(err)
					return
				}
				runtime.Gosched()
			}
		})
	}
	defer group.Wait()
	defer stop()
	rng := seeded(1)
	for round := range 60 {
		for offset := l.Offsets().End; offset < 60; offset++ {
			_, err := l.AppendAsFollower(placed(sized(200+round, offset), offset, int32(round)), time.UnixMilli(testMillis))
			equal(t, "append", err, nil)
		}
		l.AdvanceHighWatermark(60)
		equal(t, "truncate", l.TruncateTo(rng.Int64N(60)), nil)
	}
}
