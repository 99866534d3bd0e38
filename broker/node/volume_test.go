package node_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// absences are what shows in place of a directory whose volume is not mounted.
var absences = map[string]func(path string) error{
	"nothing":         func(string) error { return nil },
	"empty directory": func(path string) error { return os.Mkdir(path, 0o700) },
	"dangling link":   func(path string) error { return os.Symlink(path+".nowhere", path) },
}

// unmount moves a directory away. The function that it returns fails the test if
// anything was written in its place, and puts it back.
func unmount(t *testing.T, path string, absence func(string) error) (mount func()) {
	t.Helper()
	away := filepath.Join(t.TempDir(), "volume")
	must(t, os.Rename(path, away))
	must(t, absence(path))
	_, before := os.Lstat(path)
	return func() {
		t.Helper()
		if after := os.Remove(path); (before == nil) != (after == nil) {
			t.Fatalf("something was written to %s: %v", path, after)
		}
		must(t, os.Rename(away, path))
	}
}

func startEdge(t *testing.T, values ...string) (b *nodetest.Broker, partitions string) {
	t.Helper()
	b = nodetest.Start(t, "minnow.profile", "edge", "minnow.topics", "t,other")
	for _, value := range values {
		b.Dial().MustProduce("t", 0, value)
	}
	return b, filepath.Join(b.Values["log.dirs"], "partitions")
}

func wantNothingLost(t *testing.T, b *nodetest.Broker, records int) {
	t.Helper()
	if got := b.Dial().StoredRecords("t"); got != records || len(b.Losses()) > 0 {
		t.Errorf("%d of %d records are served, and the losses are %v", got, records, b.Losses())
	}
}

func produceCode(b *nodetest.Broker, topic string) int16 {
	return b.Dial().Produce(topic, 0, nodetest.BatchOf(batch.Plain(), "late")).ErrorCode
}

func TestABrokerDoesNotStartWithoutItsPartitionsAndLosesNothing(t *testing.T) {
	for _, values := range [][]string{nil, {"a", "b"}} {
		t.Run(fmt.Sprint(len(values), " records"), func(t *testing.T) {
			b, partitions := startEdge(t, values...)
			must(t, b.Close())
			for name, absence := range absences {
				mount := unmount(t, partitions, absence)
				if err := b.TryStart(); !errors.Is(err, datadir.ErrVolumeMissing) || !strings.Contains(err.Error(), "minnow check --repair") {
					t.Fatalf("with %s in place of the volume, the start gave %v", name, err)
				}
				mount()
			}
			b.Start()
			wantNothingLost(t, b, len(values))
		})
	}
}

func TestADataDirectoryThatIsADanglingLinkIsNamedAsSuch(t *testing.T) {
	b, partitions := startEdge(t, "a")
	must(t, b.Close())
	mount := unmount(t, filepath.Dir(partitions), absences["dangling link"])
	if err := b.TryStart(); !errors.Is(err, datadir.ErrVolumeMissing) {
		t.Fatalf("the start gave %v", err)
	}
	mount()
}

func TestNothingIsGivenUpForOneMissingDirectory(t *testing.T) {
	for name, absence := range absences {
		t.Run(name, func(t *testing.T) {
			b, partitions := startEdge(t, "a", "b")
			directory := log.Directory(partitions, protocol.TopicIDPartition{TopicID: b.Image().Topic("t").ID})
			must(t, b.Close())
			mount := unmount(t, directory, absence)
			b.Start()
			b.AwaitLog("mount the volume or put the directory back")
			if missing, other := produceCode(b, "t"), produceCode(b, "other"); missing == errcode.None || other != errcode.None {
				t.Errorf("producing to the missing partition gave %d, and to another %d", missing, other)
			}
			must(t, b.Close())
			mount()
			b.Start()
			wantNothingLost(t, b, 2)
		})
	}
}

func TestNoNewPartitionIsWrittenWhereAVolumeWentAway(t *testing.T) {
	b, partitions := startEdge(t, "a")
	mount := unmount(t, partitions, absences["empty directory"])
	if produceCode(b, "other") == errcode.None {
		t.Error("a record was acknowledged")
	}
	_ = b.Close() // It cannot write its checkpoints.
	mount()
	b.Start()
	wantNothingLost(t, b, 1)
}
