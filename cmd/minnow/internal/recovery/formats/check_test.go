package formats

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/minnow/minnow/cmd/minnow/internal/recovery/audit"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
)

func TestEveryFormatOpensWithAllThatItHolds(t *testing.T) {
	t.Parallel()
	kept, _ := filepath.Glob(filepath.Join("testdata", "format-*"))
	if len(kept) == 0 {
		t.Fatal("testdata has no directory")
	}
	for _, path := range kept {
		// A broker takes so long a stop for a jump of the clock, so nothing has aged today.
		t.Run(filepath.Base(path)+"/today", func(t *testing.T) { check(t, path, nil) })
		for name, later := range map[string]time.Duration{"an hour later": time.Hour, "a century later": 100 * 365 * 24 * time.Hour} {
			t.Run(filepath.Base(path)+"/"+name, func(t *testing.T) { check(t, path, clockFrom(writtenAt.Add(later))) })
		}
	}
}

// check opens a copy of a directory, compares it with what write put there, and goes on using it.
func check(t *testing.T, original string, clock *dataclock.Clock) {
	path := t.TempDir()
	if err := os.CopyFS(path, os.DirFS(original)); err != nil {
		t.Fatal(err)
	}
	checkFiles(t, path)
	wantCleanAudit(t, path)

	s := start(t, path, clock, nil)
	s.checkGroups()
	s.checkTransactions()
	// Retention and expiry must find nothing that has aged. Compaction finds only what write added last.
	s.wantRecords("prices", 0, "[3:apple=2 4:plum 5:pear=2 6:pear=3]")
	s.must(s.node.Expire(s.ctx))
	s.wantRecords("prices", 0, "[3:apple=2 4:plum 6:pear=3]")
	s.checkGroups()
	s.checkTopics()
	s.checkRecords()
	s.checkProducers()
	s.checkShareDelivery()
	s.finishTheOpenTransaction()
	s.checkUplink()
	s.wantNoWarnings("the clock is far from where the last run left it", "the upstream has no position")
	s.checkAccess()
	s.must(s.node.Close())
	wantCleanAudit(t, path)
}

// checkFiles sees that a directory has what no client can ask about.
func checkFiles(t *testing.T, path string) {
	stored, err := quorum.ReadBolt(filepath.Join(path, "metadata.db"), quorum.Keys{})
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := metadata.Replay(&quorum.Log{Snapshot: stored.Snapshot, SnapshotIndex: stored.SnapshotIndex})
	if err != nil || snapshot.Topic("early") == nil || snapshot.Topic("late") != nil {
		t.Errorf("the metadata's snapshot is not from between the topics early and late (%v)", err)
	}
	for _, pattern := range []string{"minnow.clock", "minnow.forwarded", "partitions/*/checkpoint", "partitions/*/*.idx", "partitions/*/*.1.log"} {
		if found, _ := filepath.Glob(filepath.Join(path, pattern)); len(found) == 0 {
			t.Errorf("there is no %s", pattern)
		}
	}
}

// wantCleanAudit does what minnow check does, and allows no finding but that the journal has records.
func wantCleanAudit(t *testing.T, path string) {
	t.Helper()
	settings, err := config.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	dir, err := datadir.OpenStopped(vfs.OS(), path)
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	report, err := audit.Check(t.Context(), dir, audit.Options{Settings: settings})
	isUnexpected := func(p audit.Problem) bool {
		return p.Remedy != audit.None || !strings.HasPrefix(p.Detail, "the journal has")
	}
	if err != nil || slices.ContainsFunc(report.Problems, isUnexpected) || report.Batches == 0 {
		t.Errorf("the audit found %+v (%v)", report, err)
	}
}

// read returns a partition's records, up to its last stable offset or its end.
func (s *site) read(topic string, partition int32, isolation kgo.IsolationLevel) (records []*kgo.Record) {
	s.Helper()
	list := s.admin.ListEndOffsets
	if isolation == kgo.ReadCommitted() {
		list = s.admin.ListCommittedOffsets
	}
	ends, err := list(s.ctx, topic)
	s.must(err)
	client := s.client(kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}))
	defer client.Close()
	for next := int64(0); next < ends[topic][partition].Offset; {
		fetches := client.PollFetches(s.ctx)
		s.must(fetches.Err())
		for _, record := range fetches.Records() {
			if next = record.Offset + 1; !record.Attrs.IsControl() {
				records = append(records, record)
			}
		}
	}
	return records
}

