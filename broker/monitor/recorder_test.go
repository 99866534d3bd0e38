package monitor

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func connect(r *Recorder, id int) *Connection {
	return r.Connect(State{ID: uint64(id), Client: Client{Host: fmt.Sprint("host", id)}, Listener: "PLAINTEXT"})
}

func TestWhatIsRememberedIsBoundedWhateverClientsDo(t *testing.T) {
	r := NewRecorder()
	long := strings.Repeat("é", 16_000)
	for i := range maxTableEntries + 200 {
		c, name := connect(r, i), fmt.Sprint(i, long)
		topic := fmt.Sprint("topic", i)
		c.Request(r.Now(), 0, name, true)
		c.SetSoftware(Application, name, name)
		c.AskedForLeaders(LeaderLookup{Topic: topic, Leaders: make([]int32, 100)})
		c.AskedForCoordinator(name, false, 1, "")
		c.FoundNoOffsets(name, topic, 1)
		c.AskedForEndOffset(topic, 0, 1)
		c.Created(topic, [16]byte{})
		c.FailedLogin(name, name)
		c.Refused(r.Now(), topic, 10, name)
		r.Deny(nil, DeniedOperation{Principal: name, Name: name})
		c.Close()
	}
	activity := r.ClientActivity()
	for kind, count := range map[string]int{
		"uses": len(activity.Uses), "arrivals": len(activity.Arrivals), "lookups": len(activity.Lookups), "starts": len(activity.MissingOffsets),
		"seeks": len(activity.EndOffsetLookups), "creations": len(activity.AutoCreatedTopics), "denials": len(activity.Denials), "logins": len(activity.LoginFailures),
	} {
		if count != maxTableEntries {
			t.Errorf("%d %s are remembered", count, kind)
		}
	}
	if newest := fmt.Sprint("topic", maxTableEntries+199); activity.AutoCreatedTopics[0].Topic != newest || activity.AutoCreatedTopics[maxTableEntries-1].Topic != "topic200" {
		t.Errorf("the creations run from %s to %s", activity.AutoCreatedTopics[0].Topic, activity.AutoCreatedTopics[maxTableEntries-1].Topic)
	}
	if encoded, _ := json.Marshal(activity); len(encoded) > 6<<20 || len(r.Connections()) > 0 {
		t.Errorf("the activity takes %d bytes, and %d connections are open", len(encoded), len(r.Connections()))
	}
}

func TestOpenConnectionsAreBoundedInTheActivityButCountedInFull(t *testing.T) {
	r := NewRecorder()
	const connections, topics = 70, 100
	for i := range connections {
		c := connect(r, i)
		for topic := range topics {
			c.Wrote(r.Now(), fmt.Sprint(topic), 10, 1)
		}
		if state, uses := c.Read(); len(uses) != maxUses || state.RecordsIn != topics {
			t.Fatalf("%d topics are followed, and %d records counted", len(uses), state.RecordsIn)
		}
	}
	if uses := r.ClientActivity().Uses; len(uses) != maxOpenUses {
		t.Errorf("%d uses are passed on", len(uses))
	}
}

func TestOnlyApplicationsLeaveEvidence(t *testing.T) {
	r := NewRecorder()
	for id, role := range []Role{Broker, Console} {
		c := connect(r, id)
		c.SetSoftware(role, "minnow", "1")
		c.Request(r.Now(), 1, "minnow", true)
		c.Fetched(r.Now(), FetchResult{Topic: "t", Bytes: 1, Records: 1})
		c.AskedForEndOffset("t", 0, 1)
		if role == Console {
			c.Close()
		}
	}
	if activity := r.ClientActivity(); len(activity.Uses)+len(activity.Arrivals)+len(activity.EndOffsetLookups) > 0 {
		t.Errorf("seen: %+v", activity)
	}
}

func TestClippedTextIsValid(t *testing.T) {
	for _, text := range []string{strings.Repeat("é", 200), strings.Repeat("a\xff", 200), "\xff"} {
		if clipped := Truncate(text); !utf8.ValidString(clipped) || len(clipped) > maxTextBytes || clipped == "" {
			t.Errorf("%d bytes became %q", len(text), clipped)
		}
	}
}

func TestProduceAndFetchAllocateNothing(t *testing.T) {
	r := NewRecorder()
	c := connect(r, 1)
	allocations := testing.AllocsPerRun(100, func() {
		now := r.Now()
		c.Request(now, 0, "client", true)
		c.Wrote(now, "t", 100, 1)
		c.Fetched(now, FetchResult{Topic: "t", Bytes: 100, Records: 1, IsBlocked: true})
		r.Traffic.In(100, 1)
		r.Served(c, 0, now, 6)
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestHistogramCountsUpToEachBound(t *testing.T) {
	var h Histogram
	for _, took := range []time.Duration{0, time.Millisecond, time.Millisecond + time.Microsecond, time.Minute} {
		h.Observe(took)
	}
	count, sum, upTo := h.Read()
	if count != 4 || h.Count() != 4 || sum != 60.002001 || upTo[0.0001] != 1 || upTo[0.001] != 2 || upTo[0.0025] != 3 || upTo[30] != 3 {
		t.Errorf("count %d, sum %v, buckets %v", count, sum, upTo)
	}
}

func TestErrorsAreCountedByCode(t *testing.T) {
	r := NewRecorder()
	for _, code := range []int16{0, 3, 3, -1, 30_000} {
		r.Served(nil, 3, r.Now(), code)
	}
	api := maps.Collect(r.APIs())[3]
	if got := maps.Collect(api.Errors()); api.Durations.Count() != 5 || !maps.Equal(got, map[int16]int64{3: 2, -1: 2}) {
		t.Errorf("%d requests had the errors %v", api.Durations.Count(), got)
	}
}

func TestStuckPartitionTakesTheHoldFromBusyOnes(t *testing.T) {
	var hold TransactionWait
	for second := range int64(5) {
		now := time.Duration(second+1) * time.Second
		hold.update(now, FetchResult{Partition: 0, IsBlocked: true, StableOffset: second})
		hold.update(now, FetchResult{Partition: 1, IsBlocked: true, StableOffset: 7})
	}
	if want := (TransactionWait{Partition: 1, Offset: 7, Since: 2 * time.Second, Last: 5 * time.Second}); hold != want {
		t.Errorf("the hold is %+v", hold)
	}
}

// BenchmarkRecordingAProduce is all that observing adds to a produce of one batch.
func BenchmarkRecordingAProduce(b *testing.B) {
	r := NewRecorder()
	var topic Traffic
	b.RunParallel(func(pb *testing.PB) {
		for c := connect(r, 1); pb.Next(); {
			now := r.Now()
			c.Request(now, 0, "client", true)
			r.Traffic.In(100, 1)
			topic.In(100, 1)
			c.Wrote(now, "orders", 100, 1)
			r.Served(c, 0, now, 0)
		}
	})
}
