package datacmd

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/recovery/rebuild"
)

// surveys returns the paths of the surveys of stopped nodes.
func (s *site) surveys(ids ...int32) (paths []string) {
	s.t.Helper()
	for _, id := range ids {
		code, survey, stderr := runToEnd(s.t, nil, "metadata", "survey", "--data-dir", s.dir(id))
		if code != cli.ExitSuccess {
			s.t.Fatal(stderr)
		}
		paths = append(paths, s.path(fmt.Sprintf("node-%d.json", id)))
		s.must(os.WriteFile(paths[len(paths)-1], []byte(survey), 0o600))
	}
	return paths
}

// recoverAll runs the same recovery on each node, and returns the founder's plan.
func (s *site) recoverAll(ids []int32, flags ...string) (founders rebuild.Plan) {
	s.t.Helper()
	surveys := s.surveys(ids...)
	for _, id := range ids {
		var plan rebuild.Plan
		s.result(&plan, cli.ExitSuccess, slices.Concat([]string{"metadata", "recover", "--yes", "--data-dir", s.dir(id)}, surveys, flags)...)
		if plan.Founder == id {
			founders = plan
		}
	}
	return founders
}

// transact commits one record to a topic's first partition, and returns it as it was acknowledged.
func (s *site) transact(id, topic string) *kgo.Record {
	s.t.Helper()
	client, record := s.client(kgo.TransactionalID(id)), &kgo.Record{Topic: topic}
	defer client.Close()
	s.must(errors.Join(client.BeginTransaction(), client.ProduceSync(s.ctx, record).FirstErr(), client.EndTransaction(s.ctx, kgo.TryCommit)))
	return record
}

func TestAnOlderBackupAndTheSegmentsGiveAWorkingCluster(t *testing.T) {
	t.Parallel()
	s, all := newSite(t, 3), []int32{1, 2, 3}
	s.start(all...)
	s.awaitHealth(3)
	s.createTopic("early", 1, 3, map[string]*string{"retention.ms": new("86400000"), "segment.ms": new("86400000")})
	s.createTopic("renewed", 1, 3, nil)
	s.produce("early", 0, 2)
	s.produce("renewed", 0, 3)
	clusterID, archive := s.nodes[1].Image().ClusterID(), s.path("archive")
	s.wantText(s.minnow(cli.ExitSuccess, "backup", archive, "--url", s.serveBackups(2)), "a metadata backup", "2 topics")

	// None of this is in the backup, and neither are the internal topics.
	admin := kadm.NewClient(s.client())
	_, deleteErr := admin.DeleteTopic(s.ctx, "renewed")
	_, growErr := admin.CreatePartitions(s.ctx, 1, "early")
	s.must(errors.Join(deleteErr, growErr))
	s.createTopic("renewed", 1, 2, nil)
	s.createTopic("later", 4, 2, nil)
	s.produce("renewed", 0, 1)
	s.produce("later", 1, 3)
	s.produce("early", 1, 1)
	s.must(admin.CommitAllOffsets(s.ctx, "readers", kadm.Offsets{"later": {1: {At: 2, LeaderEpoch: -1}}}))
	before := s.transact("transactor", "later")
	s.stop(all...)
	s.start(all...)
	s.awaitHealth(3)
	highestID := s.produce("early", 0, 1)
	leaderEpoch := s.nodes[1].Image().Topic("early").Partitions[0].LeaderEpoch
	s.stop(all...)
	for _, id := range all {
		s.must(os.Remove(filepath.Join(s.dir(id), "metadata.db")))
	}
	if err := s.tryStart(1); err == nil || !strings.Contains(err.Error(), "minnow metadata recover") {
		t.Fatalf("a start without metadata got %v", err)
	}

	plan := s.recoverAll(all, "--backup", archive)
	if got := fmt.Sprint(plan.Findings.TopicsAdded, plan.Findings.TopicsGrown); got != "[__consumer_offsets __transaction_state later renewed] [early]" {
		t.Errorf("the topics added and grown are %s", got)
	}
	s.start(all...)
	s.awaitHealth(3)
	image := s.nodes[3].Image()
	early, later := image.Topic("early"), image.Topic("later")
	if image.ClusterID() != clusterID || early.Configs["retention.ms"] != "-1" || early.Configs["segment.ms"] != "86400000" || early.Partitions[0].LeaderEpoch <= leaderEpoch ||
		later.Configs["retention.ms"] != "-1" || len(later.Partitions) != 4 || len(later.Partitions[3].Replicas) != 2 {
		t.Errorf("cluster %s has %+v and %+v", image.ClusterID(), early, later)
	}
	s.wantOffsets("early", 0, "[0 1 2]")
	s.wantOffsets("early", 1, "[0]")
	s.wantOffsets("renewed", 0, "[0]")
	s.wantOffsets("later", 0, "[0]")
	s.wantOffsets("later", 1, "[0 1 2]")
	if offsets, err := kadm.NewClient(s.client()).FetchOffsets(s.ctx, "readers"); err != nil || offsets["later"][1].At != 2 {
		t.Errorf("the group has %+v, %v", offsets, err)
	}
	if id := s.produce("later", 3, 1); id <= highestID {
		t.Errorf("producer id %d was given after %d", id, highestID)
	}
	after := s.transact("transactor", "later")
	if after.ProducerID != before.ProducerID || after.ProducerEpoch <= before.ProducerEpoch {
		t.Errorf("the transactor has id %d and epoch %d after %d and %d", after.ProducerID, after.ProducerEpoch, before.ProducerID, before.ProducerEpoch)
	}
	// A coordinator that stops just after a commit writes the marker again when it is back, as
	// Kafka's does. So the record that the first read appended has no fixed offset.
	s.wantOffsets("later", 0, fmt.Sprint([]int64{before.Offset, after.Offset - 1, after.Offset}))
}

