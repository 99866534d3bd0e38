package controller

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// A seed fixes the plan of faults, but not the schedule of goroutines or Raft's timeouts.
func TestRandomFaultsLoseNothingAcknowledged(t *testing.T) {
	for seed := range uint64(faultSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inClusterOfThree(t, func(c *cluster) {
				f := &faults{cluster: c, random: rand.New(rand.NewPCG(seed, 2)), launches: make(map[int32]chan error)}
				f.run()
			})
		})
	}
}

type faults struct {
	*cluster
	random *rand.Rand
	// launches has the starts that may still be waiting for a quorum.
	launches map[int32]chan error
	requests sync.WaitGroup
	topics   sync.Map
	blocks   sync.Map
	// acknowledged counts the topics.
	acknowledged atomic.Int64
}

func (f *faults) run() {
	// A plan may leave no quorum for all of its first rounds. It then goes on until there is something to lose.
	const minRounds, maxRounds = 25, 250
	for round := 0; round < minRounds || round < maxRounds && f.acknowledged.Load() == 0; round++ {
		for id := range int32(3) {
			if f.isUp(id + 1) {
				f.request(f.members[id+1].Service, fmt.Sprint(round, "-", id))
			}
		}
		<-time.After(time.Duration(f.random.IntN(6)) * time.Millisecond)
		f.inject(1+f.random.Int32N(3), 1+f.random.Int32N(3))
		<-time.After(time.Duration(f.random.IntN(1<<f.random.IntN(12))) * time.Millisecond)
	}
	f.repair()
	f.requests.Wait()
	f.create(f.members[1], "afterwards", 1, 1)
	image := f.awaitAgreement()
	for id := range f.topics.Range {
		if image.TopicByID(id.([16]byte)) == nil {
			f.t.Errorf("topic %x is lost", id)
		}
	}
	if f.acknowledged.Load() == 0 {
		f.t.Error("nothing was acknowledged")
	}
}

func (f *faults) isUp(id int32) bool {
	if launch := f.launches[id]; launch != nil {
		if len(launch) == 0 {
			return false
		}
		noError(f.t, <-launch)
		delete(f.launches, id)
	}
	return f.members[id].Service != nil
}

func (f *faults) request(node *Service, name string) {
	f.requests.Go(func() {
		ctx, cancel := context.WithTimeout(f.t.Context(), 5*time.Second)
		defer cancel()
		if response, err := node.Do(ctx, creating(name, 1, 1)); err == nil {
			if topic := response.(*kmsg.CreateTopicsResponse).Topics[0]; topic.ErrorCode == errcode.None {
				f.topics.Store(topic.TopicID, true)
				f.acknowledged.Add(1)
			}
		}
	})
	f.requests.Go(func() {
		ctx, cancel := context.WithTimeout(f.t.Context(), 5*time.Second)
		defer cancel()
		first, _, err := node.AllocateProducerIDs(ctx)
		if code := errcode.Of(err); code == errcode.None {
			if _, taken := f.blocks.LoadOrStore(first, true); taken {
				f.t.Errorf("producer id %d was given twice", first)
			}
		} else if code != errcode.RequestTimedOut && code != errcode.NotController {
			f.t.Errorf("an error that no client retries: %v", err)
		}
	})
}

func (f *faults) inject(id, other int32) {
	switch m := f.members[id]; f.random.IntN(9) {
	case 0:
		f.isolate(id)
	case 1:
		f.network.cut(m.address, f.members[other].address)
	case 2:
		m.disk.delay.Store(int64(time.Duration(f.random.IntN(800)) * time.Millisecond))
	case 3, 4:
		if f.isUp(id) {
			f.kill(id)
		}
	case 5:
		f.relaunch(id)
	case 6:
		// Raft survives the loss of one disk at a time.
		f.repair()
		f.kill(id)
		f.wipe(id)
		f.start(id)
		f.quorumIs("123")
	default:
		f.network.heal()
	}
}

func (f *faults) relaunch(id int32) {
	if !f.isUp(id) && f.launches[id] == nil {
		launch := make(chan error, 1)
		f.launches[id] = launch
		go func() { launch <- f.launch(f.members[id]) }()
	}
}

func (f *faults) repair() {
	f.network.heal()
	for id, m := range f.members {
		m.disk.delay.Store(0)
		f.relaunch(id)
	}
	f.within(20*time.Second, "every node is up", func() bool { return f.isUp(1) && f.isUp(2) && f.isUp(3) })
	f.awaitAgreement()
}
