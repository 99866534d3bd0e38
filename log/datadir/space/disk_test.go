package space_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const smallDiskBytes = 16 << 20

// smallDisk is a broker on a simulated volume.
type smallDisk struct {
	*nodetest.Broker
	files *memfs.FS
	store quorum.Store
	w     *nodetest.Wire
}

func startOnSmallDisk(t *testing.T, capacity int64, settings ...string) *smallDisk {
	d := &smallDisk{files: memfs.New(), store: quorum.NewMemory()}
	d.files.SetCapacity(capacity)
	d.Broker = nodetest.StartOn(t, nodetest.InMemory(d.files, d.store), append(settings, "offsets.topic.num.partitions", "1")...)
	d.w = d.Dial()
	return d
}

func (d *smallDisk) create(name string, partitions int32, configs ...string) {
	d.T.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for pair := range slices.Chunk(configs, 2) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: pair[0], Value: &pair[1]})
	}
	request := &kmsg.CreateTopicsRequest{Version: 5, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	nodetest.WantCode(d.T, nodetest.Ask[*kmsg.CreateTopicsResponse](d.w, request).Topics[0].ErrorCode, errcode.None)
}

func bulky(number int64) []byte {
	var builder batch.Builder
	builder.Reset(batch.Plain())
	builder.Add(batch.Record{Timestamp: 1_700_000_000_000 + number, Key: fmt.Append(nil, number), Value: make([]byte, 100_000)})
	return builder.Finish()
}

// fill produces until it is refused, and returns how many batches were taken.
func (d *smallDisk) fill(topic string) (taken int64) {
	d.T.Helper()
	for ; taken < 2*smallDiskBytes/100_000; taken++ {
		if result := d.w.Produce(topic, 0, bulky(taken)); result.ErrorCode != errcode.None {
			nodetest.WantCode(d.T, result.ErrorCode, errcode.KafkaStorageError)
			if !strings.Contains(*result.ErrorMessage, "full") {
				d.T.Fatalf("the refusal says %q", *result.ErrorMessage)
			}
			return taken
		}
	}
	d.T.Fatal("the disk never filled up")
	return 0
}

// hog has another program take all the space that is free.
func (d *smallDisk) hog() {
	d.T.Helper()
	name := fmt.Sprint("hog", rand.Int64())
	if err := vfs.WriteFile(d.files, name, make([]byte, smallDiskBytes)); !vfs.IsNoSpace(err) {
		d.T.Fatalf("filling the volume: %v", err)
	}
}

func (d *smallDisk) offsets(topic string, partition int32) (start, end int64) {
	d.T.Helper()
	replica, err := d.Replicas().Partition(d.Image().Topic(topic).ID, partition)
	if err != nil {
		d.T.Fatal(err)
	}
	offsets := replica.Log().Offsets()
	return offsets.Start, offsets.HighWatermark
}

func (d *smallDisk) commit(offset int64) {
	d.T.Helper()
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Version, request.Group = 8, "readers"
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: "kept", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}}}
	nodetest.Ask[*kmsg.FindCoordinatorResponse](d.w, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "readers"})
	nodetest.WantCode(d.T, nodetest.Ask[*kmsg.OffsetCommitResponse](d.w, request).Topics[0].Partitions[0].ErrorCode, errcode.None)
}

func TestAFullDiskRefusesOnlyProducesAndRecoversByItself(t *testing.T) {
	for name, start := range map[string]func(*testing.T) *smallDisk{
		"volume": func(t *testing.T) *smallDisk { return startOnSmallDisk(t, smallDiskBytes) },
		"budget": func(t *testing.T) *smallDisk { return startOnSmallDisk(t, 1<<30, "minnow.disk.budget", "16MiB") },
	} {
		t.Run(name, func(t *testing.T) {
			d := start(t)
			d.create("kept", 1)
			d.create("bulk", 1)
			d.w.MustProduce("kept", 0, "first")
			taken := d.fill("bulk")
			if taken*100_000 < smallDiskBytes/3 {
				t.Fatalf("only %d batches fitted", taken)
			}
			d.commit(1)
			d.Restart()
			d.w = d.Dial()
			if _, end := d.offsets("bulk", 0); end != taken {
				t.Fatalf("%d batches were acknowledged, and the log ends at %d", taken, end)
			}
			// The restart has freed only the journal's two files, of 1/64 of the disk each.
			if more := d.fill("bulk"); more*100_000 > smallDiskBytes/32 {
				t.Fatalf("%d more batches fitted after a restart", more)
			}
			if got := nodetest.ValuesOf(t, d.w.Fetch(nodetest.FetchRequest("kept", 0))[0].RecordBatches); !slices.Equal(got, []string{"first"}) {
				t.Fatalf("fetched %q", got)
			}

			nodetest.Ask[*kmsg.DeleteTopicsResponse](d.w, &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: 30_000, TopicNames: []string{"bulk"}})
			nodetest.Eventually(t, "records are taken again", func() bool { return d.w.Produce("kept", 0, bulky(0)).ErrorCode == errcode.None })
			if _, end := d.offsets("kept", 0); end != 2 {
				t.Fatalf("refused records were stored: the log ends at %d", end)
			}
		})
	}
}