// describe gives each record as OFFSET:KEY=VALUE, and a tombstone as OFFSET:KEY.
func describe(records []*kgo.Record) (texts []string) {
	for _, record := range records {
		text := fmt.Sprintf("%d:%s", record.Offset, record.Key)
		if record.Value != nil {
			text += "=" + string(record.Value)
		}
		texts = append(texts, text)
	}
	return texts
}

func (s *site) wantRecords(topic string, partition int32, want string) {
	s.Helper()
	s.want("the records of "+topic, describe(s.read(topic, partition, kgo.ReadCommitted())), want)
}

// configs returns the configs of a resource that have been set through the API.
func (s *site) configs(kind kmsg.ConfigResourceType, name string) (set []string) {
	s.Helper()
	request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}
	for _, config := range ask[*kmsg.DescribeConfigsResponse](s, request).Resources[0].Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig || config.Source == kmsg.ConfigSourceGroupConfig || name == "" {
			set = append(set, config.Name+"="+*config.Value)
		}
	}
	slices.Sort(set)
	return set
}

func (s *site) checkTopics() {
	cluster, err := s.admin.Metadata(s.ctx)
	s.must(err)
	s.want("the cluster id", cluster.Cluster, "bWlubm93LWZvcm1hdHMtMQ")
	var topics []string
	for _, topic := range cluster.Topics.Sorted() {
		topics = append(topics, fmt.Sprintf("%s:%d", topic.Topic, len(topic.Partitions)))
	}
	s.want("the topics", topics, "[__consumer_offsets:3 __share_group_state:3 __transaction_state:3 codecs:1 early:3 expiring:1 "+
		"idempotent:1 jobs:1 late:3 ledger:1 orders:2 prices:1 readings:1]")
	for topic, want := range map[string]string{
		"orders":   "[minnow.priority=7 retention.ms=-1]",
		"codecs":   "[index.interval.bytes=512 retention.bytes=1073742273]",
		"prices":   "[cleanup.policy=compact min.cleanable.dirty.ratio=0.0]",
		"expiring": "[retention.ms=86400000 segment.ms=3600000]",
		"early":    "[max.message.bytes=2000000 message.timestamp.type=LogAppendTime]",
		"late":     "[max.message.bytes=2000000 message.timestamp.type=LogAppendTime]",
	} {
		s.want("the configs of "+topic, s.configs(kmsg.ConfigResourceTypeTopic, topic), want)
	}
	for _, name := range []string{"early", "late"} {
		s.wantRecords(name, 0, "[]")
		s.want("the configs of a group", s.configs(kmsg.ConfigResourceTypeGroupConfig, name), "[share.isolation.level=read_committed]")
	}
	s.want("the brokers' configs", s.configs(kmsg.ConfigResourceTypeBroker, ""),
		"[log.cleaner.backoff.ms=123456789 min.insync.replicas=1 producer.id.expiration.ms=123456789]")
}

func (s *site) checkRecords() {
	orders := s.read("orders", 0, kgo.ReadCommitted())
	s.want("the orders", describe(orders), "[0:=no key 1:a=1 2:b=2]")
	s.want("the first order", fmt.Sprintf("%v %s %d", orders[0].Key == nil, orders[0].Headers, orders[0].Timestamp.UnixMilli()), "true [{source web}] 1768478400000")
	s.wantRecords("orders", 1, "[1:d=4 2:e=5]")
	s.wantRecords("expiring", 0, "[2:new=3]")
	starts, err := s.admin.ListStartOffsets(s.ctx, "orders", "expiring")
	s.must(err)
	s.want("the log starts", []int64{starts["orders"][1].Offset, starts["expiring"][0].Offset}, "[1 2]")

	var codecs []uint8
	for _, record := range s.read("codecs", 0, kgo.ReadCommitted()) {
		s.want("a value", string(record.Value), longValue)
		codecs = append(codecs, record.Attrs.CompressionType())
	}
	s.want("the codecs", codecs, "[0 0 1 1 2 2 3 3 4 4]")
	byTime, err := s.admin.ListOffsetsAfterMilli(s.ctx, writtenAt.Add(3500*time.Millisecond).UnixMilli(), "codecs")
	s.must(err)
	s.want("an offset found by time", byTime["codecs"][0].Offset, "8")
}

