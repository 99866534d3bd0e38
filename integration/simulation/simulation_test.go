//go:build synctests

package simulation

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

var (
	firstSeed  = flag.Uint64("first", 1, "the first seed")
	seedCount  = flag.Uint64("seeds", harness.Size[uint64](20, 1000), "how many seeds to run")
	faultNames = flag.String("faults", "", "the kinds of fault, separated by commas; all by default")
	faultCount = flag.Int("faults-per-seed", faultsPerSeed, "how many faults a seed has at most")
)

// realTimeLimit is far above the second or so that a seed takes.
const realTimeLimit = 3 * time.Minute

func TestClusterLosesNothing(t *testing.T) {
	kinds, err := chooseFaults(*faultNames)
	if err != nil {
		t.Fatal(err)
	}
	debug.SetTraceback("all")
	debug.SetGCPercent(400) // A seed makes much garbage and keeps little.
	var mu sync.Mutex
	total := tally{}
	t.Cleanup(func() {
		for _, what := range slices.Sorted(maps.Keys(total)) {
			t.Logf("%8d %s", total[what], what)
		}
	})
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			var running atomic.Pointer[world]
			defer time.AfterFunc(realTimeLimit, func() {
				panic(fmt.Sprintf("seed %d spins, or waits for a mutex while the fake clock stands still:\n%s", seed, running.Load().eventLog()))
			}).Stop()
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(seed, t.TempDir)
				running.Store(w)
				w.simulate(kinds)
				if len(w.failures) > 0 {
					t.Errorf("%s\n\nThe event log of seed %d:\n%s", strings.Join(w.failures, "\n"), seed, w.eventLog())
				}
				mu.Lock()
				defer mu.Unlock()
				for what, count := range w.tally {
					total[what] += count
				}
			})
		})
	}
}

func (w *world) simulate(kinds []fault) {
	w.note("durable: %t, grown from one node: %t", w.isDurable(), w.isGrown())
	w.processes.Go(w.health.watch)
	w.admin = newClient(producerOptions(w.clientMachine("admin", false)))
	for _, m := range w.machines {
		m.start()
	}
	var table map[string]string
	if w.converge() && w.eventually("the topics exist", w.createTopics) && w.eventually("the voters may change", w.allowVoterChanges) &&
		w.eventually("the share group is configured", w.configureShareGroup) {
		table = w.work(kinds)
	}

	w.note("stopping")
	w.count("seconds of fake time", int(time.Since(w.began).Seconds()))
	w.admin.Close()
	w.health.client.Close()
	for _, m := range w.machines {
		if m.run != nil {
			m.crashNow(w.random("end"), w.isDurable())
		}
	}
	passed := w.ctx.Err() == nil
	w.cancel()
	w.processes.Wait()
	// The last pause may have yet to end.
	pause(context.Background(), healTimeout)
	if !passed {
		return
	}
	for _, fault := range w.history.Check() {
		w.fail("%s", fault)
	}
	for _, fault := range w.shares.check() {
		w.fail("%s", fault)
	}
	w.compareReplicas(table)
}

