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
	// brokerTimeout is how long a broker has for its own answer.
	brokerTimeout = 3 * time.Second
)

// Source returns a report, for encoding/json to encode.
type Source = func(ctx context.Context) (any, error)

// Cluster is the way to the other brokers.
type Cluster struct {
	// Self is this broker's node id.
	Self int32
	// Live returns the node ids of the live brokers, in order.
	Live func() []int32
	Ask  func(ctx context.Context, nodeID int32, request kmsg.Request) (kmsg.Response, error)
}

// Server holds one broker's reports, and answers for them.
type Server struct {
	cluster Cluster

	mu      sync.Mutex
	entries map[string]entry

	acknowledge func(ctx context.Context, ids []string) error
}

type entry struct {
	source       Source
	isForCluster bool
	building     chan struct{}
}

// NewServer returns a Desk with no reports.
func NewServer(cluster Cluster) *Server {
	return &Server{cluster: cluster, entries: make(map[string]entry)}
}

// Add registers a report of which each broker has its own, in place of any other of that name.
func (d *Server) Add(name string, source Source) { d.add(name, entry{source: source}) }

// AddForCluster registers a report that one broker gives for all.
func (d *Server) AddForCluster(name string, source Source) {
	d.add(name, entry{source: source, isForCluster: true})
}

// OnAcknowledge sets what is done with an acknowledgement of losses. It must be
// called before Serve.
func (d *Server) OnAcknowledge(acknowledge func(ctx context.Context, ids []string) error) {
	d.acknowledge = acknowledge
}

func (d *Server) add(name string, added entry) {
	added.building = make(chan struct{}, maxBuilding)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries[name] = added
}

func (d *Server) find(name string) (entry, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	found, isKnown := d.entries[name]
	return found, isKnown
}

// Serve adds to response the report that request asks for, if it asks for one.
func (d *Server) Serve(ctx context.Context, request *kmsg.DescribeClusterRequest, response *kmsg.DescribeClusterResponse) {
	if !IsRequested(request) {
		return
	}
	asked, err := questionOf(request)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = errcode.InvalidRequest, new("the request for a report is not valid JSON")
		return
	}
	if len(asked.Acknowledge) > 0 {
		if err := d.acknowledge(ctx, asked.Acknowledge); err != nil {
			response.ErrorCode, response.ErrorMessage = errcode.Of(err), errcode.MessageOf(err)
			return
		}
	}
	var answers []Answer
	if found, _ := d.find(asked.Name); asked.Local || found.isForCluster {
		answers = d.own(ctx, asked.Name)
	} else {
		answers = d.Gather(ctx, asked.Name)
	}
	encoded, _ := json.Marshal(answers) // Each document has been through package json.
	response.UnknownTags.Set(protocol.ReportTag, encoded)
}

// Gather returns the answer of each live broker that has a report of that name,
// or that failed to say, in order of broker.
func (d *Server) Gather(ctx context.Context, name string) []Answer {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	brokers := d.cluster.Live()
	if position, isListed := slices.BinarySearch(brokers, d.cluster.Self); !isListed {
		brokers = slices.Insert(brokers, position, d.cluster.Self)
	}
	answers := make([][]Answer, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() {
			if broker == d.cluster.Self {
				answers[i] = d.own(ctx, name)
			} else {
				answers[i] = d.ask(ctx, broker, name)
			}
		})
	}
	asking.Wait()
	return slices.Concat(answers...)
}

func (d *Server) ask(ctx context.Context, broker int32, name string) (answers []Answer) {
	response, err := d.cluster.Ask(ctx, broker, question{Name: name, Local: true}.request())
	if described, ok := response.(*kmsg.DescribeClusterResponse); ok && err == nil {
		answers, err = Answers(described)
	}
	if err != nil && !errors.Is(err, ErrUnknown) {
		return []Answer{{Broker: broker, Error: fmt.Sprintf("broker %d got no answer from it: %v", d.cluster.Self, err)}}
	}
	return answers
}

// own returns this broker's answer, or none if it has no such report.
func (d *Server) own(ctx context.Context, name string) []Answer {
	found, isKnown := d.find(name)
	if !isKnown {
		return nil
	}
	document, err := found.build(ctx)
	if err != nil {
		return []Answer{{Broker: d.cluster.Self, Error: err.Error()}}
	}
	return []Answer{{Broker: d.cluster.Self, Report: document}}
}

func (e entry) build(ctx context.Context) ([]byte, error) {
	// A report for the cluster must outlast its wait for the other brokers.
	ctx, cancel := context.WithTimeout(ctx, 2*brokerTimeout)
	defer cancel()
	select {
	case e.building <- struct{}{}:
	case <-ctx.Done():
		return nil, errors.New("too many are asking for this report: try again")
	}
	// A source may wait for a lock that is held across a hung file operation. It then keeps
	// its place in building, so such goroutines do not pile up.
	var document []byte
	built := make(chan error, 1)
	go func() {
		var err error
		document, err = e.encode(ctx)
		<-e.building
		built <- err
	}()
	select {
	case err := <-built:
		return document, err
	case <-ctx.Done():
		return nil, errors.New("the broker could not make the report in time")
	}
}

func (e entry) encode(ctx context.Context) ([]byte, error) {
	value, err := e.source(ctx)
	if err != nil {
		return nil, err
	}
	document, err := json.Marshal(value)
	if len(document) > maxBytes {
		return nil, fmt.Errorf("the report has %d bytes, and the limit is %d", len(document), maxBytes)
	}
	return document, err
}
