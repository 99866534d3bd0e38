package fault

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/reject"
)

// maxFaults is how many faults a Set holds. Spent ones make way for new ones.
const maxFaults = 1000

// ErrDisconnect ends a connection on behalf of a fault, as a client's leaving would.
var ErrDisconnect = fmt.Errorf("a test's fault: %w", net.ErrClosed)

// Fault is an injected fault.
type Fault struct {
	ID int64
	Spec

	key  kmsg.Key
	code int16
	hits atomic.Int64
	// cleared is closed when the fault leaves its Set.
	cleared chan struct{}
}

// Hits returns how many requests have met the fault.
func (f *Fault) Hits() int { return int(f.hits.Load()) }

func (f *Fault) isSpent() bool { return f.Times > 0 && f.Hits() >= f.Times }

// Set is the faults of a cluster. The zero value has none.
type Set struct {
	placeOf func(kmsg.Key) reject.Place
	armed   atomic.Bool

	mu     sync.Mutex
	faults []*Fault
	lastID int64
}

// NewSet returns an empty Set. placeOf tells where an API's responses have their error codes, which
// decides what a fault can do to that API. It is a column of the broker's API table.
func NewSet(placeOf func(kmsg.Key) reject.Place) *Set { return &Set{placeOf: placeOf} }

// IsArmed reports whether any request could meet a fault. The Set may be nil.
func (s *Set) IsArmed() bool { return s != nil && s.armed.Load() }

// Add injects a fault, or says what is wrong with it.
func (s *Set) Add(spec Spec) (*Fault, error) {
	key, err := spec.Key()
	if err != nil {
		return nil, err
	}
	code, err := spec.code()
	if err != nil {
		return nil, err
	}
	if err := spec.check(key, s.placeOf(key)); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.faults) == maxFaults {
		spent := slices.IndexFunc(s.faults, (*Fault).isSpent)
		if spent < 0 {
			return nil, fmt.Errorf("there are %d faults already: clear some", maxFaults)
		}
		close(s.faults[spent].cleared)
		s.faults = slices.Delete(s.faults, spent, spent+1)
	}
	s.lastID++
	added := &Fault{ID: s.lastID, Spec: spec, key: key, code: code, cleared: make(chan struct{})}
	s.faults = append(s.faults, added)
	s.armed.Store(true)
	return added, nil
}

// All returns the faults that have not been cleared, spent ones too, oldest first.
func (s *Set) All() []*Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.faults)
}

// Clear removes the faults that doomed picks, and lets go of the requests that they delay.
func (s *Set) Clear(doomed func(*Fault) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = slices.DeleteFunc(s.faults, func(f *Fault) bool {
		if !doomed(f) {
			return false
		}
		close(f.cleared)
		return true
	})
	s.rearm()
}

func (s *Set) rearm() {
	s.armed.Store(slices.ContainsFunc(s.faults, func(f *Fault) bool { return !f.isSpent() }))
}

// Request is what faults are matched against.
type Request struct {
	Broker   int32
	Key      kmsg.Key
	ClientID string
	Targets  []protocol.TopicPartition
}

func (f *Fault) matches(r *Request) bool {
	// Without these a client cannot connect, so a fault for the next request would never reach one.
	isGreeting := r.Key == kmsg.ApiVersions || r.Key == kmsg.SASLHandshake || r.Key == kmsg.SASLAuthenticate
	return !f.isSpent() &&
		(f.key == r.Key || f.key == AnyAPI && !isGreeting) &&
		(f.Broker == nil || *f.Broker == r.Broker) &&
		(f.ClientID == "" && !isOwn(r.ClientID) || f.ClientID != "" && f.ClientID == r.ClientID)
}

// isOwn reports whether a client id is that of one broker to another, or of the HTTP API.
func isOwn(clientID string) bool {
	id, found := strings.CutPrefix(clientID, protocol.PeerClientIDPrefix)
	_, err := strconv.ParseUint(id, 10, 31)
	return found && err == nil || clientID == protocol.HTTPClientID
}

func (f *Fault) covers(target protocol.TopicPartition) bool {
	return f.Topic == "" || f.Topic == target.Topic && (len(f.Partitions) == 0 || slices.Contains(f.Partitions, target.Partition))
}

// Draw returns what befalls a request, or nil, and counts a hit of each fault that it meets.
func (s *Set) Draw(r Request) *Verdict {
	if len(r.Targets) == 0 {
		r.Targets = []protocol.TopicPartition{{Partition: reject.NoPartition}}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var met []*Fault
	for _, f := range s.faults {
		if f.matches(&r) && slices.ContainsFunc(r.Targets, f.covers) {
			r.Targets = slices.DeleteFunc(r.Targets, f.covers)
			f.hits.Add(1)
			met = append(met, f)
		}
	}
	if met == nil {
		return nil
	}
	s.rearm()
	return &Verdict{met}
}
