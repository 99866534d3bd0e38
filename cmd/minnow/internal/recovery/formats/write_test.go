package formats

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/link/uplink"
	"github.com/minnow/minnow/internal/platform/vfs"
)

var add = flag.Bool("add", false, "add the directory of a new format to testdata")

const (
	consumerMember = "consumer-member-000001"
	shareMember    = "share-member-000000001"
)

// longValue compresses, or the client would send it as it is.
var longValue = strings.Repeat("minnow ", 50)

func TestTheFormatThatThisVersionWritesIsKept(t *testing.T) {
	t.Parallel()
	path := write(t)
	format := formatOf(t, path)
	if check(t, path, clockFrom(writtenAt.Add(time.Hour))); t.Failed() {
		return
	}
	kept := filepath.Join("testdata", fmt.Sprint("format-", format))
	switch _, err := os.Stat(kept); {
	case *add && !errors.Is(err, fs.ErrNotExist):
		t.Fatalf("%s exists, and a format's directory is never written again", kept)
	case *add:
		if err := os.CopyFS(kept, os.DirFS(path)); err != nil {
			t.Fatal(err)
		}
	case err != nil:
		t.Fatalf("%v: run go test ./cmd/minnow/internal/recovery/formats -run IsKept -add", err)
	}
}

func formatOf(t *testing.T, path string) int {
	var identity struct{ Format int }
	data, err := os.ReadFile(filepath.Join(path, "minnow.identity"))
	if err == nil {
		data, err = vfs.VerifyChecksum(data)
	}
	if err := errors.Join(err, json.Unmarshal(data, &identity)); err != nil {
		t.Fatal(err)
	}
	return identity.Format
}

// write returns the directory of a broker that has been used, and has lost power at the end of its
// shutdown. Its last record of "prices" is only in the journal.
func write(t *testing.T) (path string) {
	path = t.TempDir()
	s := start(t, path, clockFrom(writtenAt), map[string]string{
		"minnow.cluster.id": "bWlubm93LWZvcm1hdHMtMQ", "transaction.max.timeout.ms": "86400000",
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3", "share.coordinator.state.topic.num.partitions": "3",
	})
	s.createTopic("orders", 2, "retention.ms=-1", "minnow.priority=7")
	s.createTopic("codecs", 1, "index.interval.bytes=512")
	s.createTopic("prices", 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0")
	s.createTopic("expiring", 1, "retention.ms=86400000", "segment.ms=3600000")
	for _, name := range []string{"idempotent", "ledger", "jobs", "readings"} {
		s.createTopic(name, 1)
	}
	s.writeRecords()
	s.writeGroups()
	s.writeTransactions()

	// Each kind of metadata record is both in the snapshot and in the log after it.
	s.writeMetadata("early", "alice", kadm.ScramSha256, "log.cleaner.backoff.ms")
	for i := range 450 {
		s.alterTopic("codecs", "retention.bytes", fmt.Sprint(1<<30+i))
	}
	s.writeMetadata("late", "bob", kadm.ScramSha512, "producer.id.expiration.ms")

	s.must(s.node.Expire(s.ctx))
	partitions := filepath.Join(path, "partitions")
	prices, earlier := fmt.Sprintf("%x-0", s.topicID("prices")), t.TempDir()
	s.must(os.CopyFS(filepath.Join(earlier, prices), os.DirFS(filepath.Join(partitions, prices))))
	s.produce(s.kafka, "prices", 0, writtenAt, "pear=3")
	s.commit("audit", 1, 1)
	s.await("the uplink knows that it has forwarded everything", func() bool {
		answers, err := report.Answers(ask[*kmsg.DescribeClusterResponse](s, report.NewRequest(uplink.ReportName)))
		var state uplink.Report
		return err == nil && answers[0].Decode(&state) == nil && state.ForwardedRecords == 2
	})
	s.wantNoWarnings()
	journals, _ := filepath.Glob(filepath.Join(partitions, "minnow.journal.*"))
	for _, journal := range journals {
		s.must(os.Link(journal, filepath.Join(earlier, filepath.Base(journal))))
	}
	s.must(s.node.Close())
	s.must(errors.Join(os.RemoveAll(filepath.Join(partitions, prices)), os.CopyFS(partitions, os.DirFS(earlier))))
	// The reserve is 4 MiB of nothing, and a broker makes both again.
	s.must(errors.Join(os.Remove(filepath.Join(path, "minnow.reserve")), os.Remove(filepath.Join(path, "minnow.lock"))))
	return path
}

func (s *site) createTopic(name string, partitions int32, configs ...string) {
	s.Helper()
	values := make(map[string]*string)
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		values[key] = &value
	}
	_, err := s.admin.CreateTopic(s.ctx, partitions, 1, values, name)
	s.must(err)
}

