//go:build synctests

package replica_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/broker/node/nodetest"
)

// behindSlowLink returns a cluster whose broker 2 has just begun to fetch 900 kB of "t" from broker 1.
func behindSlowLink(t *testing.T, bytesPerSecond int) *nodetest.Simulated {
	s := nodetest.NewSimulatedCluster(t)
	s.Start(1, 2, 3)
	s.CreateTopic("t", []int32{1, 2})
	s.Stop(2)
	s.AwaitState(1, 1).MustProduce("t", 0, strings.Repeat("x", 900_000))
	s.LimitDownload(2, bytesPerSecond)
	s.Start(2)
	return s
}

func TestFetchInFlightSurvivesMetadataChanges(t *testing.T) {
	for name, change := range map[string]func(s *nodetest.Simulated, round int){
		"new topics": func(s *nodetest.Simulated, round int) { s.CreateTopic(fmt.Sprint("new", round), []int32{1, 2}) },
		"new leader epochs": func(s *nodetest.Simulated, _ int) {
			w := s.Dial(1)
			w.Reassign(1, 2, 3)
			w.Reassign(1, 2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := behindSlowLink(t, 200_000)
				for round := 0; !s.HasState(1, 1, 2); round++ {
					if round == 7 {
						t.Fatal("a fetch of 4.5 s has not finished after 7 s")
					}
					change(s, round)
					<-time.After(time.Second)
				}
			})
		})
	}
}

func TestFetchMayTakeMinutesWhileBytesArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := behindSlowLink(t, 10_000)
		<-time.After(95 * time.Second)
		if !s.HasState(1, 1, 2) {
			t.Fatal("a fetch of 90 s has not finished after 95 s")
		}
	})
}

func TestNewPartitionDoesNotWaitForAFetchInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := behindSlowLink(t, 100_000)
		// At first a long response is arriving, and later the fetches wait at the leader.
		for round := range 12 {
			<-time.After(1100 * time.Millisecond)
			name := fmt.Sprint("new", round)
			s.CreateTopic(name, []int32{1, 2})
			w := s.Dial(1)
			for range 3 {
				began := time.Now()
				w.MustProduce(name, 0, "a")
				if waited := time.Since(began); waited > 50*time.Millisecond {
					t.Fatalf("a write to %s waited %v for the follower", name, waited)
				}
			}
		}
	})
}
