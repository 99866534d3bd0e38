package report

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// newServers returns the servers of brokers 1 to 3, in a cluster whose broker 4 never answers.
func newServers() map[int32]*Server {
	servers := make(map[int32]*Server)
	ask := func(ctx context.Context, nodeID int32, request kmsg.Request) (kmsg.Response, error) {
		if servers[nodeID] == nil {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return serve(ctx, servers[nodeID], request.(*kmsg.DescribeClusterRequest)), nil
	}
	for id := int32(1); id <= 3; id++ {
		servers[id] = NewServer(Cluster{Self: id, Live: func() []int32 { return []int32{1, 2, 3, 4} }, Ask: ask})
	}
	return servers
}

func serve(ctx context.Context, server *Server, request *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	response := kmsg.NewPtrDescribeClusterResponse()
	server.Serve(ctx, request, response)
	return response
}

func always(value any) Source { return func(context.Context) (any, error) { return value, nil } }

func TestEachBrokerThatHasTheReportAnswersOrIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		servers := newServers()
		servers[1].Add("weather", always("fine"))
		servers[3].Add("weather", func(context.Context) (any, error) { return nil, errors.New("no window") })
		answers, err := Answers(serve(t.Context(), servers[2], NewRequest("weather")))
		var got []string
		for _, answer := range answers {
			got = append(got, fmt.Sprintf("%d %s%s", answer.Broker, answer.Report, answer.Error))
		}
		if want := `1 "fine"|3 no window|4 broker 2 got no answer from it: timed out after 3s`; err != nil || strings.Join(got, "|") != want {
			t.Errorf("got %q and %v", got, err)
		}
	})
}

func TestReportForTheClusterComesFromOneBroker(t *testing.T) {
	servers := newServers()
	for id, server := range servers {
		server.AddForCluster("news", always(id))
	}
	if answers, err := Answers(serve(t.Context(), servers[2], NewRequest("news"))); err != nil || len(answers) != 1 || string(answers[0].Report) != "2" {
		t.Errorf("got %v and %v", answers, err)
	}
}

func TestWhatCannotBeAnsweredIsSaid(t *testing.T) {
	server := NewServer(Cluster{Self: 1, Live: func() []int32 { return nil }})
	server.Add("huge", always(strings.Repeat("x", maxBytes)))
	if answers, _ := Answers(serve(t.Context(), server, NewRequest("huge"))); len(answers) != 1 || !strings.Contains(answers[0].Error, "the limit is") {
		t.Errorf("an oversized report gave %d answers", len(answers))
	}
	if _, err := Answers(serve(t.Context(), server, NewRequest("gossip"))); !errors.Is(err, ErrUnknown) {
		t.Errorf("an unknown name gave %v", err)
	}
	if _, err := Answers(serve(t.Context(), server, kmsg.NewPtrDescribeClusterRequest())); !errors.Is(err, ErrUnsupported) {
		t.Errorf("a response without the field gave %v", err)
	}
	garbled := kmsg.NewPtrDescribeClusterRequest()
	garbled.UnknownTags.Set(protocol.ReportTag, []byte("{"))
	if _, err := Answers(serve(t.Context(), server, garbled)); errcode.Of(err) != errcode.InvalidRequest {
		t.Errorf("a garbled question gave %v", err)
	}
}

func TestOnlyAFewCopiesOfAReportAreBuiltAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, building := NewServer(Cluster{Self: 1, Live: func() []int32 { return nil }}), make(chan struct{}, 10)
		server.Add("slow", func(context.Context) (any, error) {
			building <- struct{}{}
			<-t.Context().Done()
			return nil, nil
		})
		for range maxBuilding {
			go server.Gather(t.Context(), "slow")
		}
		synctest.Wait()
		if answers := server.Gather(t.Context(), "slow"); len(building) != maxBuilding || !strings.Contains(answers[0].Error, "in time") {
			t.Errorf("%d were begun, and the last asker got %v", len(building), answers)
		}
	})
}

func TestEveryRequestForASlowReportIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := NewServer(Cluster{Self: 1})
		server.AddForCluster("slow", func(context.Context) (any, error) {
			<-time.After(4 * time.Second)
			return "done", nil
		})
		var asking sync.WaitGroup
		for range 10 {
			asking.Go(func() {
				if answers, err := Answers(serve(t.Context(), server, NewRequest("slow"))); err != nil || string(answers[0].Report) != `"done"` {
					t.Errorf("got %v and %v", answers, err)
				}
			})
		}
		asking.Wait()
	})
}
