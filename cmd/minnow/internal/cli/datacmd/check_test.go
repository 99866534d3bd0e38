package datacmd

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/recovery/audit"
	"github.com/minnow/minnow/internal/platform/vfs"
)

// secondBatch is a position in the second batch that site.produce writes.
const secondBatch = 500

func TestCheckFindsAFlippedBitInEachKindOfFile(t *testing.T) {
	t.Parallel()
	intact := newSite(t, 1, "minnow.topics", "orders", "log.index.interval.bytes", "512")
	intact.start(1)
	intact.produce("orders", 0, 6)
	partition, err := filepath.Rel(intact.dir(1), intact.partitionDir(1, "orders", 0))
	intact.must(err)
	intact.stop(1)
	// Only a node with an uplink writes this one.
	intact.must(os.WriteFile(filepath.Join(intact.dir(1), "minnow.forwarded"), vfs.AddChecksum(make([]byte, 32)), 0o600))
	intact.wantText(intact.minnow(cli.ExitSuccess, "check", "--data-dir", intact.dir(1)), "Checked 1 partition", "no damage")
	store, err := os.ReadFile(filepath.Join(intact.dir(1), "metadata.db"))
	intact.must(err)
	// Freed pages have old copies of the record, so each copy gets a flipped bit.
	var inStore []int
	for at := range store {
		if bytes.HasPrefix(store[at:], []byte("orders")) {
			inStore = append(inStore, at)
		}
	}

	const whole = "[0 1 2 3 4 5]"
	for name, test := range map[string]struct {
		file      string
		positions []int
		remedy    audit.Remedy
		// refusal is in the error of a start, if there is one.
		refusal, offsets string
	}{
		"identity":         {"minnow.identity", []int{20}, audit.Rebuild, "minnow check", whole},
		"manifest":         {"minnow.manifest", []int{-3}, audit.Rebuild, "minnow check", whole},
		"manifest's mark":  {"minnow.manifest", []int{10}, audit.Rebuild, "", whole},
		"clock":            {"minnow.clock", []int{12}, audit.Rebuild, "", whole},
		"uplink's marks":   {"minnow.forwarded", []int{12}, audit.Rebuild, "", whole},
		"metadata":         {"metadata.db", inStore, audit.Manual, "minnow metadata recover", whole},
		"partition's name": {partition + "/partition", []int{16}, audit.Rebuild, "", whole},
		"checkpoint":       {partition + "/checkpoint", []int{12}, audit.Rebuild, "", whole},
		"index":            {partition + "/00000000000000000000.idx", []int{30}, audit.Rebuild, "", whole},
		"batch's offset":   {partition + "/00000000000000000000.log", []int{7}, audit.Rebuild, "", whole},
		"record":           {partition + "/00000000000000000000.log", []int{secondBatch}, audit.Quarantine, "", "[0 2 3 4 5]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			s.must(os.CopyFS(s.dir(1), os.DirFS(intact.dir(1))))
			path, dataDir := filepath.Join(s.dir(1), test.file), "--data-dir="+s.dir(1)
			for _, position := range test.positions {
				s.flip(path, position)
			}
			if test.refusal != "" {
				if err := s.tryStart(1); err == nil || !strings.Contains(err.Error(), test.refusal) {
					t.Fatalf("the start got %v, want %q", err, test.refusal)
				}
			}
			before := s.contents(s.dir(1))
			var report audit.Report
			s.result(&report, cli.ExitFailure, "check", dataDir)
			if len(report.Problems) != 1 || report.Problems[0].Path != path || report.Problems[0].Remedy != test.remedy {
				t.Fatalf("the problems are %+v", report.Problems)
			}
			if test.remedy == audit.Quarantine {
				s.wantText(s.minnow(cli.ExitUsage, "check", "--repair", dataDir), "gives up 1 offset of orders-0: 1.", "--yes")
			}
			if !maps.Equal(before, s.contents(s.dir(1))) {
				t.Fatal("the check has changed files")
			}
			if test.remedy == audit.Manual {
				s.wantText(s.minnow(cli.ExitFailure, "metadata", "recover", "--yes", dataDir), "--backup", "--segments-only")
				s.wantText(s.minnow(cli.ExitSuccess, "metadata", "recover", "--segments-only", "--yes", dataDir), "orders", "metadata.db.before-recovery-1")
			} else {
				s.wantText(s.minnow(cli.ExitSuccess, "check", "--repair", "--yes", dataDir), "Repaired 1 problem")
			}
			s.minnow(cli.ExitSuccess, "check", dataDir)
			s.start(1)
			s.wantOffsets("orders", 0, test.offsets)
		})
	}
}

