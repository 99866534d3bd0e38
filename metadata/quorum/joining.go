package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/metadata/internal/transport"
	"github.com/minnow/minnow/metadata/internal/wire"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// AnyNode is the node id of a Seed that the settings give only an address for.
	AnyNode = -1

	maxSearchDelay = 200 * time.Millisecond
	joinTimeout    = 3 * time.Second
	// duplicateNodeTimeout is how long a node waits for another process with its node id to
	// stop.
	duplicateNodeTimeout = 5 * time.Second
	// A node without a leader logs a warning after firstNotice, and then every noticeInterval.
	firstNotice    = 3 * time.Second
	noticeInterval = 10 * time.Second
)

// Seed is another node that is named in the settings.
type Seed struct {
	NodeID  int32
	Address string
	// Founder marks an initial voter. A new quorum is created only when all of them are up and
	// empty.
	Founder bool
}

// addressesOf lists the addresses from the settings before the one in the log, because an
// operator can correct the settings while the quorum is down.
func (n *Raft) addressesOf(member Member) (addresses []string) {
	for _, seed := range n.options.Seeds {
		if seed.NodeID == member.NodeID && seed.Address != member.Address {
			addresses = append(addresses, seed.Address)
		}
	}
	if member.Address != "" {
		addresses = append(addresses, member.Address)
	}
	return addresses
}

func (n *Raft) hello() *wire.Hello {
	status, _ := n.Watch()
	hello := &wire.Hello{Sender: n.options.Self.encode(), ClusterId: n.options.Application.ClusterID(), QuorumId: status.quorumID}
	if leader, found := status.Member(status.Leader); found {
		hello.Leader = leader.encode()
	}
	return hello
}

// maintainMembership keeps this node a member of the quorum, with its current address.
// Whenever it has no leader it searches for one, because it may have been removed.
func (n *Raft) maintainMembership() error {
	retry := backoff.Backoff{Min: retryDelay, Max: maxSearchDelay}
	hasMetLeader, nextNotice := false, time.Now().Add(firstNotice)
	var duplicateSince time.Time
	for {
		var err error
		if status, _ := n.Watch(); n.isMember(status) {
			hasMetLeader = true
			retry.Reset()
			_, _ = n.Await(n.ctx, func(s Status) bool { return !n.isMember(s) })
			// This is most likely an ordinary election, so let it finish before searching.
			n.awaitMembership(n.options.ElectionTimeout)
			nextNotice = time.Now().Add(firstNotice)
		} else {
			err = n.tryToJoin(status, hasMetLeader)
			switch {
			case errors.Is(err, transport.ErrForeign):
				return err
			case errcode.Of(err) != errcode.DuplicateBrokerRegistration:
				duplicateSince = time.Time{}
			case duplicateSince.IsZero():
				duplicateSince = time.Now()
			case time.Since(duplicateSince) > duplicateNodeTimeout:
				return errors.New(*errcode.MessageOf(err))
			}
		}
		if n.ctx.Err() != nil {
			return nil
		}
		if !n.awaitMembership(retry.Next()) && err != nil && time.Now().After(nextNotice) {
			nextNotice = time.Now().Add(noticeInterval)
			n.options.Logger.Warn("waiting for the quorum: a majority of the voters must be up, and all of them to found a cluster; "+
				"if a majority is lost for good, see minnow metadata recover --help", "cause", err)
		}
	}
}

// isMember reports whether there is a leader, and this node is a member with its current
// address and is not waiting to become a voter.
func (n *Raft) isMember(status Status) bool {
	self := n.options.Self
	listed, found := status.Member(self.RaftID)
	return status.Leader != raft.None && found && !listed.candidate && listed.Address == self.Address
}

func (n *Raft) awaitMembership(timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(n.ctx, timeout)
	defer cancel()
	_, err := n.Await(ctx, n.isMember)
	return err == nil
}

