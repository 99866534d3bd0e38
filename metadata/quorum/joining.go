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

	"github.com/minnow/minnow/metadata/internal/transport"
	"github.com/minnow/minnow/metadata/internal/wire"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// AnyNode is the node id of a Seed that the settings give only an address for.
	AnyNode = -1

	maxSearchDelay = 200 * time.Millisecond
	joinTimeout    = 3 * time.Second
	// rivalPatience is how long a node waits for another with its node id to go away.
	rivalPatience = 5 * time.Second
	// A node without a leader says so after firstNotice, and then at each noticeInterval.
	firstNotice    = 3 * time.Second
	noticeInterval = 10 * time.Second
)

// Seed is another node that the settings name.
type Seed struct {
	NodeID  int32
	Address string
	// Founder marks one that must be there, and empty, for a quorum to be founded.
	Founder bool
}

// addressesOf puts the settings before the log, since they can be corrected while no quorum works.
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

// attend keeps this node a member, at its present address. It looks for the
// leader whenever none is heard from, since the node may have been dropped.
func (n *Raft) attend() error {
	hasMetLeader, delay := false, retryDelay
	contested, nextNotice := time.Time{}, time.Now().Add(firstNotice)
	for {
		var err error
		if status, _ := n.Watch(); n.isInPlace(status) {
			hasMetLeader, delay = true, retryDelay
			_, _ = n.Await(n.ctx, func(s Status) bool { return !n.isInPlace(s) })
			// Most likely this is an election, which needs no help.
			n.awaitPlace(n.options.ElectionTimeout)
			nextNotice = time.Now().Add(firstNotice)
		} else if err = n.seekPlace(status, hasMetLeader); errors.Is(err, transport.ErrForeign) {
			return err
		} else if errcode.Of(err) != errcode.DuplicateBrokerRegistration {
			contested = time.Time{}
		} else if contested.IsZero() {
			contested = time.Now()
		} else if time.Since(contested) > rivalPatience {
			return errors.New(*errcode.MessageOf(err))
		}
		if n.ctx.Err() != nil {
			return nil
		}
		if !n.awaitPlace(delay) && err != nil && time.Now().After(nextNotice) {
			nextNotice = time.Now().Add(noticeInterval)
			n.options.Logger.Warn("waiting for the quorum: a majority of the voters must be up, and all of them to found a cluster; "+
				"if a majority is lost for good, see minnow metadata recover --help", "cause", err)
		}
		delay = min(2*delay, maxSearchDelay)
	}
}

// isInPlace reports whether there is a leader, who lists this node as it wishes.
func (n *Raft) isInPlace(status Status) bool {
	self := n.options.Self
	listed, found := status.Member(self.RaftID)
	return status.Leader != raft.None && found && !listed.candidate && listed.Address == self.Address
}

func (n *Raft) awaitPlace(patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(n.ctx, patience)
	defer cancel()
	_, err := n.Await(ctx, n.isInPlace)
	return err == nil
}

// seekPlace takes one step towards being a member, or returns what is in the way.
func (n *Raft) seekPlace(status Status, hasMetLeader bool) error {
	leader := status.Leader
	if leader == raft.None {
		found := n.survey(status.reign)
		if err := found.checkBelonging(n); err != nil && !hasMetLeader {
			return err
		}
		if err := found.checkUnique(n); err != nil {
			return err
		}
		if others, canFound := found.founders(n); canFound && len(status.Members) == 0 && !status.isExpected {
			n.step(func(r *replica) error { return r.foundAndCampaign(others) })
			return nil
		}
		guide := found.leader()
		if leader = guide.RaftID; leader == raft.None || leader == n.options.Self.RaftID {
			return found.obstacles()
		}
		n.step(func(r *replica) error {
			r.guide, r.isStale = guide, true
			return nil
		})
	}
	ctx, cancel := context.WithTimeout(status.reign, joinTimeout)
	defer cancel()
	wish := n.options.Self
	wish.Voter, wish.candidate = false, n.options.WantsVote
	if leader == wish.RaftID {
		return n.admit(ctx, wish)
	}
	_, err := n.Call(ctx, leader, &wire.Call{Kind: &wire.Call_Join{Join: wish.encode()}})
	return err
}

