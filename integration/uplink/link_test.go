package uplink

import (
	"encoding/binary"
	"net"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

// link is a TCP proxy on loopback, which stands for the way from a site to its upstream.
type link struct {
	address string

	mu      sync.Mutex
	changed sync.Cond
	sockets map[net.Conn]bool
	// bytes counts both directions.
	bytes int64
	// A link that is stalled takes bytes in and passes none on. One that is cut closes connections.
	isStalled, isCut bool
	trigger          trigger
}

// trigger sees what is about to cross the link, and says when the link is to stall.
type trigger func(data []byte, isRequest bool) bool

func afterBytes(count int) trigger {
	return func(data []byte, _ bool) bool {
		count -= len(data)
		return count < 0
	}
}

func isCommit(data []byte, isRequest bool) bool {
	return isRequest && len(data) > 6 && int(binary.BigEndian.Uint32(data)) == len(data)-4 && kmsg.Key(binary.BigEndian.Uint16(data[4:])) == kmsg.EndTxn
}

// atCommitAnswer cuts the link after a commit is carried out, so that the site does not learn its outcome.
func atCommitAnswer() trigger {
	hasPassed := false
	return func(data []byte, isRequest bool) bool {
		hasPassed = hasPassed || isCommit(data, isRequest)
		return hasPassed && !isRequest
	}
}

func startLink(t *testing.T, address, upstream string) *link {
	l := &link{address: address, sockets: make(map[net.Conn]bool)}
	l.changed.L = &l.mu
	listener, err := net.Listen("tcp", address)
	harness.Must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", upstream)
			if err != nil {
				_ = near.Close()
				continue
			}
			running.Go(func() { l.carry(near, far, true) })
			running.Go(func() { l.carry(far, near, false) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		l.cut()
		running.Wait()
	})
	return l
}

func (l *link) carry(from, to net.Conn, isRequest bool) {
	defer func() { _ = to.Close() }()
	if !l.admit(from) {
		return
	}
	buffer := make([]byte, 16<<10)
	for {
		count, err := from.Read(buffer)
		if err != nil || !l.pass(buffer[:count], isRequest) {
			return
		}
		if _, err := to.Write(buffer[:count]); err != nil {
			return
		}
	}
}

func (l *link) admit(socket net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sockets[socket] = true
	return !l.isCut
}

func (l *link) pass(data []byte, isRequest bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes += int64(len(data)); l.trigger != nil && l.trigger(data, isRequest) {
		l.isStalled, l.trigger = true, nil
	}
	for l.isStalled {
		l.changed.Wait()
	}
	return !l.isCut
}

func (l *link) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	l.changed.Broadcast()
}

func (l *link) stallWhen(when trigger) { l.change(func() { l.trigger = when }) }

func (l *link) cut() {
	l.change(func() {
		l.isStalled, l.isCut = false, true
		for socket := range l.sockets {
			_ = socket.Close()
		}
		clear(l.sockets)
	})
}

// restore also delivers, late, whatever a stall has held up.
func (l *link) restore() { l.change(func() { l.isStalled, l.isCut = false, false }) }

func (l *link) state() (bytes int64, isStalled bool) {
	l.change(func() { bytes, isStalled = l.bytes, l.isStalled })
	return bytes, isStalled
}