func (s *site) checkProducers() {
	producerID := s.read("idempotent", 0, kgo.ReadCommitted())[0].ProducerID
	s.want("the answer to a gap", kerr.ErrorForCode(s.produceInSequence(producerID, 5).ErrorCode), kerr.OutOfOrderSequenceNumber.Error())
	s.want("the offset of a repeat", s.produceInSequence(producerID, 1).BaseOffset, "1")
	s.want("the offset of the next batch", s.produceInSequence(producerID, 3).BaseOffset, "3")
	s.wantRecords("idempotent", 0, "[0:n=0 1:n=1 2:n=2 3:n=3]")
	if fresh, used := s.newProducerID(), s.transaction("open").ProducerID; fresh <= used {
		s.Errorf("a new producer has the id %d, and an old one %d", fresh, used)
	}
}

// offsets gives a group's offsets as TOPIC-PARTITION@OFFSET/METADATA.
func (s *site) offsets(group string) (texts []string) {
	s.Helper()
	offsets, err := s.admin.FetchOffsets(s.ctx, group)
	s.must(cmp.Or(err, offsets.Error()))
	for _, offset := range offsets.Sorted() {
		texts = append(texts, fmt.Sprintf("%s-%d@%d/%s", offset.Topic, offset.Partition, offset.At, offset.Metadata))
	}
	return texts
}

func (s *site) checkGroups() {
	for group, want := range map[string]string{
		"audit": "[orders-0@1/by audit orders-1@1/by audit]", "billing": "[orders-0@2/by billing]", "shipping": "[orders-0@3/by shipping]",
		"audit-committed": "[orders-0@2/by committed]", "audit-aborted": "[]", "audit-open": "[]",
	} {
		s.want("the offsets of "+group, s.offsets(group), want)
	}

	classic, err := s.admin.DescribeGroups(s.ctx, "billing")
	s.must(cmp.Or(err, classic.Error()))
	billing := classic["billing"]
	if len(billing.Members) != 1 {
		s.Fatalf("the classic group is %+v", billing)
	}
	s.want("the classic group", []any{billing.State, billing.Protocol, *billing.Members[0].InstanceID, billing.AssignedPartitions().Sorted()}, "[Stable range biller [{orders [0 1]}]]")
	s.mustCode(ask[*kmsg.HeartbeatResponse](s, &kmsg.HeartbeatRequest{Group: "billing", Generation: 1, MemberID: billing.Members[0].MemberID}).ErrorCode)

	consumer, err := s.admin.DescribeConsumerGroups(s.ctx, "shipping")
	s.must(cmp.Or(err, consumer.Error()))
	shipping := consumer["shipping"]
	if len(shipping.Members) != 1 {
		s.Fatalf("the consumer group is %+v", shipping)
	}
	member := shipping.Members[0]
	s.want("the consumer group", []any{shipping.State, member.MemberID, member.Assignment.Sorted()}, "[Stable "+consumerMember+" [{orders [0 1]}]]")
	s.mustCode(ask[*kmsg.ConsumerGroupHeartbeatResponse](s, &kmsg.ConsumerGroupHeartbeatRequest{
		Group: "shipping", MemberID: consumerMember, MemberEpoch: member.MemberEpoch, RebalanceTimeoutMillis: -1,
	}).ErrorCode)

	workers := ask[*kmsg.ShareGroupDescribeResponse](s, &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{"workers"}}).Groups[0]
	if len(workers.Members) != 1 {
		s.Fatalf("the share group is %+v", workers)
	}
	s.want("the share group", []any{workers.GroupState, workers.Members[0].MemberID, workers.Members[0].SubscribedTopicNames}, "[Stable "+shareMember+" [jobs]]")
}

