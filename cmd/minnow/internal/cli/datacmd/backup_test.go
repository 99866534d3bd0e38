package datacmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/recovery/backup"
)

// copier moves each record of "in" to both partitions of "out", in transactions
// that carry its group's offsets. It aborts every third.
func (s *site) copier(name string) *kgo.GroupTransactSession {
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(s.nodes[1].Addr()), kgo.TransactionalID(name), kgo.ConsumerGroup(name), kgo.InstanceID(name), kgo.ConsumeTopics("in"),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.DisableClientMetrics(),
	)
	s.must(err)
	return session
}

func copyOnce(ctx context.Context, session *kgo.GroupTransactSession, name string, commit bool) (first int64, err error) {
	fetches := session.PollRecords(ctx, 2)
	if err := errors.Join(fetches.Err(), session.Begin()); err != nil {
		return 0, err
	}
	for partition := range int32(2) {
		for _, record := range fetches.Records() {
			copied := &kgo.Record{Topic: "out", Partition: partition, Key: []byte(name), Value: fmt.Append(nil, record.Offset)}
			if err := session.ProduceSync(ctx, copied).FirstErr(); err != nil {
				return 0, err
			}
		}
	}
	_, err = session.End(ctx, kgo.TransactionEndTry(commit))
	return fetches.Records()[0].Offset, err
}

func TestABackupUnderTransactionalLoadRestoresToAConsistentBroker(t *testing.T) {
	t.Parallel()
	live, names := newSite(t, 1, "minnow.topics", "in,out:2"), []string{"a", "b", "c"}
	live.start(1)
	url := live.serveBackups(1)
	load, stop := context.WithCancel(live.ctx)
	var workers sync.WaitGroup
	finish := func() {
		stop()
		workers.Wait()
	}
	defer finish()
	repeat := func(step func(round int) error) {
		workers.Go(func() {
			for round := 0; load.Err() == nil; round++ {
				if err := step(round); err != nil && load.Err() == nil {
					t.Error(err)
					return
				}
			}
		})
	}
	feeder := live.client(kgo.DefaultProduceTopic("in"))
	repeat(func(int) error { return feeder.ProduceSync(load, &kgo.Record{}).FirstErr() })
	rounds := make([]atomic.Int64, len(names))
	for i, name := range names {
		session := live.copier(name)
		defer session.Close()
		repeat(func(round int) error {
			_, err := copyOnce(load, session, name, round%3 != 2)
			rounds[i].Add(1)
			return err
		})
	}
	for cut := range backupsUnderLoad {
		for i := range rounds {
			live.await("transactions end", func() bool { return rounds[i].Load() > int64(cut) })
		}
		live.minnow(cli.ExitSuccess, "backup", live.path(fmt.Sprint(cut)), "--url", url)
	}
	finish()

	aborted := 0
	for cut := range backupsUnderLoad {
		s := newSite(t, 1)
		var restored backup.Restored
		s.result(&restored, cli.ExitSuccess, "restore", live.path(fmt.Sprint(cut)), "--data-dir", s.dir(1))
		aborted += restored.TransactionsAborted
		s.minnow(cli.ExitSuccess, "check", "--data-dir", s.dir(1))
		s.start(1)
		inputs, outputs := len(s.readAll("in", 0)), [][]*kgo.Record{s.readAll("out", 0), s.readAll("out", 1)}
		client := s.client()
		for _, name := range names {
			offsets, err := kadm.NewClient(client).FetchOffsets(kadm.RequireStable(s.ctx), name)
			s.must(errors.Join(err, offsets.Error()))
			committed := offsets["in"][0].At
			if committed < 1 || committed > int64(inputs) {
				t.Fatalf("backup %d: group %s is at offset %d of %d", cut, name, committed, inputs)
			}
			for partition, records := range outputs {
				next := int64(0)
				for _, record := range records {
					if string(record.Key) == name {
						if next++; string(record.Value) != fmt.Sprint(next-1) {
							t.Fatalf("backup %d: copy %d of %s in out-%d is %s", cut, next-1, name, partition, record.Value)
						}
					}
				}
				if next != committed {
					t.Fatalf("backup %d: out-%d has %d copies of %s, whose offset is %d", cut, partition, next, name, committed)
				}
			}
			if name == names[cut%len(names)] {
				session := s.copier(name)
				first, err := copyOnce(s.ctx, session, name, true)
				if session.Close(); err != nil || first != committed {
					t.Fatalf("backup %d: group %s resumed at %d, not %d: %v", cut, name, first, committed, err)
				}
			}
		}
		client.Close()
		s.stop(1)
	}
	t.Logf("%d backups had %d open transactions", backupsUnderLoad, aborted)
}

