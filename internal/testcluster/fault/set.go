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

// maxFaults is how many faults a Set holds. A full Set drops its oldest used-up fault for a new one.
const maxFaults = 1000

// ErrDisconnect closes a connection because of a fault. Like a client's own disconnect, it is not
// logged.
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

// Hits returns how many requests the fault has been applied to.
func (f *Fault) Hits() int { return int(f.hits.Load()) }

func (f *Fault) isUsedUp() bool { return f.Times > 0 && f.Hits() >= f.Times }

// Set holds the faults of a cluster.
type Set struct {
	placeOf func(kmsg.Key) reject.Place
	active  atomic.Bool

	mu     sync.Mutex
	faults []*Fault
	lastID int64
}

// NewSet returns an empty Set. placeOf tells where an API's responses have their error codes, which
// decides what a fault can do to that API. It is a column of the broker's API table.
func NewSet(placeOf func(kmsg.Key) reject.Place) *Set { return &Set{placeOf: placeOf} }

// IsActive reports whether the Set has a fault that is not used up. The Set may be nil.
func (s *Set) IsActive() bool { return s != nil && s.active.Load() }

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
		usedUp := slices.IndexFunc(s.faults, (*Fault).isUsedUp)
		if usedUp < 0 {
			return nil, fmt.Errorf("there are %d faults already: clear some", maxFaults)
		}
		close(s.faults[usedUp].cleared)
		s.faults = slices.Delete(s.faults, usedUp, usedUp+1)
	}
	s.lastID++
	added := &Fault{ID: s.lastID, Spec: spec, key: key, code: code, cleared: make(chan struct{})}
	s.faults = append(s.faults, added)
	s.active.Store(true)
	return added, nil
}

// All returns the faults that have not been cleared, oldest first. It includes those that are used up.
func (s *Set) All() []*Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.faults)
}

// Clear removes the faults for which shouldClear returns true, and ends their delays.
func (s *Set) Clear(shouldClear func(*Fault) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = slices.DeleteFunc(s.faults, func(f *Fault) bool {
		if !shouldClear(f) {
			return false
		}
		close(f.cleared)
		return true
	})
	s.updateActive()
}

func (s *Set) updateActive() {
	s.active.Store(slices.ContainsFunc(s.faults, func(f *Fault) bool { return !f.isUsedUp() }))
}

// Request is what faults are matched against.
type Request struct {
	Broker   int32
	Key      kmsg.Key
	ClientID string
	Targets  []protocol.TopicPartition
}

func (f *Fault) matches(r *Request) bool {
	// A client cannot connect without these APIs. A fault for any API skips them, or it would never
	// reach the request that the test means.
	isHandshake := r.Key == kmsg.ApiVersions || r.Key == kmsg.SASLHandshake || r.Key == kmsg.SASLAuthenticate
	return !f.isUsedUp() &&
		(f.key == r.Key || f.key == AnyAPI && !isHandshake) &&
		(f.Broker == nil || *f.Broker == r.Broker) &&
		(f.ClientID == "" && !isOwn(r.ClientID) || f.ClientID != "" && f.ClientID == r.ClientID)
}

// isOwn reports whether a client id belongs to another broker or to the HTTP API.
func isOwn(clientID string) bool {
	id, found := strings.CutPrefix(clientID, protocol.PeerClientIDPrefix)
	_, err := strconv.ParseUint(id, 10, 31)
	return found && err == nil || clientID == protocol.HTTPClientID
}

func (f *Fault) covers(target protocol.TopicPartition) bool {
	return f.Topic == "" || f.Topic == target.Topic && (len(f.Partitions) == 0 || slices.Contains(f.Partitions, target.Partition))
}

// Match returns the faults that apply to a request, or nil, and counts a hit for each.
func (s *Set) Match(r Request) *Effects {
	if len(r.Targets) == 0 {
		r.Targets = []protocol.TopicPartition{{Partition: reject.NoPartition}}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var matched []*Fault
	for _, f := range s.faults {
		if f.matches(&r) && slices.ContainsFunc(r.Targets, f.covers) {
			r.Targets = slices.DeleteFunc(r.Targets, f.covers)
			f.hits.Add(1)
			matched = append(matched, f)
		}
	}
	if matched == nil {
		return nil
	}
	s.updateActive()
	return &Effects{matched}
}
