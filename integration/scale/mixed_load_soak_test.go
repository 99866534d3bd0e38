//go:build linux && soak

package scale

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// mixedLoad is every kind of work at a fixed rate. Whatever has a name gets a new one each time, so that anything the
// broker fails to forget adds up.
type mixedLoad struct {
	broker *subject
	// ctx outlasts the load, so that no step is cut short.
	ctx     context.Context
	stop    chan struct{}
	running sync.WaitGroup
	value   []byte
}

// every repeats step until the load stops, and then logs how often it ran.
func (l *mixedLoad) every(period time.Duration, name string, step func(round int) error) {
	l.running.Go(func() {
		for round, tick := 0, time.Tick(period); ; round++ {
			select {
			case <-l.stop:
				l.broker.t.Logf("%s: %d rounds", name, round)
				return
			case <-tick:
			}
			if err := step(round); err != nil {
				l.broker.t.Errorf("%s, round %d: %v", name, round, err)
			}
		}
	})
}

// visit runs work with a client of its own, under a client id that was never used before.
func (l *mixedLoad) visit(name string, work func(*kgo.Client) error, options ...kgo.Opt) error {
	client, err := kgo.NewClient(l.broker.ClientOptions(append(options, kgo.ClientID(name))...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	return work(client)
}

func (l *mixedLoad) records(topic string, count int) (records []*kgo.Record) {
	for range count {
		records = append(records, &kgo.Record{Topic: topic, Key: fmt.Append(nil, rand.IntN(2000)), Value: l.value})
	}
	return records
}

func (l *mixedLoad) transact(client *kgo.Client, round int) error {
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	err := client.ProduceSync(l.ctx, append(l.records("events", 2), l.records("state", 2)...)...).FirstErr()
	return errors.Join(err, client.EndTransaction(l.ctx, round%4 != 0))
}

// poll takes what has arrived, and commits it. Falling behind retention is no fault of the broker's.
func (l *mixedLoad) poll(client *kgo.Client) error {
	err := client.PollFetches(l.ctx).Err()
	if lost := (*kgo.ErrDataLoss)(nil); errors.As(err, &lost) {
		err = nil
	}
	return errors.Join(err, client.CommitUncommittedOffsets(l.ctx))
}

func groupOptions(group string, newProtocol bool) []kgo.Opt {
	options := []kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics("events", "state"), kgo.DisableAutoCommit(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
	}
	if newProtocol {
		options = append(options, kgo.ServerSideBalancer())
	}
	return options
}

func (l *mixedLoad) begin() {
	t, broker := l.broker.t, l.broker
	producer, transactor, admin := broker.Client(t), broker.Client(t, kgo.TransactionalID("steady")), broker.Admin(t)
	l.every(100*time.Millisecond, "produce", func(int) error {
		return producer.ProduceSync(l.ctx, append(l.records("events", 30), l.records("state", 20)...)...).FirstErr()
	})
	l.every(500*time.Millisecond, "transact", func(round int) error { return l.transact(transactor, round) })
	for _, newProtocol := range []bool{false, true} {
		name := fmt.Sprint("steady-", newProtocol)
		consumer := broker.Client(t, groupOptions(name, newProtocol)...)
		l.every(500*time.Millisecond, name, func(int) error { return l.poll(consumer) })
	}
	l.every(3*time.Second, "new group", func(round int) error {
		name := fmt.Sprint("group-", round)
		return l.visit(name, l.poll, groupOptions(name, round%2 == 0)...)
	})
	l.every(2*time.Second, "new transactional id", func(round int) error {
		name := fmt.Sprint("transactor-", round)
		return l.visit(name, func(client *kgo.Client) error { return l.transact(client, round) }, kgo.TransactionalID(name))
	})
	l.every(500*time.Millisecond, "new producer", func(round int) error {
		return l.visit(fmt.Sprint("producer-", round), func(client *kgo.Client) error {
			return client.ProduceSync(l.ctx, l.records("events", 1)...).FirstErr()
		})
	})
	l.every(2*time.Second, "new topic", func(round int) error {
		name := fmt.Sprint("topic-", round)
		_, created := admin.CreateTopic(l.ctx, 3, 1, nil, name)
		produced := l.visit(name, func(client *kgo.Client) error { return client.ProduceSync(l.ctx, l.records(name, 6)...).FirstErr() })
		_, deleted := admin.DeleteTopic(l.ctx, name)
		return errors.Join(created, produced, deleted)
	})
}

func TestThirtyMinutesOfMixedLoadLeaveNothingBehind(t *testing.T) {
	const windows, samplesPerWindow, samplePeriod = 6, 60, 5 * time.Second
	// Everything expires within two minutes, so that the first window reaches the steady state.
	broker := start(t, harness.Properties{
		"log.initial.task.delay.ms": "1000", "log.retention.check.interval.ms": "5000", "log.cleaner.backoff.ms": "5000",
		"log.retention.ms": "60000", "log.segment.bytes": "1048576", "log.roll.ms": "30000", "log.cleaner.delete.retention.ms": "30000",
		"offsets.retention.minutes": "1", "offsets.retention.check.interval.ms": "10000",
		"producer.id.expiration.ms": "60000", "producer.id.expiration.check.interval.ms": "10000",
		"transactional.id.expiration.ms": "60000", "transaction.remove.expired.transaction.cleanup.interval.ms": "10000",
		"offsets.topic.num.partitions": "4", "transaction.state.log.num.partitions": "4",
	})
	broker.CreateTopic(t, "events", 4, nil)
	broker.CreateTopic(t, "state", 2, harness.Properties{"cleanup.policy": "compact"})
	ctx, cancel := context.WithCancel(t.Context())
	load := &mixedLoad{broker: broker, ctx: ctx, stop: make(chan struct{}), value: make([]byte, 500)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(load.value)
	load.begin()
	defer func() {
		// A consumer that is waiting for records needs some more to end its round.
		last := broker.Client(t)
		close(load.stop)
		stopped := make(chan struct{})
		go func() { load.running.Wait(); close(stopped) }()
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-stopped:
				cancel()
				return
			case <-tick:
				last.ProduceSync(ctx, load.records("events", 1)...)
			}
		}
	}()

	measures := []struct {
		name    string
		read    func() int64
		slack   int64
		medians []int64
	}{
		// The tables of recent clients and the timeline take most of the run to fill. They hold 2 MB, which the collector doubles.
		{name: "resident KiB", read: func() int64 { return broker.memory("RssAnon") >> 10 }, slack: 4 << 10},
		{name: "descriptors", read: broker.descriptors, slack: 10},
		{name: "goroutines", read: func() int64 { return broker.metric("minnow_process_goroutines") }, slack: 10},
		{name: "stored KiB", read: func() int64 { return broker.storedBytes() >> 10 }, slack: 10 << 10},
	}
	tick := time.Tick(samplePeriod)
	for window := range windows {
		samples, cpu := make([][]int64, len(measures)), broker.cpuTime()
		for range samplesPerWindow {
			<-tick
			for i, measure := range measures {
				samples[i] = append(samples[i], measure.read())
			}
		}
		line := fmt.Sprintf("window %d: CPU %v", window+1, (broker.cpuTime() - cpu).Round(time.Millisecond))
		for i := range measures {
			measures[i].medians = append(measures[i].medians, median(samples[i]))
			line += fmt.Sprintf(", %s %d", measures[i].name, median(samples[i]))
		}
		t.Log(line)
	}
	for _, measure := range measures {
		if baseline, last := measure.medians[1], measure.medians[windows-1]; last > baseline+measure.slack {
			t.Errorf("%s grew from %d to %d", measure.name, baseline, last)
		}
	}
	starts, err := kadm.NewClient(broker.Client(t)).ListStartOffsets(ctx, "events")
	harness.Must(t, err)
	if starts["events"][0].Offset == 0 {
		t.Error("retention deleted nothing")
	}
}

func (s *subject) storedBytes() (total int64) {
	_ = filepath.WalkDir(s.DataDir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil { // Files come and go under the walk.
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}
