package groupcoord

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/codec"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/groupcoord/share"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	randomSeeds = 40
	randomSteps = 600
)

func TestRandomInputsLeaveWhatAReplayGives(t *testing.T) {
	seen := make(map[string]int)
	for seed := range uint64(randomSeeds) {
		s := simulate(t, seed)
		for _, word := range []string{"sync ok", "skip-assignment", "FENCED_INSTANCE_ID", "GROUP_MAX_SIZE_REACHED", "deleted", "producer="} {
			seen[word] += strings.Count(s.history.String(), word)
		}
	}
	for word, count := range seen {
		if count < randomSeeds/4 {
			t.Errorf("%q came up only %d times, so the inputs miss what they are for", word, count)
		}
	}
}

func TestEqualInputsGiveEqualOutputs(t *testing.T) {
	for seed := range uint64(randomSeeds / 4) {
		if first, second := simulate(t, seed), simulate(t, seed); first.history.String() != second.history.String() {
			t.Errorf("seed %d gave two histories", seed)
		}
	}
}

// simulation steps a machine directly, in the runtime's place.
type simulation struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	*environment
	topics  *memoryTopics
	journal *memoryJournal
	machine *machine
	now     coord.Time

	clients    clients
	lastTicket uint64
	// waiting holds the client behind each request that is not yet answered.
	waiting map[uint64]string
	// onResponse, if set, gets each answer, or nil for one that failed.
	onResponse func(client string, response any)
	history    strings.Builder
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	start, topics := time.Unix(1_800_000_000, 0), newMemoryTopics()
	return &simulation{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), environment: testEnvironment(testSettings(t, nil), topics),
		topics: topics, journal: &memoryJournal{maxBatchBytes: 1 << 20}, now: coord.Time{Monotonic: start, Data: start}, clients: clients{},
	}
}

func simulate(t *testing.T, seed uint64) *simulation {
	s := newSimulation(t, seed)
	s.config.Classic = classic.Config{InitialRebalanceDelay: time.Duration(seed%2) * time.Second, MaxSize: 2 + int(seed%3)}
	s.config.MaxBatchBytes = 400
	s.journal.maxBatchBytes = s.config.MaxBatchBytes
	s.load()
	for i := range randomSteps {
		s.act()
		if seed%4 == 3 && i%11 == 0 {
			s.tell(func(m *machine, current *step.Step) { m.disconnected(current, connectionOf(fmt.Sprint(1+i%4))) })
		}
		s.pass(0)
		if i%50 == 0 {
			s.checkReplays()
		}
	}
	s.checkReplays()
	s.checkAllDrains()
	return s
}

func (s *simulation) fail(format string, args ...any) {
	s.t.Helper()
	lines := strings.Split(s.history.String(), "\n")
	s.t.Fatalf("seed %d: %s\n%s", s.seed, fmt.Sprintf(format, args...), strings.Join(lines[max(0, len(lines)-40):], "\n"))
}

func (s *simulation) replay(records []coord.Record) *machine {
	m := newMachine(s.environment)
	for _, record := range records {
		if err := applyBorrowed(m.Apply, record); err != nil {
			s.fail("replay: %v", err)
		}
	}
	return m
}

func (s *simulation) records() []coord.Record { return slices.Concat(s.journal.batches...) }

func (s *simulation) load() {
	s.machine, s.waiting = s.replay(s.records()), make(map[uint64]string)
	s.carryOut(s.machine.Loaded(s.now, 0))
}

func (s *simulation) tell(handle func(*machine, *step.Step)) {
	current := &step.Step{Now: s.now}
	handle(s.machine, current)
	s.carryOut(s.machine.finish(current))
}

func (s *simulation) topicsChanged(deleted ...string) {
	s.tell(func(m *machine, current *step.Step) { m.topicsChanged(current, nil, deleted) })
}

func (s *simulation) newTicket(client string) uint64 {
	s.lastTicket++
	s.waiting[s.lastTicket] = client
	return s.lastTicket
}

func ask[Q, R any](s *simulation, client string, handle handler[Q, R], request Q) {
	s.carryOut(handle.run(s.machine, s.now, coord.Ticket[R](s.newTicket(client)), request))
}

func askAsMember[Q, R any](s *simulation, client string, handle memberHandler[Q, R], request Q) {
	current := &step.Step{Now: s.now, Connection: connectionOf(client)}
	handle(s.machine, current, coord.Ticket[R](s.newTicket(client)), coord.Client{ClientID: client, Connection: current.Connection}, request)
	s.carryOut(s.machine.finish(current))
}

