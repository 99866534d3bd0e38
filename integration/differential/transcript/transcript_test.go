package transcript

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func normaliser(run uint32, port int) *Normaliser {
	return NewNormaliser(Scope{Port: port, Prefix: NamePrefix(run, false), Started: time.Now(), Origin: 1e12})
}

func differences(kafka, candidate kmsg.Response) []Difference {
	return Compare(
		normaliser(1, 1111).Reply(kafka, kafka.AppendTo(nil)),
		normaliser(2, 2222).Reply(candidate, candidate.AppendTo(nil)))
}

// fill gives every list one entry and every pointer a target, and returns the values at the leaves.
func fill(value reflect.Value) (leaves []reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		return fill(value.Elem())
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		if value.Type().Elem().Kind() == reflect.Uint8 {
			return []reflect.Value{value}
		}
		return fill(value.Index(0))
	case reflect.Struct:
		if value.Type() == reflect.TypeFor[kmsg.Tags]() {
			return []reflect.Value{value}
		}
		for field, content := range value.Fields() {
			if field.Name != "Version" {
				leaves = append(leaves, fill(content)...)
			}
		}
		return leaves
	}
	return []reflect.Value{value}
}

func spoil(leaf reflect.Value) {
	switch leaf.Kind() {
	case reflect.Struct:
		leaf.Addr().Interface().(*kmsg.Tags).Set(99, nil)
	case reflect.Slice:
		leaf.SetBytes([]byte("other"))
	case reflect.Array:
		leaf.Index(0).SetUint(1)
	case reflect.String:
		leaf.SetString("other")
	case reflect.Bool:
		leaf.SetBool(!leaf.Bool())
	case reflect.Float64:
		leaf.SetFloat(0.5)
	case reflect.Uint16, reflect.Uint32:
		leaf.SetUint(1)
	default:
		leaf.SetInt(-9)
	}
}

func TestEveryFieldOfEveryReplyIsCompared(t *testing.T) {
	for key := range int16(kmsg.MaxKey + 1) {
		if kmsg.ResponseForKey(key) == nil {
			continue
		}
		filled := func() (kmsg.Response, []reflect.Value) {
			response := kmsg.ResponseForKey(key)
			return response, fill(reflect.ValueOf(response).Elem())
		}
		kafka, leaves := filled()
		for i := range leaves {
			candidate, leaves := filled()
			if found := differences(kafka, candidate); len(found) > 0 {
				t.Fatalf("equal replies differ: %v", found)
			}
			spoil(leaves[i])
			if len(differences(kafka, candidate)) == 0 {
				t.Errorf("%s: a change to field %d went unnoticed in %+v", kmsg.NameForKey(key), i, candidate)
			}
		}
	}
}