func TestTheReserveOutlastsAnotherProgramThatTakesEveryFreeByte(t *testing.T) {
	d := startOnSmallDisk(t, smallDiskBytes, "log.segment.bytes", "1048576")
	d.create("kept", 2)
	for number := range int64(30) {
		nodetest.WantCode(t, d.w.Produce("kept", 0, bulky(number)).ErrorCode, errcode.None)
	}
	d.hog()
	// Both are admitted on what the broker last knew: one meets a segment's end, and one has no directory.
	nodetest.WantCode(t, d.w.Produce("kept", 0, bulky(30)).ErrorCode, errcode.KafkaStorageError)
	nodetest.WantCode(t, d.w.Produce("kept", 1, bulky(30)).ErrorCode, errcode.KafkaStorageError)
	for offset := range int64(5) {
		d.hog()
		d.commit(offset)
	}

	d.hog()
	d.files = d.files.PowerCut(nil)
	_ = d.Close()
	d.Options.Disk = nodetest.InMemory(d.files, d.store)
	d.Start()
	d.w = d.Dial()
	d.hog()
	d.commit(30)
	request := &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 30_000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: "kept", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 20}}},
	}}
	nodetest.WantCode(t, nodetest.Ask[*kmsg.DeleteRecordsResponse](d.w, request).Topics[0].Partitions[0].ErrorCode, errcode.None)
	if start, end := d.offsets("kept", 0); start != 20 || end != 30 {
		t.Fatalf("the log has offsets %d to %d", start, end)
	}
	d.Replicas().Checkpoint()
	if reserve, err := vfs.ReadFile(d.files, datadir.ReservePath("data")); len(reserve) < 3<<20 {
		t.Fatalf("a few small writes have left %d bytes of the reserve (%v)", len(reserve), err)
	}
}

func TestEveryWriteToADroppableTopicSucceedsWithinTheBudget(t *testing.T) {
	const writers, batches = 4, 120
	d := startOnSmallDisk(t, 1<<30, "minnow.disk.budget", "16MiB")
	d.create("readings", writers, "minnow.drop", "oldest")
	var peak int64
	var mu sync.Mutex
	d.files.Intercept(func(memfs.Op) error {
		volume, _ := d.files.Space(".")
		mu.Lock()
		defer mu.Unlock()
		peak = max(peak, volume.TotalBytes-volume.UsableBytes)
		return nil
	})
	var writing sync.WaitGroup
	for partition := range int32(writers) {
		w := d.Dial()
		writing.Go(func() {
			for number := range int64(batches) {
				if code := w.Produce("readings", partition, bulky(number)).ErrorCode; code != errcode.None {
					t.Errorf("batch %d got %s", number, errcode.Name(code))
				}
			}
		})
	}
	writing.Wait()
	d.files.Intercept(nil)
	if peak > smallDiskBytes {
		t.Errorf("the directory reached %d bytes", peak)
	}

	var gone int64
	for partition := range int32(writers) {
		start, _ := d.offsets("readings", partition)
		gone += start
	}
	drops := d.Evictor().Drops().Unforwarded
	if logged := strings.Count(d.Log.String(), "dropped records"); gone == 0 || drops.Offsets != gone || int64(logged) != drops.Ranges {
		t.Errorf("%d records are gone; %+v were counted and %d ranges logged", gone, drops, logged)
	}
	if counted, err := vfs.TreeBytes(d.files, "data"); err != nil || counted != d.DiskState().UsedBytes {
		t.Errorf("the directory takes %d bytes (%v), and the broker thinks %+v", counted, err, d.DiskState())
	}
}

