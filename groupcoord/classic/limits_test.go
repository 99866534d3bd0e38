package classic

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// The protocol itself is tested by the transcripts of package groupcoord.

// parked stands for the code of a join that has no answer yet.
const parked = int16(-100)

type fixture struct {
	group  *Group
	client coord.Client
	ticket JoinTicket
}

func newFixture() *fixture {
	count := 0
	return &fixture{group: New(&Environment{Config: Config{MaxSize: 1 << 30}, Timers: &step.Timers{}, NewUUID: func() string {
		count++
		return fmt.Sprintf("%036d", count)
	}}, "g")}
}

func (f *fixture) join(change func(*kmsg.JoinGroupRequest)) int16 {
	request := &kmsg.JoinGroupRequest{Version: 3, ProtocolType: "consumer", SessionTimeoutMillis: 10_000, Protocols: []protocol{{Name: "range"}}}
	change(request)
	f.ticket++
	var s step.Step
	f.group.Join(&s, f.ticket, f.client, request)
	for _, reply := range s.Replies {
		if ticket, response, _ := reply.Unpack(); ticket == uint64(f.ticket) {
			return response.(*kmsg.JoinGroupResponse).ErrorCode
		}
	}
	return parked
}

func wantCode(t *testing.T, got, want int16) {
	t.Helper()
	if got != want {
		t.Fatalf("got %s, want %s", errcode.Name(got), errcode.Name(want))
	}
}

func TestMemberThatARecordCannotHoldIsRefused(t *testing.T) {
	for name, change := range map[string]func(*kmsg.JoinGroupRequest){
		"protocol count": func(r *kmsg.JoinGroupRequest) { r.Protocols = make([]protocol, maxProtocols+1) },
		"protocol name":  func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Name = strings.Repeat("x", maxNameBytes+1) },
		"protocol type":  func(r *kmsg.JoinGroupRequest) { r.ProtocolType = strings.Repeat("x", maxNameBytes+1) },
		"instance id":    func(r *kmsg.JoinGroupRequest) { r.InstanceID = new(strings.Repeat("x", maxPrefixBytes+1)) },
	} {
		t.Run(name, func(t *testing.T) { wantCode(t, newFixture().join(change), errcode.InvalidRequest) })
	}
}

func TestLongestClientIDStillMakesAMemberID(t *testing.T) {
	f := newFixture()
	f.client.ClientID = strings.Repeat("x", maxNameBytes)
	wantCode(t, f.join(func(*kmsg.JoinGroupRequest) {}), parked)
	if got := len(f.group.members[0].id); got != maxNameBytes {
		t.Errorf("the member id has %d bytes, want %d", got, maxNameBytes)
	}
}

func TestPendingMembersAreBounded(t *testing.T) {
	f := newFixture()
	askForID := func(r *kmsg.JoinGroupRequest) { r.Version = 4 }
	for range maxPendingMembers {
		wantCode(t, f.join(askForID), errcode.MemberIDRequired)
	}
	wantCode(t, f.join(askForID), errcode.GroupMaxSizeReached)
	wantCode(t, f.join(func(r *kmsg.JoinGroupRequest) { r.MemberID = fmt.Sprintf("-%036d", 1) }), parked)
	wantCode(t, f.join(askForID), errcode.MemberIDRequired)
}

func TestSubscriptionsOfAGroupAreBounded(t *testing.T) {
	f := newFixture()
	metadata := make([]byte, maxGroupBytes/2)
	large := func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Metadata = metadata }
	wantCode(t, f.join(large), parked)
	wantCode(t, f.join(large), errcode.GroupMaxSizeReached)

	first := f.group.members[0].id
	wantCode(t, f.join(func(r *kmsg.JoinGroupRequest) { r.MemberID, r.Protocols[0].Metadata = first, metadata }), parked)
	f.group.Leave(&step.Step{}, []kmsg.LeaveGroupRequestMember{{MemberID: first}})
	if f.group.heldBytes != 0 {
		t.Errorf("a group without members holds %d bytes", f.group.heldBytes)
	}
}