func TestAProducerCannotCommitThePartOfItsTransactionThatWasRestored(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, "minnow.topics", "orders")
	s.start(1)
	producer := s.client(kgo.TransactionalID("half"), kgo.DefaultProduceTopic("orders"))
	s.must(errors.Join(producer.BeginTransaction(), producer.ProduceSync(s.ctx, &kgo.Record{}).FirstErr()))
	id, epoch, err := producer.ProducerID(s.ctx)
	s.must(err)
	s.minnow(cli.ExitSuccess, "backup", s.path("archive"), "--url", s.serveBackups(1))
	leaderEpoch := s.nodes[1].Image().Topic("orders").Partitions[0].LeaderEpoch
	s.stop(1)
	s.start(1)
	laterID := s.produce("orders", 0, 1)
	s.stop(1)

	s.must(os.RemoveAll(s.dir(1)))
	s.wantText(s.minnow(cli.ExitSuccess, "restore", s.path("archive"), "--data-dir", s.dir(1)), "Aborted 1 open transaction")
	s.start(1)
	end := kmsg.EndTxnRequest{TransactionalID: "half", ProducerID: id, ProducerEpoch: epoch, Commit: true}
	if response, err := end.RequestWith(s.ctx, s.client()); err != nil || response.ErrorCode == 0 {
		t.Fatalf("the commit got %+v, %v", response, err)
	}
	s.wantOffsets("orders", 0, "[]")
	if next := s.produce("orders", 0, 1); next <= laterID {
		t.Errorf("producer id %d was given after %d", next, laterID)
	}
	if restored := s.nodes[1].Image().Topic("orders").Partitions[0].LeaderEpoch; restored <= leaderEpoch+2 {
		t.Errorf("the leader epoch is %d, which a client may have seen since %d", restored, leaderEpoch)
	}
}

func TestARestoreThatIsRefusedWritesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, "minnow.topics", "orders")
	s.start(1)
	s.produce("orders", 0, 3)
	archive := s.path("archive")
	s.wantText(s.minnow(cli.ExitFailure, "backup", archive, "--data-dir", s.dir(1)), "stop that broker first")
	s.stop(1)
	s.wantText(s.minnow(cli.ExitUsage, "backup", archive, "--set", "log.dirs="+s.dir(1), "--url", "127.0.0.1:0"), "one or the other")
	s.wantText(s.minnow(cli.ExitUsage, "check", s.dir(1)), "is a directory", "--data-dir")
	s.wantText(s.minnow(cli.ExitSuccess, "backup", archive, "--data-dir", s.dir(1)), "a full backup")
	s.wantText(s.minnow(cli.ExitUsage, "backup", archive, "--data-dir", s.dir(1)), "--overwrite")
	s.wantText(s.minnow(cli.ExitSuccess, "check", archive), "The archive is whole")

	before := s.contents(s.root)
	s.wantText(s.minnow(cli.ExitFailure, "restore", archive, "--data-dir", s.dir(1)), "is not empty")
	s.wantText(s.minnow(cli.ExitNotFound, "restore", s.path("none"), "--data-dir", s.dir(2)), "there is no file")
	s.wantText(s.minnow(cli.ExitFailure, "restore", filepath.Join(s.dir(1), "metadata.db"), "--data-dir", s.dir(2)), "does not begin as")
	s.flip(archive, -3000)
	s.wantText(s.minnow(cli.ExitFailure, "restore", archive, "--data-dir", s.dir(2)), "damaged")
	s.wantText(s.minnow(cli.ExitFailure, "check", archive), "damaged")
	s.flip(archive, -3000)
	if _, err := os.Stat(s.dir(2)); !errors.Is(err, fs.ErrNotExist) || !maps.Equal(before, s.contents(s.root)) {
		t.Fatalf("files have changed; the new directory: %v", err)
	}
}

func TestARecoveryPointsOutAnotherClustersBackup(t *testing.T) {
	t.Parallel()
	s, other := newSite(t, 1, "minnow.topics", "orders"), newSite(t, 1, "minnow.topics", "orders")
	for _, each := range []*site{s, other} {
		each.start(1)
		each.produce("orders", 0, 1)
		each.stop(1)
		each.minnow(cli.ExitSuccess, "backup", each.path("archive"), "--data-dir", each.dir(1))
	}
	s.must(os.Remove(filepath.Join(s.dir(1), "metadata.db")))
	for from, want := range map[*site]bool{s: false, other: true} {
		plan := s.minnow(cli.ExitSuccess, "metadata", "recover", "--dry-run", "--backup", from.path("archive"), "--data-dir", s.dir(1))
		if strings.Contains(plan, "none of the topics on disk") != want {
			t.Errorf("a warning is wanted: %v; the plan is %s", want, plan)
		}
	}
}

