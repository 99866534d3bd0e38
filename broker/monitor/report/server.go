package report

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// maxBytes bounds one broker's document.
	maxBytes = 16 << 20
	// maxBuilding is how many copies of one report a broker builds at once.
	maxBuilding = 2
	// brokerTimeout is how long Gather waits for each broker.
	brokerTimeout = 3 * time.Second
)

var errTooSlow = errors.New("the broker could not make the report in time")

// Source builds a report. Its result is encoded with encoding/json.
type Source = func(ctx context.Context) (any, error)

// Cluster is how a Server reaches the other brokers.
type Cluster struct {
	// Self is this broker's node id.
	Self int32
	// Live returns the node ids of the live brokers, in order.
	Live func() []int32
	Ask  func(ctx context.Context, nodeID int32, request kmsg.Request) (kmsg.Response, error)
}

// Server holds the reports that one broker can build, and answers requests for them.
type Server struct {
	cluster Cluster

	mu      sync.Mutex
	entries map[string]*entry

	acknowledge func(ctx context.Context, ids []string) error
}

type entry struct {
	source       Source
	isForCluster bool

	mu sync.Mutex
	// running has the builds in progress, the oldest first.
	running []*build
}

// build is one run of a Source. Its result may be read once done is closed.
type build struct {
	done     chan struct{}
	document []byte
	err      error
}

// NewServer returns a Server without any reports.
func NewServer(cluster Cluster) *Server {
	return &Server{cluster: cluster, entries: make(map[string]*entry)}
}

// Add registers a report that every broker builds for itself. It replaces any report of the same
// name.
func (s *Server) Add(name string, source Source) { s.add(name, &entry{source: source}) }

// AddForCluster registers a report that a single broker builds for the whole cluster.
func (s *Server) AddForCluster(name string, source Source) {
	s.add(name, &entry{source: source, isForCluster: true})
}

// OnAcknowledge sets the handler for acknowledgements of lost records. It must be called before
// Serve.
func (s *Server) OnAcknowledge(acknowledge func(ctx context.Context, ids []string) error) {
	s.acknowledge = acknowledge
}

func (s *Server) add(name string, added *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries[name] = added
}

func (s *Server) find(name string) (*entry, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, isKnown := s.entries[name]
	return found, isKnown
}

// Serve adds to response the report that request asks for, if it asks for one.
func (s *Server) Serve(ctx context.Context, request *kmsg.DescribeClusterRequest, response *kmsg.DescribeClusterResponse) {
	if !IsRequested(request) {
		return
	}
	requested, err := decodeRequest(request)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = errcode.InvalidRequest, new("the request for a report is not valid JSON")
		return
	}
	if len(requested.Acknowledge) > 0 {
		if err := s.acknowledge(ctx, requested.Acknowledge); err != nil {
			response.ErrorCode, response.ErrorMessage = errcode.Of(err), errcode.MessageOf(err)
			return
		}
	}
	var answers []Answer
	if found, isKnown := s.find(requested.Name); requested.Local || isKnown && found.isForCluster {
		answers = s.own(ctx, requested.Name)
	} else {
		answers = s.Gather(ctx, requested.Name)
	}
	encoded, _ := json.Marshal(answers) // Each document has been through package json.
	response.UnknownTags.Set(protocol.ReportTag, encoded)
}

// Gather asks every live broker for a report, and returns the answers in order of broker id. A
// broker that fails gets an Answer with an error, and one that has no such report is left out.
func (s *Server) Gather(ctx context.Context, name string) []Answer {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	brokers := s.cluster.Live()
	if position, isListed := slices.BinarySearch(brokers, s.cluster.Self); !isListed {
		brokers = slices.Insert(brokers, position, s.cluster.Self)
	}
	answers := make([][]Answer, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() {
			if broker == s.cluster.Self {
				answers[i] = s.own(ctx, name)
			} else {
				answers[i] = s.ask(ctx, broker, name)
			}
		})
	}
	asking.Wait()
	return slices.Concat(answers...)
}

func (s *Server) ask(ctx context.Context, broker int32, name string) (answers []Answer) {
	response, err := s.cluster.Ask(ctx, broker, reportRequest{Name: name, Local: true}.request())
	if described, ok := response.(*kmsg.DescribeClusterResponse); ok && err == nil {
		answers, err = Answers(described)
	}
	if err != nil && !errors.Is(err, ErrUnknown) {
		if ctx.Err() != nil {
			err = fmt.Errorf("timed out after %v", brokerTimeout)
		}
		return []Answer{{Broker: broker, Error: fmt.Sprintf("broker %d got no answer from it: %v", s.cluster.Self, err)}}
	}
	return answers
}

// own returns this broker's answer, or nothing if it has no such report.
func (s *Server) own(ctx context.Context, name string) []Answer {
	found, isKnown := s.find(name)
	if !isKnown {
		return nil
	}
	document, err := found.build(ctx)
	if err != nil {
		return []Answer{{Broker: s.cluster.Self, Error: err.Error()}}
	}
	return []Answer{{Broker: s.cluster.Self, Report: document}}
}

func (e *entry) build(ctx context.Context) ([]byte, error) {
	// A cluster-wide report calls Gather, so it needs more time than that.
	ctx, cancel := context.WithTimeout(ctx, 2*brokerTimeout)
	defer cancel()
	b := e.startOrJoin(ctx)
	select {
	case <-b.done:
		return b.document, b.err
	case <-ctx.Done():
		return nil, errTooSlow
	}
}

// startOrJoin starts a build, or returns the newest one if maxBuilding are in progress. During an
// outage a build takes seconds, so requests that queued for their own would time out.
func (e *entry) startOrJoin(ctx context.Context) *build {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.running) == maxBuilding {
		return e.running[maxBuilding-1]
	}
	b := &build{done: make(chan struct{})}
	e.running = append(e.running, b)
	// A source can block on a lock that is held during a hung file operation, so it runs in its own
	// goroutine. The build stays in running until it returns, which limits how many can be stuck.
	go func() {
		defer close(b.done)
		b.document, b.err = e.encode(ctx)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.running = slices.DeleteFunc(e.running, func(other *build) bool { return other == b })
	}()
	return b
}

func (e *entry) encode(ctx context.Context) ([]byte, error) {
	value, err := e.source(ctx)
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, errTooSlow // The source may have taken its cancelled requests for an outage.
	}
	document, err := json.Marshal(value)
	if len(document) > maxBytes {
		return nil, fmt.Errorf("the report has %d bytes, and the limit is %d", len(document), maxBytes)
	}
	return document, err
}