// findings are what the seeds and the members say of themselves.
type findings []finding

type finding struct {
	Seed
	hello *wire.Hello
	err   error
}

// survey stops early at the first node that knows a leader.
func (n *Raft) survey(ctx context.Context) findings {
	var found findings
	status, _ := n.Watch()
	for _, seed := range slices.Concat(n.options.Seeds, status.callers) {
		found = append(found, finding{Seed: seed})
	}
	for _, member := range status.Members {
		isSeed := slices.ContainsFunc(found, func(f finding) bool { return f.Address == member.Address })
		if !isSeed && member.Address != "" && member.RaftID != n.options.Self.RaftID {
			found = append(found, finding{Seed: Seed{NodeID: member.NodeID, Address: member.Address}})
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var probes sync.WaitGroup
	for position := range found {
		probes.Go(func() {
			f := &found[position]
			if f.hello, f.err = n.transport.Probe(ctx, f.Address); f.hello.GetLeader() != nil {
				cancel()
			}
		})
	}
	probes.Wait()
	return found
}

// checkBelonging fails if this node is the odd one out. One stranger among the
// seeds must not stop a sound cluster from starting.
func (found findings) checkBelonging(n *Raft) error {
	var refusal error
	strangers := 0
	for _, f := range found {
		if errors.Is(f.err, transport.ErrForeign) {
			strangers, refusal = strangers+1, fmt.Errorf("cannot work with the node at %s, because %w; "+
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
	named = max(named, len(roster{members: status.Members}.voters()))
	if len(status.Members) <= 1 || 2*strangers > named {
		return refusal
	}
	return nil
}

// checkUnique fails if another node is connected to a second process with this node's Raft id.
// After a power cut that may be the last run, whose connections take a moment to time out.
func (found findings) checkUnique(n *Raft) error {
	for _, f := range found {
		if errors.Is(f.err, transport.ErrDuplicate) {
			return n.duplicateError(f.err)
		}
	}
	return nil
}

// checkSoleVoterIsUnique looks for this node at the address that the cluster knows it by.
// The only voter needs nobody's vote, so no other node would refuse a copy of it.
func (n *Raft) checkSoleVoterIsUnique(ctx context.Context) error {
	voters := n.replica.roster.voters()
	if len(n.replica.roster.members) < 2 || len(voters) != 1 || voters[0].RaftID != n.options.Self.RaftID {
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

// founders returns the other founders, if this node is to found the quorum:
// nobody has one, every founder is there, and this one has the lowest node id.
func (found findings) founders(n *Raft) (others []Member, canFound bool) {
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

// obstacles tells an operator which nodes are missing. It wraps no error, since
// none of them is a reason to give up.
func (found findings) obstacles() error {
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

// leader returns the leader that somebody knows, or the zero Member.
func (found findings) leader() Member {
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

// found starts a log whose voters are this node and others. They need do nothing
// but vote: the first leader sends them this snapshot.
func (r *replica) found(others []Member) error {
	founding := roster{quorumID: rand.Uint64() | 1}
	for _, member := range append(others, r.node.options.Self) {
		member.Voter = true
		founding = founding.with(member)
	}
	snapshot, err := founding.snapshot(1, 1, nil)
	if err != nil {
		return err
	}
	// An empty node may have voted, for a founder that was then wiped.
	status := r.raft.BasicStatus()
	state := State{Snapshot: snapshot, HardState: &raftpb.HardState{
		Term: new(max(status.GetTerm(), 1)), Vote: new(status.GetVote()), Commit: new(uint64(1)),
	}}
	r.next.change.merge(state)
	r.next.mustSave, r.next.installed = true, snapshot
	return r.restore(state)
}

func (r *replica) foundAndCampaign(others []Member) error {
	if len(r.roster.members) > 0 {
		return nil
	}
	if err := r.found(others); err != nil {
		return err
	}
	r.hurry()
	return nil
}
