package assign

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/minnow/minnow/protocol"
)

// catalog has the partition counts of the topics "0", "1" and so on.
type catalog []int

func (c catalog) Lookup(name string) (id protocol.TopicID, partitions int) {
	number, _ := strconv.Atoi(name)
	if number >= len(c) {
		return id, 0
	}
	return protocol.TopicID{1, byte(number >> 8), byte(number)}, c[number]
}

func (c catalog) Name(id protocol.TopicID) string { return strconv.Itoa(int(id[1])<<8 | int(id[2])) }

func (c catalog) names() []string {
	names := make([]string, len(c))
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}

// evolve runs an assignor on a group whose members, subscriptions and topics keep changing.
func evolve(t *testing.T, assignor func(Catalog, []Member) []Set, alike bool, check func(catalog, []Member, []Set)) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		topics := make(catalog, 1+random.IntN(5))
		var members []Member
		for round := range 15 {
			topics[random.IntN(len(topics))] = random.IntN(12)
			members = slices.DeleteFunc(members, func(Member) bool { return random.IntN(5) == 0 })
			for i := range 1 + random.IntN(3) {
				members = append(members, Member{ID: fmt.Sprint(round, "-", i), Topics: append(topics.names(), "99")})
			}
			if !alike {
				members[random.IntN(len(members))].Topics = slices.DeleteFunc(topics.names(), func(string) bool { return random.IntN(2) == 0 })
			}
			sets := assignor(topics, members)
			check(topics, members, sets)
			if t.Failed() {
				t.Fatalf("seed %d: topics %v, members %v: %v", seed, topics, members, sets)
			}
			for i := range members {
				members[i].Current = sets[i]
			}
		}
	}
}

// readers checks that members get only what they subscribe to, and all of it between them.
func readers(t *testing.T, topics catalog, members []Member, sets []Set) map[protocol.TopicIDPartition]int {
	counts := make(map[protocol.TopicIDPartition]int)
	for i, set := range sets {
		if !slices.Equal(set, NewSet(slices.Clone(set))) {
			t.Errorf("%v is not a set", set)
		}
		for _, partition := range set {
			name := topics.Name(partition.TopicID)
			if _, count := topics.Lookup(name); !slices.Contains(members[i].Topics, name) || int(partition.Partition) >= count {
				t.Errorf("member %d may not have %v", i, partition)
			}
			counts[partition]++
		}
	}
	for _, member := range members {
		for _, name := range member.Topics {
			id, count := topics.Lookup(name)
			for index := range int32(count) {
				if counts[protocol.TopicIDPartition{TopicID: id, Partition: index}] == 0 {
					t.Errorf("nobody has %s/%d", name, index)
				}
			}
		}
	}
	return counts
}

func wantOneReaderEach(t *testing.T, topics catalog, members []Member, sets []Set) {
	for partition, count := range readers(t, topics, members, sets) {
		if count != 1 {
			t.Errorf("%d members have %v", count, partition)
		}
	}
}

func wantUnchangedByARerun(t *testing.T, assignor func(Catalog, []Member) []Set, topics catalog, members []Member, sets []Set) {
	members = slices.Clone(members)
	for i := range members {
		members[i].Current = sets[i]
	}
	if again := assignor(topics, members); !reflect.DeepEqual(again, sets) {
		t.Errorf("a second run gives %v", again)
	}
}

func TestUniformLeavesNoMoveThatWouldHelp(t *testing.T) {
	evolve(t, Uniform, false, func(topics catalog, members []Member, sets []Set) {
		wantOneReaderEach(t, topics, members, sets)
		wantUnchangedByARerun(t, Uniform, topics, members, sets)
		for _, set := range sets {
			for other, member := range members {
				if len(set) >= len(sets[other])+2 && slices.ContainsFunc(set, func(p protocol.TopicIDPartition) bool { return slices.Contains(member.Topics, topics.Name(p.TopicID)) }) {
					t.Errorf("member %d could take one of %v", other, set)
				}
			}
		}
	})
}

