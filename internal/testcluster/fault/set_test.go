package fault

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

func add(t *testing.T, set *Set, spec Spec) *Fault {
	t.Helper()
	added, err := set.Add(spec)
	if err != nil {
		t.Fatal(err)
	}
	return added
}

func TestACountHoldsUnderConcurrentRequests(t *testing.T) {
	set := NewSet(PlaceOf)
	added := add(t, set, Spec{Disconnect: true, Times: 10})
	var met atomic.Int32
	var requests sync.WaitGroup
	for range 100 {
		requests.Go(func() {
			if set.Match(Request{Key: kmsg.Heartbeat}) != nil {
				met.Add(1)
			}
		})
	}
	if requests.Wait(); met.Load() != 10 || added.Hits() != 10 || set.IsActive() {
		t.Errorf("%d requests met it, it counts %d, armed: %v", met.Load(), added.Hits(), set.IsActive())
	}
}

func TestEachPartOfARequestMeetsItsOwnOldestFault(t *testing.T) {
	set := NewSet(PlaceOf)
	add(t, set, Spec{API: "Produce", Topic: "a", Error: "NOT_LEADER_OR_FOLLOWER"})
	shadowed := add(t, set, Spec{API: "Produce", Topic: "a", Disconnect: true})
	add(t, set, Spec{API: "Produce", Topic: "b", Error: "request_timed_out", LoseAck: true})
	a, b, c := protocol.TopicPartition{Topic: "a", Partition: 0}, protocol.TopicPartition{Topic: "b", Partition: 0}, protocol.TopicPartition{Topic: "c", Partition: 0}
	v := set.Match(Request{Key: kmsg.Produce, Targets: []protocol.TopicPartition{a, b, c}})
	got := [...]int16{v.Code(a), v.Code(b), v.Code(c), v.CodeAfterAppend(a), v.CodeAfterAppend(b)}
	if got != [...]int16{errcode.NotLeaderForPartition, 0, 0, 0, errcode.RequestTimedOut} || shadowed.Hits() != 0 || v.LosesResponse() || v.Delay(t.Context()) != nil {
		t.Errorf("the codes are %v, and the shadowed fault has %d hits", got, shadowed.Hits())
	}
}

func TestAFaultForEverythingLetsClientsConnectAndBrokersReplicate(t *testing.T) {
	set := NewSet(PlaceOf)
	add(t, set, Spec{Disconnect: true})
	for _, test := range []struct {
		Request
		meets bool
	}{
		{Request{Key: kmsg.ApiVersions}, false},
		{Request{Key: kmsg.SASLAuthenticate}, false},
		{Request{Key: kmsg.Fetch, ClientID: "broker-2"}, false},
		{Request{Key: kmsg.Fetch, ClientID: "broker-service"}, true},
		{Request{Key: kmsg.Fetch}, true},
	} {
		if (set.Match(test.Request) != nil) != test.meets {
			t.Errorf("%+v", test)
		}
	}
}

func TestAFullSetMakesRoomOnlyByForgettingSpentFaults(t *testing.T) {
	set := NewSet(PlaceOf)
	for range maxFaults {
		add(t, set, Spec{Disconnect: true, Times: 1})
	}
	if _, err := set.Add(Spec{Disconnect: true}); err == nil {
		t.Fatal("the set grew past its limit")
	}
	set.Match(Request{Key: kmsg.Heartbeat})
	if added := add(t, set, Spec{Disconnect: true}); added.ID != maxFaults+1 || set.All()[0].ID != 2 {
		t.Errorf("the ids run from %d to %d", set.All()[0].ID, added.ID)
	}
}