func TestAClusterComesBackFromALostMajority(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	s.start(1, 2, 3)
	s.awaitHealth(3)
	s.createTopic("orders", 3, 3, map[string]*string{"min.insync.replicas": new("2")})
	s.createTopic("single", 3, 1, nil)
	for partition := range int32(3) {
		s.produce("orders", partition, 2)
		s.produce("single", partition, 1)
	}
	s.must(kadm.NewClient(s.client()).CommitAllOffsets(s.ctx, "readers", kadm.Offsets{"orders": {0: {At: 1, LeaderEpoch: -1}}}))
	single := s.nodes[3].Image().Topic("single")
	s.stop(3, 1, 2)
	s.must(errors.Join(os.RemoveAll(s.dir(1)), os.RemoveAll(s.dir(2))))

	before, command := s.contents(s.dir(3)), []string{"metadata", "recover", "--data-dir", s.dir(3)}
	s.wantText(s.minnow(cli.ExitFailure, append(command, "--yes", "--lost", "1")...), "broker 2 has no survey")
	s.wantText(s.minnow(cli.ExitUsage, append(command, "--lost", "1,2")...), "--yes")
	s.wantText(s.minnow(cli.ExitSuccess, append(command, "--lost", "1,2", "--dry-run")...), "Partitions that begin empty", "Nothing was changed")
	if !maps.Equal(before, s.contents(s.dir(3))) {
		t.Fatal("files have changed")
	}
	if plan := s.recoverAll([]int32{3}, "--lost", "1,2"); len(plan.Findings.PartitionsEmptied) != 2 {
		t.Errorf("the findings are %+v", plan.Findings)
	}
	s.wantText(s.minnow(cli.ExitFailure, append(command, "--yes", "--lost", "1,2", s.path("node-3.json"))...), "if it was recovered, start it")

	s.start(3)
	s.start(1, 2)
	s.awaitHealth(3)
	if lost := s.operate(1, cli.ExitSuccess, "loss", "list"); strings.Count(lost, "all of the partition's replicas were lost") != 2 {
		t.Errorf("the losses are\n%s", lost)
	}
	for index, p := range single.Partitions {
		s.wantOffsets("single", int32(index), map[bool]string{true: "[0]", false: "[]"}[p.Replicas[0] == 3])
	}
	// The survivor is needed no longer.
	s.stop(3)
	for partition := range int32(3) {
		s.wantOffsets("orders", partition, "[0 1]")
	}
	if offsets, err := kadm.NewClient(s.client()).FetchOffsets(s.ctx, "readers"); err != nil || offsets["orders"][0].At != 1 {
		t.Errorf("the group has %+v, %v", offsets, err)
	}
}

func TestTheSurvivorWithTheNewestMetadataFoundsAndTheLongestLogLeads(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	s.start(1, 2, 3)
	s.awaitHealth(3)
	s.createTopic("orders", 1, 3, nil)
	s.produce("orders", 0, 1)
	s.stop(1)
	s.produce("orders", 0, 2)
	s.stop(2, 3)
	if plan := s.recoverAll([]int32{1, 2}, "--lost", "3"); plan.Founder != 2 {
		t.Errorf("node %d is the founder", plan.Founder)
	}
	s.start(1, 2)
	s.wantOffsets("orders", 0, "[0 1 2]")
	if err := s.tryStart(3); err == nil || !strings.Contains(err.Error(), "empty data directory") {
		t.Errorf("a node that was given up came back with %v", err)
	}
}

