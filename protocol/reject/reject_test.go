package reject_test

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/protocol/reject"
)

func TestAMessageGoesBesideEachErrorCode(t *testing.T) {
	err := errcode.New(errcode.NotController, "no controller")
	isErr := func(code int16, message *string) bool {
		return code == err.Code && message != nil && *message == err.Message
	}

	quorum := reject.WithMessage(&kmsg.DescribeQuorumRequest{}, reject.AtTop, err).(*kmsg.DescribeQuorumResponse)
	if !isErr(quorum.ErrorCode, quorum.ErrorMessage) {
		t.Errorf("got %+v", quorum)
	}
	growth := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "a"}, {Topic: "b"}}}
	topics := reject.WithMessage(growth, reject.PerTopic, err).(*kmsg.CreatePartitionsResponse).Topics
	if len(topics) != 2 || topics[1].Topic != "b" || !isErr(topics[1].ErrorCode, topics[1].ErrorMessage) {
		t.Errorf("got %+v", topics)
	}
	if len(growth.Topics) != 2 {
		t.Errorf("the request has become %+v", growth)
	}
	change := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "a"}}}
	resources := reject.WithMessage(change, reject.PerResource, err).(*kmsg.AlterConfigsResponse).Resources
	if len(resources) != 1 || resources[0].ResourceName != "a" || !isErr(resources[0].ErrorCode, resources[0].ErrorMessage) {
		t.Errorf("got %+v", resources)
	}
}

func TestEchoRefusesEachPartitionThatWasAsked(t *testing.T) {
	requested := &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "a", Partitions: []int32{4, 7}}}}
	message := new("no")
	got := reject.Echo[kmsg.ElectLeadersResponse](requested, errcode.NotController, message)
	want := kmsg.ElectLeadersResponse{ErrorCode: errcode.NotController, Topics: []kmsg.ElectLeadersResponseTopic{{
		Topic: "a",
		Partitions: []kmsg.ElectLeadersResponseTopicPartition{
			{Partition: 4, ErrorCode: errcode.NotController, ErrorMessage: message},
			{Partition: 7, ErrorCode: errcode.NotController, ErrorMessage: message},
		},
	}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEchoLeavesEmptyAListThatTheRequestLacks(t *testing.T) {
	got := reject.Echo[kmsg.DescribeACLsResponse](&kmsg.DescribeACLsRequest{}, errcode.ClusterAuthorizationFailed, nil)
	if got.ErrorCode != errcode.ClusterAuthorizationFailed || got.Resources != nil {
		t.Errorf("got %+v", got)
	}
}
