package access_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const standardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

// eachField visits every field within a request or a response. With grow, an
// empty list or pointer first gets one item.
func eachField(value reflect.Value, grow bool, visit func(name string, field reflect.Value)) {
	switch kind := value.Kind(); {
	case kind == reflect.Pointer && grow && value.IsNil():
		value.Set(reflect.New(value.Type().Elem()))
		fallthrough
	case kind == reflect.Pointer && !value.IsNil():
		eachField(value.Elem(), grow, visit)
	case kind == reflect.Slice && value.Type().Elem().Kind() != reflect.Uint8:
		if grow {
			value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		}
		for i := range value.Len() {
			eachField(value.Index(i), grow, visit)
		}
	case kind == reflect.Struct:
		for about, field := range value.Fields() {
			if about.IsExported() {
				eachField(field, grow, visit)
				visit(about.Name, field)
			}
		}
	case kind == reflect.String:
		visit("", value)
	}
}

// requestAbout returns a request in which every name is the same, and every list has one item.
func requestAbout(key, version int16, name string, topicID [16]byte) kmsg.Request {
	request := kmsg.RequestForKey(key)
	eachField(reflect.ValueOf(request), true, func(label string, field reflect.Value) {
		switch {
		case field.Kind() == reflect.String:
			field.SetString(name)
		case label == "TopicID" && key != kmsg.Metadata.Int16() && key != kmsg.DeleteTopics.Int16():
			field.Set(reflect.ValueOf(topicID))
		case label == "Records":
			field.SetBytes(nodetest.BatchOf(batch.Plain(), "a"))
		case label == "Acks":
			field.SetInt(1)
		case label == "ResourceType":
			field.SetInt(int64(kmsg.ConfigResourceTypeTopic))
		}
	})
	request.SetVersion(version)
	return request
}

func TestEveryAPIIsRefusedOrFilteredWithoutItsACL(t *testing.T) {
	const secret = "secret"
	b := nodetest.Start(t, "minnow.topics", secret, "authorizer.class.name", standardAuthorizer, "super.users", "User:ANONYMOUS",
		"offsets.topic.num.partitions", "1", "transaction.state.log.num.partitions", "1")
	w := b.Dial()
	topicID := nodetest.Ask[*kmsg.MetadataResponse](w, nodetest.MetadataRequest(12, secret)).Topics[0].TopicID
	listings := []kmsg.Request{&kmsg.ListGroupsRequest{Version: 5}, &kmsg.ListTransactionsRequest{}, nodetest.MetadataRequest(12), &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 9}}
	lists := func(w *nodetest.Wire, listing kmsg.Request) (found bool) {
		eachField(reflect.ValueOf(nodetest.Ask[kmsg.Response](w, listing)), false, func(_ string, field reflect.Value) {
			found = found || field.Kind() == reflect.String && field.String() == secret
		})
		return found
	}
	for kind := range int8(2) {
		nodetest.Ask[kmsg.Response](w, &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorKey: secret, CoordinatorType: kind})
	}
	nodetest.Eventually(t, "a super user finds the name in every listing", func() bool {
		commit := requestAbout(kmsg.OffsetCommit.Int16(), 2, secret, topicID).(*kmsg.OffsetCommitRequest)
		commit.Generation, commit.MemberID = -1, ""
		nodetest.Ask[kmsg.Response](w, commit)
		nodetest.Ask[kmsg.Response](w, &kmsg.InitProducerIDRequest{TransactionalID: new(secret), TransactionTimeoutMillis: 60_000})
		return !slices.ContainsFunc(listings, func(listing kmsg.Request) bool { return !lists(w, listing) })
	})

	delete(b.Values, "super.users")
	b.Restart()
	w = b.Dial()
	for _, listing := range listings {
		nodetest.Eventually(t, "the coordinators have loaded", func() bool {
			return !slices.Contains(codesOf(nodetest.Ask[kmsg.Response](w, listing)), errcode.CoordinatorLoadInProgress)
		})
		if lists(w, listing) {
			t.Errorf("%s lists what the caller may not see", kmsg.NameForKey(listing.Key()))
		}
	}
	open := []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeCluster, kmsg.ListGroups, kmsg.ListTransactions}
	denials := []int16{
		errcode.TopicAuthorizationFailed, errcode.GroupAuthorizationFailed, errcode.ClusterAuthorizationFailed, errcode.TransactionalIDAuthorizationFailed,
	}
	for _, api := range nodetest.Ask[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{}).ApiKeys {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			// Produce is advertised from before it is served, and DescribeLogDirs long had no room for an error.
			if key := kmsg.Key(api.ApiKey); slices.Contains(open, key) || version < 3 && (key == kmsg.Produce || key == kmsg.DescribeLogDirs) {
				continue
			}
			codes := codesOf(nodetest.Ask[kmsg.Response](w, requestAbout(api.ApiKey, version, secret, topicID)))
			if !slices.ContainsFunc(codes, func(code int16) bool { return slices.Contains(denials, code) }) {
				t.Errorf("%s v%d is answered with %d", kmsg.NameForKey(api.ApiKey), version, codes)
			}
		}
	}
	if !strings.Contains(b.Log.String(), `msg="denied a request" principal=User:ANONYMOUS host=127.0.0.1 operation=WRITE`) {
		t.Error("the log does not tell of the denials")
	}
}

func codesOf(response kmsg.Response) (codes []int16) {
	eachField(reflect.ValueOf(response), false, func(name string, field reflect.Value) {
		if name == "ErrorCode" {
			codes = append(codes, int16(field.Int()))
		}
	})
	return codes
}

func TestAnACLActsAtOnceAndOutlivesARestart(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "orders", "authorizer.class.name", standardAuthorizer, "allow.everyone.if.no.acl.found", "true")
	wantAccess := func(w *nodetest.Wire, want string) {
		t.Helper()
		written := w.Produce("orders", 0, nodetest.BatchOf(batch.Plain(), "a")).ErrorCode
		read := w.Fetch(nodetest.FetchRequest("orders", 0))[0].ErrorCode
		if got := fmt.Sprint(errcode.Name(written), " ", errcode.Name(read)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	w := b.Dial()
	wantAccess(w, "NONE NONE")
	// Version 0 has no pattern type, and means a literal one.
	nodetest.Ask[kmsg.Response](w, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "orders", Principal: "User:*", Host: "*",
		Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}})
	wantAccess(w, "TOPIC_AUTHORIZATION_FAILED NONE")
	b.Restart()
	w = b.Dial()
	wantAccess(w, "TOPIC_AUTHORIZATION_FAILED NONE")
	if described := nodetest.Ask[*kmsg.DescribeACLsResponse](w, &kmsg.DescribeACLsRequest{ResourceType: 1, Operation: 1, PermissionType: 1}); len(described.Resources) != 1 {
		t.Errorf("got %+v", described)
	}
	nodetest.Ask[kmsg.Response](w, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{ResourceType: 1, Operation: 1, PermissionType: 1}}})
	wantAccess(w, "NONE NONE")
}

func TestWithoutAnAuthorizerACLsAreSaidToBeOff(t *testing.T) {
	request := &kmsg.DescribeACLsRequest{ResourceType: 1, Operation: 1, PermissionType: 1}
	nodetest.WantCode(t, nodetest.Ask[*kmsg.DescribeACLsResponse](nodetest.Start(t).Dial(), request).ErrorCode, errcode.SecurityDisabled)
}
