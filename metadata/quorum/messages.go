package quorum

import (
	"errors"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

func (n *Raft) send(message *raftpb.Message) {
	// Raft's messages have no field that could fail to encode.
	if payload, err := proto.Marshal(message); err == nil {
		n.transport.Send(message.GetTo(), payload)
	}
}

func (n *Raft) receive(from uint64, payload []byte) error {
	message := &raftpb.Message{}
	if err := proto.Unmarshal(payload, message); err != nil {
		return err
	}
	if message.GetFrom() != from || message.GetTo() != n.options.Self.RaftID {
		return errors.New("a Raft message is from or to another node")
	}
	if err := checkMessage(message); err != nil {
		return fmt.Errorf("a Raft message of type %v %w", message.GetType(), err)
	}
	n.step(func(r *raftLoop) error {
		r.handleMessage(message)
		return nil
	})
	return nil
}

// checkMessage rejects messages that Raft would treat as local commands, and entries or
// snapshots that Raft would store without validating.
func checkMessage(message *raftpb.Message) error {
	// The only valid message without a term is a rejected pre-vote from a node that has never
	// had one.
	if message.GetTerm() == 0 && (message.GetType() != raftpb.MsgPreVoteResp || !message.GetReject()) {
		return errors.New("has no term")
	}
	switch message.GetType() {
	case raftpb.MsgApp:
		return checkEntries(message)
	case raftpb.MsgSnap:
		if _, _, err := splitSnapshot(message.GetSnapshot()); err != nil || message.GetSnapshot().GetMetadata().GetTerm() > message.GetTerm() {
			return errors.New("has no valid snapshot")
		}
	case raftpb.MsgHeartbeat, raftpb.MsgHeartbeatResp:
		if len(message.GetContext()) > 0 {
			return errors.New("has a context")
		}
	case raftpb.MsgAppResp, raftpb.MsgVote, raftpb.MsgVoteResp, raftpb.MsgPreVote, raftpb.MsgPreVoteResp, raftpb.MsgTimeoutNow:
	default:
		return errors.New("is not for the network")
	}
	return nil
}

func checkEntries(message *raftpb.Message) error {
	term, index := message.GetLogTerm(), message.GetIndex()
	for _, entry := range message.GetEntries() {
		index++
		if index < 2 || entry.GetIndex() != index || entry.GetTerm() < term || entry.GetTerm() > message.GetTerm() {
			return errors.New("has entries out of order")
		}
		term = entry.GetTerm()
		if entry.GetType() == raftpb.EntryNormal {
			continue
		}
		if _, _, err := (membership{}).after(entry); err != nil || entry.GetType() != raftpb.EntryConfChange {
			return errors.New("has an entry of an unknown kind")
		}
	}
	return nil
}

func (r *raftLoop) handleMessage(message *raftpb.Message) {
	kind, from := message.GetType(), message.GetFrom()
	if kind == raftpb.MsgAppResp && !message.GetReject() && message.GetIndex() > r.lastIndex() {
		return
	}
	if from == r.leader {
		r.election.silentTicks = 0
		// A leader campaigns only if it has restarted or stepped down.
		if kind == raftpb.MsgPreVote && message.GetTerm() > r.term {
			r.forgetLeader()
		}
	}
	if kind == raftpb.MsgHeartbeat && r.hasLostEntries(message) {
		r.endTerm(message)
		return
	}
	if r.delaysPreVote(message) {
		return
	}
	_ = r.raft.Step(message) // It fails only for an answer from a node that is no longer a member.
	if kind == raftpb.MsgHeartbeatResp && r.leader == r.id && message.GetTerm() > r.term {
		r.campaign() // A follower has called endTerm, and there is no other leader to wait for.
	}
}

// hasLostEntries reports whether a heartbeat's commit index covers entries that this node
// acknowledged in an earlier run and may no longer have, for example after a restore from an
// old copy. Raft would commit whatever the log now holds at that index, or panic if it holds
// nothing.
func (r *raftLoop) hasLostEntries(heartbeat *raftpb.Message) bool {
	status, index := r.raft.BasicStatus(), heartbeat.GetCommit()
	if heartbeat.GetTerm() < status.GetTerm() || index <= status.GetCommit() {
		return false
	}
	if r.acknowledged.term == heartbeat.GetTerm() && index <= r.acknowledged.index {
		return false
	}
	term, err := r.log.Term(index)
	return err != nil || term != heartbeat.GetTerm()
}

// endTerm makes the leader step down, by answering its heartbeat with a higher term. A Raft
// leader never lowers what it believes a follower has acknowledged. The leader of a new term
// does probe every follower's log, and then sends what is missing.
func (r *raftLoop) endTerm(heartbeat *raftpb.Message) {
	r.node.options.Logger.Warn("this node's metadata is older than what it has acknowledged, as after a restore from a copy; "+
		"asking for a new election, after which it will catch up", "has", r.lastIndex(), "acknowledged", heartbeat.GetCommit())
	_ = r.raft.Step(&raftpb.Message{Type: heartbeat.Type, From: heartbeat.From, To: heartbeat.To, Term: new(heartbeat.GetTerm() + 1)})
	r.forgetLeader()
}
