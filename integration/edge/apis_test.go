//go:build linux

package edge

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/protocol/batch"
)

// apiCase says how to make an API's costliest requests. All the lists and bytes of its request are
// inflated, as far as the broker allows.
type apiCase struct {
	// adjust, if set, makes the filled request get far into its handler, without harm to the target.
	adjust func(kmsg.Request)
	// special, if set, returns requests that are costly in some other way than by being long.
	special func(*target) []kmsg.Request
}

// inflated is the case of an API whose cost is in its lists.
func inflated() apiCase { return apiCase{} }

func adjusted[Request kmsg.Request](adjust func(Request)) apiCase {
	return apiCase{adjust: func(request kmsg.Request) { adjust(request.(Request)) }}
}

func (c apiCase) and(special func(*target) []kmsg.Request) apiCase {
	c.special = special
	return c
}

// apiCases must have a case for each API that the broker advertises.
func apiCases() map[kmsg.Key]apiCase {
	cases := map[kmsg.Key]apiCase{
		kmsg.Produce: adjusted(func(r *kmsg.ProduceRequest) {
			r.Acks, r.TransactionID, r.Topics[0].Partitions[0].Records = 1, nil, batchOf(batch.Uncompressed, 1, batch.Record{})[:70]
		}).and(costlyProduces),
		kmsg.Fetch:       adjusted(func(r *kmsg.FetchRequest) { r.MaxWaitMillis, r.MinBytes, r.SessionEpoch = 20, 1, 0 }).and(costlyFetches),
		kmsg.ShareFetch:  adjusted(func(r *kmsg.ShareFetchRequest) { r.MemberID, r.MaxRecords = new("m"), 500 }).and(costlyShareFetches),
		kmsg.ListOffsets: inflated().and(costlySeeks),
		kmsg.Metadata:    adjusted(func(r *kmsg.MetadataRequest) { r.Topics[0].TopicID = [16]byte{} }).and(everything(&kmsg.MetadataRequest{Version: 12})),
		kmsg.OffsetFetch: inflated().and(everything(&kmsg.OffsetFetchRequest{Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g"}, {Group: "g"}}})),
		kmsg.DescribeConfigs: adjusted(func(r *kmsg.DescribeConfigsRequest) {
			r.Resources[0].ResourceType, r.IncludeSynonyms, r.IncludeDocumentation = kmsg.ConfigResourceTypeTopic, true, true
		}).and(everything(&kmsg.DescribeConfigsRequest{Version: 4, IncludeSynonyms: true, IncludeDocumentation: true, Resources: slices.Repeat(
			[]kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}}, 3000)})),
		kmsg.ConsumerGroupHeartbeat: adjusted(func(r *kmsg.ConsumerGroupHeartbeatRequest) {
			r.Group, r.MemberID, r.RebalanceTimeoutMillis, r.Topics = "consumers", "m", 60_000, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		}).and(costlyExpressions),
		kmsg.ShareGroupHeartbeat: adjusted(func(r *kmsg.ShareGroupHeartbeatRequest) { r.GroupID, r.MemberID = "sharers", "m" }),
		kmsg.JoinGroup: adjusted(func(r *kmsg.JoinGroupRequest) {
			r.Group, r.InstanceID, r.ProtocolType, r.Protocols[0].Name = "classic", new("i"), "p", "range"
			r.SessionTimeoutMillis, r.RebalanceTimeoutMillis = 6000, 10
		}),
		kmsg.OffsetCommit: adjusted(func(r *kmsg.OffsetCommitRequest) { r.Group = "committers" }),
		kmsg.OffsetDelete: adjusted(func(r *kmsg.OffsetDeleteRequest) { r.Group = "committers" }),
		kmsg.DeleteGroups: adjusted(func(r *kmsg.DeleteGroupsRequest) { r.Groups[0] = "committers" }),
		kmsg.CreateTopics: adjusted(func(r *kmsg.CreateTopicsRequest) {
			r.ValidateOnly, r.Topics[0].Topic, r.Topics[0].NumPartitions, r.Topics[0].ReplicationFactor = true, "new", -1, -1
			r.Topics[0].ReplicaAssignment[0].Replicas[0], r.Topics[0].Configs[0] = 1, kmsg.CreateTopicsRequestTopicConfig{Name: "retention.ms", Value: new("1")}
		}),
		kmsg.CreatePartitions: adjusted(func(r *kmsg.CreatePartitionsRequest) { r.ValidateOnly, r.Topics[0].Count = true, 101 }).
			and(everything(&kmsg.CreatePartitionsRequest{TimeoutMillis: 10_000, ValidateOnly: true, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 10_000}}})),
		kmsg.DeleteTopics: adjusted(func(r *kmsg.DeleteTopicsRequest) { r.Topics[0] = kmsg.DeleteTopicsRequestTopic{Topic: new("gone")} }),
		kmsg.AlterConfigs: adjusted(func(r *kmsg.AlterConfigsRequest) { r.Resources[0].ResourceType = kmsg.ConfigResourceTypeTopic }),
		kmsg.IncrementalAlterConfigs: adjusted(func(r *kmsg.IncrementalAlterConfigsRequest) {
			r.Resources[0].ResourceType = kmsg.ConfigResourceTypeTopic
		}),
		kmsg.DescribeTopicPartitions: adjusted(func(r *kmsg.DescribeTopicPartitionsRequest) { r.ResponsePartitionLimit = 2000 }),
		kmsg.UnregisterBroker:        adjusted(func(r *kmsg.UnregisterBrokerRequest) { r.BrokerID = 99 }),
		kmsg.CreateACLs: adjusted(func(r *kmsg.CreateACLsRequest) {
			r.Creations[0] = kmsg.CreateACLsRequestCreation{
				ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "t", ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
				Principal: "User:a", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
			}
		}),
		kmsg.DescribeACLs: adjusted(func(r *kmsg.DescribeACLsRequest) {
			r.ResourceType, r.ResourceName, r.ResourcePatternType = kmsg.ACLResourceTypeAny, nil, kmsg.ACLResourcePatternTypeAny
			r.Operation, r.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
		}),
		kmsg.DeleteACLs: adjusted(func(r *kmsg.DeleteACLsRequest) {
			r.Filters[0] = kmsg.DeleteACLsRequestFilter{
				ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
				Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
			}
		}),
	}
	for _, key := range []kmsg.Key{
		kmsg.ApiVersions, kmsg.DescribeCluster, kmsg.FindCoordinator, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.OffsetForLeaderEpoch,
		kmsg.DeleteRecords, kmsg.DescribeLogDirs, kmsg.DescribeProducers, kmsg.UpdateFeatures, kmsg.DescribeQuorum, kmsg.AddRaftVoter,
		kmsg.RemoveRaftVoter, kmsg.ListConfigResources, kmsg.ElectLeaders, kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments,
		kmsg.DescribeClientQuotas, kmsg.AlterClientQuotas, kmsg.DescribeUserSCRAMCredentials, kmsg.AlterUserSCRAMCredentials,
		kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.DescribeGroups, kmsg.ListGroups, kmsg.ConsumerGroupDescribe,
		kmsg.ShareGroupDescribe, kmsg.ShareAcknowledge, kmsg.DescribeShareGroupOffsets, kmsg.AlterShareGroupOffsets,
		kmsg.DeleteShareGroupOffsets, kmsg.InitializeShareGroupState, kmsg.ReadShareGroupState, kmsg.WriteShareGroupState,
		kmsg.DeleteShareGroupState, kmsg.ReadShareGroupStateSummary, kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn,
		kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.WriteTxnMarkers, kmsg.DescribeTransactions, kmsg.ListTransactions,
	} {
		cases[key] = inflated()
	}
	return cases
}

