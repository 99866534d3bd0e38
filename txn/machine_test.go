package txn

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// simulation drives a machine as the runtime would, with random requests,
// delayed effects, refused records, clock jumps and reloads.
type simulation struct {
	t        *testing.T
	rng      *rand.Rand
	now      coord.Time
	protocol int16
	healed   bool

	machine *machine
	journal []coord.Record
	effects []effect
	waiting map[uint64]request
	tickets uint64
	nextID  int64
	// marked says that the markers of an id's current Prepare record are written.
	marked map[string]bool
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	start := time.Unix(1_800_000_000, 0)
	s := &simulation{
		t: t, rng: rand.New(rand.NewPCG(seed, 0)), now: coord.Time{Monotonic: start, Data: start},
		protocol: protocolEpochBump, nextID: 1, marked: map[string]bool{},
	}
	s.journal = append(s.journal, encodeRecord("old", transaction{
		producer: producer{0, lastUsableEpoch - 3}, nextID: noProducerID, previousEpoch: noEpoch, timeoutMillis: 1000, updatedMillis: start.UnixMilli(),
	}))
	s.reload()
	return s
}

func (s *simulation) load(records []coord.Record) *machine {
	m := newMachine(testPolicy(), func() int16 { return s.protocol })
	for _, record := range records {
		if err := m.Apply(record); err != nil {
			s.t.Fatal(err)
		}
	}
	return m
}

func (s *simulation) reload() {
	s.machine, s.effects, s.waiting = s.load(s.journal), nil, map[uint64]request{}
	s.carryOut(s.machine.Loaded(s.now, 0))
}

type request interface{ handle(*step) }

func (s *simulation) step(next operation) { s.carryOut(next(s.machine, s.now)) }

func outcomeOf(reply coord.Reply) outcome {
	_, response, _ := reply.Unpack()
	return response.(outcome)
}

func (s *simulation) carryOut(output output) {
	for _, reply := range output.Replies {
		ticket, _, _ := reply.Unpack()
		request, waiting := s.waiting[ticket]
		if !waiting {
			s.t.Fatalf("ticket %d was answered twice", ticket)
		}
		delete(s.waiting, ticket)
		result := outcomeOf(reply)
		_, isInit := request.(initProducer)
		if fences := isInit && result.code == errcode.ConcurrentTransactions; result.code != errcode.None && !fences && len(output.Records) > 0 {
			s.t.Fatalf("%+v was refused with %s, and yet wrote a record", request, errcode.Name(result.code))
		}
		if isInit && result.producer.epoch > lastUsableEpoch {
			s.t.Fatalf("%+v was given the fencing epoch", request)
		}
	}
	if len(output.Records) > 0 && !s.healed && s.rng.IntN(10) == 0 {
		s.carryOut(s.machine.Refused(s.now, output.Records, nil))
		return
	}
	for _, record := range output.Records {
		s.apply(record)
	}
	s.effects = append(s.effects, output.Effects...)
}

func (s *simulation) apply(record coord.Record) {
	id, _ := decodeKey(record.Key)
	before, existed := s.machine.transactions[id]
	if err := s.machine.Apply(record); err != nil {
		s.t.Fatal(err)
	}
	s.journal = append(s.journal, record)
	after, exists := s.machine.transactions[id]

	var legal bool
	switch {
	case !existed:
		legal = exists && after.state == empty
	case !exists:
		legal = before.isIdle()
	case before.isEnding() && after.isEnding():
		legal = reflect.DeepEqual(before, after) // A new coordinator commits the decision again.
	case before.isEnding():
		legal = s.marked[id] && after.isComplete() && (before.state == prepareCommit) == (after.state == completeCommit)
	case before.state == ongoing:
		legal = (after.state == ongoing || after.isEnding()) && slices.Equal(after.partitions.with(before.partitions...), after.partitions)
	default:
		legal = after.state == empty || after.state == ongoing || after.state == prepareAbort && len(after.partitions) == 0
	}
	if existed && exists {
		sameID := after.producer.id == before.producer.id
		legal = legal && (sameID && after.producer.epoch >= before.producer.epoch ||
			after.producer.id > before.producer.id && after.producer.epoch == 0 && before.producer.epoch >= lastUsableEpoch)
	}
	if !legal {
		s.t.Fatalf("%s went from %+v to %+v", id, before, after)
	}
	delete(s.marked, id)
}

func (s *simulation) performAnEffect() {
	index := s.rng.IntN(len(s.effects))
	effect := s.effects[index]
	s.effects = slices.Delete(s.effects, index, index+1)
	switch effect := effect.(type) {
	case allocateProducerID:
		allocated := int64(noProducerID)
		if s.healed || s.rng.IntN(5) > 0 {
			allocated = s.nextID
			s.nextID++
		}
		s.step(effect.allocated(allocated))
	case writeMarkers:
		if stored := s.machine.transactions[effect.id]; !stored.isEnding() || !reflect.DeepEqual(stored, effect.transaction) {
			s.t.Fatalf("markers for %+v are written while the journal says %+v", effect.transaction, stored)
		}
		s.marked[effect.id] = true
		s.step(markersWritten(effect.id).run)
	}
}

