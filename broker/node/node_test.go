package node_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestFailedStartNamesItsCauseAndTouchesNoData(t *testing.T) {
	running := nodetest.Start(t)
	kafkas := t.TempDir()
	if err := os.WriteFile(filepath.Join(kafkas, "meta.properties"), []byte("version=1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for cause, settings := range map[string][]string{
		"is in use":      {"minnow.listen", running.Addr()},
		"num.partitions": {"num.partition", "3"},
		"another broker": {"log.dirs", running.Values["log.dirs"]},
		"Kafka":          {"log.dirs", kafkas},
	} {
		unused := filepath.Join(t.TempDir(), "data")
		_, err := nodetest.StartNode(t.Context(), nodetest.SettingsOf(append([]string{"log.dirs", unused}, settings...)...), node.Options{})
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "\n") {
			t.Errorf("want %q in one line, got %v", cause, err)
		}
		if _, err := os.Stat(unused); err == nil {
			t.Errorf("%s: a data directory was made", cause)
		}
	}
	if entries, _ := os.ReadDir(kafkas); len(entries) != 1 {
		t.Errorf("Kafka's directory now holds %v", entries)
	}
}

func TestEphemeralBrokerLeavesNothingBehind(t *testing.T) {
	unused, temporary := filepath.Join(t.TempDir(), "data"), t.TempDir()
	for _, variable := range []string{"TMPDIR", "TMP"} {
		t.Setenv(variable, temporary)
	}
	b := nodetest.StartOn(t, nil, "minnow.ephemeral", "true", "minnow.topics", "t", "log.dirs", unused)
	b.Dial().MustProduce("t", 0, "v")
	during, _ := os.ReadDir(temporary)
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	<-b.Done()
	after, _ := os.ReadDir(temporary)
	if _, err := os.Stat(unused); len(during) != 1 || len(after) != 0 || err == nil {
		t.Fatalf("found %v while it ran and %v after; the data directory: %v", during, after, err)
	}
}

func TestDamagedPartitionGoesOfflineAndTheOthersServe(t *testing.T) {
	for name, damage := range map[string]func(segment string) error{
		"deleted directory": func(segment string) error { return os.RemoveAll(filepath.Dir(segment)) },
		"deleted segment":   os.Remove,
		"shortened segment": func(segment string) error { return os.Truncate(segment, 80) },
	} {
		t.Run(name, func(t *testing.T) {
			b := nodetest.Start(t, "minnow.topics", "t:2")
			w := b.Dial()
			w.MustProduce("t", 0, "a")
			w.MustProduce("t", 0, "b")
			segments, _ := filepath.Glob(filepath.Join(b.Values["log.dirs"], "partitions", "*", "*.log"))
			w.MustProduce("t", 1, "c")
			if err := b.Close(); err != nil || len(segments) != 1 || damage(segments[0]) != nil {
				t.Fatal(err, segments)
			}

			// The second start shows that the first did not paper over the damage.
			for range 2 {
				b.Start()
				w = b.Dial()
				nodetest.WantCode(t, w.Produce("t", 0, nodetest.BatchOf(batch.Plain(), "v")).ErrorCode, errcode.KafkaStorageError)
				results := w.Fetch(nodetest.FetchRequest("t", 0, 0))
				nodetest.WantCode(t, results[0].ErrorCode, errcode.KafkaStorageError)
				if got := nodetest.ValuesOf(t, results[1].RecordBatches); !slices.Equal(got, []string{"c"}) {
					t.Fatalf("the healthy partition holds %q", got)
				}
				partitions := nodetest.Ask[*kmsg.MetadataResponse](w, nodetest.MetadataRequest(12, "t")).Topics[0].Partitions
				if partitions[0].Leader != -1 || partitions[1].Leader != 1 || !strings.Contains(b.Log.String(), "offline") {
					t.Fatalf("metadata says %+v", partitions)
				}
				if err := b.Close(); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}
