package controller

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// randomStep makes one change, or tries to: many are refused.
func randomStep(r *rig, random *rand.Rand) {
	name := []string{"a", "ab", "a.b", "a_b", "b", "B", "bad!"}[random.IntN(7)]
	topic, broker := r.image().Topic(name), random.Int32N(4)
	configs := map[string]string{}
	if random.IntN(3) > 0 {
		configs["log.retention.ms"] = fmt.Sprint(random.IntN(99))
	}
	switch choice := random.IntN(12); {
	case choice == 11:
		r.step(&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &name}, {Type: "client-id"}}[random.IntN(2):],
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: float64(broker), Remove: broker == 0}},
		}}})
	case choice < 3:
		r.step(creating(name, random.Int32N(6)-1, int16(random.IntN(5)-1)))
	case choice == 3:
		r.step(deleting(name))
	case choice == 4:
		r.step(growing(name, random.Int32N(9)))
	case choice == 5:
		r.step(registration{broker: metadata.Broker{ID: broker, Rack: fmt.Sprint(random.IntN(2)), Endpoints: []metadata.Endpoint{{Listener: "L", Host: name, Port: broker}}}})
	case choice == 6:
		r.step(allocateProducerIDs{})
	case choice == 7:
		r.step(&kmsg.UpdateFeaturesRequest{FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
			{Feature: metadata.TransactionFeature, MaxVersionLevel: int16(random.IntN(3)), AllowDowngrade: random.IntN(2) == 0},
		}})
	case choice == 8 || topic == nil:
		r.write(metadata.BrokerConfigsRecord(broker-1, configs))
	case choice == 9:
		configs["not UTF-8: \xff"] = "\xfe"
		r.write(metadata.TopicConfigsRecord(topic.ID, configs))
	default:
		index := random.Int32N(int32(len(topic.Partitions)))
		partition := topic.Partitions[index]
		partition.Leader, partition.ISR = metadata.NoLeader, partition.ISR[:min(1, len(partition.ISR))]
		r.write(metadata.ChangedPartitionsRecord(topic.ID, map[int32]metadata.Partition{index: partition}))
	}
}

func TestReplayAndSnapshotsGiveTheSameImage(t *testing.T) {
	for seed := range uint64(30) {
		r, random := newRig(t, seed), rand.New(rand.NewPCG(seed, 1))
		replayed, restored := metadata.EmptyImage(), metadata.EmptyImage()
		history := make(map[*metadata.Image]string)
		for range 40 {
			for range 1 + random.IntN(6) {
				randomStep(r, random)
			}
			before := replayed
			var change metadata.Change
			replayed, change = replay(t, replayed, r.log)
			checkChange(t, before, replayed, change)

			restored, _ = replay(t, restored, r.log)
			snapshot, err := restored.Encode()
			noError(t, err)
			restored, err = metadata.DecodeImage(snapshot)
			noError(t, err)

			want := dump(r.image())
			for _, image := range []*metadata.Image{r.image(), replayed, restored} {
				history[image] = dump(image)
				if history[image] != want {
					t.Fatalf("seed %d: got\n%s\nbut the controller has\n%s", seed, history[image], want)
				}
			}
		}
		for image, want := range history {
			if dump(image) != want {
				t.Fatalf("seed %d: the image at offset %d changed after it was made", seed, image.Offset())
			}
		}
	}
}

// replay applies, in one Delta, the records of log that image lacks.
func replay(t *testing.T, image *metadata.Image, log [][]byte) (*metadata.Image, metadata.Change) {
	t.Helper()
	d := metadata.NewDelta(image)
	for offset := image.Offset(); offset < int64(len(log)); offset++ {
		noError(t, d.Apply(offset, log[offset]))
	}
	return d.Finish()
}

