package replica

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// fixture is broker 1's replica of a partition that brokers 2 and 3 have too. The
// test plays those brokers and the controller, in fake time.
type fixture struct {
	*Partition
	t     *testing.T
	image *metadata.Image
	// asked has the ISR changes that await an answer, which is a code sent to answers.
	asked   chan kmsg.AlterPartitionRequestTopicPartition
	answers chan int16
}

func withReplica(t *testing.T, configs map[string]string, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, asked: make(chan kmsg.AlterPartitionRequestTopicPartition, 1), answers: make(chan int16)}
		settings, err := config.Resolve()
		f.must(err)
		f.registerBrokers(settings)
		disk := memfs.New()
		dir, err := datadir.Open(disk, "data", datadir.OpenOptions{NodeID: 1, MetadataInMemory: true})
		f.must(err)
		set := NewSet(Options{
			NodeID: 1, Settings: func() *config.Settings { return settings }, FS: disk, Dir: dir,
			Controller: f, Logger: slog.New(slog.DiscardHandler),
		})
		set.Space, set.Uplink = unlimitedSpace{}, noUplink{}
		defer func() { f.must(set.Close()) }()
		f.must(set.Load(f.image))
		topic := &metadata.Topic{Name: "t", ID: protocol.TopicID{1}, Configs: configs, Partitions: []metadata.Partition{{Replicas: []int32{1, 2, 3}}}}
		set.applyTopics([]*metadata.Topic{topic}, nil)
		f.Partition, err = set.Partition(topic.ID, 0)
		f.must(err)
		test(f)
	})
}

func (f *fixture) registerBrokers(settings *config.Settings) {
	node, err := controller.Start(f.t.Context(), controller.Options{Settings: settings, RaftID: 1, Store: quorum.NewMemory()})
	f.must(err)
	for id := range int32(3) {
		_, err := node.Register(f.t.Context(), metadata.Broker{ID: id + 1}, controller.LastRun{})
		f.must(err)
	}
	f.image = node.Image()
	f.must(node.Close())
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	f.asked <- request.(*kmsg.AlterPartitionRequest).Topics[0].Partitions[0]
	select {
	case code := <-f.answers:
		if code == errcode.RequestTimedOut {
			return nil, context.DeadlineExceeded
		}
		return &kmsg.AlterPartitionResponse{Topics: []kmsg.AlterPartitionResponseTopic{
			{TopidID: f.topic.id, Partitions: []kmsg.AlterPartitionResponseTopicPartition{{ErrorCode: code}}},
		}}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (*fixture) HasSession() bool { return true }

func (*fixture) ReportDamage(context.Context, protocol.TopicID, int32) error { return nil }

func (*fixture) ReportLogs(context.Context, int64, []metadata.LogReport) error { return nil }

// decide gives the replica the partition's next state.
func (f *fixture) decide(leader, epoch int32, isr ...int32) {
	f.applyState(metadata.Partition{Leader: leader, LeaderEpoch: epoch, PartitionEpoch: f.state.PartitionEpoch + 1, Replicas: []int32{1, 2, 3}, ISR: isr})
	synctest.Wait()
}

func oneRecord() batch.Batch {
	var builder batch.Builder
	builder.Reset(batch.Plain())
	builder.Add(batch.Record{Value: []byte("value")})
	return builder.Finish()
}

// write appends a record as the leader, and returns where its outcome will be.
func (f *fixture) write() <-chan error {
	f.t.Helper()
	var write Write
	write.LeaderEpoch, write.Now = AnyEpoch, time.Now()
	written, err := f.Append(oneRecord(), write)
	f.must(err)
	outcome := make(chan error, 1)
	f.Await(Committed, written.LeaderEpoch, written.End, func(err error) { outcome <- err })
	synctest.Wait()
	return outcome
}

// fetchedBy is a fetch of a follower's present incarnation.
func (f *fixture) fetchedBy(id int32, end int64) {
	f.UpdateFollower(FollowerFetch{ReplicaID: id, BrokerEpoch: f.image.Broker(id).Epoch, LeaderEpoch: f.state.LeaderEpoch, End: end}, time.Now())
	synctest.Wait()
}

// copy has the replica, as a follower, take a record of each of some epochs.
func (f *fixture) copy(epochs ...int32) {
	f.t.Helper()
	for _, epoch := range epochs {
		records := oneRecord()
		records.SetBaseOffset(f.log.Offsets().End)
		records.SetLeaderEpoch(epoch)
		fetched := kmsg.NewFetchResponseTopicPartition()
		fetched.RecordBatches = records
		f.must(f.follow(f.state.LeaderEpoch, &fetched))
	}
}

func (f *fixture) wantHighWatermark(want int64) {
	f.t.Helper()
	if got := f.log.Offsets().HighWatermark; got != want {
		f.t.Fatalf("the high watermark is %d, not %d", got, want)
	}
}

type unlimitedSpace struct{ DiskSpace }

func (unlimitedSpace) Admit(int64, bool) bool { return true }
func (unlimitedSpace) Release(int64)          {}

type noUplink struct{ Uplink }

func (noUplink) Reconciled() {}
func (noUplink) Save()       {}