func everything(request kmsg.Request) func(*target) []kmsg.Request {
	return func(*target) []kmsg.Request { return []kmsg.Request{request} }
}

func costlyProduces(*target) []kmsg.Request {
	large := batchOf(batch.Uncompressed, 1, batch.Record{Value: noise(1_000_000)})
	return []kmsg.Request{
		produceTo("sink", zstdBomb(20)),
		produceTo("sink", recompress(4, batch.Snappy, func(records []byte) []byte { return snappy.Encode(nil, records) })),
		produceTo("sink", recompress(10, batch.LZ4, func(records []byte) []byte {
			var compressed bytes.Buffer
			writer := lz4.NewWriter(&compressed) // Its blocks are the largest.
			_, _ = writer.Write(records)
			_ = writer.Close()
			return compressed.Bytes()
		})),
		produceTo("sink", batchOf(batch.Gzip, 3, batch.Record{Value: make([]byte, 3*mebibyte)})),
		produceTo("recompressed", large),
		produceTo("compacted", batchOf(batch.Zstd, 20_000, batch.Record{})), // The response names the records without a key.
		produceTo("sink", slices.Repeat([][]byte{large}, 9)...),
	}
}

func costlyFetches(*target) []kmsg.Request {
	parked := fetchFrom("t", 3500)
	parked.MinBytes, parked.MaxWaitMillis = 1, 100
	return []kmsg.Request{fetchFrom("large", 1), parked}
}

