package crash

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

// Acknowledged data that has gone from the disk must never pass for a shorter log: the broker says what is wrong,
// refuses that partition, serves the others, and serves it whole again once the files are back.
func TestDamageIsReported(t *testing.T) {
	t.Parallel()
	removeDirectory := func(directory string, _ []string) error { return os.RemoveAll(directory) }
	for _, test := range []struct {
		name   string
		killed bool
		damage func(directory string, segments []string) error
		report string
	}{
		{"directory deleted", false, removeDirectory, "is missing"},
		{"directory deleted after kill -9", true, removeDirectory, "is missing"},
		{"last segment shortened", false, func(_ string, segments []string) error { return halve(segments[len(segments)-1]) }, "shortened"},
		{"last segment emptied", false, func(_ string, segments []string) error { return os.Truncate(segments[len(segments)-1], 0) }, "shortened"},
		{"first segment shortened", false, func(_ string, segments []string) error { return halve(segments[0]) }, "shortened"},
		{"middle segment deleted", false, func(_ string, segments []string) error { return os.Remove(segments[1]) }, "is missing"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := newFilledFixture(t)
			if result := s.broker.Stop(); result.ExitCode != 0 {
				t.Fatalf("exit code %d after SIGTERM", result.ExitCode)
			}
			if test.killed {
				// The journal then has only the last records. If it had all, it would restore the directory.
				s.broker.Restart()
				s.fill("later", 100)
				s.broker.Kill()
			}
			directory, segments := s.files()
			backup := t.TempDir()
			harness.Must(t, os.CopyFS(backup, os.DirFS(directory)))
			harness.Must(t, test.damage(directory, segments))

			// The second start shows that the first has not taken the damage for the new truth.
			for range 2 {
				s.broker.Restart()
				s.broker.Await(func() error { return reported(s.broker.Stderr(), test.report) })
				want := []error{kerr.KafkaStorageError, nil, nil}
				if got := s.fetchErrors(); !slices.Equal(got, want) {
					t.Fatalf("fetching the partitions gives %v, want %v", got, want)
				}
			}

			s.broker.Kill()
			harness.Must(t, os.RemoveAll(directory))
			harness.Must(t, os.CopyFS(directory, os.DirFS(backup)))
			s.broker.Restart()
			s.checkHistory()
		})
	}
}

// What a crash leaves behind the last acknowledged batch is no damage.
func TestTornTailIsCut(t *testing.T) {
	t.Parallel()
	s := newFilledFixture(t)
	s.broker.Kill()
	_, segments := s.files()
	last := segments[len(segments)-1]
	data, err := os.ReadFile(last)
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(last, append(data, data[:70]...), 0o600))

	s.broker.Restart()
	s.fill("after", 100)
	s.checkHistory()
}

// newFilledFixture returns a fixture with several segments in each partition.
func newFilledFixture(t *testing.T) *fixture {
	t.Helper()
	s := newFixture(t)
	s.fill("before", 3000)
	return s
}

func (s *fixture) fill(name string, records int) {
	s.t.Helper()
	p := newProducer(s, name, kgo.ProducerBatchCompression(kgo.NoCompression()))
	harness.Must(s.t, p.send(harness.Context(s.t), p.client, randomPartitions(records), p.note))
}

// files returns the directory of partition 0, and its segments in order.
func (s *fixture) files() (directory string, segments []string) {
	s.t.Helper()
	segments, err := filepath.Glob(filepath.Join(s.broker.DataDir, "*", "*-0", "*.log"))
	if err != nil || len(segments) < 3 {
		s.t.Fatalf("found the segments %q (%v), want three or more", segments, err)
	}
	return filepath.Dir(segments[0]), segments
}

func halve(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return os.Truncate(path, info.Size()/2)
}

// reported demands one line of the broker's log that names the partition and the cause.
func reported(log, cause string) error {
	for line := range strings.Lines(log) {
		if strings.Contains(line, "topic="+topic) && strings.Contains(line, "partition=0") && strings.Contains(line, cause) {
			return nil
		}
	}
	return fmt.Errorf("no line of the log names %s-0 and says %q", topic, cause)
}

// fetchErrors fetches each partition from its start.
func (s *fixture) fetchErrors() []error {
	s.t.Helper()
	ctx, client := harness.Context(s.t), s.Client(s.t)
	defer client.Close()
	wanted := kmsg.FetchRequestTopic{Topic: topic, TopicID: s.topicID}
	for index := range int32(partitions) {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.PartitionMaxBytes = index, 1<<20
		wanted.Partitions = append(wanted.Partitions, partition)
	}
	request := kmsg.NewPtrFetchRequest()
	request.Topics = append(request.Topics, wanted)
	response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	harness.Must(s.t, err)

	errs := make([]error, partitions)
	for _, partition := range response.Topics[0].Partitions {
		errs[partition.Partition] = kerr.ErrorForCode(partition.ErrorCode)
	}
	return errs
}
