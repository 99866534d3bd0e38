//go:build synctests

package node_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/batch"
)

// heldStore is a metadata store whose transactions can be held up.
type heldStore struct {
	quorum.Store
	until atomic.Pointer[chan struct{}]
}

func (s *heldStore) Save(change quorum.State) error {
	if until := s.until.Load(); until != nil {
		<-*until
	}
	return s.Store.Save(change)
}

// freezable is a simulated cluster whose disks can be frozen.
type freezable struct{ *nodetest.Simulated }

func startFreezable(s *nodetest.Simulated) freezable {
	var ids []int32
	for id, b := range s.Nodes {
		b.Options.Disk.Metadata, ids = &heldStore{Store: b.Options.Disk.Metadata}, append(ids, id)
	}
	s.Start(ids...)
	return freezable{s}
}

// freezeFiles leaves the metadata working, as when the partitions have a volume of their own.
func (f freezable) freezeFiles(id int32) (thaw func()) {
	thaw = f.Nodes[id].Options.Disk.Files.(*memfs.FS).Hang(memfs.Sync, memfs.SyncDir)
	f.T.Cleanup(thaw)
	return thaw
}

func (f freezable) freezeAll(id int32) (thaw func()) {
	thawFiles, store := f.freezeFiles(id), f.Nodes[id].Options.Disk.Metadata.(*heldStore)
	store.until.Store(new(make(chan struct{})))
	thaw = func() {
		if until := store.until.Swap(nil); until != nil {
			close(*until)
		}
		thawFiles()
	}
	f.T.Cleanup(thaw)
	return thaw
}

func (f freezable) controller() int32 {
	status, _ := f.Nodes[1].Metadata().Quorum()
	leader, _ := status.Member(status.Leader)
	return leader.NodeID
}

func (f freezable) client(seed int32, options ...kgo.Opt) *kgo.Client {
	return f.Nodes[seed].Client(append(options, kgo.SeedBrokers(fmt.Sprintf("node%d:9092", seed)), kgo.Dialer(f.DialContext), kgo.DefaultProduceTopic("t"))...)
}

func (f freezable) produceWithin(client *kgo.Client, limit time.Duration) {
	f.T.Helper()
	began := time.Now()
	if err := client.ProduceSync(f.T.Context(), kgo.StringRecord("v")).FirstErr(); err != nil || time.Since(began) > limit {
		f.T.Fatalf("a write took %v: %v", time.Since(began), err)
	}
}

func (f freezable) admin(seed int32) *admin.Client {
	f.T.Helper()
	client, err := admin.New(kgo.SeedBrokers(fmt.Sprintf("node%d:9092", seed)), kgo.Dialer(f.DialContext))
	if err != nil {
		f.T.Fatal(err)
	}
	f.T.Cleanup(client.Close)
	return client
}

// wantReported checks readiness, the log, and what health and the doctor say through a seed broker.
func (f freezable) wantReported(frozen, seed int32) {
	f.T.Helper()
	client, disk := f.admin(seed), fmt.Sprintf("disk of broker %d", frozen)
	health, err := client.Health(f.T.Context())
	if err != nil || health.Status == admin.Healthy || !strings.Contains(strings.Join(health.Problems, "\n"), disk) {
		f.T.Fatalf("through broker %d, health is %+v: %v", seed, health, err)
	}
	findings, err := client.Doctor(f.T.Context())
	if err != nil || !slices.ContainsFunc(findings.Findings, func(found report.Finding) bool {
		return found.Kind == report.StalledDisk && found.Severity == report.SeverityError && strings.Contains(found.Title, disk)
	}) {
		f.T.Fatalf("through broker %d, the doctor found %+v: %v", seed, findings, err)
	}
	if f.Nodes[frozen].AwaitLog("the disk has stopped answering"); f.Nodes[frozen].Ready() == nil {
		f.T.Fatal("the node is ready")
	}
}