// Only committed batches can be dropped, so such a request waits for the fsyncs of its own batches.
func TestOneRequestMayBeLargerThanTheBudgetOfADroppableTopic(t *testing.T) {
	const requestBytes = 18_000_000
	for name, c := range map[string]struct {
		partitions int32
		syncDelay  time.Duration
	}{
		"batches that share an fsync": {partitions: 300},
		"a slow disk":                 {partitions: 20, syncDelay: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			d := startOnSmallDisk(t, 1<<30, "minnow.disk.budget", "16MiB")
			d.create("bulk", c.partitions, "minnow.drop", "oldest")
			delay, cancel := context.WithTimeout(t.Context(), c.syncDelay)
			defer cancel()
			d.files.Intercept(func(op memfs.Op) error {
				if op.Kind == memfs.Sync && strings.HasSuffix(op.Path, ".log") {
					<-delay.Done()
				}
				return nil
			})
			request := nodetest.ProduceRequest("bulk", 0, nil)
			request.Topics[0].Partitions = nil
			for partition := range c.partitions {
				records := nodetest.BatchOf(batch.Plain(), strings.Repeat("x", requestBytes/int(c.partitions)))
				request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: records})
			}
			for _, result := range nodetest.Ask[*kmsg.ProduceResponse](d.w, request).Topics[0].Partitions {
				nodetest.WantCode(t, result.ErrorCode, errcode.None)
			}
		})
	}
}

func TestOnlyWhatMayGoIsDroppedAndTheLeastImportantFirst(t *testing.T) {
	d := startOnSmallDisk(t, 1<<30, "minnow.disk.budget", "16MiB", "minnow.drop", "oldest")
	d.create("debug", 1, "minnow.priority", "-1")
	d.create("alarms", 1, "minnow.priority", "5")
	d.create("prices", 1, "cleanup.policy", "compact")
	d.create("unsent", 1, "minnow.drop", "forwarded")
	d.create("orders", 1, "minnow.drop", "never")
	for _, topic := range []string{"prices", "unsent", "alarms", "debug"} {
		for number := range int64(10) {
			nodetest.WantCode(t, d.w.Produce(topic, 0, bulky(number)).ErrorCode, errcode.None)
		}
	}
	d.fill("orders")
	var order []string
	for _, drop := range d.Evictor().Drops().Latest {
		order = append(order, drop.Topic)
	}
	if order = slices.Compact(order); !slices.Equal(order, []string{"debug", "alarms"}) {
		t.Fatalf("dropped from %v", order)
	}
}

func TestABrokerThatIsOverANewBudgetStillWorksAndGetsUnderIt(t *testing.T) {
	d := startOnSmallDisk(t, 1<<30, "log.segment.bytes", "1048576")
	d.create("kept", 1, "minnow.drop", "oldest")
	for number := range int64(170) {
		nodetest.WantCode(t, d.w.Produce("kept", 0, bulky(number)).ErrorCode, errcode.None)
	}
	d.Values["minnow.disk.budget"] = "16MiB"
	d.Restart()
	d.w = d.Dial()
	d.commit(7)
	d.Evictor().Enforce()
	if size, err := vfs.TreeBytes(d.files, "data"); err != nil || size > smallDiskBytes {
		t.Fatalf("the directory takes %d bytes (%v)", size, err)
	}
}

func TestRecordsStampedByAWrongClockAreNotTakenForTheOldest(t *testing.T) {
	var off atomic.Int64
	wall := func() time.Time { return time.Now().Add(time.Duration(off.Load())) }
	d := startOnSmallDisk(t, 1<<30, "minnow.disk.budget", "16MiB")
	d.Options.Clock = dataclock.New(dataclock.Options{Wall: wall})
	d.Restart()
	d.w = d.Dial()
	write := func(topic string, stamp time.Time) {
		d.create(topic, 1, "minnow.drop", "oldest")
		for range 30 {
			var builder batch.Builder
			builder.Reset(batch.Plain())
			builder.Add(batch.Record{Timestamp: stamp.UnixMilli(), Value: make([]byte, 100_000)})
			nodetest.WantCode(t, d.w.Produce(topic, 0, builder.Finish()).ErrorCode, errcode.None)
		}
	}
	write("older", wall().Add(-time.Hour))
	off.Store(int64(-10 * 365 * 24 * time.Hour))
	write("fresh", wall())
	d.create("kept", 1)
	d.fill("kept")
	if first := d.Evictor().Drops().Latest[0]; first.Topic != "older" {
		t.Fatalf("the first drop is %+v", first)
	}
}
