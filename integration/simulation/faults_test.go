//go:build synctests

package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// A seed draws faultsPerSeed faults, or fewer if they fill faultPeriod. What a seed
// costs is in proportion to its fake time.
const (
	faultsPerSeed = 6
	faultPeriod   = 30 * time.Second
)

// nemesis injects one seed's faults, from one goroutine.
//
// Faults overlap freely, with one rule: an acknowledged record may be on as few as
// two replicas, so only one fault at a time may destroy stored data. Such a fault
// begins with allowLoss.
type nemesis struct {
	*world
	rng *rand.Rand
	// undos end the faults that are in force, oldest first.
	undos []func()
	// hasDestroyed says that some stored data may not have been replaced yet.
	hasDestroyed bool
	// damage is what has been done to segments and may not have been repaired yet.
	damage []damagedPart
}

type fault struct {
	// name is what -faults calls it.
	name   string
	weight int
	inject func(*nemesis)
}

func faults() []fault {
	return []fault{
		{"kill", 4, func(n *nemesis) { n.crash(false) }},
		{"power-cut", 4, func(n *nemesis) { n.crash(true) }},
		{"crash-all", 2, (*nemesis).crashAll},
		{"shutdown", 2, (*nemesis).restartGracefully},
		{"pause", 3, (*nemesis).freeze},
		{"below-min-isr", 1, (*nemesis).restartBelowMinISR},

		{"isolate", 4, (*nemesis).isolate},
		{"split", 2, (*nemesis).split},
		{"one-way", 3, (*nemesis).blockOneWay},
		{"reset", 1, (*nemesis).resetConnections},
		{"long-partition", 1, (*nemesis).partitionForLong},
		{"late-bytes", 2, (*nemesis).delayOldConnections},

		{"slow-disk", 2, (*nemesis).slowDisk},
		{"failing-disk", 2, (*nemesis).failDisk},
		{"hung-disk", 2, (*nemesis).hangDisk},
		{"damage", 3, (*nemesis).damageReplicas},
		{"torn-sectors", 2, (*nemesis).tearSectors},
		{"torn-metadata", 1, (*nemesis).tearMetadata},
		{"unmounted", 1, (*nemesis).unmountPartitions},
		{"total-loss", 1, (*nemesis).damageEveryCopy},

		{"wipe", 2, (*nemesis).wipe},
		{"wipe-first", 1, (*nemesis).wipeFirstNode},
		{"restore", 3, (*nemesis).restore},
		{"duplicate", 1, (*nemesis).duplicate},

		{"reassign", 3, (*nemesis).reassign},
		{"move-back", 1, (*nemesis).moveAwayAndBack},
		{"voters", 2, (*nemesis).changeVoters},
		{"internal-produce", 1, (*nemesis).produceToInternalTopics},
	}
}

// chooseFaults returns the faults of a comma-separated list, or all for an empty one.
func chooseFaults(list string) ([]fault, error) {
	if list == "" {
		return faults(), nil
	}
	var known []string
	for _, f := range faults() {
		known = append(known, f.name)
	}
	var chosen []fault
	for name := range strings.SplitSeq(list, ",") {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no fault %q: choose from %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, fault{name, 1, faults()[i].inject})
	}
	return chosen, nil
}

// run injects faults that overlap, and then waits until the cluster has recovered from them all.
func (n *nemesis) run(kinds []fault) bool {
	var lottery []fault
	for _, f := range kinds {
		lottery = append(lottery, slices.Repeat([]fault{f}, f.weight)...)
	}
	end := time.Now().Add(faultPeriod)
	for count := *faultCount; count > 0 && time.Now().Before(end) && n.ctx.Err() == nil; count-- {
		lottery[n.rng.IntN(len(lottery))].inject(n)
		// Some faults are over before anybody notices, and some outlast every timeout.
		n.waitUpTo(oneOf(n.rng, 300*time.Millisecond, 3*time.Second, 7*time.Second))
		for len(n.undos) > 0 && n.rng.IntN(3) > 0 {
			n.undo(n.rng.IntN(len(n.undos)))
		}
		n.waitUpTo(time.Second)
	}
	return n.healAll()
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func (n *nemesis) oneIn(chances int) bool { return n.rng.IntN(chances) == 0 }

func (n *nemesis) waitUpTo(limit time.Duration) { pause(n.ctx, n.upTo(limit)) }

func (n *nemesis) upTo(limit time.Duration) time.Duration {
	return time.Duration(n.rng.Int64N(limit.Milliseconds())) * time.Millisecond
}

// begin announces a fault, and keeps the function that undoes it, if it needs one.
func (n *nemesis) begin(kind string, detail any, undo func()) {
	n.note("FAULT %s: %v", kind, detail)
	n.count(kind, 1)
	if undo != nil {
		n.undos = append(n.undos, func() {
			n.note("UNDO %s: %v", kind, detail)
			undo()
		})
	}
}

func (n *nemesis) undo(i int) {
	undo := n.undos[i]
	n.undos = slices.Delete(n.undos, i, i+1)
	undo()
}

func (n *nemesis) undoAll() {
	for len(n.undos) > 0 {
		n.undo(0)
	}
}

// healAll ends every fault, and waits until each replica is in sync and whole.
func (n *nemesis) healAll() bool {
	n.undoAll()
	if !n.converge() || len(n.damage) > 0 && (!n.awaitRepaired() || !n.converge()) {
		return false
	}
	n.hasDestroyed = false
	for _, m := range n.machines {
		m.operatorFix = nil
	}
	return true
}

// allowLoss comes before a fault that destroys stored data. It waits until what the
// last such fault destroyed has been replaced.
func (n *nemesis) allowLoss() bool {
	if n.hasDestroyed && !n.healAll() {
		return false
	}
	n.hasDestroyed = true
	return true
}

// victim returns a machine that is up, having started one if need be.
func (n *nemesis) victim() *machine {
	m := n.machines[n.rng.IntN(len(n.machines))]
	m.ensureUp()
	return m
}

// shuffled returns the machines in a random order.
func (n *nemesis) shuffled() []*machine {
	machines := slices.Clone(n.machines)
	n.rng.Shuffle(len(machines), func(i, j int) { machines[i], machines[j] = machines[j], machines[i] })
	return machines
}

func names(machines []*machine) []string {
	var all []string
	for _, m := range machines {
		all = append(all, m.name())
	}
	return all
}