func (f freezable) awaitHealthy() {
	f.T.Helper()
	client := f.admin(1)
	nodetest.Eventually(f.T, "the cluster is healthy and its nodes are ready", func() bool {
		<-time.After(100 * time.Millisecond)
		health, _ := client.Health(f.T.Context())
		for _, b := range f.Nodes {
			if b.Ready() != nil {
				return false
			}
		}
		return health.Status == admin.Healthy
	})
}

func TestNodeWithAFrozenDiskResignsAndReturns(t *testing.T) {
	for _, c := range []struct{ isController, leads, hasMetadataVolume, isBrokerOnly bool }{
		{leads: true}, {}, {isController: true, leads: true}, {isController: true},
		{leads: true, hasMetadataVolume: true}, {isController: true, leads: true, hasMetadataVolume: true}, {isBrokerOnly: true, leads: true},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := nodetest.NewSimulatedCluster(t)
				s.Add(4, "process.roles", "broker", "listeners", "PLAINTEXT://node4:9092", "controller.quorum.voters", s.Nodes[1].Values["controller.quorum.voters"])
				f := startFreezable(s)
				frozen := f.controller()%3 + 1
				if c.isController {
					frozen = f.controller()
				} else if c.isBrokerOnly {
					frozen = 4
				}
				healthy := frozen%3 + 1
				replicas := []int32{healthy, frozen, healthy%3 + 1}
				if c.leads {
					replicas[0], replicas[1] = frozen, healthy
				}
				f.CreateTopic("t", replicas, "min.insync.replicas", "2")
				// This client knows only the frozen node at first, and would wait for it for a minute.
				client := f.client(frozen, kgo.ProduceRequestTimeout(time.Minute))
				f.produceWithin(client, time.Second)
				freeze := f.freezeAll
				if c.hasMetadataVolume {
					freeze = f.freezeFiles
				}
				thaw := freeze(frozen)
				f.produceWithin(client, 15*time.Second)
				f.produceWithin(f.client(frozen), time.Second)
				f.wantReported(frozen, healthy)
				f.wantReported(frozen, frozen)
				thaw()
				f.awaitHealthy()
			})
		})
	}
}

func TestCoordinatorsMoveFromAFrozenDisk(t *testing.T) {
	for _, kind := range []int8{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			f := startFreezable(nodetest.NewSimulatedCluster(t))
			f.CreateTopic("t", []int32{1, 2, 3})
			client := f.client(1, kgo.RetryTimeout(time.Minute), kgo.RequestRetries(10_000))
			write := func() {
				var request kmsg.Request = &kmsg.InitProducerIDRequest{TransactionalID: new("x"), TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1}
				if kind == 0 {
					request = &kmsg.OffsetCommitRequest{Group: "x", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
						{Topic: "t", TopicID: f.Nodes[1].Image().Topic("t").ID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{}}},
					}}
				}
				nodetest.Eventually(t, "the coordinator has written", func() bool {
					switch response, _ := client.Request(t.Context(), request); response := response.(type) {
					case *kmsg.InitProducerIDResponse:
						return response != nil && response.ErrorCode == 0
					case *kmsg.OffsetCommitResponse:
						return response != nil && len(response.Topics) == 1 && response.Topics[0].Partitions[0].ErrorCode == 0
					}
					return false
				})
			}
			write()
			f.freezeAll(nodetest.Ask[*kmsg.FindCoordinatorResponse](f.Dial(1), &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "x", CoordinatorType: kind}).NodeID)
			began := time.Now()
			if write(); time.Since(began) > 15*time.Second {
				t.Fatalf("the coordinator of kind %d moved after %v", kind, time.Since(began))
			}
		})
	}
}