func TestCheckReadsTheJournalAndFindsDamageInIt(t *testing.T) {
	t.Parallel()
	running, s := newSite(t, 1, "minnow.topics", "orders"), newSite(t, 1)
	running.start(1)
	running.produce("orders", 0, 6)
	partition, err := filepath.Rel(running.dir(1), running.partitionDir(1, "orders", 0))
	running.must(err)
	journals, _ := filepath.Glob(filepath.Join(running.dir(1), "partitions", "minnow.journal.*"))
	journal, err := os.ReadFile(journals[0])
	running.must(err)
	running.stop(1)
	// A power cut may leave nothing of a new partition but the journal.
	s.must(os.CopyFS(s.dir(1), os.DirFS(running.dir(1))))
	path, dataDir := filepath.Join(s.dir(1), "partitions", filepath.Base(journals[0])), "--data-dir="+s.dir(1)
	s.must(os.RemoveAll(filepath.Join(s.dir(1), partition)))
	s.must(os.WriteFile(path, journal, 0o600))
	before := s.contents(s.dir(1))
	s.wantText(s.minnow(cli.ExitSuccess, "check", dataDir), "the journal has the latest records of 1 of the partitions")
	if !maps.Equal(before, s.contents(s.dir(1))) {
		t.Fatal("the check has changed files")
	}

	s.must(os.CopyFS(filepath.Join(s.dir(1), partition), os.DirFS(filepath.Join(running.dir(1), partition))))
	s.flip(path, 100)
	s.wantText(s.minnow(cli.ExitUsage, "check", "--repair", dataDir), "bytes 0 to 4095 fail their checksum", "--yes")
	s.wantText(s.minnow(cli.ExitSuccess, "check", "--repair", "--yes", dataDir), "Repaired 1 problem")
	s.minnow(cli.ExitSuccess, "check", dataDir)
	losses, err := os.ReadFile(filepath.Join(s.dir(1), "minnow.losses"))
	s.must(err)
	s.wantText(string(losses), "the journal was damaged")
	s.start(1)
	s.wantOffsets("orders", 0, "[0 1 2 3 4 5]")
}

func TestCheckFindsMetadataThatIsOlderThanThePartitions(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, "minnow.topics", "orders")
	s.start(1)
	s.stop(1)
	store, dataDir := filepath.Join(s.dir(1), "metadata.db"), "--data-dir="+s.dir(1)
	old, err := os.ReadFile(store)
	s.must(err)
	s.start(1)
	s.createTopic("later", 1, 1, nil)
	s.produce("orders", 0, 1)
	s.produce("later", 0, 2)
	s.wantText(s.minnow(cli.ExitFailure, "check", dataDir), "stop that broker first")
	s.stop(1)
	s.must(os.WriteFile(store, old, 0o600))

	s.wantText(s.minnow(cli.ExitFailure, "check", "--repair", dataDir), `lacks this partition of topic "later"`, "the metadata has only reached")
	s.minnow(cli.ExitSuccess, "metadata", "recover", "--yes", dataDir)
	s.minnow(cli.ExitSuccess, "check", dataDir)
	s.start(1)
	s.wantOffsets("orders", 0, "[0]")
	s.wantOffsets("later", 0, "[0 1]")
}

func TestRepairRestoresADamagedReplicaFromOthersAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, "min.insync.replicas", "3")
	s.start(1, 2, 3)
	s.awaitHealth(3)
	s.createTopic("orders", 1, 3, nil)
	s.produce("orders", 0, 4)
	segment := filepath.Join(s.partitionDir(2, "orders", 0), "00000000000000000000.log")
	s.stop(2)
	s.flip(segment, secondBatch)
	s.wantText(s.minnow(cli.ExitSuccess, "check", "--repair", "--data-dir", s.dir(2)), "restores the replica from the others")
	s.start(2)
	s.await("the replica is replaced", func() bool { return strings.Contains(s.log(), "repaired a replica from other replicas") })
	s.wantOffsets("orders", 0, "[0 1 2 3]")
	s.stop(1, 2, 3)
	var report audit.Report
	if s.result(&report, cli.ExitSuccess, "check", "--data-dir", s.dir(2)); report.Batches != 5 {
		t.Errorf("the replica has %d batches", report.Batches)
	}
}