func TestUniformMovesTheFewestPartitionsAmongEqualSubscribers(t *testing.T) {
	evolve(t, Uniform, true, func(topics catalog, members []Member, sets []Set) {
		total := len(readers(t, topics, members, sets))
		quota, spare := total/len(members), total%len(members)
		kept, keepable := 0, 0
		for i, member := range members {
			existing := len(member.Current.Filter(func(p protocol.TopicIDPartition) bool {
				_, count := topics.Lookup(topics.Name(p.TopicID))
				return int(p.Partition) < count
			}))
			keepable += min(existing, quota)
			if existing > quota && spare > 0 {
				keepable, spare = keepable+1, spare-1
			}
			kept += len(member.Current.Filter(sets[i].Has))
			if len(sets[i]) != quota && len(sets[i]) != quota+1 {
				t.Errorf("member %d has %d of %d", i, len(sets[i]), total)
			}
		}
		if kept != keepable {
			t.Errorf("%d partitions stayed, and %d could have", kept, keepable)
		}
	})
}

func TestRangeGivesEveryPartitionOnce(t *testing.T) {
	evolve(t, Range, false, func(topics catalog, members []Member, sets []Set) { wantOneReaderEach(t, topics, members, sets) })
}

func TestRangeGivesTheSameRunOfEachTopicStaticMembersFirst(t *testing.T) {
	topics := catalog{5, 5}
	sets := Range(topics, []Member{
		{ID: "a", Topics: topics.names()}, {ID: "b", InstanceID: "y", Topics: topics.names()}, {ID: "c", InstanceID: "x", Topics: topics.names()},
	})
	for i, want := range [][]int32{{4}, {2, 3}, {0, 1}} {
		for _, indexes := range sets[i].ByTopic() {
			if !slices.Equal(indexes, want) || len(sets[i]) != 2*len(want) {
				t.Errorf("member %d has %v, want %v of each topic", i, sets[i], want)
			}
		}
	}
}

func TestSharedGivesEveryMemberWork(t *testing.T) {
	for _, alike := range []bool{true, false} {
		evolve(t, Shared, alike, func(topics catalog, members []Member, sets []Set) {
			counts := readers(t, topics, members, sets)
			wantUnchangedByARerun(t, Shared, topics, members, sets)
			for i, member := range members {
				if len(sets[i]) == 0 && MetadataHash(topics, slices.Values(member.Topics)) != 0 {
					t.Errorf("member %d has nothing", i)
				}
			}
			for partition, count := range counts {
				if alike && count > (len(members)+len(counts)-1)/len(counts) {
					t.Errorf("%d members share %v", count, partition)
				}
			}
		})
	}
}

func TestFingerprintFollowsPartitionCounts(t *testing.T) {
	seen := make(map[int64]catalog)
	for first := range 30 {
		for second := range 30 {
			topics := catalog{first, second}
			fingerprint := MetadataHash(topics, slices.Values(topics.names()))
			if other, taken := seen[fingerprint]; taken {
				t.Fatalf("%v and %v have one fingerprint", topics, other)
			}
			seen[fingerprint] = topics
		}
	}
}

// BenchmarkAssign gives 10,000 partitions, all held by one member, to 1,000.
func BenchmarkAssign(b *testing.B) {
	for _, shape := range []struct{ topics, subscriptions int }{{1, 1}, {100, 1}, {1000, 1}, {100, 1000}} {
		topics := slices.Repeat(catalog{10_000 / shape.topics}, shape.topics)
		random := rand.New(rand.NewPCG(1, 0))
		members := make([]Member, 1000)
		for i := range members {
			members[i] = Member{ID: strconv.Itoa(i), Topics: topics.names()}
			if i > 0 && shape.subscriptions > 1 {
				members[i].Topics = slices.DeleteFunc(members[i].Topics, func(string) bool { return random.IntN(2) == 0 })
			}
		}
		members[0].Current = Uniform(topics, members[:1])[0]
		for _, each := range []struct {
			name     string
			assignor func(Catalog, []Member) []Set
		}{{"uniform", Uniform}, {"range", Range}, {"shared", Shared}} {
			b.Run(fmt.Sprintf("%s/topics=%d/subscriptions=%d", each.name, shape.topics, shape.subscriptions), func(b *testing.B) {
				for b.Loop() {
					each.assignor(topics, members)
				}
			})
		}
	}
}