func checkChange(t *testing.T, before, after *metadata.Image, change metadata.Change) {
	t.Helper()
	if len(countBy(change.Topics, func(id protocol.TopicID) protocol.TopicID { return id })) != len(change.Topics) {
		t.Fatalf("the change lists a topic twice: %x", change.Topics)
	}
	if dumpBrokerConfigs(before) != dumpBrokerConfigs(after) && !change.BrokerConfigs {
		t.Fatal("the change leaves out broker configs")
	}
	for _, topic := range slices.AppendSeq(slices.Collect(before.Topics()), after.Topics()) {
		old, now := before.TopicByID(topic.ID), after.TopicByID(topic.ID)
		if listed := slices.Contains(change.Topics, topic.ID); listed != (old != now) {
			t.Fatalf("topic %q went from %+v to %+v, and is listed: %t", topic.Name, old, now, listed)
		}
		if (now == nil) != after.WasDeleted(topic.ID) {
			t.Fatalf("topic %q is %+v, and WasDeleted disagrees", topic.Name, now)
		}
		if old == nil || now == nil {
			continue
		}
		for index, partition := range old.Partitions {
			if now.Partitions[index].LeaderEpoch < partition.LeaderEpoch {
				t.Fatalf("the leader epoch of %s-%d fell", topic.Name, index)
			}
		}
	}
}

