package node_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// mains is a machine that loses power after a number of steps: file operations,
// and the beginnings and ends of metadata transactions.
type mains struct {
	quorum.Store
	files *memfs.FS

	mu        sync.Mutex
	stepsLeft int
}

func newMains(steps int) *mains {
	m := &mains{Store: quorum.NewMemory(), files: memfs.New(), stepsLeft: steps}
	m.files.Intercept(func(memfs.Op) error { return m.step() })
	return m
}

func (m *mains) step() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stepsLeft--; m.stepsLeft >= 0 {
		return nil
	}
	m.files.Kill()
	return memfs.ErrCrashed
}

func (m *mains) isCut() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stepsLeft < 0
}

func (m *mains) Save(change quorum.State) error {
	if err := m.step(); err != nil {
		return err
	}
	if err := m.Store.Save(change); err != nil {
		return err
	}
	return m.step()
}

// afterCut returns a disk with one of the file systems that the cut may have left.
func (m *mains) afterCut(t *testing.T, files *memfs.FS) *node.Disk {
	t.Helper()
	store := quorum.NewMemory()
	saved, err := m.Load()
	if err != nil || store.Save(saved) != nil {
		t.Fatal("cannot copy the metadata store:", err)
	}
	return nodetest.InMemory(files, store)
}

// promises is what a broker has acknowledged.
type promises struct {
	clusterID   string
	topics      map[string][16]byte
	deleted     [][16]byte
	producerIDs []int64
	records     [2][]string
	// unanswered is the produce that was in flight, and is retried.
	unanswered *kmsg.ProduceRequest
	committed  int64
}

func (p *promises) createTopic(w *nodetest.Wire, name string) bool {
	created, ok := nodetest.Try(w, &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: 2, ReplicationFactor: 1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "internal.segment.bytes", Value: new("1024")}},
	}}}, func(r *kmsg.CreateTopicsResponse) int16 { return r.Topics[0].ErrorCode })
	if ok {
		p.topics[name] = created.Topics[0].TopicID
	}
	return ok
}

func (p *promises) deleteTopic(w *nodetest.Wire, name string) bool {
	id := p.topics[name]
	delete(p.topics, name)
	_, ok := nodetest.Try(w, &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: 30_000, TopicNames: []string{name}},
		func(r *kmsg.DeleteTopicsResponse) int16 { return r.Topics[0].ErrorCode })
	if ok {
		p.deleted = append(p.deleted, id)
	}
	return ok
}

func (p *promises) takeProducerID(w *nodetest.Wire) bool {
	given, ok := nodetest.Try(w, &kmsg.InitProducerIDRequest{}, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
	if ok && slices.Contains(p.producerIDs, given.ProducerID) {
		w.T.Fatalf("the producer id %d was given twice", given.ProducerID)
	} else if ok {
		p.producerIDs = append(p.producerIDs, given.ProducerID)
	}
	return ok
}

func (p *promises) produce(w *nodetest.Wire, partition int32) bool {
	sequence := len(p.records[partition])
	value := fmt.Sprint(sequence, strings.Repeat(".", 400))
	p.records[partition] = append(p.records[partition], value)
	p.unanswered = nodetest.ProduceRequest("kept", partition, nodetest.BatchOf(batch.Header{ProducerID: p.producerIDs[0], BaseSequence: int32(sequence)}, value))
	_, ok := nodetest.Try(w, p.unanswered, nodetest.ProduceCode)
	if ok {
		p.unanswered = nil
	}
	return ok
}

func (p *promises) commit(w *nodetest.Wire) bool {
	if _, ok := nodetest.Try(w, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"}, func(r *kmsg.FindCoordinatorResponse) int16 { return r.ErrorCode }); !ok {
		return false
	}
	_, ok := nodetest.Try(w, &kmsg.OffsetCommitRequest{Version: 5, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: "kept", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: p.committed + 1}}},
	}}, func(r *kmsg.OffsetCommitResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	if ok {
		p.committed++
	}
	return ok
}

