package transport

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/metadata/internal/wire"
)

const (
	minRedialDelay = 10 * time.Millisecond
	maxRedialDelay = 200 * time.Millisecond
	// returnGrace is how long a peer that cannot be dialled has to dial again
	// after a reset, before it is taken for dead.
	returnGrace = 300 * time.Millisecond
)

// peer is another node, known by its Raft id. The transport's mutex guards it.
type peer struct {
	id        uint64
	lastHeard atomic.Pointer[time.Time]
	// streams has the newest last. Two ends that dial at once keep both.
	streams []*stream
	dead    bool
	// hello is that of the newest stream there has been.
	hello *wire.Hello
	// wasReset says that the last stream was closed, and did not fall silent.
	wasReset bool

	addresses []string
	// unlink stops the goroutine that keeps the peer connected, if there is one.
	unlink context.CancelFunc
}

func (p *peer) hear() { p.lastHeard.Store(new(time.Now())) }

// isOtherProcess reports whether a hello with this peer's Raft id comes from another
// process than the one that is connected. The connected one keeps its place: a copy of
// its data directory must neither vote for it nor take over its partitions.
func (p *peer) isOtherProcess(hello *wire.Hello) bool {
	return p.newest() != nil && p.hello.GetProcessId() != hello.GetProcessId()
}

func (p *peer) newest() *stream {
	if p == nil || len(p.streams) == 0 {
		return nil
	}
	return p.streams[len(p.streams)-1]
}

// link keeps a peer connected until ctx ends.
func (t *Transport) link(ctx context.Context, p *peer) {
	var preferred string
	for delay := minRedialDelay; ctx.Err() == nil; {
		t.mu.Lock()
		current, addresses, wasReset := p.newest(), p.addresses, p.wasReset
		t.mu.Unlock()
		switch {
		case current != nil:
			began := time.Now()
			select {
			case <-current.ctx.Done():
			case <-ctx.Done():
				return
			}
			t.detach(current)
			// A stream that ends as soon as it is made must not be redialled in a tight loop.
			if time.Since(began) > maxRedialDelay {
				delay = minRedialDelay
				continue
			}
		case len(addresses) == 0:
			if pause(ctx, returnGrace) && wasReset {
				t.declareDead(p)
			}
			continue
		case t.dial(ctx, p, addresses, &preferred):
			continue
		}
		pause(ctx, delay)
		delay = min(2*delay, maxRedialDelay)
	}
}

// dial tries each address, starting with the one that last worked.
func (t *Transport) dial(ctx context.Context, p *peer, addresses []string, preferred *string) (connected bool) {
	first := max(slices.Index(addresses, *preferred), 0)
	dead := false
	for position, address := range slices.Concat(addresses[first:], addresses[:first]) {
		conn, theirs, err := t.connect(ctx, address, p.id)
		if err == nil {
			*preferred = address
			t.attach(theirs, conn)
			return true
		}
		if errors.Is(err, ErrForeign) {
			t.complaints.Warn("cannot work with a peer: if it was wiped it has founded a cluster of its own, "+
				"and rejoins when its new data directory is moved aside; otherwise check its address and log.dirs", "address", address, "error", err)
		} else if errors.Is(err, errProtocol) {
			t.complaints.Warn("cannot work with a peer", "address", address, "error", err)
		}
		dead = dead || position == 0 && provesDeath(err)
	}
	if dead {
		t.declareDead(p)
	}
	return false
}

func (t *Transport) declareDead(p *peer) {
	t.mu.Lock()
	isNews := !p.dead && len(p.streams) == 0
	p.dead = len(p.streams) == 0
	t.mu.Unlock()
	if isNews {
		t.config.Changed(p.id)
	}
}

// pause reports whether the whole delay passed.
func pause(ctx context.Context, delay time.Duration) bool {
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