func TestUnusableRecordsAreErrors(t *testing.T) {
	r := newRig(t, 1)
	r.step(registration{broker: metadata.Broker{ID: 1}})
	r.step(creating("a", 1, 1))
	r.step(allocateProducerIDs{})
	image := r.image()
	a, stranger := image.Topic("a"), [16]byte{1}
	for name, bad := range map[string]*record.Record{
		"no kind":           {},
		"second founding":   metadata.ClusterRecord("other", [16]byte{}),
		"taken name":        metadata.TopicRecord(&metadata.Topic{Name: "a", ID: stranger, Partitions: a.Partitions}),
		"taken id":          metadata.TopicRecord(&metadata.Topic{Name: "b", ID: a.ID, Partitions: a.Partitions}),
		"no partitions":     metadata.TopicRecord(&metadata.Topic{Name: "b", ID: stranger}),
		"short id":          {Kind: &record.Record_TopicCreated{TopicCreated: &record.TopicCreated{Id: []byte{1}, Name: "b"}}},
		"unknown deletion":  metadata.DeletionRecord(stranger),
		"unknown configs":   metadata.TopicConfigsRecord(stranger, nil),
		"unknown growth":    metadata.AddedPartitionsRecord(stranger, a.Partitions),
		"unknown partition": metadata.ChangedPartitionsRecord(a.ID, map[int32]metadata.Partition{1: {}}),
		"ids taken back":    metadata.ProducerIDsRecord(0),
	} {
		encoded, err := record.Encode(bad)
		noError(t, err)
		if err := metadata.NewDelta(image).Apply(image.Offset(), encoded); !errors.Is(err, vfs.ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	valid, err := record.Encode(metadata.DeletionRecord(a.ID))
	noError(t, err)
	if err := metadata.NewDelta(image).Apply(image.Offset()+1, valid); !errors.Is(err, vfs.ErrCorrupt) {
		t.Errorf("a gap in the offsets: got %v", err)
	}
	newer, err := record.Encode(metadata.FormatRecord(metadata.LatestFormatLevel + 1))
	noError(t, err)
	if err := metadata.NewDelta(image).Apply(image.Offset(), newer); !errors.Is(err, metadata.ErrNewerFormat) || errors.Is(err, vfs.ErrCorrupt) {
		t.Errorf("a newer format: got %v", err)
	}
}

func allocatedBytes(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// fill adds topics of ten partitions on broker 1, without the cost of replies.
func (r *rig) fill(topics int) {
	partitions := slices.Repeat([]metadata.Partition{{Leader: 1, Replicas: []int32{1}, ISR: []int32{1}}}, 10)
	for number := range topics {
		r.write(metadata.TopicRecord(&metadata.Topic{Name: fmt.Sprint("filler.", number), ID: r.controller.randomID(), Partitions: partitions}))
	}
}

func TestCostFollowsTheChangeAndNotTheCluster(t *testing.T) {
	r := newRig(t, 1)
	r.step(registration{broker: metadata.Broker{ID: 1}})
	createTen := func(prefix string) uint64 {
		r.log = slices.Grow(r.log, 10)
		r.image()
		return allocatedBytes(func() {
			for number := range 10 {
				r.step(creating(fmt.Sprint(prefix, number), 10, 1))
			}
		})
	}
	createTen("warm.")
	early := createTen("filler.early.")
	r.fill(10_000)
	if late := createTen("filler.late."); late > 2*early {
		t.Errorf("ten topics allocate %d bytes in a small cluster and %d in a large one", early, late)
	}

	restart := r.step(registration{broker: metadata.Broker{ID: 1}})
	if len(restart.Records) != 1 || len(restart.Records[0].Value) > 100 {
		t.Errorf("a restart is %d records, the first of %d bytes", len(restart.Records), len(restart.Records[0].Value))
	}
	for topic := range r.image().Topics() {
		if slices.ContainsFunc(topic.Partitions, func(p metadata.Partition) bool { return p.LeaderEpoch != 1 }) {
			t.Fatalf("after a restart: %+v", topic)
		}
	}
	snapshot, err := r.image().Encode()
	noError(t, err)
	if partitions := r.image().PartitionCount(); partitions < 100_000 || len(snapshot) > 10*partitions {
		t.Errorf("a snapshot of %d partitions has %d bytes", partitions, len(snapshot))
	}
}

func TestOneRequestDeletesABoundedNumberOfTopics(t *testing.T) {
	r := newRig(t, 1)
	r.fill(maxRequestItems + 1)
	request := deleting()
	for topic := range r.image().Topics() {
		request.TopicNames = append(request.TopicNames, topic.Name)
	}
	response := r.ask(request).(*kmsg.DeleteTopicsResponse)
	codes := countBy(response.Topics, func(t kmsg.DeleteTopicsResponseTopic) int16 { return t.ErrorCode })
	if left := len(slices.Collect(r.image().Topics())); codes[errcode.None] != maxRequestItems || codes[errcode.PolicyViolation] != 1 || left != 1 {
		t.Errorf("answers by code: %v; %d topics are left", codes, left)
	}
}

func TestClusterHoldsABoundedNumberOfPartitions(t *testing.T) {
	r := newRig(t, 1)
	r.step(registration{broker: metadata.Broker{ID: 1}})
	r.step(creating("a", 1, 1))
	r.write(metadata.TopicRecord(&metadata.Topic{Name: "large", ID: r.controller.randomID(), Partitions: make([]metadata.Partition, metadata.MaxClusterPartitions-4)}))

	request := creating("b", 2, 1)
	request.Topics = append(request.Topics, creating("c", 2, 1).Topics...)
	created := r.ask(request).(*kmsg.CreateTopicsResponse).Topics
	if created[0].ErrorCode != errcode.None || created[1].ErrorCode != errcode.PolicyViolation {
		t.Errorf("codes %d and %d", created[0].ErrorCode, created[1].ErrorCode)
	}
	grow := func() int16 { return r.ask(growing("a", 3)).(*kmsg.CreatePartitionsResponse).Topics[0].ErrorCode }
	if code := grow(); code != errcode.PolicyViolation {
		t.Errorf("growing past the limit: %s", errcode.Name(code))
	}
	r.step(deleting("b"))
	if code := grow(); code != errcode.None {
		t.Errorf("growing after a deletion: %s", errcode.Name(code))
	}
}

// A search that tried every spelling would never end.
func TestLookalikeOfANameFullOfSeparators(t *testing.T) {
	r := newRig(t, 1)
	r.step(registration{broker: metadata.Broker{ID: 1}})
	name := strings.Repeat("_.", 124)
	r.step(creating(name, 1, 1))
	if found := r.image().CollidingTopic(strings.Repeat(".", 248)); found == nil || found.Name != name {
		t.Errorf("found %+v", found)
	}
	if found := r.image().CollidingTopic(strings.Repeat(".", 249)); found != nil {
		t.Errorf("found %+v", found)
	}
}
