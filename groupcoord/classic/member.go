package classic

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
)

type member struct {
	id string
	// instanceID is nil unless the member is static.
	instanceID *string
	clientID   string
	clientHost string

	sessionMillis   int32
	rebalanceMillis int32
	// protocols is in the member's order of preference, each name once.
	protocols  []protocol
	assignment []byte

	session    step.Timer
	connection step.MemberConnection
	// reconnect runs while a rebalance waits for a member whose connection has closed.
	reconnect step.Timer
	// parkedJoin and parkedSync are zero unless such a request is waiting.
	parkedJoin JoinTicket
	parkedSync SyncTicket
	// isNew is set until the member's first join is answered.
	isNew bool
	// unsynced is set from the start of a generation until the member's SyncGroup.
	unsynced bool
}

type protocol = kmsg.JoinGroupRequestProtocol

// memberOverheadBytes is the fixed size that each member counts toward maxGroupBytes.
const memberOverheadBytes = 256

func (m *member) sizeBytes() int {
	return memberOverheadBytes + len(m.id) + len(m.clientID) + protocolBytes(m.protocols)
}

func protocolBytes(protocols []protocol) int {
	size := 0
	for _, p := range protocols {
		size += len(p.Name) + len(p.Metadata)
	}
	return size
}

// metadata returns what the member sent with the named protocol.
func (m *member) metadata(name *string) []byte {
	for _, p := range m.protocols {
		if name != nil && p.Name == *name {
			return p.Metadata
		}
	}
	return nil
}

func (m *member) offers(protocols []protocol) bool {
	return slices.EqualFunc(m.protocols, protocols, func(a, b protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

// CopyProtocols copies protocols out of a request's buffer. It drops repeated names, so that no
// member is counted twice for a protocol.
func CopyProtocols(offered []kmsg.JoinGroupRequestProtocol) []kmsg.JoinGroupRequestProtocol {
	copies := make([]protocol, 0, len(offered))
	for _, p := range offered {
		if !slices.ContainsFunc(copies, func(earlier protocol) bool { return earlier.Name == p.Name }) {
			copies = append(copies, protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
		}
	}
	return copies
}
