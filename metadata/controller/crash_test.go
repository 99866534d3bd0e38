package controller

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/errcode"
)

var errPowerCut = errors.New("power cut")

// cuttingStore loses power at one transaction, before or after it is durable.
type cuttingStore struct {
	quorum.Store
	cutAt, saves, snapshots int
	durable                 bool
}

func (c *cuttingStore) Save(change quorum.State) error {
	if len(change.Snapshot.GetData()) > 0 {
		c.snapshots++
	}
	c.saves++
	if c.saves != c.cutAt {
		return c.Store.Save(change)
	}
	if c.durable {
		return errors.Join(errPowerCut, c.Store.Save(change))
	}
	return errPowerCut
}

// promises is what the callers of a cluster were told, over all its lives.
type promises struct {
	t  *testing.T
	mu sync.Mutex
	// announced is the last image given to OnCommit, on which a broker acts.
	announced *metadata.Image
	// live holds the least number of partitions of each topic that must exist.
	live            map[[16]byte]int32
	deleted         [][16]byte
	producerBlocks  map[int64]bool
	lastBrokerEpoch int64
}

func (p *promises) note(write func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	write()
}

func (p *promises) check(image *metadata.Image) {
	for id, partitions := range p.live {
		if topic := image.TopicByID(id); topic == nil || len(topic.Partitions) < int(partitions) {
			p.t.Fatalf("topic %x with %d partitions is now %+v", id, partitions, topic)
		}
	}
	for _, id := range p.deleted {
		if image.TopicByID(id) != nil || !image.WasDeleted(id) {
			p.t.Fatalf("the deletion of topic %x is lost", id)
		}
	}
	if p.announced == nil {
		return
	}
	if image.Offset() < p.announced.Offset() || image.Offset() == p.announced.Offset() && dump(image) != dump(p.announced) {
		p.t.Fatalf("announced\n%s\nbut recovered\n%s", dump(p.announced), dump(image))
	}
}

// work creates, grows and deletes topics and takes producer ids, until it is done or refused.
func (p *promises) work(node *Service, prefix string, random *rand.Rand) error {
	ctx := p.t.Context()
	for round := range 3 {
		name := fmt.Sprint(prefix, "-", round)
		partitions := 1 + random.Int32N(5)
		request := creating(name, partitions, 1)
		// A long value fills the log, which brings snapshots.
		request.Topics[0].Configs = []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "leader.replication.throttled.replicas", Value: new(strings.Repeat(" ", 16_000) + "0:1")},
		}
		response, err := node.Do(ctx, request)
		if err != nil {
			return err
		}
		id := response.(*kmsg.CreateTopicsResponse).Topics[0].TopicID
		p.note(func() { p.live[id] = partitions })

		first, _, err := node.AllocateProducerIDs(ctx)
		if err != nil {
			return err
		}
		p.note(func() {
			if p.producerBlocks[first] {
				p.t.Errorf("producer id %d was given twice", first)
			}
			p.producerBlocks[first] = true
		})

		if random.IntN(3) == 0 {
			if _, err := node.Do(ctx, growing(name, partitions+1)); err != nil {
				return err
			}
			p.note(func() { p.live[id]++ })
			continue
		}
		p.note(func() { delete(p.live, id) })
		if _, err := node.Do(ctx, deleting(name)); err != nil {
			return err
		}
		p.note(func() { p.deleted = append(p.deleted, id) })
	}
	return nil
}

// runLife runs the cluster from a start to a clean close or the power cut.
func (p *promises) runLife(store quorum.Store, life, workers int) {
	options := optionsOn(p.t, store)
	options.OnCommit = func(image *metadata.Image, _ metadata.Change) { p.announced = image }
	node, err := Start(p.t.Context(), options)
	if errors.Is(err, errPowerCut) {
		return
	}
	noError(p.t, err)
	defer func() { noError(p.t, node.Close()) }()
	p.check(node.Image())

	refusals := make([]error, workers+1)
	var epoch int64
	if epoch, refusals[workers] = node.Register(p.t.Context(), metadata.Broker{ID: 1}, LastRun{}); refusals[workers] == nil {
		if epoch <= p.lastBrokerEpoch {
			p.t.Errorf("broker epoch %d came after %d", epoch, p.lastBrokerEpoch)
		}
		p.lastBrokerEpoch = epoch
	}
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			refusals[worker] = p.work(node, fmt.Sprint(life, "-", worker), rand.New(rand.NewPCG(uint64(life), uint64(worker))))
		})
	}
	running.Wait()
	if err := errors.Join(refusals...); err != nil {
		if errcode.Of(err) != errcode.NotController {
			p.t.Fatal(err)
		}
		if failure := <-node.Failed(); !errors.Is(failure, errPowerCut) {
			p.t.Fatal(failure)
		}
	}
}

// The first life has one caller, and so one transaction for each change. In the
// later ones several callers share transactions.
func TestPowerCutAtEveryTransactionLosesNothingAcknowledged(t *testing.T) {
	for _, durable := range []bool{false, true} {
		for cutAt := 1; ; cutAt++ {
			store := &cuttingStore{Store: quorum.NewMemory(), cutAt: cutAt, durable: durable}
			p := &promises{t: t, live: make(map[[16]byte]int32), producerBlocks: make(map[int64]bool)}
			for life, workers := range []int{1, 3, 2} {
				p.runLife(store, life, workers)
			}
			p.runLife(store.Store, 3, 1)
			if store.saves >= cutAt {
				continue
			}
			if cutAt < 30 || store.snapshots == 0 {
				t.Errorf("the workload is too small: %d transactions, %d snapshots", store.saves, store.snapshots)
			}
			break
		}
	}
}
