package fault

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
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
	armed atomic.Bool

	mu     sync.Mutex
	faults []*Fault
	lastID int64
}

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
	if err := spec.check(key); err != nil {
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

// Target is something that a request names.
type Target struct {
	// Topic is empty for a request as a whole.
	Topic string
	// Partition is NoPartition for a topic as a whole.
	Partition int32
}

// NoPartition is the partition of a Target that has none.
const NoPartition = -1

// Request is what faults are matched against.
type Request struct {
	Broker   int32
	Key      kmsg.Key
	ClientID string
	Targets  []Target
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
	id, found := strings.CutPrefix(clientID, "broker-")
	_, err := strconv.ParseUint(id, 10, 31)
	return found && err == nil || clientID == "minnow-http"
}

func (f *Fault) covers(target Target) bool {
	return f.Topic == "" || f.Topic == target.Topic && (len(f.Partitions) == 0 || slices.Contains(f.Partitions, target.Partition))
}

// Draw returns what befalls a request, or nil, and counts a hit of each fault that it meets.
func (s *Set) Draw(r Request) *Verdict {
	if len(r.Targets) == 0 {
		r.Targets = []Target{{Partition: NoPartition}}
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

// Verdict is the faults that one request has met.
type Verdict struct{ faults []*Fault }

// Admit sits out the delays, and returns an error if the connection is then to be
// closed with the request undone.
func (v *Verdict) Admit(ctx context.Context) error {
	began := time.Now()
	for _, f := range v.faults {
		if f.DelayMillis == 0 {
			continue
		}
		select {
		case <-time.After(time.Duration(f.DelayMillis)*time.Millisecond - time.Since(began)):
		case <-f.cleared:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if slices.ContainsFunc(v.faults, func(f *Fault) bool { return f.Disconnect }) {
		return ErrDisconnect
	}
	return nil
}

// LosesResponse reports whether the connection is to be closed in place of the response.
func (v *Verdict) LosesResponse() bool {
	return slices.ContainsFunc(v.faults, func(f *Fault) bool { return f.LoseAck && f.code == errcode.None })
}

// Code returns the error that a part of the request gets in place of being carried out, or None.
func (v *Verdict) Code(target Target) int16 { return v.code(target, false) }

// LateCode returns the error that a part of the request gets although it has been carried out, or None.
func (v *Verdict) LateCode(target Target) int16 { return v.code(target, true) }

func (v *Verdict) code(target Target, late bool) int16 {
	index := slices.IndexFunc(v.faults, func(f *Fault) bool { return f.covers(target) })
	if index < 0 || v.faults[index].LoseAck != late {
		return errcode.None
	}
	return v.faults[index].code
}
