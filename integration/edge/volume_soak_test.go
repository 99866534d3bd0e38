//go:build linux && soak

package edge

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/protocol/batch"
)

// mountVolume returns a new file system of 64 MiB. It needs root.
func mountVolume(t *testing.T, kind string) string {
	point := t.TempDir()
	if kind == "tmpfs" {
		harness.Output(t, exec.Command("mount", "-t", "tmpfs", "-o", "size=64m", "minnow-test", point))
	} else {
		image := filepath.Join(t.TempDir(), "image")
		harness.Output(t, exec.Command("mkfs."+kind, "-q", "-b", "4096", "-m", "0", image, "64M"))
		harness.Output(t, exec.Command("mount", "-o", "loop", image, point))
	}
	t.Cleanup(func() { harness.Must(t, syscall.Unmount(point, syscall.MNT_DETACH)) })
	return point
}

// takeTheRest is another program that leaves no byte of the volume free.
func takeTheRest(t *testing.T, path string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	harness.Must(t, err)
	defer file.Close()
	for block := noise(4096); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}

// produceOnce shows the broker's own answer, which a client would hide by trying again.
func produceOnce(broker *harness.Broker, topic string, partition int32, key string, value []byte) error {
	var builder batch.Builder
	builder.Reset(batch.Plain())
	builder.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Key: []byte(key), Value: value})
	metadata, err := broker.Metadata()
	if err != nil {
		return err
	}
	id := metadata.Topics[slices.IndexFunc(metadata.Topics, func(listed kmsg.MetadataResponseTopic) bool { return *listed.Topic == topic })].TopicID
	response, err := broker.Ask(&kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, TopicID: id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: builder.Finish()}}},
	}})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
}

func TestARealVolumeThatFillsUpLosesNothingAndRecovers(t *testing.T) {
	for _, kind := range []string{"tmpfs", "ext4"} {
		t.Run(kind, func(t *testing.T) {
			volume := mountVolume(t, kind)
			hog := filepath.Join(volume, "somebody-elses")
			broker := startEdge(t, harness.Properties{"log.dirs": filepath.Join(volume, "data")})
			broker.CreateTopic(t, "kept", 3, nil)
			broker.CreateTopic(t, "bulk", 3, nil)
			ctx, admin, value := harness.Context(t), broker.Admin(t), noise(50_000)
			acknowledged := make(map[string]bool)
			var sent int
			produce := func(topic string) error {
				sent++
				key := fmt.Sprint(sent)
				err := produceOnce(broker, topic, int32(sent%3), key, value)
				if err == nil && topic == "kept" {
					acknowledged[key] = true
				}
				return err
			}
			check := func(offset int64) {
				t.Helper()
				takeTheRest(t, hog)
				if err := produce("kept"); !errors.Is(err, kerr.KafkaStorageError) {
					t.Fatalf("a produce to a full disk got %v", err)
				}
				var offsets kadm.Offsets
				offsets.AddOffset("kept", 0, offset, -1)
				harness.Must(t, admin.CommitAllOffsets(ctx, "readers", offsets))
			}
			var err error
			for err == nil {
				err = errors.Join(produce("bulk"), produce("kept"))
			}
			if !errors.Is(err, kerr.KafkaStorageError) {
				t.Fatal(err)
			}
			broker.Await(func() error {
				if !strings.Contains(broker.Stderr(), "the disk is full") {
					return errors.New("the log does not say that the disk is full")
				}
				return nil
			})
			t.Logf("refused after %.1f MiB of records", float64(sent*len(value))/mebibyte)

			for round := range int64(3) {
				check(round)
				takeTheRest(t, hog)
				if round == 1 {
					broker.Stop()
					takeTheRest(t, hog)
				}
				broker.Restart()
				if read := broker.ReadCommitted(t, "kept"); len(read) != len(acknowledged) {
					t.Fatalf("%d records were acknowledged, and %d are there", len(acknowledged), len(read))
				}
			}
			check(3)
			_, err = admin.DeleteTopic(ctx, "bulk")
			harness.Must(t, err)
			harness.Eventually(t, func() error { return produce("kept") })

			for _, record := range broker.ReadCommitted(t, "kept") {
				if !acknowledged[string(record.Key)] {
					t.Errorf("record %s was refused, or is there twice", record.Key)
				}
				delete(acknowledged, string(record.Key))
			}
			if len(acknowledged) > 0 {
				t.Errorf("%d acknowledged records are lost", len(acknowledged))
			}
		})
	}
}