func (s *simulation) send(client string, request kmsg.Request) {
	switch request := request.(type) {
	case *kmsg.JoinGroupRequest:
		askAsMember(s, client, (*machine).join, request)
	case *kmsg.SyncGroupRequest:
		askAsMember(s, client, (*machine).sync, request)
	case *kmsg.HeartbeatRequest:
		askAsMember(s, client, (*machine).heartbeat, request)
	case *kmsg.ConsumerGroupHeartbeatRequest:
		askAsMember(s, client, (*machine).consumerHeartbeat, request)
	default:
		s.fail("cannot send a %T", request)
	}
}

// describeAny returns the description of a group of any type, or nil.
func describeAny(m *machine, id string) any {
	switch found := m.groups[id].(type) {
	case *classic.Group:
		return found.Describe()
	case *consumer.Group:
		return found.Describe()
	case *share.Group:
		return found.Describe()
	}
	return nil
}

// connectionOf lets the clients of two groups share a connection.
func connectionOf(client string) uint64 { return uint64(client[len(client)-1]) }

func (s *simulation) pass(duration time.Duration) {
	s.now = coord.Time{Monotonic: s.now.Monotonic.Add(duration), Data: s.now.Data.Add(duration)}
	for ticks := 0; !s.machine.Deadline().IsZero() && !s.machine.Deadline().After(s.now.Monotonic); ticks++ {
		if ticks > 1000 {
			s.fail("the machine spins")
		}
		s.carryOut(s.machine.Tick(s.now))
	}
}

func (s *simulation) carryOut(output step.Output) {
	var err error
	if len(output.Records) > 0 {
		_, err = s.journal.Append(output.Records, s.now.Data)
	}
	if errcode.Of(err) == errcode.MessageTooLarge && output.Records[0].Value == nil {
		s.fail("%d tombstones do not fit a batch", len(output.Records))
	}
	for _, reply := range output.Replies {
		ticket, result, failure := reply.Unpack()
		if failure != nil {
			result = failure
		} else if value := reflect.ValueOf(result); value.Kind() == reflect.Pointer && value.IsNil() {
			result = nil // The machine wants the request again.
		}
		client, isWaiting := s.waiting[ticket]
		if !isWaiting {
			s.fail("request %d was answered twice", ticket)
		}
		delete(s.waiting, ticket)
		if response, ok := result.(kmsg.Response); ok && err == nil {
			s.clients.learn(client, response)
			fmt.Fprintf(&s.history, "  %s: %s\n", client, formatResponse(response))
		} else if err == nil {
			fmt.Fprintf(&s.history, "  %s: %v\n", client, result)
		}
		if s.onResponse != nil {
			s.onResponse(client, map[bool]any{true: result}[err == nil])
		}
	}
	if err != nil {
		s.carryOut(s.machine.Refused(s.now, output.Records, err))
		return
	}
	for _, record := range output.Records {
		fmt.Fprintf(&s.history, "  + %s\n", formatRecord(record))
		if err := applyBorrowed(s.machine.Apply, record); err != nil {
			s.fail("apply: %v", err)
		}
	}
	if len(output.Records) == 1 {
		s.checkGroupRecord(output.Records[0])
	}
}

func (s *simulation) pick(choices ...string) string { return choices[s.random.IntN(len(choices))] }

func (s *simulation) act() {
	group := s.pick("g", "g", "g", "h")
	client := group + s.pick("1", "2", "3", "4")
	switch roll := s.random.IntN(100); {
	case roll < 60:
		s.actAsMember(group, client)
	case roll < 80:
		s.actOnOffsets(group, client)
	case roll < 90:
		s.pass(time.Duration(s.random.IntN(8000)) * time.Millisecond)
	default:
		s.actAsBroker(group)
	}
}

