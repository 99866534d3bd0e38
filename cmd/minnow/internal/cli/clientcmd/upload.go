package clientcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/recordfile"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/wording"
)

// progressStride is the number of records between two updates of the progress line.
const progressStride = 1024

// written is the result of `produce`.
type written struct {
	Topic   string `json:"topic"`
	Records int64  `json:"records"`
	// Bytes counts keys and values.
	Bytes      int64              `json:"bytes"`
	Partitions []writtenPartition `json:"partitions"`
}

type writtenPartition struct {
	Partition   int32 `json:"partition"`
	Records     int64 `json:"records"`
	FirstOffset int64 `json:"firstOffset"`
	LastOffset  int64 `json:"lastOffset"`
}

// upload sends inputs through a producer, and counts the acknowledged records.
type upload struct {
	producer *admin.Producer
	options  recordOptions
	progress *cli.Progress
	// sending is held for each Send, so that none follows the last Flush.
	sending sync.Mutex

	mutex      sync.Mutex
	total      written
	partitions map[int32]*writtenPartition
	failure    error
}

func newUpload(p cli.Process, producer *admin.Producer, r recordOptions) *upload {
	return &upload{producer: producer, options: r, progress: cli.NewProgress(p), partitions: make(map[int32]*writtenPartition)}
}

// run sends all inputs. It stops at the first failure or signal, but first waits until every record
// that was sent has been acknowledged or has failed.
func (u *upload) run(ctx context.Context, inputs []input) (written, error) {
	defer u.progress.Done()
	reading, stop := context.WithCancel(ctx)
	defer stop()
	// A read of standard input cannot be cancelled, so this goroutine may outlive run.
	finished := make(chan error, 1)
	go func() { finished <- u.checkAndSend(reading, stop, inputs) }()
	var err error
	select {
	case err = <-finished:
	case <-reading.Done():
	}
	stop()
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	u.sending.Lock()
	defer u.sending.Unlock()
	flushErr := u.producer.Flush(context.WithoutCancel(ctx))

	u.mutex.Lock()
	defer u.mutex.Unlock()
	if err := cmp.Or(u.failure, err, flushErr); err != nil {
		return written{}, cli.WithExitCode(exitCodeOf(err), fmt.Errorf("%w (%s written)", cli.Advise(err), wording.Count(u.total.Records, "record")))
	}
	u.total.Partitions = []writtenPartition{}
	for _, partition := range slices.Sorted(maps.Keys(u.partitions)) {
		u.total.Partitions = append(u.total.Partitions, *u.partitions[partition])
	}
	return u.total, nil
}

// exitCodeOf never returns ExitUsage for an invalid record. That code promises that nothing was
// changed, and earlier records may have been written.
func exitCodeOf(err error) int {
	if kind := admin.KindOf(err); kind == admin.Unavailable || kind == admin.Denied {
		return cli.ExitCodeOf(cli.Advise(err))
	}
	return cli.ExitFailure
}

// checkAndSend validates every input that can be read twice, and only then sends the records of all
// inputs.
func (u *upload) checkAndSend(ctx context.Context, stop func(), inputs []input) error {
	var expected int64
	isCounted := true
	for _, in := range inputs {
		if in.bytes < 0 {
			isCounted = false
			continue
		}
		err := u.each(ctx, in, func(*kgo.Record, int64) {
			expected++
			if expected%progressStride == 0 {
				u.progress.Update("Checked %d records", expected)
			}
		})
		if err != nil {
			return err
		}
	}
	if !isCounted {
		expected = 0
	}
	for _, in := range inputs {
		err := u.each(ctx, in, func(record *kgo.Record, line int64) {
			u.sending.Lock()
			defer u.sending.Unlock()
			if ctx.Err() != nil {
				return
			}
			u.producer.Send(context.WithoutCancel(ctx), record, func(record *kgo.Record, err error) {
				if err != nil {
					u.fail(u.withLocation(in, line, err))
					stop()
				} else {
					u.acknowledge(record, expected)
				}
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// each visits the records of an input, up to the first that the topic would refuse.
func (u *upload) each(ctx context.Context, in input, visit func(record *kgo.Record, line int64)) error {
	file, err := in.open()
	if err != nil {
		return err
	}
	defer file.Close()
	for reader := recordfile.NewReader(file, u.options.format); ctx.Err() == nil; {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			u.options.applyTo(record)
			err = u.options.encoder.Encode(record)
		}
		if err == nil {
			err = u.producer.Check(record)
		}
		if err != nil {
			return u.withLocation(in, reader.Line(), err)
		}
		visit(record, reader.Line())
	}
	return ctx.Err()
}

// withLocation prefixes an error with the file and line that it is about.
func (u *upload) withLocation(in input, line int64, err error) error {
	if u.options.format.Whole {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	return fmt.Errorf("%s, line %d: %w", in.name, line, err)
}

func (u *upload) fail(err error) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.failure = cmp.Or(u.failure, err)
}

// acknowledge counts a record. expected is 0 if the number of records is not known.
func (u *upload) acknowledge(record *kgo.Record, expected int64) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	partition := u.partitions[record.Partition]
	if partition == nil {
		partition = &writtenPartition{Partition: record.Partition, FirstOffset: record.Offset}
		u.partitions[record.Partition] = partition
	}
	partition.Records, partition.LastOffset = partition.Records+1, record.Offset
	u.total.Records, u.total.Bytes = u.total.Records+1, u.total.Bytes+int64(len(record.Key)+len(record.Value))
	switch {
	case u.total.Records%progressStride != 0:
	case expected > 0:
		u.progress.Update("Wrote %d of %d records (%d%%)", u.total.Records, expected, 100*u.total.Records/expected)
	default:
		u.progress.Update("Wrote %d records (%s)", u.total.Records, cli.Bytes(u.total.Bytes))
	}
}