func costlyShareFetches(g *target) (requests []kmsg.Request) {
	for member := range floodConnections {
		requests = append(requests, &kmsg.ShareFetchRequest{
			Version: 1, GroupID: new("share"), MemberID: new("m" + strconv.Itoa(member)), MaxWaitMillis: 100, MinBytes: 1,
			MaxBytes: 50 * mebibyte, MaxRecords: 500, BatchSize: 500,
			Topics: []kmsg.ShareFetchRequestTopic{{TopicID: g.topicIDs["large"], Partitions: make([]kmsg.ShareFetchRequestTopicPartition, 1)}},
		})
	}
	return requests
}

func costlySeeks(*target) (requests []kmsg.Request) {
	for _, topic := range []string{"compressed", "escaped", "large"} {
		requests = append(requests, &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: 1}}},
		}})
	}
	return requests
}

func costlyExpressions(*target) (requests []kmsg.Request) {
	for index, expression := range []string{
		strings.Repeat(".{0,1000}", 1000), strings.Repeat(`\pL`, 5000), strings.Repeat(".?", 8000), strings.Repeat("(a|b)", 3000) + ".{0,1000}",
		strings.Repeat("a?", 1998) + ".{0,1000}", strings.Repeat("(a|b)", 999) + ".{0,1000}", strings.Repeat("names.", 2000),
	} {
		requests = append(requests, &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: fmt.Sprint("regex", index), MemberID: "m", RebalanceTimeoutMillis: 60_000,
			SubscribedTopicRegex: &expression, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		})
	}
	return requests
}

// floodAPIs sends each API's costliest requests, from clients that behave and then from clients that stall.
func (g *target) floodAPIs(isWanted func(kmsg.Key) bool) {
	cases := apiCases()
	for _, api := range g.ask(kmsg.NewPtrApiVersionsRequest()).(*kmsg.ApiVersionsResponse).ApiKeys {
		key := kmsg.Key(api.ApiKey)
		costly, hasCase := cases[key]
		if !hasCase {
			g.t.Errorf("%s has no case in apiCases: think of the requests that cost most for their size, and add one", key.Name())
		}
		if !hasCase || !isWanted(key) {
			continue
		}
		frames := g.costliestFrames(func() kmsg.Request {
			request := key.Request()
			g.fill(reflect.ValueOf(request).Elem(), "")
			if request.SetVersion(api.MaxVersion); costly.adjust != nil {
				costly.adjust(request)
			}
			return request
		})
		g.floodKafka(key.Name(), frames, time.Millisecond)
		if costly.special != nil {
			g.floodKafka(key.Name()+", special", g.specialFrames(costly), 300*time.Millisecond)
		}
	}
}

