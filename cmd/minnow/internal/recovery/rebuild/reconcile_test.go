package rebuild

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

func reconciled(t *testing.T, base *metadata.Image, surveys ...*Survey) (*metadata.Image, *Findings) {
	t.Helper()
	if base == nil {
		base, _ = metadata.DecodeImage(nil)
	}
	image, findings, err := Reconcile(base, surveys)
	if err != nil {
		t.Fatal(err)
	}
	return image, findings
}

func surveyOf(node int32, replicas ...Replica) *Survey {
	return &Survey{Format: surveyFormat, NodeID: node, DirectoryID: ID{byte(node)}, Replicas: replicas}
}

func orders(epoch int32, start, end int64) Replica {
	return Replica{TopicID: ID{1}, Topic: "orders", LeaderEpoch: epoch, StartOffset: start, EndOffset: end}
}

func want(t *testing.T, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s: got %v, want %s", what, got, want)
	}
}

func TestOnlyTheReplicasWithEveryCommittedRecordMayLead(t *testing.T) {
	damaged := func(r Replica) Replica {
		r.Damaged = true
		return r
	}
	for name, test := range map[string]struct {
		one, two Replica
		leaders  string
	}{
		"equal logs":                   {orders(3, 0, 9), orders(3, 0, 9), "[1 2]"},
		"the longer":                   {orders(3, 0, 8), orders(3, 0, 9), "[2]"},
		"a later epoch over a longer":  {orders(4, 0, 8), orders(3, 0, 9), "[1]"},
		"one that retention emptied":   {orders(3, 0, 8), orders(-1, 20, 20), "[2]"},
		"one that went on from there":  {orders(3, 0, 25), orders(-1, 20, 20), "[1]"},
		"the intact one of two equals": {damaged(orders(3, 0, 9)), orders(3, 0, 9), "[2]"},
		"a damaged one that is longer": {damaged(orders(3, 0, 9)), orders(3, 0, 8), "[1]"},
	} {
		image, _ := reconciled(t, nil, surveyOf(1, test.one), surveyOf(2, test.two))
		want(t, name, image.Topic("orders").Partitions[0].Eligible(), test.leaders)
	}
}

func TestAPartitionThatWasMovedStaysWhereItsRecordsAre(t *testing.T) {
	base, _ := reconciled(t, nil, surveyOf(1, orders(0, 0, 5)), surveyOf(2, orders(0, 0, 5)))
	image, findings := reconciled(t, base, surveyOf(1), surveyOf(2, orders(0, 0, 9)), surveyOf(3, orders(0, 0, 9)))
	want(t, "replicas", image.Topic("orders").Partitions[0].Replicas, "[2 3]")
	want(t, "partitions behind", findings.PartitionsBehind, "[]")

	_, findings = reconciled(t, image, surveyOf(1, orders(0, 0, 5)))
	want(t, "partitions behind without 2 and 3", findings.PartitionsBehind, "[orders-0]")
}

func TestTheLatestTopicOfANameKeepsIt(t *testing.T) {
	old, renewed, nameless := orders(0, 0, 5), orders(0, 0, 1), Replica{TopicID: ID{3}, EndOffset: 1}
	renewed.TopicID, renewed.MaxTimestamp = ID{2}, 1000
	base, _ := reconciled(t, nil, surveyOf(1, old))
	image, findings := reconciled(t, base, surveyOf(1, old, renewed, nameless))
	want(t, "the topic's id", image.Topic("orders").ID[0], "2")
	want(t, "topics left out", findings.TopicsLeftOut, fmt.Sprint([]ID{{3}, {1}}))
	want(t, "whether a broker may delete the old one", image.WasDeleted(protocol.TopicID(old.TopicID)), "false")
}

func TestEpochsAndProducerIDsGoOnPastThoseOnDisk(t *testing.T) {
	survey := surveyOf(1, orders(70_000, 0, 5), Replica{TopicID: ID{2}, Topic: metadata.TransactionsTopic, Partitions: 50, EndOffset: 1})
	survey.MaxCoordinatorEpoch = 90_000
	survey.noteProducer(1 << 40)
	survey.noteProducer(math.MaxInt64)
	image, _ := reconciled(t, nil, survey)
	want(t, "the leader epoch", image.Topic("orders").Partitions[0].LeaderEpoch, "80000")
	want(t, "the epoch of a coordinator with no records", image.Topic(metadata.TransactionsTopic).Partitions[49].LeaderEpoch, "100000")
	want(t, "its topic's cleanup", image.Topic(metadata.TransactionsTopic).Configs["cleanup.policy"], "compact")
	want(t, "the next producer id", image.NextProducerID(), fmt.Sprint(int64(1<<40+1+producerIDMargin)))
}

func TestSurveysThatDoNotBelongTogetherAreRefused(t *testing.T) {
	own, stranger, moved := surveyOf(1), surveyOf(2), surveyOf(1)
	own.ClusterID, stranger.ClusterID, moved.DirectoryID = "ours", "theirs", ID{9}
	for refusal, options := range map[string]Options{
		"two surveys of node 1":  {Surveys: []*Survey{own, own}},
		"so it is not lost":      {Surveys: []*Survey{own}, Lost: []int32{1}},
		`to cluster "theirs"`:    {Surveys: []*Survey{own, stranger}},
		`to cluster "another"`:   {Surveys: []*Survey{own}, Backup: &Backup{ClusterID: "another"}},
		"another data directory": {Surveys: []*Survey{moved}},
		"no survey is of this":   {Surveys: []*Survey{stranger}},
	} {
		if err := options.check(own); err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("got %v, want %q", err, refusal)
		}
	}
	for text, refusal := range map[string]string{
		"": "it is not what", "{}": "it is not what", `{"format":2}`: "newer Minnow", `{"format":1,"directoryId":"ab"}`: "32 hexadecimal digits",
	} {
		if _, err := ReadSurvey(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("%s got %v, want %q", text, err, refusal)
		}
	}
	base, _ := metadata.DecodeImage(nil)
	if _, _, err := Reconcile(base, []*Survey{surveyOf(1, Replica{Topic: "huge", Partitions: math.MaxInt32})}); err == nil {
		t.Error("a topic with 2^31 partitions was accepted")
	}
}
