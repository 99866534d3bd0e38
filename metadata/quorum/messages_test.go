package quorum

import (
	"testing"
	"testing/synctest"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

func TestMalformedMessagesNeverReachRaft(t *testing.T) {
	const peer = 2
	stranger := snapshotAt(9, 0)
	stranger.Metadata.ConfState.Voters = []uint64{testID, peer}
	for name, spoil := range map[string]func(*raftpb.Message){
		"from another node":  func(m *raftpb.Message) { m.From = new(uint64(3)) },
		"to another node":    func(m *raftpb.Message) { m.To = new(uint64(3)) },
		"without a term":     func(m *raftpb.Message) { m.Term = nil },
		"a local command":    func(m *raftpb.Message) { m.Type = raftpb.MsgHup.Enum() },
		"a proposal":         func(m *raftpb.Message) { m.Type = raftpb.MsgProp.Enum() },
		"a gap":              func(m *raftpb.Message) { m.Entries = entries(9, 4, 5) },
		"a future entry":     func(m *raftpb.Message) { m.Entries = entries(10, 3, 3) },
		"a garbled member":   func(m *raftpb.Message) { m.Entries[0].Type = raftpb.EntryConfChange.Enum() },
		"a missing snapshot": func(m *raftpb.Message) { m.Type = raftpb.MsgSnap.Enum() },
		"unlisted voters":    func(m *raftpb.Message) { m.Type, m.Snapshot = raftpb.MsgSnap.Enum(), stranger },
		"a read request":     func(m *raftpb.Message) { m.Type, m.Context = raftpb.MsgHeartbeatResp.Enum(), []byte{1} },
	} {
		synctest.Test(t, func(t *testing.T) {
			node, _ := start(t, NewMemory())
			message := &raftpb.Message{
				Type: raftpb.MsgApp.Enum(), From: new(uint64(peer)), To: new(uint64(testID)),
				Term: new(uint64(9)), LogTerm: new(uint64(2)), Index: new(uint64(2)), Entries: entries(9, 3, 4),
			}
			must(t, checkMessage(message))
			spoil(message)
			payload, err := proto.Marshal(message)
			must(t, err)
			err = node.receive(peer, payload)
			synctest.Wait()
			if err == nil || termOf(node) != 2 {
				t.Errorf("%s: error %v, and the term is %d", name, err, termOf(node))
			}
		})
	}
}

// This is what a node hears whose metadata was put back from an old copy.
func TestLostEntriesEndTheTermAndCommitNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, _ := start(t, NewMemory())
		payload, err := proto.Marshal(&raftpb.Message{
			Type: raftpb.MsgHeartbeat.Enum(), From: new(uint64(2)), To: new(uint64(testID)), Term: new(uint64(9)), Commit: new(uint64(50)),
		})
		must(t, err)
		before, _ := node.Watch()
		must(t, node.receive(2, payload))
		synctest.Wait()
		if status, _ := node.Watch(); node.Err() != nil || status.Term != 10 || status.Applied != before.Applied {
			t.Errorf("error %v, status %+v", node.Err(), status)
		}
	})
}
