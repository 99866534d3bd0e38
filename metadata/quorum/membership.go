package quorum

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/metadata/internal/wire"
)

// Member is a node that follows the log.
type Member struct {
	// RaftID is generated when the data directory is created, so a wiped node is a new member.
	RaftID      uint64
	NodeID      int32
	DirectoryID [16]byte
	// Address is that of the controller listener, or empty if there is none.
	Address string
	Voter   bool
	// candidate marks a learner that becomes a voter once it has caught up.
	candidate bool
}

// IsCandidate reports whether the member becomes a voter once it has caught up.
func (m Member) IsCandidate() bool { return m.candidate }

func (m Member) encode() *wire.Member {
	return &wire.Member{
		RaftId: m.RaftID, NodeId: m.NodeID, DirectoryId: m.DirectoryID[:], Address: m.Address, Voter: m.Voter, Candidate: m.candidate,
	}
}

func decodeMember(encoded *wire.Member) Member {
	m := Member{
		RaftID: encoded.GetRaftId(), NodeID: encoded.GetNodeId(), Address: encoded.GetAddress(),
		Voter: encoded.GetVoter(), candidate: encoded.GetCandidate(),
	}
	copy(m.DirectoryID[:], encoded.GetDirectoryId())
	return m
}

// membership is the set of members at one index of the log. It is immutable.
type membership struct {
	quorumID uint64
	// index is the index of the entry or snapshot that produced this membership.
	index   uint64
	members []Member
}

func (ms membership) byRaftID(id uint64) (Member, bool) {
	return find(ms.members, func(m Member) bool { return m.RaftID == id })
}

func (ms membership) byNodeID(id int32) (Member, bool) {
	return find(ms.members, func(m Member) bool { return m.NodeID == id })
}

func (ms membership) voters() []Member {
	return slices.DeleteFunc(slices.Clone(ms.members), func(m Member) bool { return !m.Voter })
}

func (ms membership) without(raftID uint64) membership {
	ms.members = slices.DeleteFunc(slices.Clone(ms.members), func(m Member) bool { return m.RaftID == raftID })
	return ms
}

func (ms membership) with(member Member) membership {
	ms = ms.without(member.RaftID)
	ms.members = append(ms.members, member)
	slices.SortFunc(ms.members, func(a, b Member) int { return cmp.Compare(a.NodeID, b.NodeID) })
	return ms
}

// after applies an entry of type EntryConfChange. It returns the new membership and the decoded
// change.
func (ms membership) after(entry *raftpb.Entry) (membership, *raftpb.ConfChange, error) {
	change, member := &raftpb.ConfChange{}, &wire.Member{}
	if proto.Unmarshal(entry.GetData(), change) != nil || proto.Unmarshal(change.GetContext(), member) != nil ||
		member.GetRaftId() == 0 || member.GetRaftId() != change.GetNodeId() {
		return ms, nil, corrupt("entry %d of the metadata log is not a change of members", entry.GetIndex())
	}
	ms.index = entry.GetIndex()
	if change.GetType() == raftpb.ConfChangeRemoveNode {
		return ms.without(member.GetRaftId()), change, nil
	}
	return ms.with(decodeMember(member)), change, nil
}

func (ms membership) confState() *raftpb.ConfState {
	state := &raftpb.ConfState{}
	for _, member := range ms.members {
		if member.Voter {
			state.Voters = append(state.Voters, member.RaftID)
		} else {
			state.Learners = append(state.Learners, member.RaftID)
		}
	}
	return state
}

// snapshot combines the membership and the Application's state into a Raft snapshot.
func (ms membership) snapshot(term, index uint64, application []byte) (*raftpb.Snapshot, error) {
	content := &wire.Snapshot{QuorumId: ms.quorumID, Application: application}
	for _, member := range ms.members {
		content.Members = append(content.Members, member.encode())
	}
	data, err := proto.Marshal(content)
	return &raftpb.Snapshot{Data: data, Metadata: &raftpb.SnapshotMetadata{Term: &term, Index: &index, ConfState: ms.confState()}}, err
}

func splitSnapshot(snapshot *raftpb.Snapshot) (ms membership, application []byte, err error) {
	content := &wire.Snapshot{}
	err = proto.Unmarshal(snapshot.GetData(), content)
	ms = membership{quorumID: content.GetQuorumId(), index: snapshot.GetMetadata().GetIndex()}
	for _, member := range content.GetMembers() {
		ms = ms.with(decodeMember(member))
	}
	_, hasNobody := ms.byRaftID(0)
	stated := snapshot.GetMetadata().GetConfState()
	if err != nil || ms.quorumID == 0 || ms.index == 0 || hasNobody || len(ms.voters()) == 0 || stated == nil ||
		!sameIDs(stated.GetVoters(), ms.confState().GetVoters()) || !sameIDs(stated.GetLearners(), ms.confState().GetLearners()) {
		return membership{}, nil, corrupt("the snapshot at index %d does not say who the members are", ms.index)
	}
	return ms, content.GetApplication(), nil
}

func sameIDs(a, b []uint64) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
