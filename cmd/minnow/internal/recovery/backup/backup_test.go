package backup

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// firstFormat returns an archive that every later release must restore. Its topic
// "orders" has offsets 1 to 3, the last in an open transaction, and the group
// "readers" is at 2.
func firstFormat(t *testing.T) []byte {
	archive, err := os.ReadFile("testdata/format-1.tar")
	must(t, err)
	return archive
}

func settingsFor(t *testing.T, directory string) *config.Settings {
	settings, err := config.Resolve(config.Layer{Values: map[string]string{
		"log.dirs": directory, "listeners": "PLAINTEXT://127.0.0.1:0",
		// The archive only gets older.
		"log.retention.ms": "-1", "offsets.retention.minutes": "2000000000",
	}})
	must(t, err)
	return settings
}

func TestTheFirstFormatStillRestores(t *testing.T) {
	settings := settingsFor(t, t.TempDir())
	restored, err := Restore(t.Context(), bytes.NewReader(firstFormat(t)), settings, quorum.Keys{})
	must(t, err)
	if got := fmt.Sprint(restored.Archive.Header); got != "{1 full 2026-12-25 17:38:32 +0000 UTC format-1 1 [1] false 3 3 1572}" {
		t.Errorf("the header is %s", got)
	}
	n, err := node.Start(t.Context(), node.Options{Settings: settings})
	must(t, err)
	defer n.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(n.Addr()), kgo.ConsumeTopics("orders"), kgo.KeepControlRecords())
	must(t, err)
	defer client.Close()
	var offsets []int64
	for len(offsets) < 4 {
		fetches := client.PollFetches(t.Context())
		must(t, fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { offsets = append(offsets, record.Offset) })
	}
	committed, err := kadm.NewClient(client).FetchOffsets(t.Context(), "readers")
	must(t, err)
	if got := fmt.Sprint(n.Image().ClusterID(), offsets, committed["orders"][0].At, restored.TransactionsAborted); got != "format-1[1 2 3 4] 2 1" {
		t.Errorf("the cluster, offsets, group's offset and aborts are %s", got)
	}
}

func TestASecondRestoreOfAnArchiveGivesOutOtherProducerIDsAndLeaderEpochs(t *testing.T) {
	archive, err := Verify(t.Context(), bytes.NewReader(firstFormat(t)))
	must(t, err)
	restoredAfter := func(age time.Duration) *metadata.Image {
		r := &restorer{files: vfs.OS(), settings: settingsFor(t, t.TempDir()), writeStore: quorum.WriteBolt, now: archive.Created.Add(age)}
		must(t, r.restore(t.Context(), bytes.NewReader(firstFormat(t))))
		stored, err := quorum.ReadBolt(r.dir.MetadataPath(), quorum.Keys{})
		must(t, err)
		image, err := metadata.Replay(stored)
		must(t, err)
		return image
	}
	epochAfter := func(age time.Duration) int32 { return restoredAfter(age).Topic("orders").Partitions[0].LeaderEpoch }
	if first, second := epochAfter(0), epochAfter(time.Minute); second != first+60 {
		t.Errorf("leader epochs go on from %d, and a minute later from %d", first, second)
	}
	firstIDAfter := func(age time.Duration) int64 { return restoredAfter(age).NextProducerID() }
	atOnce := firstIDAfter(0)
	if later := firstIDAfter(time.Minute); later != atOnce+60*producerIDsPerSecond {
		t.Errorf("ids go on from %d, and a minute later from %d", atOnce, later)
	}
	if behind := firstIDAfter(-time.Hour); behind != atOnce {
		t.Errorf("with a clock that is behind, ids go on from %d and not %d", behind, atOnce)
	}
}

func TestNoChangedOrMissingByteGoesUnnoticed(t *testing.T) {
	archive := firstFormat(t)
	// The stride is odd, so it meets every place in a tar block.
	for at := 0; at < len(archive); at += 7 {
		archive[at] ^= 1 << (at % 8)
		_, flipped := Verify(t.Context(), bytes.NewReader(archive))
		archive[at] ^= 1 << (at % 8)
		if flipped == nil {
			t.Fatalf("a flipped bit in byte %d passed", at)
		}
	}
	for size := 0; size < len(archive); size += 64 {
		if _, err := Verify(t.Context(), bytes.NewReader(archive[:size])); !errors.Is(err, ErrDamaged) {
			t.Fatalf("the first %d bytes got %v", size, err)
		}
	}
	if _, err := Verify(t.Context(), bytes.NewReader(append(archive, 0))); !errors.Is(err, ErrDamaged) {
		t.Fatalf("a further byte got %v", err)
	}
}