func (s *site) checkShareDelivery() {
	described := ask[*kmsg.DescribeShareGroupOffsetsResponse](s, &kmsg.DescribeShareGroupOffsetsRequest{
		Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: "workers"}},
	}).Groups[0]
	s.mustCode(described.ErrorCode)
	s.want("the share group's start", described.Topics[0].Partitions[0].StartOffset, "2")
	var deliveries []string
	for _, run := range s.acquire() {
		deliveries = append(deliveries, fmt.Sprintf("%d-%d#%d", run.FirstOffset, run.LastOffset, run.DeliveryCount))
	}
	s.want("the released records, with their delivery counts", deliveries, "[2-2#2 5-5#2]")
}

func (s *site) transaction(id string) kadm.DescribedTransaction {
	s.Helper()
	described, err := s.admin.DescribeTransactions(s.ctx, id)
	s.must(cmp.Or(err, described[id].Err))
	return described[id]
}

func (s *site) checkTransactions() {
	s.want("the transactions", []string{s.transaction("committed").State, s.transaction("aborted").State, s.transaction("open").State}, "[CompleteCommit CompleteAbort Ongoing]")
	s.wantRecords("ledger", 0, "[0:committed=1 1:committed=2]")
	s.want("all records of the ledger", describe(s.read("ledger", 0, kgo.ReadUncommitted())),
		"[0:committed=1 1:committed=2 3:aborted=1 4:aborted=2 6:open=1 7:open=2]")
}

func (s *site) finishTheOpenTransaction() {
	open := s.transaction("open")
	s.mustCode(ask[*kmsg.EndTxnResponse](s, &kmsg.EndTxnRequest{TransactionalID: "open", ProducerID: open.ProducerID, ProducerEpoch: open.ProducerEpoch, Commit: true}).ErrorCode)
	s.await("the transaction is complete", func() bool { return s.transaction("open").State == "CompleteCommit" })
	s.wantRecords("ledger", 0, "[0:committed=1 1:committed=2 6:open=1 7:open=2]")
	s.want("the transaction's offsets", s.offsets("audit-open"), "[orders-0@2/by open]")
}

// checkUplink has only the directory to go by, since the hub is new.
func (s *site) checkUplink() {
	s.produce(s.kafka, "readings", 0, writtenAt, "t=22")
	s.want("the records that were not yet forwarded", s.forwarded("22"), "[22]")
}

func (s *site) checkAccess() {
	described, err := s.admin.DescribeACLs(s.ctx, kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Operations().Allow().AllowHosts().Deny().DenyHosts())
	s.must(err)
	var acls []string
	for _, result := range described {
		for _, a := range result.Described {
			acls = append(acls, fmt.Sprintln(a.Principal, a.Host, a.Permission, a.Operation, a.Type, a.Pattern, a.Name))
		}
	}
	slices.Sort(acls)
	s.want("the ACLs", strings.Join(acls, ""), "User:alice * ALLOW READ TOPIC PREFIXED ear\nUser:alice 10.0.0.1 DENY ALL GROUP LITERAL early\n"+
		"User:bob * ALLOW READ TOPIC PREFIXED lat\nUser:bob 10.0.0.1 DENY ALL GROUP LITERAL late\n")

	for want, login := range map[string]sasl.Mechanism{
		"[early]": scram.Auth{User: "alice", Pass: "alice-secret"}.AsSha256Mechanism(),
		"[late]":  scram.Auth{User: "bob", Pass: "bob-secret"}.AsSha512Mechanism(),
	} {
		visible, err := kadm.NewClient(s.client(kgo.SeedBrokers(s.node.Addrs()[1]), kgo.SASL(login))).ListTopics(s.ctx)
		s.must(err)
		s.want("what a user may see", visible.Names(), want)
	}

	quotas, err := s.admin.DescribeClientQuotas(s.ctx, false, nil)
	s.must(err)
	var rates []string
	for _, quota := range quotas {
		for _, value := range quota.Values {
			rates = append(rates, fmt.Sprintf("%s:%s=%.0f", *quota.Entity[0].Name, value.Key, value.Value))
		}
	}
	slices.Sort(rates)
	s.want("the quotas", rates, "[alice:producer_byte_rate=500000 bob:producer_byte_rate=500000]")
}