func TestAClustersBackupGivesANewClusterItsTopics(t *testing.T) {
	t.Parallel()
	old, s := newSite(t, 3), newSite(t, 3)
	old.start(1, 2, 3)
	old.awaitHealth(3)
	old.createTopic("orders", 3, 2, nil)
	old.stop(1, 2, 3)
	for id := int32(1); id <= 3; id++ {
		// Whichever node was the controller has the topic for sure.
		if strings.Contains(old.minnow(cli.ExitSuccess, "metadata", "dump", "--data-dir", old.dir(id)), "orders") {
			old.minnow(cli.ExitSuccess, "backup", old.path("archive"), "--data-dir", old.dir(id))
			s.wantText(s.minnow(cli.ExitSuccess, "restore", old.path("archive"), "--data-dir", s.dir(id)), fmt.Sprint("Start node ", id))
			break
		}
	}
	s.start(1, 2, 3)
	s.awaitHealth(3)
	for partition := range int32(3) {
		s.wantOffsets("orders", partition, "[]")
	}
}

func TestARecoveryFromABackupNamesWhatItCannotKnow(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, "minnow.topics", "orders")
	s.start(1)
	s.stop(1)
	s.minnow(cli.ExitSuccess, "backup", s.path("archive"), "--data-dir", s.dir(1))
	const configs, lost = "go back to the backup's", "any partition may lack records"
	for flags, want := range map[string][2]bool{
		"--lost=2":                 {false, false},
		"--segments-only":          {false, false},
		"--segments-only --lost=2": {false, true},
		"--backup=FILE":            {true, false},
		"--backup=FILE --lost=2":   {true, true},
	} {
		command := []string{"metadata", "recover", "--dry-run", "--data-dir", s.dir(1)}
		for flag := range strings.FieldsSeq(flags) {
			command = append(command, strings.Replace(flag, "FILE", s.path("archive"), 1))
		}
		if plan := s.minnow(cli.ExitSuccess, command...); want != [2]bool{strings.Contains(plan, configs), strings.Contains(plan, lost)} {
			t.Errorf("with %s the plan is %s", flags, plan)
		}
	}
}

func TestEveryCommandForAStoppedNodeExplainsAWrongDirectoryAlike(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.must(os.MkdirAll(s.path("cluster/broker-1-of-3"), 0o700))
	for _, command := range [][]string{{"check"}, {"backup", s.path("archive")}, {"metadata", "dump"}, {"metadata", "survey"}, {"metadata", "recover"}} {
		s.wantText(s.minnow(cli.ExitNotFound, append(command, "--json", "--data-dir", s.path("nothing"))...), "is not a data directory")
		s.wantText(s.minnow(cli.ExitUsage, append(command, "--json", "--data-dir", s.path("cluster"))...), "broker-1-of-3")
	}
}

func TestDumpPrintsTheLogAndTheImageWithoutSecrets(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.start(1)
	s.createTopic("orders", 2, 1, map[string]*string{"retention.ms": new("5000")})
	altered, err := kadm.NewClient(s.client()).AlterUserSCRAMs(s.ctx, nil, []kadm.UpsertSCRAM{
		{User: "eve\x1b[2J", Mechanism: kadm.ScramSha256, Iterations: 4096, Salt: []byte("pepper"), SaltedPassword: make([]byte, 32)},
	})
	s.must(errors.Join(err, altered.Error()))
	id := s.nodes[1].Image().Topic("orders").ID
	s.stop(1)

	text := s.minnow(cli.ExitSuccess, "metadata", "dump", "--data-dir", s.dir(1))
	log, image, _ := strings.Cut(text, "Image:")
	for _, part := range []string{log, image} {
		s.wantText(part, fmt.Sprintf(`TopicCreated {"configs":{"retention.ms":"5000"},"id":"%x","name":"orders"`, id),
			`"salt":"[hidden]","serverKey":"[hidden]","storedKey":"[hidden]","user":"eve\u001b[2J"`, `"secret":"[hidden]"`)
	}
	var dump metadataDump
	if s.result(&dump, cli.ExitSuccess, "metadata", "dump", "--data-dir", s.dir(1)); len(dump.Members) != 1 || len(dump.Log) < 4 {
		t.Errorf("the dump is %+v", dump)
	}
	s.wantText(s.minnow(cli.ExitNotFound, "metadata", "dump", "--data-dir", s.dir(2)), "is not a data directory")
	s.must(os.Remove(filepath.Join(s.dir(1), "metadata.db")))
	s.wantText(s.minnow(cli.ExitFailure, "metadata", "dump", "--data-dir", s.dir(1)), "minnow metadata recover")
}