func TestClusterResumesAfterEveryDiskHasStalled(t *testing.T) {
	for _, freeze := range []func(freezable, int32) func(){freezable.freezeAll, freezable.freezeFiles} {
		synctest.Test(t, func(t *testing.T) {
			f := startFreezable(nodetest.NewSimulatedCluster(t))
			f.CreateTopic("t", []int32{1, 2, 3}, "min.insync.replicas", "2")
			f.Dial(1).MustProduce("t", 0, "before")
			thaws := []func(){freeze(f, 1), freeze(f, 2), freeze(f, 3)}
			f.Dial(1).Send(nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), "during")))
			<-time.After(time.Minute)
			f.wantReported(1, 1)
			for _, thaw := range thaws {
				thaw()
			}
			f.awaitHealthy()
			f.produceWithin(f.client(2), time.Second)
			if first := nodetest.Consume(t, f.client(2, kgo.ConsumeTopics("t")), 1)[0]; string(first.Value) != "before" {
				t.Fatalf("the first record is %q", first.Value)
			}
		})
	}
}

func TestLoneBrokerReportsAFrozenDiskAndKeepsItsClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := nodetest.NewSimulated(t)
		s.Add(1, "listeners", "PLAINTEXT://node1:9092")
		f := startFreezable(s)
		f.CreateTopic("t", []int32{1})
		thaw := f.freezeAll(1)
		if health, err := f.admin(1).Health(t.Context()); err != nil || health.Status == admin.Healthy {
			t.Fatalf("an idle broker's health is %+v: %v", health, err)
		}
		w, request := f.Dial(1), nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), "v"))
		request.TimeoutMillis = 600_000
		w.Send(request)
		<-time.After(10 * time.Second)
		f.wantReported(1, 1)
		thaw()
		nodetest.WantCode(t, nodetest.ProduceCode(nodetest.Answer[*kmsg.ProduceResponse](w, request)), 0)
		f.awaitHealthy()
	})
}

// slowSyncs is a disk on which each sync of a file takes six seconds, once isSlow is set.
type slowSyncs struct {
	vfs.FS
	isSlow *atomic.Bool
}

type slowSyncFile struct {
	vfs.File
	isSlow *atomic.Bool
}

func (s slowSyncs) Create(path string) (vfs.File, error) {
	file, err := s.FS.Create(path)
	return slowSyncFile{file, s.isSlow}, err
}

func (f slowSyncFile) Sync() error {
	if f.isSlow.Load() {
		<-time.After(6 * time.Second)
	}
	return f.File.Sync()
}

func TestSlowDiskCausesNoFailover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := nodetest.NewSimulatedCluster(t)
		disk := slowSyncs{memfs.New(), new(atomic.Bool)}
		s.Nodes[1].Options.Disk.Files = disk
		s.Start(1, 2, 3)
		s.CreateTopic("t", []int32{1, 2, 3})
		w := s.Dial(1)
		w.MustProduce("t", 0, "v")
		disk.isSlow.Store(true)
		for range 20 {
			w.MustProduce("t", 0, "v")
		}
		disk.isSlow.Store(false)
		if state := s.Nodes[2].Image().Topic("t").Partitions[0]; state.PartitionEpoch != 0 {
			t.Fatalf("the partition has changed to %+v", state)
		}
	})
}

// A write that hangs holds its partition's mutex, which stops fake time.
func TestHungWriteHoldsUpNeitherFailoverNorReports(t *testing.T) {
	f := startFreezable(nodetest.NewSimulatedCluster(t, "minnow.disk.timeout.ms", "500"))
	frozen := f.controller()
	healthy := frozen%3 + 1
	f.CreateTopic("t", []int32{frozen, healthy, healthy%3 + 1})
	client := f.client(frozen, kgo.ProduceRequestTimeout(time.Hour))
	f.produceWithin(client, nodetest.Timeout)
	thaw := f.Nodes[frozen].Options.Disk.Files.(*memfs.FS).Hang()
	t.Cleanup(thaw)
	f.produceWithin(client, nodetest.Timeout)
	f.wantReported(frozen, frozen)
	thaw()
	f.awaitHealthy()
}