func (g *target) specialFrames(costly apiCase) (frames [][]byte) {
	for _, request := range costly.special(g) {
		frames = append(frames, frameOf(request))
	}
	return frames
}

func (g *target) floodKafka(name string, frames [][]byte, stallTime time.Duration) {
	g.flood(name+", stalled", g.Address, stallTime, func(index int, socket net.Conn) {
		stall(socket, frames[index/2%len(frames)], index%2 == 0)
	})
	g.flood(name, g.Address, 0, func(index int, socket net.Conn) {
		_ = roundTrip(socket, frames[index%len(frames)], io.Discard) // The last of the frames is refused.
	})
}

func TestNoRequestTakesABrokerPastItsMemoryLimit(t *testing.T) {
	g := startTarget(t, 64*mebibyte, 6000, "--memory-limit", "64MiB")
	g.floodAPIs(func(kmsg.Key) bool { return true })
	g.floodRoutes(func(string) bool { return true })
}

// These clients fill every share of the budget at once, and stall for long enough that holders are evicted.
func TestAllKindsOfCostlyRequestTogetherStayWithinTheMemoryLimit(t *testing.T) {
	g := startTarget(t, 64*mebibyte, 0, "--memory-limit", "64MiB")
	var frames, requests [][]byte
	cases := apiCases()
	for _, key := range slices.Sorted(maps.Keys(cases)) {
		if cases[key].special != nil {
			special := g.specialFrames(cases[key])
			frames = append(frames, special[:min(len(special), 7)]...)
		}
	}
	for _, route := range []string{"GET /api/v1/topics/{topic}/records", "GET /api/v1/topics/{topic}/records/tail", "POST /api/v1/topics/{topic}/records"} {
		own, _ := routeCases()[route].messages(route, g.httpAddress)
		requests = append(requests, own...)
	}
	for index := range floodConnections {
		socket := g.dial(g.httpAddress)
		defer socket.Close()
		go stall(socket, requests[index%len(requests)], index%5 == 0)
	}
	g.floodKafka("all kinds together", frames, harness.Size(6*time.Second, time.Minute))
}

// The bound is the one that docs/edge.md states for the edge profile. Requests may be 80 times
// as long here, so only the soak test sends those of every API.
func TestWithoutAMemoryLimitRequestsStayWithinTheStatedBound(t *testing.T) {
	g := startTarget(t, 1536*mebibyte, harness.Size(20_000, 499_000))
	g.floodAPIs(func(key kmsg.Key) bool {
		return harness.Size(key == kmsg.Produce || key == kmsg.ListOffsets || key == kmsg.ShareFetch || key == kmsg.Metadata, true)
	})
	g.floodRoutes(func(route string) bool { return harness.Size(route == "GET /api/v1/topics/{topic}/records", true) })
}

// The first half of the producers send most of their request at once, and so look fast.
func TestTricklingProducersBlockNobody(t *testing.T) {
	g := startTarget(t, 256*mebibyte, 0)
	large := batchOf(batch.Uncompressed, 1, batch.Record{Value: noise(1_000_000)})
	frame := frameOf(produceTo("sink", slices.Repeat([][]byte{large}, 9)...))
	for index := range 8 {
		socket := g.dial(g.Address)
		defer socket.Close()
		go func() {
			sent, err := socket.Write(frame[:[]int{8 * mebibyte, 5000}[index/4]])
			for ; err == nil; sent++ {
				<-time.After(100 * time.Millisecond)
				_, err = socket.Write(frame[sent : sent+1])
			}
		}()
	}
	for range 10 {
		harness.Must(t, g.serveBystander())
		g.store("sink", large)
	}
}