// work runs one broker, from start to close, for as long as the power lasts.
func (p *promises) work(t *testing.T, machine *mains) bool {
	b, err := nodetest.StartNode(t.Context(), nodetest.SettingsOf("offsets.topic.num.partitions", "2"), node.Options{Disk: nodetest.InMemory(machine.files, machine)})
	if err != nil {
		return false
	}
	w := nodetest.Dial(t, b.Addr())
	cluster, ok := nodetest.Try(w, &kmsg.DescribeClusterRequest{}, func(r *kmsg.DescribeClusterResponse) int16 { return r.ErrorCode })
	if ok && p.clusterID == "" {
		p.clusterID, ok = cluster.ClusterID, p.createTopic(w, "kept")
	}
	ok = ok && p.takeProducerID(w) && p.createTopic(w, "brief")
	for range 3 {
		ok = ok && p.produce(w, 0) && p.produce(w, 1) && p.produce(w, 0) && p.commit(w)
	}
	if ok {
		_, ok = nodetest.Try(w, nodetest.ProduceRequest("brief", 0, nodetest.BatchOf(batch.Plain(), "v")), nodetest.ProduceCode)
	}
	ok = ok && p.deleteTopic(w, "brief")
	return b.Close() == nil && ok
}

func (p *promises) check(t *testing.T, w *nodetest.Wire) {
	t.Helper()
	described := nodetest.Ask[*kmsg.MetadataResponse](w, nodetest.MetadataRequest(12))
	found := map[string][16]byte{}
	for _, topic := range described.Topics {
		if found[*topic.Topic] = topic.TopicID; slices.Contains(p.deleted, topic.TopicID) {
			t.Fatalf("the deleted topic %s is back", *topic.Topic)
		}
		for _, partition := range topic.Partitions {
			nodetest.WantCode(t, partition.ErrorCode, errcode.None)
		}
	}
	if p.clusterID != "" && *described.ClusterID != p.clusterID {
		t.Fatal("the cluster id has changed")
	}
	for name, id := range p.topics {
		if found[name] != id {
			t.Fatalf("the topic %s is gone", name)
		}
	}
	if !p.takeProducerID(w) {
		t.Fatal("no producer id is to be had")
	}
	if _, exists := p.topics["kept"]; exists {
		p.checkRecords(t, w)
	}
	if p.committed > 0 {
		fetched := nodetest.Ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{Version: 5, Group: "g"})
		if len(fetched.Topics) == 0 || fetched.Topics[0].Partitions[0].Offset < p.committed {
			t.Fatalf("the commit of %d has become %+v", p.committed, fetched)
		}
	}
}

func (p *promises) checkRecords(t *testing.T, w *nodetest.Wire) {
	t.Helper()
	if p.unanswered != nil {
		nodetest.WantCode(t, nodetest.ProduceCode(nodetest.Ask[*kmsg.ProduceResponse](w, p.unanswered)), errcode.None)
	}
	var got [2][]string
	for more := true; more; {
		more = false
		for i, result := range w.Fetch(nodetest.FetchRequest("kept", int64(len(got[0])), int64(len(got[1])))) {
			nodetest.WantCode(t, result.ErrorCode, errcode.None)
			got[i] = append(got[i], nodetest.ValuesOf(t, result.RecordBatches)...)
			more = more || len(result.RecordBatches) > 0
		}
	}
	for i := range got {
		if !slices.Equal(got[i], p.records[i]) {
			t.Fatalf("partition %d holds %.3q, not %.3q", i, got[i], p.records[i])
		}
	}
}

func TestPowerCutAtEveryStepLosesNothingAcknowledged(t *testing.T) {
	for steps, isCut := 0, true; isCut && !t.Failed(); steps++ {
		t.Run(fmt.Sprint("after ", steps), func(t *testing.T) {
			machine, acknowledged := newMains(steps), &promises{topics: map[string][16]byte{}}
			finished := true
			for range 2 {
				finished = finished && acknowledged.work(t, machine)
			}
			if isCut = machine.isCut(); !isCut && (!finished || steps < 100) {
				t.Fatalf("the workload ended after %d steps, finished: %t", steps, finished)
			}
			rng, files := rand.New(rand.NewPCG(uint64(steps), 0)), machine.files
			for _, files := range []*memfs.FS{files.PowerCut(nil), files.GarblingPowerCut(rng, 512), files.GarblingPowerCut(rng, 4096)} {
				b := nodetest.StartOn(t, machine.afterCut(t, files))
				outcome := *acknowledged // Each outcome hands out producer ids of its own.
				outcome.check(t, b.Dial())
				if err := b.Close(); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}
