package crash

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/integration/history"
)

func TestKillUnderProducersCommitsAndTopicChanges(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	topics := newTopicChanger(s)
	commits := newCommitter(s)
	s.killRepeatedly(harness.Size(100, 1000), s.broker.Restart, map[string]step{
		"first producer":  newProducer(s, "first").step,
		"second producer": newProducer(s, "second").step,
		"reader":          newReader(s).step,
		"committer":       commits.step,
		"topic changer":   topics.step,
		"id taker":        newIDTaker(s).step,
	})
	harness.Must(t, topics.verifyAll(harness.Context(t)))
	s.checkHistory(commits.group)
}

func TestKillUnderTransactions(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.killUnderTransactions(harness.Size(50, 1000), s.broker.Restart)
}

func (s *fixture) killUnderTransactions(rounds int, restart func()) {
	s.t.Helper()
	first := newTransactor(s, "protocol-1", kversion.V3_7_0())
	second := newTransactor(s, "protocol-2", kversion.Stable())
	s.killRepeatedly(rounds, restart, map[string]step{
		first.ID:   first.step,
		second.ID:  second.step,
		"producer": newProducer(s, "plain").step,
		"reader":   newReader(s).step,
	})
	first.finish()
	second.finish()
	s.checkHistory(first.ID, second.ID)
}

// All workloads but the topic changer share one topic.
const (
	topic      = "payments"
	partitions = 3
)

// step is one round of a workload. It waits out a broker that is down; an error means that the broker did wrong.
type step func(ctx context.Context) error

// fixture is a broker or a cluster, and the history of the clients that use it.
type fixture struct {
	harness.Endpoint

	t       *testing.T
	broker  *harness.Broker // in a cluster, any one
	topicID [16]byte
	history history.History
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	broker := harness.StartBroker(t, nil)
	return newFixtureOn(t, broker.Endpoint, broker)
}

func newFixtureOn(t *testing.T, endpoint harness.Endpoint, broker *harness.Broker) *fixture {
	t.Helper()
	s := &fixture{Endpoint: endpoint, t: t, broker: broker}
	// Small segments, so that kills also fall on rolls.
	s.topicID = s.CreateTopic(t, topic, partitions, harness.Properties{"internal.segment.bytes": "65536"})
	return s
}

func partition(index int32) history.Partition { return history.Partition{Topic: topic, Index: index} }

// killRepeatedly runs each workload in a loop, and calls restart whenever all have got some steps further. They are
// not in step with each other or with the kill, so it strikes each at any point. It returns with the broker running
// and every step finished.
func (s *fixture) killRepeatedly(rounds int, restart func(), workloads map[string]step) {
	s.t.Helper()
	ctx, cancel := context.WithCancelCause(s.t.Context())
	var (
		stopping atomic.Bool
		running  sync.WaitGroup
	)
	defer running.Wait()
	defer cancel(nil)

	progress := map[string]*atomic.Int64{}
	for name, step := range workloads {
		steps := new(atomic.Int64)
		progress[name] = steps
		running.Go(func() {
			for !stopping.Load() && ctx.Err() == nil {
				stepContext, done := context.WithTimeout(ctx, harness.WaitTimeout)
				if err := step(stepContext); err != nil {
					cancel(fmt.Errorf("%s: %w", name, err))
				}
				done()
				steps.Add(1)
			}
		})
	}

	for round := range rounds {
		goals := map[string]int64{}
		for name, steps := range progress {
			// The first of these steps may have been all but done before the restart.
			goals[name] = steps.Load() + 2 + rand.Int64N(3)
		}
		s.broker.Await(func() error {
			harness.Must(s.t, context.Cause(ctx))
			for name, goal := range goals {
				if progress[name].Load() < goal {
					return fmt.Errorf("the %s is stuck in round %d", name, round)
				}
			}
			return nil
		})
		restart()
	}
	stopping.Store(true)
	running.Wait()
	harness.Must(s.t, context.Cause(ctx))
}

// checkHistory reads the topic and the offsets of groups one last time, and fails the test on any fault.
func (s *fixture) checkHistory(groups ...string) {
	s.t.Helper()
	for _, record := range s.ReadCommitted(s.t, topic) {
		s.history.Read(history.FinalReader, partition(record.Partition), record.Offset, string(record.Key))
	}
	client := s.Client(s.t)
	for _, group := range groups {
		harness.Must(s.t, s.fetchOffset(harness.Context(s.t), client, group))
	}
	s.t.Log(&s.history)
	if faults := s.history.Check(); len(faults) > 0 {
		for _, fault := range faults[:min(len(faults), 50)] {
			s.t.Error(fault)
		}
		s.t.Fatalf("%d faults", len(faults))
	}
}
