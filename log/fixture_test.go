package log

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// testMillis is the time at which tests begin, and their records' usual timestamp.
const testMillis = 1_700_000_000_000

func testKey() protocol.TopicIDPartition {
	return protocol.TopicIDPartition{TopicID: [16]byte{0xab, 15: 0xcd}, Partition: 3}
}

// testConfig never rolls, deletes or compacts until a test says so.
func testConfig() *config.Topic {
	return &config.Topic{
		SegmentBytes:           1 << 30,
		SegmentMillis:          math.MaxInt64,
		IndexIntervalBytes:     512,
		Delete:                 true,
		RetentionBytes:         -1,
		RetentionMillis:        -1,
		MaxCompactionLagMillis: math.MaxInt64,
	}
}

func segmentsOf(bytes int64) *config.Topic {
	topic := testConfig()
	topic.SegmentBytes = bytes
	return topic
}

// fixture is a log in a data directory on a disk that can lose power. Its
// methods fail the test on any error.
type fixture struct {
	*Log
	t        testing.TB
	disk     *memfs.FS
	dir      *datadir.Dir
	topic    *config.Topic
	epoch    int32
	now      time.Time
	warnings bytes.Buffer
	// hasNoJournal makes the next start one under --durability os.
	hasNoJournal bool
	// withLargeBatches gives a model's workload some batches that bypass the journal.
	withLargeBatches bool
}

func newFixture(t testing.TB, topic *config.Topic) *fixture {
	t.Helper()
	f := &fixture{t: t, topic: topic, now: time.UnixMilli(testMillis)}
	f.must(f.openOn(memfs.New()))
	return f
}

func newFixtureWithoutJournal(t testing.TB, topic *config.Topic) *fixture {
	t.Helper()
	f := &fixture{t: t, topic: topic, now: time.UnixMilli(testMillis), hasNoJournal: true}
	f.must(f.openOn(memfs.New()))
	return f
}

// openOn starts as a broker does.
func (f *fixture) openOn(disk *memfs.FS) (err error) {
	f.disk = disk
	if f.dir, err = datadir.Open(disk, "data", datadir.OpenOptions{NodeID: 1, MetadataInMemory: true}); err != nil {
		return err
	}
	if !f.hasNoJournal {
		f.dir.Journal().Enable(journal.Options{FileBytes: 64 << 10, HasRoom: func(int64) bool { return true }, OnFull: func() {}})
	}
	stored, err := ListStored(disk, f.dir.PartitionsPath())
	if err != nil {
		return err
	}
	f.Log, err = Open(Options{
		FS:       disk,
		Root:     f.dir.PartitionsPath(),
		Topic:    "orders",
		Key:      testKey(),
		Manifest: f.dir.Manifest(),
		Journal:  f.dir.Journal(),
		OnDisk:   stored[testKey()],
		Config:   f.topic,
		Logger:   slog.New(slog.NewTextHandler(&f.warnings, nil)),
	})
	return err
}

func (f *fixture) must(err error) {
	if err != nil {
		f.t.Helper()
		f.t.Fatal(err)
	}
}

// stop shuts down cleanly, and returns the disk for the next start.
func (f *fixture) stop() *memfs.FS {
	f.t.Helper()
	f.must(errors.Join(f.Close(), f.dir.Close()))
	return f.disk.Kill()
}

func (f *fixture) restart() {
	f.t.Helper()
	f.must(f.openOn(f.stop()))
}

// cutPower loses all that was not synced, and starts again.
func (f *fixture) cutPower() {
	f.t.Helper()
	f.must(f.openOn(f.disk.PowerCut(nil)))
}

func (f *fixture) options() AppendOptions {
	return AppendOptions{LeaderEpoch: f.epoch, Now: f.now}
}

// add appends a batch, as its coordinator if it is a marker, and returns its base offset.
func (f *fixture) add(b batch.Batch) int64 {
	f.t.Helper()
	options := f.options()
	if b.IsControl() {
		options.Origin = FromCoordinator
	}
	appended, err := f.Append(b, options)
	f.must(err)
	return appended.BaseOffset
}

// fill appends count batches of one record and 200 bytes each.
func (f *fixture) fill(count int) {
	f.t.Helper()
	for range count {
		f.add(sized(200, f.now.UnixMilli()))
	}
}

// acknowledge syncs, and raises the high watermark to the log end.
func (f *fixture) acknowledge() {
	f.t.Helper()
	synced, err := f.Sync()
	f.must(err)
	f.AdvanceHighWatermark(synced)
}

// trimJournal also returns a failure of the log that the journal has caused.
func (f *fixture) trimJournal() error {
	err := f.dir.Journal().Trim()
	f.mu.Lock()
	defer f.mu.Unlock()
	return cmp.Or(f.failure, err)
}

