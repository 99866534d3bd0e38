//go:build synctests

package simulation

import (
	"fmt"
	"slices"
	"time"
)

// canBeWiped is false for the first node of a grown cluster, whose settings name no other
// node. Only its peers' calls tell it that it is not new, so it needs a healthy cluster.
func (n *nemesis) canBeWiped(m *machine) bool { return !n.isGrown() || m.id != 1 || m.knowsPeers }

func (n *nemesis) wipe() {
	if m := oneOf(n.rng, n.machines...); !n.canBeWiped(m) {
		n.wipeFirstNode()
	} else if n.allowLoss() {
		n.replaceDisk(m)
	}
}

// wipeFirstNode lets the node rejoin, or else stop and be told where its peers are.
func (n *nemesis) wipeFirstNode() {
	if !n.healAll() {
		return
	}
	m := n.machines[0]
	if !n.canBeWiped(m) {
		n.count("wipes of a grown cluster's first node", 1)
		m.operatorFix = func() { m.knowsPeers = true }
	}
	n.replaceDisk(m)
	n.healAll()
}

func (n *nemesis) replaceDisk(m *machine) {
	n.begin("wipes", m.name(), nil)
	if m.run != nil {
		m.crashNow(n.rng, n.oneIn(2))
	}
	n.waitUpTo(4 * time.Second)
	m.wipe()
	m.start()
}

// takeCopy returns a copy of a machine's disk: one from when it last stopped, a snapshot
// of the running machine, or one made while it is stopped for that.
func (n *nemesis) takeCopy(m *machine) diskCopy {
	if m.lastStopped != nil && n.oneIn(3) {
		return *m.lastStopped
	}
	if n.oneIn(2) {
		return m.copyDisk("of the running machine")
	}
	n.stop(m)
	m.start()
	return *m.lastStopped
}

// restore starts a node from an earlier copy of its disk: alone, or while all others
// restart too. It begins with a healthy cluster, since a voter that forgets can undo what
// only it and one other have committed, if that other stays away.
func (n *nemesis) restore() {
	if !n.healAll() {
		return
	}
	m := n.victim()
	copied := n.takeCopy(m)
	if !n.healAll() {
		return
	}
	others := slices.DeleteFunc(n.shuffled(), func(other *machine) bool { return other == m })
	if n.oneIn(4) {
		// The latest records will be on the restored node and on one other only.
		behind := others[0]
		others = others[1:]
		n.stop(behind)
		n.begin("nodes away during a restore", behind.name(), behind.ensureUp)
		pause(n.ctx, 4*time.Second)
	}
	n.waitUpTo(4 * time.Second)

	restarting := []*machine{m}
	how := oneOf(n.rng, "alone", "after all are killed", "after all are killed", "after all shut down")
	n.begin("restores "+how, fmt.Sprint(m.name(), " from a copy ", copied.origin), nil)
	if how != "alone" {
		restarting = slices.Insert(others, n.rng.IntN(len(others)+1), m)
	}
	switch how {
	case "alone":
		n.stop(m)
	case "after all are killed":
		for _, each := range restarting {
			each.crashNow(n.rng, n.isDurable() && n.oneIn(2))
		}
	default:
		shutDownTogether(restarting)
	}
	m.restore(copied)
	n.waitUpTo(oneOf(n.rng, 100*time.Millisecond, 4*time.Second))
	for _, each := range restarting {
		each.start()
		n.waitUpTo(500 * time.Millisecond)
	}
	if len(n.undos) > 0 {
		pause(n.ctx, 8*time.Second)
	}
	n.healAll()
}

// duplicate starts a copy of a live node on another machine, which either advertises
// itself or keeps the original's settings. The original must keep its place.
func (n *nemesis) duplicate() {
	if !n.healAll() {
		return
	}
	m := n.victim()
	copied := n.takeCopy(m)
	if !n.healAll() {
		return
	}
	n.waitUpTo(3 * time.Second)
	twin := &machine{world: n.world, id: m.id, knowsPeers: m.knowsPeers, host: "twin", advertised: oneOf(n.rng, "twin", m.name())}
	twin.restore(copied)
	twin.operatorFix = func() {}
	n.begin("duplicates", fmt.Sprint(m.name(), " as ", twin.advertised, " from a copy ", copied.origin), nil)
	twin.start()
	select {
	case <-twin.run.ready:
		n.fail("the copy of %s serves beside it", m.name())
	case <-twin.run.done:
	case <-time.After(2*time.Second + n.upTo(15*time.Second)):
	}
	n.note("UNDO duplicates")
	twin.crashNow(n.rng, false)
}