// work runs the clients through the faults, and returns what the table must hold.
func (w *world) work(kinds []fault) map[string]string {
	seen := &sync.Map{}
	table := &tableWriter{producer: w.newProducer("table"), table: make(map[string]string)}
	writers := w.startWorkloads(map[string]job{
		"producer":       w.newProducer("producer"),
		"table":          table,
		"trimmer":        &trimmer{producer: w.newProducer("trimmer")},
		"transactor":     w.newTransactor("transactor", false),
		"old transactor": w.newTransactor("old", true),
		"committer":      &committer{world: w, client: newClient(w.clientMachine("committer", true), kgo.RequestRetries(0))},
	})
	readers := w.startWorkloads(map[string]job{
		"reader":   w.newReader("reader"),
		"member 1": w.newMember(1, seen),
		"member 2": w.newMember(2, seen),
		"worker 1": w.newWorker("worker1"),
		"worker 2": w.newWorker("worker2"),
		"worker 3": w.newWorker("worker3"),

		"observer 1": w.newObserver(eventsTopic, 0),
		"observer 2": w.newObserver(eventsTopic, 1),
		"observer 3": w.newObserver(tableTopic, 0),
		"observer 4": w.newObserver(tableTopic, 1),
	})
	defer readers.stop()

	faults := &nemesis{world: w, rng: w.random("faults")}
	_ = writers.awaitProgress() && w.eventually("the internal topics exist", w.checkInternalTopics) && faults.run(kinds) && writers.awaitProgress()
	writers.stop()
	keys := w.readAll()
	w.awaitGroup("the group", seen, keys)
	w.awaitGroup("the share group", &w.shares.handled, keys)
	w.count(fmt.Sprint(w.groupKind(), " groups"), 1)
	if w.counted(judgedDeliveries) == 0 {
		w.fail("no share delivery can be judged")
	}
	if w.groupKind() == consumerGroup && w.counted(consumerHeartbeats) == 0 {
		w.fail("no member has spoken the consumer protocol")
	}
	if w.converge() && w.eventually("health says so", w.health.checkHealthy) {
		w.eventually("the quorum is described", func(ctx context.Context) error {
			members, err := w.describeQuorum(ctx)
			if err == nil {
				w.count("controller terms", int(members.LeaderEpoch))
			}
			return err
		})
	}
	return table.table
}

// workloadSet is a set of workloads that start and stop together.
type workloadSet struct {
	*world
	cancel   context.CancelFunc
	working  sync.WaitGroup
	names    []string
	progress sync.Map
}

func (w *world) startWorkloads(workloads map[string]job) *workloadSet {
	ctx, cancel := context.WithCancel(w.ctx)
	c := &workloadSet{world: w, cancel: cancel}
	for name, work := range workloads {
		c.names = append(c.names, name)
		c.working.Go(func() {
			defer work.finish()
			for rng := w.random(name + " pace"); pause(ctx, time.Duration(rng.IntN(500))*time.Millisecond); {
				if w.isQuiet.Load() {
					pause(ctx, time.Duration(rng.IntN(10))*time.Second)
				}
				if work.step(ctx) {
					c.progress.Store(name, true)
				}
			}
		})
	}
	return c
}

// awaitProgress waits until the cluster has confirmed new work to each workload.
func (c *workloadSet) awaitProgress() bool {
	c.progress.Clear()
	return c.eventually("all clients make progress", func(context.Context) error {
		for _, name := range c.names {
			if _, ok := c.progress.Load(name); !ok {
				return fmt.Errorf("%s makes none", name)
			}
		}
		return nil
	})
}

func (c *workloadSet) stop() {
	c.cancel()
	c.working.Wait()
}

func (w *world) createTopics(ctx context.Context) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	for name, configs := range map[string]map[string]string{
		eventsTopic: {"internal.segment.bytes": "4096", "index.interval.bytes": "512"},
		queueTopic:  {"internal.segment.bytes": "1024"},
		tableTopic:  {"internal.segment.bytes": "1024", "cleanup.policy": "compact", "delete.retention.ms": "1000", "min.cleanable.dirty.ratio": "0.1"},
	} {
		topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
		for key, value := range configs {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(ctx, w.admin)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		if err = errors.Join(err, kerr.ErrorForCode(topic.ErrorCode)); topic.Topic == eventsTopic {
			w.eventsID = topic.TopicID
		}
	}
	return err
}

func (w *world) checkInternalTopics(ctx context.Context) error {
	err := w.checkHealed(ctx)
	for _, name := range internalTopics() {
		if err == nil && w.described(name).Topic == nil {
			err = fmt.Errorf("there is no %s", name)
		}
	}
	return err
}

func (w *world) allowVoterChanges(ctx context.Context) error {
	request := kmsg.NewPtrUpdateFeaturesRequest()
	request.FeatureUpdates = []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "kraft.version", MaxVersionLevel: 1, UpgradeType: 1}}
	response, err := request.RequestWith(ctx, w.admin)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}