func (s *site) alter(kind kmsg.ConfigResourceType, name, key, value string) {
	s.Helper()
	s.mustCode(ask[*kmsg.IncrementalAlterConfigsResponse](s, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kind, ResourceName: name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
	}}}).Resources[0].ErrorCode)
}

func (s *site) alterTopic(name, key, value string) {
	s.Helper()
	s.alter(kmsg.ConfigResourceTypeTopic, name, key, value)
}

func (s *site) writeMetadata(name, user string, mechanism kadm.ScramMechanism, brokerKey string) {
	s.createTopic(name, 1)
	s.produce(s.kafka, name, 0, writtenAt, "of=a deleted topic")
	_, err := s.admin.DeleteTopic(s.ctx, name)
	s.must(err)
	s.createTopic(name, 1, "message.timestamp.type=LogAppendTime")
	s.alterTopic(name, "max.message.bytes", "2000000")
	_, err = s.admin.CreatePartitions(s.ctx, 2, name)
	s.must(err)
	s.alter(kmsg.ConfigResourceTypeBroker, "", brokerKey, "123456789")
	s.alter(kmsg.ConfigResourceTypeGroupConfig, name, "share.isolation.level", "read_committed")

	_, err = s.admin.AlterUserSCRAMs(s.ctx, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: user + "-secret"}})
	s.must(err)
	for _, acls := range []*kadm.ACLBuilder{
		kadm.NewACLs().Allow("User:" + user).Topics(name[:3]).ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpRead),
		kadm.NewACLs().Deny("User:" + user).DenyHosts("10.0.0.1").Groups(name).ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpAll),
	} {
		_, err = s.admin.CreateACLs(s.ctx, acls)
		s.must(err)
	}
	_, err = s.admin.AlterClientQuotas(s.ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: &user}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 500_000}},
	}})
	s.must(err)
}

func (s *site) writeRecords() {
	s.must(s.kafka.ProduceSync(s.ctx, &kgo.Record{
		Topic: "orders", Timestamp: writtenAt, Value: []byte("no key"), Headers: []kgo.RecordHeader{{Key: "source", Value: []byte("web")}},
	}).FirstErr())
	s.produce(s.kafka, "orders", 0, writtenAt, "a=1", "b=2")
	s.produce(s.kafka, "orders", 1, writtenAt, "c=3", "d=4", "e=5")
	_, err := s.admin.DeleteRecords(s.ctx, kadm.Offsets{"orders": {1: {Topic: "orders", Partition: 1, At: 1}}})
	s.must(err)

	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for i, codec := range codecs {
		client := s.client(kgo.ProducerBatchCompression(codec))
		s.produce(client, "codecs", 0, writtenAt.Add(time.Duration(i)*time.Second), "k="+longValue, "k="+longValue)
	}

	s.produce(s.kafka, "prices", 0, writtenAt, "apple=1", "pear=1", "plum=1", "apple=2", "plum", "pear=2")
	s.produce(s.kafka, "expiring", 0, writtenAt.Add(-48*time.Hour), "old=1", "old=2")
	s.produce(s.kafka, "expiring", 0, writtenAt, "new=3")
	s.produce(s.kafka, "readings", 0, writtenAt, "t=20", "t=21")
	s.produce(s.kafka, "jobs", 0, writtenAt, "j=0", "j=1", "j=2", "j=3", "j=4", "j=5")
	producerID := s.newProducerID()
	for sequence := range int32(3) {
		s.mustCode(s.produceInSequence(producerID, sequence).ErrorCode)
	}
}