func TestWhatCountsAsADifference(t *testing.T) {
	const uuid1, uuid2 = "11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"
	join := func(leader, member string) kmsg.Response {
		return &kmsg.JoinGroupResponse{LeaderID: leader, MemberID: member}
	}
	found := func(code int16, message *string, port int32) kmsg.Response {
		return &kmsg.FindCoordinatorResponse{ErrorCode: code, ErrorMessage: message, Port: port}
	}
	started := func(millis int64) kmsg.Response {
		return &kmsg.DescribeTransactionsResponse{TransactionStates: []kmsg.DescribeTransactionsResponseTransactionState{{StartTimestamp: millis}}}
	}
	listed := func(groups ...string) kmsg.Response {
		response := &kmsg.ListGroupsResponse{}
		for _, group := range groups {
			response.Groups = append(response.Groups, kmsg.ListGroupsResponseGroup{Group: group})
		}
		return response
	}
	fetched := func(topics ...string) kmsg.Response {
		response := &kmsg.FetchResponse{}
		for _, topic := range topics {
			response.Topics = append(response.Topics, kmsg.FetchResponseTopic{Topic: topic})
		}
		return response
	}
	described := func(topics ...string) kmsg.Response {
		response := &kmsg.DescribeTopicPartitionsResponse{}
		for _, topic := range topics {
			entry := kmsg.DescribeTopicPartitionsResponseTopic{Topic: &topic}
			if strings.HasPrefix(topic, "denied") {
				entry.ErrorCode = kerr.TopicAuthorizationFailed.Code
			}
			response.Topics = append(response.Topics, entry)
		}
		return response
	}
	now := time.Now().UnixMilli()
	for _, test := range []struct {
		name             string
		kafka, candidate kmsg.Response
		want             string // the path of the one difference
	}{
		{"a wrong error code", found(15, nil, 0), found(16, nil, 0), "FindCoordinator.ErrorCode"},
		{"other wording", found(15, new("a"), 0), found(15, new("b"), 0), ""},
		{"an explanation that Kafka lacks", found(15, nil, 0), found(15, new("b"), 0), ""},
		{"a missing explanation", found(15, new("a"), 0), found(15, nil, 0), "FindCoordinator.ErrorMessage"},
		{"a message on success", found(0, nil, 0), found(0, new("b"), 0), "FindCoordinator.ErrorMessage"},
		{"empty for null", found(0, nil, 0), found(0, new(""), 0), "FindCoordinator.ErrorMessage"},
		{"each broker's port", found(0, nil, 1111), found(0, nil, 2222), ""},
		{"some other port", found(0, nil, 1111), found(0, nil, 1111), "FindCoordinator.Port"},
		{"other ids", join("a-"+uuid1, "a-"+uuid1), join("a-"+uuid2, "a-"+uuid2), ""},
		{"an id that should repeat", join("a-"+uuid1, "a-"+uuid1), join("a-"+uuid1, "a-"+uuid2), "JoinGroup.MemberID"},
		{"two readings of the clock", started(now), started(now - 500), ""},
		{"two chosen times", started(1e12), started(1e12 + 1), "DescribeTransactions.TransactionStates[<producer 1>].StartTimestamp"},
		{"the order of a hash table", listed("a", "b"), listed("b", "a"), ""},
		{"any other order", fetched("a", "b"), fetched("b", "a"), "Fetch.Topics.order"},
		{"the order of denied topics", described("a", "denied1", "denied2"), described("a", "denied2", "denied1"), ""},
		{"the order of the topics before them", described("a", "b", "denied"), described("b", "a", "denied"), "DescribeTopicPartitions.Topics.order"},
		{"a denied topic that is not last", described("a", "denied"), described("denied", "a"), "DescribeTopicPartitions.Topics.order"},
		{"a repeated entry", listed("a"), listed("a", "a"), "ListGroups.Groups[a#2]"},
		{"the entries of other runs", listed(NamePrefix(1, false)+"a", NamePrefix(3, false)+"b"), listed(NamePrefix(2, false) + "a"), ""},
	} {
		var paths []string
		for _, difference := range differences(test.kafka, test.candidate) {
			paths = append(paths, difference.Path)
		}
		if got := strings.Join(paths, " "); got != test.want {
			t.Errorf("%s: differences at %q, want %q", test.name, got, test.want)
		}
	}
}

func TestBytesThatDecodingForgivesDiffer(t *testing.T) {
	response := &kmsg.HeartbeatResponse{}
	body := response.AppendTo(nil)
	got := Compare(normaliser(1, 1).Reply(response, body), normaliser(1, 1).Reply(response, append(body, 0)))
	if want := []Difference{{"Heartbeat.encoding", Absent, "+1 bytes"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestToolOutputKeepsAllButIDsAndWording(t *testing.T) {
	read := func(run uint32, stdout string) Field {
		return normaliser(run, 1).Tool("tool", ToolResult{Stdout: strings.ReplaceAll(stdout, "~", NamePrefix(run, false))}, Reading{})
	}
	kafka := read(1, "Topic: ~a  TopicId: AAAAAAAAAAAAAAAAAAAAAQ Partitions: 2\nSomeException: their words\n")
	if found := Compare(kafka, read(2, "Topic: ~a TopicId: BBBBBBBBBBBBBBBBBBBBBQ Partitions: 2\nSomeException: our words\n")); len(found) > 0 {
		t.Errorf("like outputs differ: %v", found)
	}
	if found := Compare(kafka, read(2, "Topic: ~a TopicId: BBBBBBBBBBBBBBBBBBBBBQ Partitions: 3\nOtherException: our words\n")); len(found) != 4 {
		t.Errorf("want two missing and two extra lines, got %v", found)
	}
}