func TestReplicasThatWereAllMarkedAsDamagedRepairEachOther(t *testing.T) {
	t.Parallel()
	s, all := newSite(t, 3), []int32{1, 2, 3}
	s.start(all...)
	s.awaitHealth(3)
	s.createTopic("orders", 1, 3, nil)
	s.produce("orders", 0, 4)
	var segments []string
	for _, id := range all {
		segments = append(segments, filepath.Join(s.partitionDir(id, "orders", 0), "00000000000000000000.log"))
	}
	s.stop(all...)
	// Each node counts on the others, and each has records that they have lost.
	for i, id := range all {
		s.flip(segments[i], 100+400*i)
		s.wantText(s.minnow(cli.ExitSuccess, "check", "--repair", "--data-dir", s.dir(id)), "restores the replica from the others")
	}
	s.start(all...)
	s.await("all three are repaired", func() bool { return strings.Count(s.log(), "repaired a replica from other replicas") == 3 })
	s.awaitHealth(3)
	s.wantOffsets("orders", 0, "[0 1 2 3]")
	s.stop(all...)
	for _, id := range all {
		s.minnow(cli.ExitSuccess, "check", "--data-dir", s.dir(id))
	}
}

func TestTheEdgeProfileQuarantinesDamageAndServesOn(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, "minnow.profile", "edge", "minnow.topics", "orders")
	s.start(1)
	s.produce("orders", 0, 5)
	directory := s.partitionDir(1, "orders", 0)
	s.stop(1)
	s.must(os.Truncate(filepath.Join(directory, "00000000000000000000.log"), 1200))
	s.start(1)
	s.wantOffsets("orders", 0, "[0 1 2]")
	s.wantText(s.log(), `giving up damaged records, whose offsets will be skipped" self=1 topic=orders partition=0 first=3 last=4`)

	s.flip(filepath.Join(directory, "00000000000000000000.1.log"), secondBatch)
	s.nodes[1].Scrubber().Run(s.ctx)
	s.wantOffsets("orders", 0, "[0 2 5]")
	if kept, err := filepath.Glob(filepath.Join(directory, "*.quarantine")); err != nil || len(kept) != 2 {
		t.Errorf("in quarantine are %v, %v", kept, err)
	}
}

func TestAGroupOutlivesDamageToItsOlderOffsetsAtTheEdge(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, "minnow.profile", "edge", "minnow.topics", "orders", "offsets.topic.num.partitions", "1")
	s.start(1)
	admin := kadm.NewClient(s.client())
	for offset := range int64(3) {
		s.must(admin.CommitAllOffsets(s.ctx, "readers", kadm.Offsets{"orders": {0: {At: offset, LeaderEpoch: -1}}}))
	}
	segment := filepath.Join(s.partitionDir(1, "__consumer_offsets", 0), "00000000000000000000.log")
	s.stop(1)
	s.flip(segment, 70)
	s.start(1)
	admin = kadm.NewClient(s.client())
	s.await("the group's offset is back", func() bool {
		offsets, err := admin.FetchOffsets(s.ctx, "readers")
		return err == nil && offsets["orders"][0].At == 2
	})
}

func TestOtherProfilesLeaveDamageAloneAndNameTheCommand(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, "minnow.topics", "orders")
	s.start(1)
	s.produce("orders", 0, 2)
	directory := s.partitionDir(1, "orders", 0)
	s.stop(1)
	s.must(os.Truncate(filepath.Join(directory, "00000000000000000000.log"), secondBatch))
	before := s.contents(directory)
	s.start(1)
	s.wantText(s.log(), "minnow check --data-dir")
	s.wantText(s.minnow(cli.ExitUnavailable, "backup", s.path("archive"), "--url", s.serveBackups(1)), "orders-0 is offline", "minnow check")
	if s.stop(1); !maps.Equal(before, s.contents(directory)) {
		t.Error("the files have changed")
	}
}
