package transport

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/metadata/internal/wire"
)

const (
	minRedialDelay = 10 * time.Millisecond
	maxRedialDelay = 200 * time.Millisecond
	// returnGrace is how long a peer without an address has to reconnect after its connection
	// closed, before it is declared dead.
	returnGrace = 300 * time.Millisecond
)

// peer is another node, known by its Raft id. The transport's mutex guards it.
type peer struct {
	id        uint64
	lastHeard atomic.Pointer[time.Time]
	// streams is ordered oldest first. If both ends dial at once, both streams are kept.
	streams []*stream
	dead    bool
	// hello is from the most recent handshake.
	hello *wire.Hello
	// wasReset means that the last stream was closed, as opposed to timing out.
	wasReset bool

	addresses []string
	// stopDialling stops the goroutine that keeps the peer connected, if there is one.
	stopDialling context.CancelFunc
}

func (p *peer) markHeard() { p.lastHeard.Store(new(time.Now())) }

// isOtherProcess reports whether a hello with this peer's Raft id comes from a different
// process than the connected one. The connected process wins, because a process running on a
// copy of its data directory must not vote for it or take over its partitions.
func (p *peer) isOtherProcess(hello *wire.Hello) bool {
	return p.newest() != nil && p.hello.GetProcessId() != hello.GetProcessId()
}

func (p *peer) newest() *stream {
	if p == nil || len(p.streams) == 0 {
		return nil
	}
	return p.streams[len(p.streams)-1]
}

// keepConnected keeps a peer connected until ctx ends.
func (t *Transport) keepConnected(ctx context.Context, p *peer) {
	var preferred string
	redial := backoff.Backoff{Min: minRedialDelay, Max: maxRedialDelay}
	for ctx.Err() == nil {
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
				redial.Reset()
				continue
			}
		case len(addresses) == 0:
			if backoff.Sleep(ctx, returnGrace) == nil && wasReset {
				t.declareDead(p)
			}
			continue
		case t.dial(ctx, p, addresses, &preferred):
			continue
		}
		_ = redial.Wait(ctx)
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
			t.warnings.Warn("cannot work with a peer: if it was wiped it has founded a cluster of its own, "+
				"and rejoins when its new data directory is moved aside; otherwise check its address and log.dirs", "address", address, "error", err)
		} else if errors.Is(err, errProtocol) {
			t.warnings.Warn("cannot work with a peer", "address", address, "error", err)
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
	changed := !p.dead && len(p.streams) == 0
	p.dead = len(p.streams) == 0
	t.mu.Unlock()
	if changed {
		t.config.Changed(p.id)
	}
}