func (s *simulation) wait(duration time.Duration) {
	s.now = coord.Time{Monotonic: s.now.Monotonic.Add(duration), Data: s.now.Data.Add(duration)}
	for isDue(s.machine.Deadline(), s.now) {
		s.carryOut(s.machine.Tick(s.now))
	}
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func (s *simulation) sendARequest() {
	id := pick(s.rng, "old", "x", "y")
	t := s.machine.transactions[id]
	held := pick(s.rng, t.producer, t.producer, t.producer, t.nextProducer(),
		producer{t.producer.id, t.producer.epoch - 1}, producer{t.previousID, lastUsableEpoch}, producer{t.producer.id + 1, 0})
	protocol := pick[int16](s.rng, protocolClassic, protocolEpochBump)
	add := addPartitions{id, held, partitionSet{{Topic: pick(s.rng, "a", "b"), Partition: s.rng.Int32N(3)}}, protocol, s.rng.IntN(5) == 0}
	end := endTransaction{id, held, s.rng.IntN(2) == 0, protocol}
	request := pick[request](s.rng, add, add, end, end, initProducer{id, 1 + s.rng.Int32N(30_000), pick(s.rng, held, noProducer())})
	s.tickets++
	s.waiting[s.tickets] = request
	s.step(input{ticket: coord.Ticket[outcome](s.tickets), handle: request.handle}.run)
}

func (s *simulation) checkReplay() {
	latest := map[string]coord.Record{}
	for _, record := range s.journal {
		latest[string(record.Key)] = record
	}
	for _, records := range [][]coord.Record{s.journal, slices.Collect(maps.Values(latest))} {
		if replayed := s.load(records).transactions; !reflect.DeepEqual(replayed, s.machine.transactions) {
			s.t.Fatalf("a replay gives %+v, and the live machine has %+v", replayed, s.machine.transactions)
		}
	}
}

func TestRandomInputsKeepTheInvariants(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newSimulation(t, seed)
			for range 500 {
				switch roll := s.rng.IntN(100); {
				case roll < 30 && len(s.effects) > 0:
					s.performAnEffect()
				case roll < 80:
					s.sendARequest()
				case roll < 96:
					s.wait(pick(s.rng, 0, 0, 0, time.Second, 20*time.Second))
				case roll < 97:
					s.now.Data = s.now.Data.Add(pick(s.rng, -time.Hour, 30*time.Hour))
				case roll < 98:
					s.protocol = protocolEpochBump - s.protocol
				default:
					s.checkReplay()
					s.reload()
				}
			}
			s.healed = true
			for range 8 {
				for len(s.effects) > 0 {
					s.performAnEffect()
				}
				s.wait(100 * time.Hour)
			}
			s.checkReplay()
			if m := s.machine; len(s.waiting)+len(m.transactions)+len(m.deadlines) > 0 || !m.Deadline().IsZero() {
				t.Fatalf("left alone, the machine still has requests %v and state %+v", s.waiting, m)
			}
		})
	}
}

func TestManyIDsExpireInBoundedBatches(t *testing.T) {
	s := newSimulation(t, 0)
	for i := range 500 {
		s.journal = append(s.journal, encodeRecord(fmt.Sprint(i, strings.Repeat("x", 1000)), transaction{}))
	}
	s.reload()
	for isDue(s.machine.Deadline(), s.now) {
		size := 0
		for _, record := range s.machine.Tick(s.now).Records {
			size += len(record.Key)
			s.apply(record)
		}
		if size > maxExpiryBatchBytes+maxIDBytes {
			t.Fatalf("one batch has %d bytes of keys", size)
		}
	}
	if len(s.machine.transactions) != 1 {
		t.Fatalf("%d ids are left, want only the recent one", len(s.machine.transactions))
	}
}

func TestTransactionTooWideToEndIsRefused(t *testing.T) {
	s := newSimulation(t, 0)
	add := addPartitions{id: "old", producer: s.machine.transactions["old"].producer}
	for partition := range int32(maxRecordBytes / 4) {
		add.partitions = append(add.partitions, protocol.TopicPartition{Topic: "a", Partition: partition})
	}
	output := input{ticket: 1, handle: add.handle}.run(s.machine, s.now)
	if len(output.Records) > 0 || outcomeOf(output.Replies[0]).code != errcode.UnknownServerError {
		t.Fatalf("got %d records and %+v", len(output.Records), output.Replies)
	}
}

func TestFullPartitionTakesNoNewIDButServesThoseItHas(t *testing.T) {
	s := newSimulation(t, 0)
	s.machine.maxIDs = 1
	for id, want := range map[string]int16{"new": errcode.PolicyViolation, "old": errcode.None} {
		output := input{ticket: 1, handle: initProducer{id: id, timeoutMillis: 1000, held: noProducer()}.handle}.run(s.machine, s.now)
		if len(output.Replies) != 1 || outcomeOf(output.Replies[0]).code != want {
			t.Errorf("%s got %+v", id, output)
		}
	}
}

func TestUnreadableRecordsStopTheLoad(t *testing.T) {
	valid := encodeRecord("x", transaction{state: ongoing, partitions: partitionSet{{Topic: "a", Partition: 0}}})
	for name, record := range map[string]coord.Record{
		"no key":        {Value: valid.Value},
		"key version":   {Key: append([]byte{0, 9}, valid.Key[2:]...), Value: valid.Value},
		"value version": {Key: valid.Key, Value: append([]byte{0, 9}, valid.Value[2:]...)},
		"short value":   {Key: valid.Key, Value: valid.Value[:20]},
		"state":         encodeRecord("x", transaction{state: 6}),
	} {
		if newMachine(testPolicy(), nil).Apply(record) == nil {
			t.Errorf("%s: the record was taken", name)
		}
	}
}
