//go:build synctests

package simulation

import (
	"fmt"
	"slices"
	"time"
)

// everyMachine names the machines of all nodes and of the clients that faults may cut off.
func (w *world) everyMachine() []string { return slices.Concat(names(w.machines), w.clientMachines) }

// isolate leaves a node its clients, so that a deposed leader goes on taking records.
func (n *nemesis) isolate() {
	m := n.victim()
	n.begin("partitions", m.name(), n.cutOff(m, nil))
}

// cutOff separates a node from the others. Its companions are clients that can reach only it.
func (n *nemesis) cutOff(m *machine, companions []string) (heal func()) {
	others := slices.DeleteFunc(names(n.machines), func(name string) bool { return name == m.name() })
	reconnect := n.network.Partition(append([]string{m.name()}, companions...), others)
	fixed := n.health.expectProblem(m.name() + " is cut off")
	return func() {
		fixed()
		reconnect()
	}
}

func (n *nemesis) randomSides() (sides [2][]string) {
	for _, name := range n.everyMachine() {
		side := n.rng.IntN(2)
		sides[side] = append(sides[side], name)
	}
	return sides
}

func (n *nemesis) split() {
	sides := n.randomSides()
	n.begin("partitions", sides, n.network.Partition(sides[0], sides[1]))
}

func (n *nemesis) blockOneWay() {
	senders := []string{n.victim().name()}
	receivers := slices.DeleteFunc(n.everyMachine(), func(name string) bool { return n.oneIn(3) || name == senders[0] })
	if n.oneIn(2) {
		senders, receivers = receivers, senders
	}
	var unblocks []func()
	for _, from := range senders {
		for _, to := range receivers {
			unblocks = append(unblocks, n.network.Block(from, to))
		}
	}
	n.begin("one-way partitions", fmt.Sprint(senders, " to ", receivers), func() { callAll(unblocks) })
}

func callAll(functions []func()) {
	for _, f := range functions {
		f()
	}
}

func (n *nemesis) resetConnections() {
	m := n.victim()
	n.begin("resets", m.name(), nil)
	m.run.process.ResetConnections()
}

// partitionForLong keeps a partition for up to three minutes, with whatever other
// faults are in force. Afterwards the old connections stay silent for a while, as TCP's
// do until their next retransmission, and then deliver what they held.
func (n *nemesis) partitionForLong() {
	m, duration := n.victim(), 20*time.Second+n.upTo(oneOf(n.rng, 10*time.Second, 10*time.Second, 160*time.Second))
	var heal func()
	var detail any
	switch n.rng.IntN(4) {
	case 0:
		sides := n.randomSides()
		detail, heal = sides, n.network.Partition(sides[0], sides[1])
	case 1:
		other := n.victim()
		detail, heal = m.name()+" from "+other.name(), n.network.Partition([]string{m.name()}, []string{other.name()})
	default:
		// The node has a backlog for the share group, and one member asks for it long
		// after the others have finished it at the new leader.
		m = n.machines[oneOf(n.rng, n.described(eventsTopic).Partitions...).Leader-1]
		m.ensureUp()
		time.AfterFunc(deposedGrace+6*time.Second, n.network.Partition([]string{m.name()}, []string{"worker1", "worker2", "worker3"}))
		n.processes.Go(func() {
			if pause(n.ctx, deposedGrace+8*time.Second) {
				n.askFormerShareLeader(m)
			}
		})
		pause(n.ctx, time.Second)
		companions := []string{"worker1", oneOf(n.rng, n.clientMachines...)}
		detail, heal = fmt.Sprint(m.name(), " with ", companions), n.cutOff(m, companions)
	}
	n.begin("long partitions", fmt.Sprint(detail, " for ", duration), nil)
	pause(n.ctx, 20*time.Second)
	n.isQuiet.Store(true)
	pause(n.ctx, duration-20*time.Second)
	n.isQuiet.Store(false)
	for _, one := range n.machines {
		for _, other := range n.everyMachine() {
			if other != one.name() && n.oneIn(3) {
				time.AfterFunc(n.upTo(10*time.Second), n.network.Hold(one.name(), other))
			}
		}
	}
	n.note("UNDO long partitions")
	heal()
}

// delayOldConnections stalls the connections between some nodes, or those of the clients
// whose requests carry no sequence number, at the worst moment: just before a transaction of
// the old protocol ends. They deliver what they held during that producer's next transaction.
func (n *nemesis) delayOldConnections() {
	var pairs [][2]string
	for i, one := range n.machines {
		for _, other := range n.machines[:i] {
			if !n.oneIn(3) {
				pairs = append(pairs, [2]string{one.name(), other.name()})
			}
		}
	}
	if n.oneIn(3) {
		pairs = nil
		for _, m := range n.machines {
			pairs = append(pairs, [2]string{"old", m.name()}, [2]string{"committer", m.name()})
		}
	}
	var releases []func()
	if n.duringOldTransaction(5*time.Second, func() {
		n.begin("late deliveries", pairs, nil)
		for _, pair := range pairs {
			releases = append(releases, n.network.Hold(pair[0], pair[1]))
		}
	}) {
		n.duringOldTransaction(time.Minute, func() {
			n.note("UNDO late deliveries")
			callAll(releases)
		})
		callAll(releases)
	}
}

// duringOldTransaction calls action when the next transaction of the old protocol has
// written its records and has not ended. It reports whether there was one in time.
func (n *nemesis) duringOldTransaction(timeout time.Duration, action func()) bool {
	select {
	case resume := <-n.openTransactions:
		defer close(resume)
		action()
		pause(n.ctx, 50*time.Millisecond)
		return true
	case <-time.After(timeout):
	case <-n.ctx.Done():
	}
	return false
}
