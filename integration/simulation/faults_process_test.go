//go:build synctests

package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"
)

func (n *nemesis) crash(losesPower bool) {
	if losesPower && !n.isDurable() && !n.allowLoss() {
		return
	}
	m, kind := n.victim(), "kills"
	if losesPower {
		kind = "power cuts"
	}
	m.crash(n.rng, losesPower)
	n.begin(kind, m.name(), m.ensureUp)
}

// crashAll brings the machines back in any order, so that the one that knows most
// may be the last. Under --durability os only one loses power, and the others are killed.
func (n *nemesis) crashAll() {
	if !n.isDurable() && !n.allowLoss() {
		return
	}
	first := n.victim()
	first.crash(n.rng, true)
	n.count("crashes of all nodes", 1)
	for _, m := range n.machines {
		if m.run != nil {
			m.crashNow(n.rng, n.isDurable())
		}
		if m == first || n.isDurable() {
			n.begin("power cuts", m.name(), m.ensureUp)
		} else {
			n.begin("kills", m.name(), m.ensureUp)
		}
	}
}

func (n *nemesis) restartGracefully() {
	m := n.victim()
	n.begin("shutdowns", m.name(), m.ensureUp)
	m.shutDown()
}

// stop ends a broker in one of the ways that lose no acknowledged record.
func (n *nemesis) stop(m *machine) {
	way := oneOf(n.rng, "shutdown", "kill", "power cut")
	if way == "power cut" && !n.isDurable() {
		way = "kill"
	}
	n.note("stopping %s by a %s", m.name(), way)
	if way == "shutdown" {
		m.shutDown()
	} else {
		m.crash(n.rng, way == "power cut")
	}
}

// freeze is as near to SIGSTOP as a goroutine allows: the process's timers run on,
// but nothing reaches it or leaves it, and no sync returns.
func (n *nemesis) freeze() {
	m, duration := n.victim(), n.upTo(6*time.Second)
	r := m.run
	n.begin("pauses", fmt.Sprint(m.name(), " for ", duration), nil)
	r.set(func() { r.stalledUntil = time.Now().Add(duration) })
	time.AfterFunc(duration, n.network.Partition([]string{m.name()}, n.everyMachine()))
}

// highWatermarkDelay is how long a broker may take to store a high watermark. A
// crash may take back one that is younger.
const highWatermarkDelay = 5 * time.Second

// restartBelowMinISR stops two nodes, and then restarts the only replica that is left
// of a partition. It must serve again what it served before.
func (n *nemesis) restartBelowMinISR() {
	if !n.healAll() {
		return
	}
	away, last, partition := n.planLoneReplica()
	if last == nil {
		return
	}
	for _, m := range away {
		n.stop(m)
	}
	n.begin("restarts below the minimum ISR", fmt.Sprint(last.name(), " without ", names(away)), func() {
		for _, m := range away {
			m.ensureUp()
		}
	})
	var served int64
	if !n.eventually("the last replica leads", func(ctx context.Context) (err error) {
		served, err = n.servedEnd(ctx, last, partition)
		return err
	}) {
		return
	}
	// Under --durability os a broker cannot tell a kill from a power cut, which loses records.
	if !n.isDurable() || n.oneIn(2) {
		last.shutDown()
	} else {
		pause(n.ctx, highWatermarkDelay)
		last.crashNow(n.rng, n.oneIn(2))
	}
	last.start()
	n.eventually("the restarted replica serves what was committed", func(ctx context.Context) error {
		end, err := n.servedEnd(ctx, last, partition)
		if err == nil && end < served {
			err = fmt.Errorf("%s serves %d of the %d records of %s-%d", last.name(), end, served, eventsTopic, partition)
		}
		return err
	})
}

// planLoneReplica finds a partition of the events with two replicas whose nodes the
// quorum can do without. If there is none, last is nil.
func (n *nemesis) planLoneReplica() (away []*machine, last *machine, partition int32) {
	if len(n.nonVoters) == 0 {
		return nil, nil, 0
	}
	spare := n.nonVoters[0]
	for _, p := range n.described(eventsTopic).Partitions {
		if others := n.machinesOf(p.Replicas); slices.Contains(others, spare) {
			others = slices.DeleteFunc(others, func(m *machine) bool { return m == spare })
			i := n.rng.IntN(2)
			return oneOf(n.rng, []*machine{spare, others[i]}, []*machine{others[i], spare}), others[1-i], p.Partition
		}
	}
	return nil, nil, 0
}