// fetch returns what one Read finds, having released it.
func (f *fixture) fetch(offset int64, limit Isolation, maxBytes int32, atLeastOne bool) ([]batch.Batch, Fetched) {
	f.t.Helper()
	fetched, err := f.Read(offset, limit, maxBytes, atLeastOne)
	f.must(err)
	defer fetched.Records.Release()
	data, err := fetched.Records.AppendTo(nil)
	f.must(err)
	var batches []batch.Batch
	for len(data) > 0 {
		var b batch.Batch
		b, data, err = batch.Next(data)
		f.must(err)
		f.must(b.Verify())
		batches = append(batches, b)
	}
	return batches, fetched
}

// all returns every batch from the log start to its end.
func (f *fixture) all() []batch.Batch {
	f.t.Helper()
	var all []batch.Batch
	for offset := f.Offsets().Start; offset < f.Offsets().End; {
		batches, fetched := f.fetch(offset, ToLogEnd, math.MaxInt32, true)
		if fetched.Next <= offset {
			f.t.Fatalf("a read at offset %d makes no progress", offset)
		}
		all, offset = append(all, batches...), fetched.Next
	}
	return all
}

// files returns the names in the partition's directory that end in suffix.
func (f *fixture) files(suffix string) []string {
	f.t.Helper()
	entries, err := f.disk.List(f.directory())
	f.must(err)
	var names []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name, suffix) {
			names = append(names, entry.Name)
		}
	}
	return names
}

// edit durably changes a file's contents behind the log's back.
func (f *fixture) edit(disk vfs.FS, path string, change func([]byte) []byte) {
	f.t.Helper()
	data, err := vfs.ReadFile(disk, path)
	f.must(err)
	f.must(vfs.WriteFile(disk, path, change(data)))
}

func (f *fixture) segmentPath(base int64) string {
	return f.path(segmentID{base: base}.fileName(segmentSuffix))
}

// operations returns what action does to the disk.
func (f *fixture) operations(action func()) []memfs.Op {
	var operations []memfs.Op
	f.disk.Intercept(func(op memfs.Op) error {
		operations = append(operations, op)
		return nil
	})
	defer f.disk.Intercept(nil)
	action()
	return operations
}

// stamped builds a batch with one record for each timestamp.
func stamped(header batch.Header, timestamps ...int64) batch.Batch {
	var builder batch.Builder
	builder.Reset(header)
	for i, timestamp := range timestamps {
		builder.Add(batch.Record{Timestamp: timestamp, Key: []byte("key"), Value: fmt.Append(nil, "value ", i)})
	}
	return builder.Finish()
}

// sized builds a batch of one record and exactly size bytes, from 140 to 8,000.
func sized(size int, timestamp int64) batch.Batch {
	const overheadBytes = batch.HeaderSize + 9
	var builder batch.Builder
	builder.Reset(batch.Plain())
	builder.Add(batch.Record{Timestamp: timestamp, Value: bytes.Repeat([]byte{'x'}, size-overheadBytes)})
	return builder.Finish()
}

// large builds a batch of one record with a value of the given size.
func large(valueBytes int) batch.Batch {
	var builder batch.Builder
	builder.Reset(batch.Plain())
	builder.Add(batch.Record{Timestamp: testMillis, Value: bytes.Repeat([]byte{'y'}, valueBytes)})
	return builder.Finish()
}

func idempotent(id int64, epoch int16, sequence int32, count int) batch.Batch {
	header := batch.Header{ProducerID: id, ProducerEpoch: epoch, BaseSequence: sequence}
	return stamped(header, slices.Repeat([]int64{testMillis}, count)...)
}

func transactional(id int64, epoch int16, sequence int32) batch.Batch {
	return stamped(batch.Header{ProducerID: id, ProducerEpoch: epoch, BaseSequence: sequence, Transactional: true}, testMillis)
}

func commitMarker(id int64, epoch int16) batch.Batch {
	return batch.NewMarker(id, epoch, batch.Marker{Commit: true}, testMillis)
}

func abortMarker(id int64, epoch int16) batch.Batch {
	return batch.NewMarker(id, epoch, batch.Marker{}, testMillis)
}

func baseOffsets(batches []batch.Batch) []int64 {
	var offsets []int64
	for _, b := range batches {
		offsets = append(offsets, b.BaseOffset())
	}
	return offsets
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func equal[T comparable](t testing.TB, what string, got, want T) {
	if got != want {
		t.Helper()
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func equalSlices[T comparable](t testing.TB, what string, got, want []T) {
	if !slices.Equal(got, want) {
		t.Helper()
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func wantCode(t testing.TB, err error, code int16) {
	t.Helper()
	if errcode.Of(err) != code {
		t.Fatalf("got %v, want %s", err, errcode.Name(code))
	}
}
