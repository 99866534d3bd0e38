package scenarios

import (
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestNullAndEmptyTopicListsDiffer(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "a,b").Dial()
	empty := []kmsg.MetadataRequestTopic{}
	for request, want := range map[*kmsg.MetadataRequest]int{
		{Version: 0, Topics: empty}: 2, {Version: 1}: 2, {Version: 1, Topics: empty}: 0, {Version: 13, Topics: empty}: 0,
	} {
		response := nodetest.Ask[*kmsg.MetadataResponse](w, request)
		if len(response.Topics) != want || len(response.Brokers) != 1 {
			t.Errorf("%+v got %+v", request, response)
		}
		if request.Version > 0 && response.ControllerID != response.Brokers[0].NodeID {
			t.Errorf("the controller %d is not a listed broker", response.ControllerID)
		}
	}
}

func TestAutoCreatedTopicServesAtOnce(t *testing.T) {
	w := nodetest.Start(t, "num.partitions", "3").Dial()
	request := nodetest.MetadataRequest(12, "new", "bad name", "new")
	nodetest.WantCode(t, nodetest.Ask[*kmsg.MetadataResponse](w, request).Topics[0].ErrorCode, errcode.UnknownTopicOrPartition)
	request.AllowAutoTopicCreation = true
	topics := nodetest.Ask[*kmsg.MetadataResponse](w, request).Topics
	if len(topics) != 2 || len(topics[0].Partitions) != 3 || topics[0].TopicID == [16]byte{} {
		t.Fatalf("got %+v", topics)
	}
	nodetest.WantCode(t, topics[1].ErrorCode, errcode.InvalidTopicException)
	w.MustProduce("new", 2, "v")
	nodetest.WantCode(t, nodetest.Ask[*kmsg.MetadataResponse](w, nodetest.MetadataRequest(3, "before-the-flag")).Topics[0].ErrorCode, errcode.None)
}

func TestAutoCreationCanBeTurnedOff(t *testing.T) {
	w := nodetest.Start(t, "auto.create.topics.enable", "false").Dial()
	nodetest.WantCode(t, nodetest.Ask[*kmsg.MetadataResponse](w, nodetest.MetadataRequest(1, "t")).Topics[0].ErrorCode, errcode.UnknownTopicOrPartition)
	nodetest.WantCode(t, nodetest.Ask[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"}).ErrorCode, errcode.None)
}

func TestCoordinatorThatCannotStartSaysWhy(t *testing.T) {
	b := nodetest.Start(t, "minnow.profile", "kafka")
	found := nodetest.Ask[*kmsg.FindCoordinatorResponse](b.Dial(), &kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: []string{"g"}}).Coordinators[0]
	if nodetest.WantCode(t, found.ErrorCode, errcode.CoordinatorNotAvailable); found.NodeID != -1 || !strings.Contains(b.Log.String(), "INVALID_REPLICATION_FACTOR") {
		t.Fatalf("got %+v", found)
	}
}

func TestEachListenerAdvertisesItsOwnAddress(t *testing.T) {
	b := nodetest.Start(t,
		"listeners", "INSIDE://127.0.0.1:0,OUTSIDE://localhost:0",
		"advertised.listeners", "INSIDE://kafka:29092",
		"listener.security.protocol.map", "INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"inter.broker.listener.name", "INSIDE", "broker.rack", "r1")
	_, port, _ := net.SplitHostPort(b.Addrs()[1])
	for i, want := range []string{"kafka:29092", "localhost:" + port} {
		got := nodetest.Ask[*kmsg.DescribeClusterResponse](nodetest.Dial(t, b.Addrs()[i]), &kmsg.DescribeClusterRequest{}).Brokers[0]
		if net.JoinHostPort(got.Host, strconv.Itoa(int(got.Port))) != want || *got.Rack != "r1" {
			t.Errorf("listener %d advertises %+v, want %s", i, got, want)
		}
	}
}

func TestWildcardListenerAdvertisesTheAddressThatWasDialled(t *testing.T) {
	b := nodetest.Start(t, "listeners", "PLAINTEXT://:0")
	if got := nodetest.Ask[*kmsg.MetadataResponse](b.Dial(), nodetest.MetadataRequest(9)).Brokers[0].Host; got != "127.0.0.1" {
		t.Fatalf("advertised %q", got)
	}
}

func TestTooNewAPIVersionsIsAnsweredInV0(t *testing.T) {
	w := nodetest.Start(t).Dial()
	w.Send(&kmsg.ApiVersionsRequest{Version: 99})
	response := nodetest.Answer[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{})
	if nodetest.WantCode(t, response.ErrorCode, errcode.UnsupportedVersion); len(response.ApiKeys) != 1 || response.ApiKeys[0].ApiKey != 18 {
		t.Fatalf("got %+v", response)
	}
	retry := &kmsg.ApiVersionsRequest{Version: response.ApiKeys[0].MaxVersion, ClientSoftwareName: "a", ClientSoftwareVersion: "1.0", NodeID: -1}
	nodetest.WantCode(t, nodetest.Ask[*kmsg.ApiVersionsResponse](w, retry).ErrorCode, errcode.None)
	retry.ClusterID, retry.NodeID = new("another"), 1
	nodetest.WantCode(t, nodetest.Ask[*kmsg.ApiVersionsResponse](w, retry).ErrorCode, errcode.RebootstrapRequired)
	retry.ClientSoftwareName = "-a"
	nodetest.WantCode(t, nodetest.Ask[*kmsg.ApiVersionsResponse](w, retry).ErrorCode, errcode.InvalidRequest)
}

// Old clients test for exact versions or never negotiate, so every API but the
// one whose old versions need another record format must reach back to v0.
func TestEveryAdvertisedVersionIsAnswered(t *testing.T) {
	b := nodetest.Start(t)
	w := b.Dial()
	for _, served := range nodetest.Ask[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{}).ApiKeys {
		oldest := map[int16]int16{
			kmsg.Produce.Int16(): 3, kmsg.Fetch.Int16(): 4,
			// Version 0 of these was an early access, which Kafka has withdrawn.
			kmsg.ShareGroupHeartbeat.Int16(): 1, kmsg.ShareGroupDescribe.Int16(): 1, kmsg.ShareFetch.Int16(): 1, kmsg.ShareAcknowledge.Int16(): 1,
		}[served.ApiKey]
		if served.MinVersion > oldest {
			t.Errorf("%s starts at v%d", kmsg.NameForKey(served.ApiKey), served.MinVersion)
		}
		for version := oldest; version <= served.MaxVersion; version++ {
			request := kmsg.RequestForKey(served.ApiKey)
			request.SetVersion(version)
			switch request := request.(type) {
			case *kmsg.ProduceRequest:
				request.Acks = 1
			case *kmsg.DescribeACLsRequest:
				// As in Kafka, a filter of zeros closes the connection.
				request.ResourceType, request.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
				request.Operation, request.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
			}
			nodetest.Ask[kmsg.Response](w, request)
		}
	}
}