func TestABackupOfDamagedRecordsFailsAndKeepsTheLastOne(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, "minnow.topics", "orders")
	s.start(1)
	s.produce("orders", 0, 3)
	url, directory := s.serveBackups(1), t.TempDir()
	s.minnow(cli.ExitSuccess, "backup", filepath.Join(directory, "archive"), "--url", url)
	before := s.contents(directory)
	// Finish the scrub that follows a first start, or it could find the damage before the backup does.
	s.nodes[1].Scrubber().Run(s.ctx)
	s.flip(filepath.Join(s.partitionDir(1, "orders", 0), "00000000000000000000.log"), 500)
	s.wantText(s.minnow(cli.ExitFailure, "backup", filepath.Join(directory, "archive"), "--overwrite", "--url", url),
		"offset 1: the batch fails its checksum", "minnow check")
	if !maps.Equal(before, s.contents(directory)) {
		t.Fatalf("the directory now has %v", slices.Collect(maps.Keys(s.contents(directory))))
	}
	s.wantText(s.minnow(cli.ExitSuccess, "backup", "-", "--metadata-only", "--url", url), `"kind":"metadata"`)
}

func TestTheBackupRouteRefusesAParameterThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.start(1)
	route := s.serveBackups(1) + backup.Path
	for query, want := range map[string]string{
		"":                    `"kind":"full"`,
		"?metadataOnly=false": `"kind":"full"`,
		"?metadataOnly":       `"kind":"metadata"`,
		"?metadataOnly=true":  `"kind":"metadata"`,
		"?metadataOnly=yes":   "INVALID_REQUEST",
		"?metadata_only=true": "INVALID_REQUEST",
	} {
		response, err := http.Get(route + query)
		s.must(err)
		body, err := io.ReadAll(response.Body)
		s.must(errors.Join(err, response.Body.Close()))
		if !strings.Contains(string(body), want) {
			t.Errorf("%q got %.200q, want %s", query, body, want)
		}
	}
}

func TestWithoutACLsOnlyTheFirstUserGetsABackup(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, "minnow.users", "root:secret\nbob:secret\n")
	s.start(1)
	url, archive := s.serveBackups(1), s.path("archive")
	s.wantText(s.minnow(cli.ExitDenied, "backup", archive, "--url", url, "--user", "bob:secret"), "not an administrator")
	s.minnow(cli.ExitSuccess, "backup", archive, "--url", url, "--user", "root:secret")
}

func TestABackupNeedsTheRightsOfABrokerAndKeepsMetadataEncrypted(t *testing.T) {
	t.Parallel()
	key := filepath.Join(t.TempDir(), "key")
	s := newSite(t, 1, "minnow.topics", "confidential", "minnow.encryption.key.file", key, "listeners", "SASL_PLAINTEXT://127.0.0.1:0",
		"minnow.users", "root:secret\nbob:secret\n", "super.users", "User:root",
		"authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
	s.must(os.WriteFile(key, []byte("AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE="), 0o600))
	s.start(1)
	url, archive, withKey := s.serveBackups(1), s.path("archive"), "--set=minnow.encryption.key.file="+key
	s.wantText(s.minnow(cli.ExitDenied, "backup", archive, "--url", url), "--user")
	s.wantText(s.minnow(cli.ExitDenied, "backup", archive, "--url", url, "--user", "bob:secret"), "CLUSTER_ACTION")
	s.minnow(cli.ExitSuccess, "backup", archive, "--url", url, "--user", "root:secret")
	s.stop(1)

	s.minnow(cli.ExitSuccess, "check", archive)
	s.wantText(s.minnow(cli.ExitFailure, "restore", archive, "--data-dir", s.dir(2)), "minnow.encryption.key.file")
	s.wantText(s.minnow(cli.ExitFailure, "check", "--data-dir", s.dir(1)), "minnow.encryption.key.file")
	s.wantText(s.minnow(cli.ExitSuccess, "metadata", "dump", archive, withKey), `"name":"confidential"`)
	s.must(os.RemoveAll(s.dir(1)))
	s.minnow(cli.ExitSuccess, "restore", archive, "--data-dir", s.dir(1), withKey)
	for path, contents := range s.contents(s.root) {
		if strings.Contains(contents, "confidential") {
			t.Errorf("%s has metadata in the clear", path)
		}
	}
	if s.start(1); s.nodes[1].Image().Topic("confidential") == nil {
		t.Error("the topic is gone")
	}
}
