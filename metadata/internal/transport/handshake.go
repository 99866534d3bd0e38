package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/metadata/internal/wire"
)

const (
	oldestVersion = 1
	// NewestVersion increases with the metadata's format level, so it also tells which format
	// level a peer supports.
	NewestVersion = 2
	// connectTimeout covers a dial and its handshake.
	connectTimeout = 2 * time.Second
	// windowsRefused is WSAECONNREFUSED, which does not match syscall.ECONNREFUSED.
	windowsRefused = syscall.Errno(10061)
)

var (
	// ErrForeign reports a node of another cluster, or of an incompatible version.
	ErrForeign = errors.New("it is not of this cluster")
	// ErrDuplicate reports a peer that is connected to another process with this node's Raft id.
	ErrDuplicate = errors.New("another process is already running as this node")
	// errSecondProcess is what the peer sees when the dialling node gets ErrDuplicate.
	errSecondProcess = errors.New("it runs on a copy of that node's data directory")
	// errReplaced reports that a different node answered at the peer's address.
	errReplaced = errors.New("another node has taken over the address")
)

// Probe performs a handshake with the node at an address, and returns its hello.
func (t *Transport) Probe(ctx context.Context, address string) (*wire.Hello, error) {
	conn, theirs, err := t.connect(ctx, address, 0)
	if err != nil {
		return nil, err
	}
	_ = conn.Close() // The hello has been read, so an error does not matter.
	return theirs, nil
}

// connect dials an address and performs the handshake. wanted is the expected Raft id, or zero
// for a probe.
func (t *Transport) connect(ctx context.Context, address string, wanted uint64) (net.Conn, *wire.Hello, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := t.config.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, nil, err
	}
	theirs, err := t.handshake(ctx, conn, wanted, true)
	if err == nil && wanted != 0 && theirs.GetSender().GetRaftId() != wanted {
		err = errReplaced
	}
	if err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	return conn, theirs, nil
}

// handshake exchanges hellos. Both ends check the same two hellos, so both know whether the
// handshake failed, and why.
func (t *Transport) handshake(ctx context.Context, conn net.Conn, wanted uint64, dialled bool) (theirs *wire.Hello, err error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	ours := t.config.Hello()
	ours.OldestVersion, ours.NewestVersion, ours.Wanted = oldestVersion, NewestVersion, wanted
	ours.ProcessId = t.processID
	if dialled {
		err = writeHello(conn, ours)
	}
	if err == nil {
		theirs, err = readHello(conn)
	}
	if err == nil && !dialled {
		t.mu.Lock()
		ours.KnowsOtherProcess = t.peers[theirs.GetSender().GetRaftId()].isOtherProcess(theirs)
		t.mu.Unlock()
		err = writeHello(conn, ours)
	}
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return theirs, checkCompatible(ours, theirs)
}

func writeHello(w io.Writer, hello *wire.Hello) error {
	payload, err := proto.Marshal(hello)
	if err != nil {
		return err
	}
	greeting := bytes.NewBufferString(magic)
	if err := (frame{kind: helloFrame, payload: payload}).writeTo(greeting); err != nil {
		return err
	}
	_, err = greeting.WriteTo(w)
	return err
}

func readHello(r io.Reader) (*wire.Hello, error) {
	var start [len(magic)]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return nil, err
	}
	if string(start[:]) != magic {
		return nil, fmt.Errorf("%w: clients and tools belong on a broker's listener", errProtocol)
	}
	f, err := readFrame(r, maxHelloBytes)
	if err != nil {
		return nil, err
	}
	hello := &wire.Hello{}
	if f.kind != helloFrame || proto.Unmarshal(f.payload, hello) != nil || hello.GetSender().GetRaftId() == 0 {
		return nil, fmt.Errorf("%w: its hello is malformed", errProtocol)
	}
	return hello, nil
}

func checkCompatible(ours, theirs *wire.Hello) error {
	node, ourID, theirID := theirs.GetSender().GetNodeId(), ours.GetClusterId(), theirs.GetClusterId()
	switch {
	case theirs.GetOldestVersion() > ours.GetNewestVersion() || ours.GetOldestVersion() > theirs.GetNewestVersion():
		return fmt.Errorf("%w: node %d speaks versions %d to %d of the quorum protocol, and this one %d to %d", ErrForeign,
			node, theirs.GetOldestVersion(), theirs.GetNewestVersion(), ours.GetOldestVersion(), ours.GetNewestVersion())
	case ourID != "" && theirID != "" && ourID != theirID:
		return fmt.Errorf("%w: node %d has cluster id %q, and this one %q", ErrForeign, node, theirID, ourID)
	case ours.GetQuorumId() != 0 && theirs.GetQuorumId() != 0 && ours.GetQuorumId() != theirs.GetQuorumId():
		return fmt.Errorf("%w: node %d has the data of a cluster that was founded separately", ErrForeign, node)
	case theirs.GetKnowsOtherProcess():
		return fmt.Errorf("%w, and node %d is connected to it", ErrDuplicate, node)
	case ours.GetKnowsOtherProcess():
		return fmt.Errorf("a second process claims to be node %d: %w", node, errSecondProcess)
	case ours.GetSender().GetRaftId() == theirs.GetSender().GetRaftId() && ours.GetProcessId() != theirs.GetProcessId():
		return ErrDuplicate
	}
	return nil
}

// provesDeath reports whether a failure to connect proves that the peer's process is gone. A
// timeout does not: the process may be paused, or unreachable only from this node.
func provesDeath(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, windowsRefused) ||
		errors.Is(err, errReplaced) || errors.Is(err, ErrForeign)
}
