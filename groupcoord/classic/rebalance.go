package classic

import (
	"slices"
	"time"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol/errcode"
)

// initialDelay extends the first join phase for as long as new members keep arriving, up to the
// first member's rebalance timeout (KIP-134).
type initialDelay struct {
	remaining     time.Duration
	memberArrived bool
}

// rebalance starts a join phase. If one is in progress, it ends that phase if every member has
// joined.
func (g *Group) rebalance(s *step.Step, reason string) {
	if g.state == preparingRebalance {
		g.endJoinPhaseEarly(s)
		return
	}
	s.Log("group is rebalancing", "group", g.id, "generation", g.generation, "reason", reason)
	for _, m := range g.members {
		g.setUnsynced(m, false)
		g.startReconnectTimer(s, m)
		if g.state == completingRebalance {
			m.assignment = nil
			if m.answerSync(s, SyncError(errcode.RebalanceInProgress)) {
				g.renewSession(s, m)
			}
		}
	}
	wasEmpty := g.state == empty
	g.state, g.phaseBegan = preparingRebalance, s.Now.Monotonic
	if wasEmpty {
		delay := g.environment.InitialRebalanceDelay
		if delay == 0 {
			s.Log("group does not wait for more members (group.initial.rebalance.delay.ms is 0)", "group", g.id)
		}
		g.initial = &initialDelay{remaining: max(g.rebalanceTimeout()-delay, 0)}
		g.environment.Timers.SetAfter(s, &g.phase, delay)
		return
	}
	g.environment.Timers.SetAfter(s, &g.phase, g.rebalanceTimeout())
	g.endJoinPhaseIfAllJoined(s)
}

// endJoinPhaseEarly is endJoinPhaseIfAllJoined, but does nothing during the initial delay.
func (g *Group) endJoinPhaseEarly(s *step.Step) {
	if g.initial == nil {
		g.endJoinPhaseIfAllJoined(s)
	}
}

func (g *Group) endJoinPhaseIfAllJoined(s *step.Step) {
	if g.state == preparingRebalance && g.joining == len(g.members) && len(g.pending) == 0 {
		g.endJoinPhase(s)
	}
}

// endPhase runs when the join phase or the sync phase times out.
func (g *Group) endPhase(s *step.Step) {
	switch {
	case g.state != preparingRebalance:
		g.endSyncPhase(s)
	case g.initial != nil && g.initial.memberArrived && g.initial.remaining > 0:
		delay := min(g.environment.InitialRebalanceDelay, g.initial.remaining)
		g.initial = &initialDelay{remaining: g.initial.remaining - delay}
		g.environment.Timers.SetAfter(s, &g.phase, delay)
	default:
		g.endJoinPhase(s)
	}
}

// endJoinPhase starts the next generation and answers the parked joins. Dynamic members that
// have not joined are removed. Static members stay until their session times out.
func (g *Group) endJoinPhase(s *step.Step) {
	g.environment.Timers.Stop(&g.phase)
	for _, m := range slices.Clone(g.members) {
		if m.parkedJoin == 0 && m.instanceID == nil {
			g.remove(s, m, "it did not join within the rebalance timeout")
		}
	}
	if len(g.members) > 0 && !g.electLeader() {
		g.environment.Timers.SetAfter(s, &g.phase, max(g.rebalanceTimeout(), minJoinRetry))
		return
	}
	g.initial, g.phaseBegan = nil, s.Now.Monotonic
	g.generation++
	if len(g.members) == 0 {
		g.state, g.protocol, g.stateMillis = empty, nil, s.Now.Data.UnixMilli()
		g.subscribed = g.parseSubscriptions()
		g.writeRecord(s, nil)
		s.Log("group is empty", "group", g.id, "generation", g.generation)
		return
	}
	g.state, g.protocol = completingRebalance, new(g.selectProtocol())
	g.subscribed = g.parseSubscriptions()
	for _, m := range g.members {
		g.answerJoin(s, m, g.joinResponse(m))
		m.isNew = false
		g.renewSession(s, m)
		g.setUnsynced(m, true)
	}
	g.environment.Timers.SetAfter(s, &g.phase, g.rebalanceTimeout())
}

// electLeader keeps the group's leader if it has joined, and otherwise chooses the oldest
// member that has. It returns false if no member has joined.
func (g *Group) electLeader() bool {
	if g.leader.parkedJoin != 0 {
		return true
	}
	index := slices.IndexFunc(g.members, func(m *member) bool { return m.parkedJoin != 0 })
	if index >= 0 {
		g.leader = g.members[index]
	}
	return index >= 0
}

func (g *Group) rebalanceTimeout() time.Duration {
	var longest int32
	for _, m := range g.members {
		longest = max(longest, m.rebalanceMillis)
	}
	return milliseconds(longest)
}

// selectProtocol holds a vote. Each member votes for its most preferred protocol among those
// that all members support.
func (g *Group) selectProtocol() string {
	votes := make(map[string]int)
	for _, m := range g.members {
		for _, p := range m.protocols {
			if g.protocolCounts[p.Name] == len(g.members) {
				votes[p.Name]++
				break
			}
		}
	}
	winner, most := "", 0
	for _, p := range g.members[0].protocols {
		if count := votes[p.Name]; count > most || count == most && tieRank(p.Name) < tieRank(winner) {
			winner, most = p.Name, count
		}
	}
	return winner
}

// tieRank breaks a tie between protocols in the same way as Kafka, which iterates over a small
// Java hash table. A group in the middle of a rolling upgrade then gets the same assignor from
// Minnow as from Kafka.
func tieRank(name string) uint32 {
	var hash uint32
	for _, char := range name {
		hash = 31*hash + uint32(char)
	}
	return (hash ^ hash>>16) % 16
}

// ForceRebalance makes the members join again. The group must not be Empty.
func (g *Group) ForceRebalance(s *step.Step) { g.rebalance(s, "a test asked for it") }
