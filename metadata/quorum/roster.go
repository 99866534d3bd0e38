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
	// RaftID is made with the data directory, so a wiped node is a new member.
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

// roster is the membership at one point of the log. It is immutable.
type roster struct {
	quorumID uint64
	// index is that of the entry or snapshot that made the roster.
	index   uint64
	members []Member
}

func (r roster) byRaftID(id uint64) (Member, bool) {
	return find(r.members, func(m Member) bool { return m.RaftID == id })
}

func (r roster) byNodeID(id int32) (Member, bool) {
	return find(r.members, func(m Member) bool { return m.NodeID == id })
}

func (r roster) voters() []Member {
	return slices.DeleteFunc(slices.Clone(r.members), func(m Member) bool { return !m.Voter })
}

func (r roster) without(raftID uint64) roster {
	r.members = slices.DeleteFunc(slices.Clone(r.members), func(m Member) bool { return m.RaftID == raftID })
	return r
}

func (r roster) with(member Member) roster {
	r = r.without(member.RaftID)
	r.members = append(r.members, member)
	slices.SortFunc(r.members, func(a, b Member) int { return cmp.Compare(a.NodeID, b.NodeID) })
	return r
}

// after returns the roster that an entry of type EntryConfChange leaves, and its change.
func (r roster) after(entry *raftpb.Entry) (roster, *raftpb.ConfChange, error) {
	change, member := &raftpb.ConfChange{}, &wire.Member{}
	if proto.Unmarshal(entry.GetData(), change) != nil || proto.Unmarshal(change.GetContext(), member) != nil ||
		member.GetRaftId() == 0 || member.GetRaftId() != change.GetNodeId() {
		return r, nil, corrupt("entry %d of the metadata log is not a change of members", entry.GetIndex())
	}
	if r.index = entry.GetIndex(); change.GetType() == raftpb.ConfChangeRemoveNode {
		return r.without(member.GetRaftId()), change, nil
	}
	return r.with(decodeMember(member)), change, nil
}

func (r roster) confState() *raftpb.ConfState {
	state := &raftpb.ConfState{}
	for _, member := range r.members {
		if member.Voter {
			state.Voters = append(state.Voters, member.RaftID)
		} else {
			state.Learners = append(state.Learners, member.RaftID)
		}
	}
	return state
}

// snapshot joins the roster to the application's state.
func (r roster) snapshot(term, index uint64, application []byte) (*raftpb.Snapshot, error) {
	content := &wire.Snapshot{QuorumId: r.quorumID, Application: application}
	for _, member := range r.members {
		content.Members = append(content.Members, member.encode())
	}
	data, err := proto.Marshal(content)
	return &raftpb.Snapshot{Data: data, Metadata: &raftpb.SnapshotMetadata{Term: &term, Index: &index, ConfState: r.confState()}}, err
}

func splitSnapshot(snapshot *raftpb.Snapshot) (r roster, application []byte, err error) {
	content := &wire.Snapshot{}
	err = proto.Unmarshal(snapshot.GetData(), content)
	r = roster{quorumID: content.GetQuorumId(), index: snapshot.GetMetadata().GetIndex()}
	for _, member := range content.GetMembers() {
		r = r.with(decodeMember(member))
	}
	_, hasNobody := r.byRaftID(0)
	stated := snapshot.GetMetadata().GetConfState()
	if err != nil || r.quorumID == 0 || r.index == 0 || hasNobody || len(r.voters()) == 0 || stated == nil ||
		!sameIDs(stated.GetVoters(), r.confState().GetVoters()) || !sameIDs(stated.GetLearners(), r.confState().GetLearners()) {
		return roster{}, nil, corrupt("the snapshot at index %d does not say who the members are", r.index)
	}
	return r, content.GetApplication(), nil
}

func sameIDs(a, b []uint64) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