func (s *simulation) actAsMember(group, client string) {
	line := s.pick("join", "join", "join", "sync", "sync", "sync", "heartbeat") + " " + client + " group=" + group
	switch {
	case s.random.IntN(15) == 0:
		self := s.clients.get(client)
		ask(s, client, (*machine).leave, leaveGroup{group, []kmsg.LeaveGroupRequestMember{{MemberID: self.memberID}}})
		self.memberID = ""
		return
	case strings.HasPrefix(line, "join"):
		line += s.pick(" protocols=range", " protocols=range,sticky", " protocols=sticky,range") + s.pick("", "", " topics=payments")
		line += s.pick(" rebalance=0s", " rebalance=5s", " rebalance=20s", " rebalance=20s") + " session=15s"
		line += s.pick("", "", "", " member=")
		if client[1] > '2' {
			line += s.pick(" static=one", " static=one", " static=two")
		} else {
			line += s.pick(" v=3", " v=9")
		}
	case strings.HasPrefix(line, "sync"):
		line += fmt.Sprintf(" %[1]s1:%[2]d %[1]s2:b %[1]s3:c", group, s.lastTicket)
	}
	fmt.Fprintln(&s.history, line)
	s.send(client, s.clients.request(parseCommand(s.t, line), s.topics))
}

func (s *simulation) actOnOffsets(group, client string) {
	self, name := s.clients.get(client), s.pick("orders", "payments")
	id, _ := s.topics.Lookup(name)
	topics := []topicChange{{name: name, id: id}}
	for partition := range s.random.Int32N(3) + 1 {
		topics[0].partitions = append(topics[0].partitions, partitionChange{partition: partition, offset: int64(s.lastTicket)})
	}
	commit := &commitOffsets{group: s.pick(group, "simple"), Commit: step.Commit{Epoch: -1}, retentionMillis: never, topics: topics}
	transaction := coord.Transaction{ProducerID: s.random.Int64N(3)}
	switch s.random.IntN(8) {
	case 0:
		ask(s, client, (*machine).deleteOffsets, deleteOffsets{commit.group, topics})
		return
	case 1, 2:
		transaction.Marker = &coord.Marker{Commit: s.random.IntN(3) > 0}
		ask(s, client, (*machine).writeMarker, &transaction)
		return
	case 3, 4:
		commit.transaction = &transaction
	case 5:
		commit.retentionMillis = 60_000
	case 6:
		commit.MemberID, commit.Epoch = self.memberID, self.generation
	}
	ask(s, client, (*machine).commit, commit)
}

func (s *simulation) actAsBroker(group string) {
	event := s.pick("expire", "expire", "delete-groups", "recreate-topic", "restart", "refuse", "accept", "accept", "accept")
	fmt.Fprintln(&s.history, event)
	switch event {
	case "expire":
		s.now.Data = s.now.Data.Add(100 * time.Hour)
		s.tell((*machine).expire)
	case "delete-groups":
		ask(s, "admin", (*machine).deleteGroups, []string{group, "simple"})
	case "recreate-topic":
		s.topics.delete("payments")
		s.topicsChanged("payments")
		s.topics.create("payments", 3)
	case "restart":
		s.load()
	case "refuse":
		s.journal.refusal = errcode.NotEnoughReplicas
	case "accept":
		s.journal.refusal = errcode.None
	}
}

// checkGroupRecord compares a group that has just become Stable or Empty with its one record.
func (s *simulation) checkGroupRecord(record coord.Record) {
	var key kmsg.GroupMetadataKey
	if record.Value == nil || key.ReadFrom(record.Key) != nil || key.Version != classic.RecordType {
		return
	}
	if live, replayed := describeAny(s.machine, key.Group), describeAny(s.replay([]coord.Record{record}), key.Group); !reflect.DeepEqual(live, replayed) {
		s.fail("the live group is %+v, and its record gives %+v", live, replayed)
	}
}

func (s *simulation) checkReplays() {
	replayed, compacted := s.replay(s.records()), s.replay(compact(s.records()))
	if !reflect.DeepEqual(s.machine.offsets.byGroup, replayed.offsets.byGroup) ||
		!reflect.DeepEqual(s.machine.offsets.byProducer, replayed.offsets.byProducer) {
		s.fail("the live offsets differ from a replay")
	}
	if !reflect.DeepEqual(replayed.offsets.byGroup, compacted.offsets.byGroup) {
		s.fail("compaction changed the offsets")
	}
	for id := range compacted.groups {
		if !reflect.DeepEqual(describeAny(replayed, id), describeAny(compacted, id)) {
			s.fail("compaction changed group %s", id)
		}
	}
	for id := range s.machine.offsets.byGroup {
		if s.machine.groups[id] == nil {
			s.fail("group %s is gone, and its offsets are not", id)
		}
	}
}