// tryToJoin makes one attempt to find the leader and join the quorum, or to create a new
// quorum.
func (n *Raft) tryToJoin(status Status, hasMetLeader bool) error {
	leader := status.Leader
	if leader == raft.None {
		found := n.probePeers(status.leaderContext)
		if err := found.checkSameCluster(n); err != nil && !hasMetLeader {
			return err
		}
		if err := found.checkUnique(n); err != nil {
			return err
		}
		if others, canFound := found.founders(n); canFound && len(status.Members) == 0 && !status.isExpected {
			n.step(func(r *raftLoop) error { return r.bootstrapAndCampaign(others) })
			return nil
		}
		leaderHint := found.leader()
		leader = leaderHint.RaftID
		if leader == raft.None || leader == n.options.Self.RaftID {
			return found.describeFailures()
		}
		n.step(func(r *raftLoop) error {
			r.leaderHint, r.statusIsStale = leaderHint, true
			return nil
		})
	}
	ctx, cancel := context.WithTimeout(status.leaderContext, joinTimeout)
	defer cancel()
	joiner := n.options.Self
	joiner.Voter, joiner.candidate = false, n.options.WantsVote
	if leader == joiner.RaftID {
		return n.admit(ctx, joiner)
	}
	_, err := n.Call(ctx, leader, &wire.Call{Kind: &wire.Call_Join{Join: joiner.encode()}})
	return err
}

// probeResults holds the handshake responses of the seeds and the known members.
type probeResults []probeResult

type probeResult struct {
	Seed
	hello *wire.Hello
	err   error
}