// commit is for a group without members.
func (s *site) commit(group string, partition int32, offset int64) {
	s.Helper()
	s.must(s.admin.CommitAllOffsets(s.ctx, group, kadm.Offsets{
		"orders": {partition: {Topic: "orders", Partition: partition, At: offset, LeaderEpoch: 0, Metadata: "by " + group}},
	}))
}

// writeGroups leaves a member in a group of each kind.
func (s *site) writeGroups() {
	s.commit("audit", 0, 1)
	s.commit("billing", 0, 2)
	s.commit("shipping", 0, 3)

	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"orders"}}
	join := &kmsg.JoinGroupRequest{
		Group: "billing", SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 60_000, InstanceID: new("biller"), ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
	joined := ask[*kmsg.JoinGroupResponse](s, join)
	s.mustCode(joined.ErrorCode)
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "orders", Partitions: []int32{0, 1}}}}
	s.mustCode(ask[*kmsg.SyncGroupResponse](s, &kmsg.SyncGroupRequest{
		Group: "billing", Generation: joined.Generation, MemberID: joined.MemberID, InstanceID: join.InstanceID, ProtocolType: joined.ProtocolType, Protocol: joined.Protocol,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: assignment.AppendTo(nil)}},
	}).ErrorCode)

	s.mustCode(ask[*kmsg.ConsumerGroupHeartbeatResponse](s, &kmsg.ConsumerGroupHeartbeatRequest{
		Group: "shipping", MemberID: consumerMember, RebalanceTimeoutMillis: 60_000, SubscribedTopicNames: []string{"orders"},
		Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}).ErrorCode)

	s.alter(kmsg.ConfigResourceTypeGroupConfig, "workers", "share.auto.offset.reset", "earliest")
	s.mustCode(ask[*kmsg.ShareGroupHeartbeatResponse](s, &kmsg.ShareGroupHeartbeatRequest{
		GroupID: "workers", MemberID: shareMember, SubscribedTopicNames: []string{"jobs"},
	}).ErrorCode)
	s.acquire()
	const accept, release, reject = 1, 2, 3
	acknowledged := ask[*kmsg.ShareAcknowledgeResponse](s, &kmsg.ShareAcknowledgeRequest{
		GroupID: new("workers"), MemberID: new(shareMember), ShareSessionEpoch: 1,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: s.topicID("jobs"), Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{
			AcknowledgementBatches: []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{
				{LastOffset: 5, AcknowledgeTypes: []int8{accept, accept, release, reject, accept, release}},
			},
		}}}},
	})
	s.mustCode(acknowledged.ErrorCode)
	s.mustCode(acknowledged.Topics[0].Partitions[0].ErrorCode)
}

// writeTransactions has each one also commit an offset for the group "audit-TRANSACTIONAL_ID".
func (s *site) writeTransactions() {
	for i, id := range []string{"committed", "aborted", "open"} {
		client := s.client(kgo.TransactionalID(id), kgo.TransactionTimeout(24*time.Hour))
		s.must(client.BeginTransaction())
		s.produce(client, "ledger", 0, writtenAt, id+"=1", id+"=2")
		producerID, epoch, err := client.ProducerID(s.ctx)
		s.must(err)
		s.mustCode(ask[*kmsg.TxnOffsetCommitResponse](s, &kmsg.TxnOffsetCommitRequest{
			TransactionalID: id, Group: "audit-" + id, ProducerID: producerID, ProducerEpoch: epoch, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{
				Topic: "orders", TopicID: s.topicID("orders"), Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 2, Metadata: new("by " + id)}},
			}},
		}).Topics[0].Partitions[0].ErrorCode)
		if id != "open" {
			s.must(client.EndTransaction(s.ctx, id == "committed"))
			s.await("the transaction is complete", func() bool {
				return s.stableOffset("ledger") == int64(3*(i+1)) && strings.HasPrefix(s.transaction(id).State, "Complete")
			})
		}
	}
}