// compact does to records what the log cleaner may: before the first open
// transaction, it drops aborted records, tombstones, and all but each key's last.
func compact(records []coord.Record) []coord.Record {
	aborted, stable := make(map[int]bool), len(records)
	open := make(map[int64][]int)
	for i, record := range records {
		if transaction := record.Transaction; transaction != nil && transaction.Marker == nil {
			open[transaction.ProducerID] = append(open[transaction.ProducerID], i)
		} else if transaction != nil {
			for _, index := range open[transaction.ProducerID] {
				aborted[index] = !transaction.Marker.Commit
			}
			delete(open, transaction.ProducerID)
		}
	}
	for _, indexes := range open {
		stable = min(stable, indexes[0])
	}
	last := make(map[string]int)
	for i, record := range records[:stable] {
		if !aborted[i] {
			last[string(record.Key)] = i
		}
	}
	var kept []coord.Record
	for i, record := range records {
		if i >= stable || record.Key == nil || !aborted[i] && last[string(record.Key)] == i && record.Value != nil {
			kept = append(kept, record)
		}
	}
	return kept
}

// checkAllDrains lets every client fall silent: nothing may be left behind.
func (s *simulation) checkAllDrains() {
	s.journal.refusal = errcode.None
	for producerID := range int64(3) {
		ask(s, "coordinator", (*machine).writeMarker, &coord.Transaction{ProducerID: producerID, Marker: &coord.Marker{}})
	}
	for range 20 {
		s.pass(time.Minute)
	}
	s.now.Data = s.now.Data.Add(s.config.OffsetsRetention)
	s.tell((*machine).expire)
	s.pass(0)
	if len(s.waiting) > 0 || !s.machine.Deadline().IsZero() {
		s.fail("requests %v are unanswered, and the deadline is %v", s.waiting, s.machine.Deadline())
	}
	store := s.machine.offsets
	if len(s.machine.groups)+len(store.byGroup)+len(store.byTopic)+len(store.byProducer) > 0 {
		s.fail("groups %v and offsets %+v are left", slices.Collect(maps.Keys(s.machine.groups)), store)
	}
	if left := s.replay(s.records()).groupIDs(); len(left) > 0 {
		s.fail("groups %v come back on replay", left)
	}
}

// FuzzApply checks that no record on a disk can crash the coordinator.
func FuzzApply(f *testing.F) {
	groupKey := (&kmsg.GroupMetadataKey{Version: classic.RecordType, Group: "g"}).AppendTo(nil)
	f.Add(groupKey, (&kmsg.GroupMetadataValue{Version: 3, ProtocolType: "consumer", Protocol: new("range"), Members: []kmsg.GroupMetadataValueMember{
		{MemberID: "a", InstanceID: new("one"), Subscription: subscription([]string{"orders"})}, {MemberID: "a"}, {MemberID: "b", InstanceID: new("one")},
	}}).AppendTo(nil))
	f.Add(encodeOffsetKey(offsetKey{"g", protocol.TopicPartition{Topic: "orders", Partition: 0}}), encodeOffsetValue(committedOffset{expireMillis: never}))
	f.Add([]byte{0}, []byte{})
	f.Add(codec.Key(5, "g", "a"), []byte(codec.NewValue().OptionalText("").OptionalText("").Text("").Text("").Texts([]string{"orders"}).Text("o.*").Int32(0).Text("").End(nil)))
	f.Add(codec.Key(8, "g", "a"), []byte(codec.NewValue().Int32(1).Int32(0).Int8(1).Partitions(assign.Set{{}}, nil).Count(0).End(nil)))
	f.Add(codec.Key(14, "g", "a"), []byte(codec.NewValue().Int32(1).Int32(0).Int8(0).Partitions(assign.Set{{}}, nil).End(nil)))
	settings := testSettings(f, nil)
	f.Fuzz(func(t *testing.T, key, value []byte) {
		m := newMachine(testEnvironment(settings, newMemoryTopics()))
		if m.Apply(coord.Record{Key: key, Value: bytes.Clone(value)}) != nil {
			return
		}
		now := coord.Time{Monotonic: time.Unix(1, 0), Data: time.Unix(1, 0)}
		m.Loaded(now, 0)
		for ticks := 0; !m.Deadline().IsZero(); ticks++ {
			if ticks > len(value)+10 {
				t.Fatal("the loaded group never drains")
			}
			now.Monotonic = now.Monotonic.Add(1000 * time.Hour)
			for _, record := range m.Tick(now).Records {
				if err := m.Apply(record); err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}