// probePeers contacts all known nodes in parallel. It stops early once one of them reports a
// leader.
func (n *Raft) probePeers(ctx context.Context) probeResults {
	var found probeResults
	status, _ := n.Watch()
	for _, seed := range slices.Concat(n.options.Seeds, status.dialers) {
		found = append(found, probeResult{Seed: seed})
	}
	for _, member := range status.Members {
		isSeed := slices.ContainsFunc(found, func(f probeResult) bool { return f.Address == member.Address })
		if !isSeed && member.Address != "" && member.RaftID != n.options.Self.RaftID {
			found = append(found, probeResult{Seed: Seed{NodeID: member.NodeID, Address: member.Address}})
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var probes sync.WaitGroup
	for position := range found {
		probes.Go(func() {
			f := &found[position]
			f.hello, f.err = n.transport.Probe(ctx, f.Address)
			if f.hello.GetLeader() != nil {
				cancel()
			}
		})
	}
	probes.Wait()
	return found
}

// checkSameCluster fails if this node belongs to a different cluster than most of its peers. A
// single foreign node among the seeds must not stop a healthy cluster from starting.
func (found probeResults) checkSameCluster(n *Raft) error {
	var refusal error
	foreign := 0
	for _, f := range found {
		if errors.Is(f.err, transport.ErrForeign) {
			foreign, refusal = foreign+1, fmt.Errorf("cannot work with the node at %s, because %w; "+
				"check the addresses and log.dirs of both nodes, and delete nothing, since either directory may hold the only copy of some records; "+
				"a node that was wiped and has founded a new cluster, or that a recovery gave up as lost, rejoins with an empty data directory", f.Address, f.err)
		} else if f.hello.GetQuorumId() != 0 && f.hello.GetSender().GetRaftId() != n.options.Self.RaftID {
			return nil
		}
	}
	status, _ := n.Watch()
	named := len(n.options.Seeds)
	if n.options.Founder {
		named++
	}
	// The settings of a cluster that has grown may name only its first node.
	named = max(named, len(membership{members: status.Members}.voters()))
	if len(status.Members) <= 1 || 2*foreign > named {
		return refusal
	}
	return nil
}

// checkUnique fails if a peer is connected to another process that has this node's Raft id.
// After a power cut that can be this node's previous run, whose connections take a moment to
// time out.
func (found probeResults) checkUnique(n *Raft) error {
	for _, f := range found {
		if errors.Is(f.err, transport.ErrDuplicate) {
			return n.duplicateError(f.err)
		}
	}
	return nil
}

// checkSoleVoterIsUnique fails if a copy of this node is running at the address recorded for
// it. A quorum's only voter needs no votes, so no other node would detect the copy.
func (n *Raft) checkSoleVoterIsUnique(ctx context.Context) error {
	voters := n.loop.membership.voters()
	if len(n.loop.membership.members) < 2 || len(voters) != 1 || voters[0].RaftID != n.options.Self.RaftID {
		return nil
	}
	if _, err := n.transport.Probe(ctx, voters[0].Address); errors.Is(err, transport.ErrDuplicate) {
		return n.duplicateError(fmt.Errorf("%w, at %s", err, voters[0].Address))
	}
	return nil
}

func (n *Raft) duplicateError(cause error) error {
	return errcode.New(errcode.DuplicateBrokerRegistration, "%v: this data directory and that process's are copies of node %d's, "+
		"so run only one of them; a new node needs an empty data directory and its own node.id", cause, n.options.Self.NodeID)
}

// founders reports whether this node should create the quorum, and returns the other initial
// voters. It should if no node has a quorum yet, every initial voter is up, and this one has
// the lowest node id.
func (found probeResults) founders(n *Raft) (others []Member, canFound bool) {
	self, isFounder := n.options.Self, n.options.Founder
	for _, f := range found {
		sender := decodeMember(f.hello.GetSender())
		switch {
		case f.hello.GetQuorumId() != 0:
			return nil, false
		case !f.Founder:
		case sender.RaftID == self.RaftID:
			isFounder = true
		case f.err != nil || sender.NodeID <= self.NodeID || f.NodeID != AnyNode && f.NodeID != sender.NodeID:
			return nil, false
		default:
			sender.Address = f.Address
			others = append(others, sender)
		}
	}
	return others, isFounder
}

// describeFailures explains to an operator which nodes are missing. It does not wrap the
// errors, because the caller must not treat any of them as fatal.
func (found probeResults) describeFailures() error {
	var obstacles []string
	for _, f := range found {
		switch actual := f.hello.GetSender().GetNodeId(); {
		case errors.Is(f.err, context.Canceled):
		case f.err != nil:
			obstacles = append(obstacles, fmt.Sprintf("cannot reach %s: %v", f.Address, f.err))
		case f.NodeID != AnyNode && f.NodeID != actual:
			obstacles = append(obstacles, fmt.Sprintf("%s is node %d, but is listed as node %d", f.Address, actual, f.NodeID))
		}
	}
	return errors.New(cmp.Or(strings.Join(obstacles, "; "), "the other nodes are up, but know of no leader either"))
}

// leader returns the leader that any peer reported, or the zero Member.
func (found probeResults) leader() Member {
	for _, f := range found {
		if leader := decodeMember(f.hello.GetLeader()); leader.RaftID != raft.None {
			if leader.RaftID == f.hello.GetSender().GetRaftId() {
				leader.Address = f.Address
			}
			return leader
		}
	}
	return Member{}
}

// bootstrap creates a new quorum whose voters are this node and others. The others only have to
// vote: the first leader sends them this snapshot.
func (r *raftLoop) bootstrap(others []Member) error {
	founding := membership{quorumID: rand.Uint64() | 1}
	for _, member := range append(others, r.node.options.Self) {
		member.Voter = true
		founding = founding.with(member)
	}
	snapshot, err := founding.snapshot(1, 1, nil)
	if err != nil {
		return err
	}
	// Keep the term and the vote. An empty node may already have voted, for a node that was
	// then wiped.
	status := r.raft.BasicStatus()
	state := State{Snapshot: snapshot, HardState: &raftpb.HardState{
		Term: new(max(status.GetTerm(), 1)), Vote: new(status.GetVote()), Commit: new(uint64(1)),
	}}
	r.next.change.merge(state)
	r.next.mustSave, r.next.installed = true, snapshot
	return r.restore(state)
}

func (r *raftLoop) bootstrapAndCampaign(others []Member) error {
	if len(r.membership.members) > 0 {
		return nil
	}
	if err := r.bootstrap(others); err != nil {
		return err
	}
	r.campaignEarly()
	return nil
}