// archiveOf returns a tar file of entries with a right checksum.
func archiveOf(t *testing.T, header string, more ...tar.Header) []byte {
	var archive bytes.Buffer
	w := &archiveWriter{entries: tar.NewWriter(&archive)}
	must(t, errors.Join(w.put(headerName, []byte(header)), w.put(metadataName, quorum.Keys{}.EncodeEnvelope([]byte(metadataPurpose), nil))))
	for _, entry := range more {
		must(t, w.entries.WriteHeader(&entry))
	}
	must(t, w.begin(checksumName, checksumBytes))
	_, err := fmt.Fprintf(w, "%x\n", sha256.Sum256(archive.Bytes()))
	must(t, errors.Join(err, w.entries.Close()))
	return archive.Bytes()
}

func TestAnArchiveWithOtherContentsIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	const full, checkpoint = `{"format":1,"kind":"full"}`, "partitions/000000000000000000000000000000ab-0/checkpoint"
	for want, archive := range map[string][]byte{
		"run a newer Minnow":   archiveOf(t, `{"format":3,"kind":[]}`),
		"decompress it":        []byte("\x1f\x8b\x08\x00"),
		"header is malformed":  archiveOf(t, `{"format":1,"kind":"half"}`),
		`"partitions/../evil"`: archiveOf(t, full, tar.Header{Name: "partitions/../evil"}),
		`"metadata.db"`:        archiveOf(t, full, tar.Header{Name: "metadata.db"}),
		checkpoint:             archiveOf(t, full, tar.Header{Name: checkpoint, Typeflag: tar.TypeSymlink, Linkname: "elsewhere"}),
		"of its kind":          archiveOf(t, `{"format":1,"kind":"metadata"}`, tar.Header{Name: checkpoint}),
	} {
		directory := t.TempDir()
		_, err := Restore(t.Context(), bytes.NewReader(archive), settingsFor(t, directory), quorum.Keys{})
		if entries, _ := os.ReadDir(directory); err == nil || !strings.Contains(err.Error(), want) || len(entries) > 0 {
			t.Errorf("got %v and %d files, want %s", err, len(entries), want)
		}
	}
}

// restoreOn restores to a simulated disk, where a plain file stands for the store.
func restoreOn(t *testing.T, disk vfs.FS, archive io.ReadSeeker) error {
	r := &restorer{files: disk, now: time.Now(), settings: settingsFor(t, "site/data"), writeStore: func(path string, _ quorum.Keys, state quorum.State) error {
		return vfs.ReplaceFile(disk, path, state.Snapshot.GetData())
	}}
	return r.restore(t.Context(), archive)
}

// logEnds returns what a broker would find, having refused any damage.
func logEnds(t *testing.T, disk vfs.FS) (ends []int64, err error) {
	dir, err := datadir.Open(disk, "site/data", datadir.OpenOptions{NodeID: 1})
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	for _, key := range dir.Manifest().Keys() {
		bounds, _ := dir.Manifest().Get(key)
		found, err := log.Inspect(t.Context(), log.InspectOptions{FS: disk, Root: dir.PartitionsPath(), Key: key, Bounds: bounds, Journal: dir.Journal()})
		if must(t, err); len(found.Faults) > 0 {
			t.Fatalf("%+v", found.Faults)
		}
		ends = append(ends, found.End)
	}
	slices.Sort(ends)
	return ends, nil
}

func TestAnInterruptedRestoreNeverPassesForAWholeOne(t *testing.T) {
	archive, whole := firstFormat(t), []int64{1, 3, 4}
	for step, finished := 0, false; !finished; step++ {
		interrupted, left, wroteRecords := memfs.New(), step, false
		interrupted.Intercept(func(op memfs.Op) error {
			if left--; left == -1 {
				interrupted.Kill()
			}
			wroteRecords = wroteRecords || left >= 0 && strings.Contains(op.Path, "partitions")
			return nil
		})
		finished = restoreOn(t, interrupted, bytes.NewReader(archive)) == nil
		for _, disk := range []*memfs.FS{interrupted.Kill(), interrupted.PowerCut(nil), interrupted.PowerCut(rand.New(rand.NewPCG(uint64(step), 0)))} {
			ends, err := logEnds(t, disk.Kill())
			if slices.Equal(ends, whole) {
				continue
			}
			if finished || err == nil && wroteRecords || err != nil && !strings.Contains(err.Error(), "run minnow restore again") {
				t.Fatalf("after operation %d a broker finds %v, %v", step, ends, err)
			}
			disk = disk.Kill()
			must(t, restoreOn(t, disk, bytes.NewReader(archive)))
			if ends, err := logEnds(t, disk.PowerCut(nil)); !slices.Equal(ends, whole) {
				t.Fatalf("the restore that was repeated after operation %d left %v, %v", step, ends, err)
			}
		}
	}
}
