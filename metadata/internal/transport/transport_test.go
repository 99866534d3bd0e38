package transport

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/minnow/minnow/metadata/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// end is a Transport on loopback that echoes calls and refuses the message "bad".
type end struct {
	*Transport
	address  string
	received chan string
	changed  chan struct{}
}

func newEnd(t *testing.T, id uint64, clusterID string) *end {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	e := &end{address: listener.Addr().String(), received: make(chan string, 1), changed: make(chan struct{}, 1)}
	e.Transport = New(Config{
		Listener: listener, Dial: new(net.Dialer).DialContext, Logger: slog.New(slog.DiscardHandler),
		Hello: func() *wire.Hello { return &wire.Hello{Sender: &wire.Member{RaftId: id}, ClusterId: clusterID} },
		Serve: func(_ context.Context, _ uint64, payload []byte) []byte { return payload },
		Receive: func(_ uint64, payload []byte) error {
			if string(payload) == "bad" {
				return errors.New("bad")
			}
			e.received <- string(payload)
			return nil
		},
		Changed: func(uint64) {
			select {
			case e.changed <- struct{}{}:
			default:
			}
		},
	})
	e.Listen()
	t.Cleanup(e.Close)
	return e
}

func (e *end) await(t *testing.T, peer uint64, holds func(Contact) bool) {
	t.Helper()
	for deadline := time.After(time.Minute); !holds(e.Contact(peer)); {
		select {
		case <-e.changed:
		case <-deadline:
			t.Fatalf("the contact stays %+v", e.Contact(peer))
		}
	}
}

func isConnected(c Contact) bool { return c.Connected }
func isDead(c Contact) bool      { return c.Dead }

func TestOneConnectionServesBothWaysUntilThePeerDies(t *testing.T) {
	a, b := newEnd(t, 1, "c"), newEnd(t, 2, "c")
	a.SetPeers(map[uint64][]string{2: {b.address}})
	a.await(t, 2, isConnected)
	b.await(t, 1, isConnected)
	b.Send(1, []byte("hello"))
	if got := <-a.received; got != "hello" {
		t.Errorf("received %q", got)
	}
	large := bytes.Repeat([]byte("snapshot"), 1<<19)
	if answer, err := b.Call(t.Context(), 1, large); err != nil || !bytes.Equal(answer, large) {
		t.Errorf("%d bytes, %v", len(answer), err)
	}
	b.Close()
	a.await(t, 2, isDead)
	if _, err := a.Call(t.Context(), 2, []byte("x")); !errors.Is(err, ErrUnreachable) {
		t.Errorf("calling the dead: %v", err)
	}
}

func TestAnotherNodeAtTheAddressMeansDeath(t *testing.T) {
	a, wiped, foreign := newEnd(t, 1, "c"), newEnd(t, 9, "c"), newEnd(t, 3, "other")
	a.SetPeers(map[uint64][]string{2: {wiped.address}, 3: {foreign.address}})
	a.await(t, 2, isDead)
	a.await(t, 3, isDead)
	if wiped.Contact(1).Connected || foreign.Contact(1).Connected {
		t.Error("a node that was not wanted kept the connection")
	}
	if _, err := a.Probe(t.Context(), foreign.address); !errors.Is(err, ErrForeign) || !strings.Contains(err.Error(), `"other"`) {
		t.Errorf("probing: %v", err)
	}
}

func TestBadInputClosesThatConnectionOnly(t *testing.T) {
	frames := func(hello *wire.Hello, rest ...frame) []byte {
		var out bytes.Buffer
		err := writeHello(&out, hello)
		for _, f := range rest {
			err = errors.Join(err, f.writeTo(&out))
		}
		if err != nil {
			t.Fatal(err)
		}
		return out.Bytes()
	}
	hello := func(oldest uint32, wanted uint64) *wire.Hello {
		return &wire.Hello{OldestVersion: oldest, NewestVersion: oldest, Sender: &wire.Member{RaftId: 5}, Wanted: wanted}
	}
	huge := append(binary.BigEndian.AppendUint32(nil, 1<<32-1), make([]byte, headerBytes-4)...)
	message := frame{kind: messageFrame, payload: []byte("unwanted")}
	server, peer := newEnd(t, 1, "c"), newEnd(t, 2, "c")
	peer.SetPeers(map[uint64][]string{1: {server.address}})
	peer.await(t, 1, isConnected)
	for name, input := range map[string][]byte{
		"HTTP":                 []byte("GET / HTTP/1.1\r\n\r\n"),
		"an oversized hello":   append([]byte(magic), huge...),
		"a hello from nobody":  frames(&wire.Hello{}, message),
		"a later version":      frames(hello(NewestVersion+1, 1), message),
		"another node's hello": frames(hello(1, 7), message),
		"an oversized frame":   append(frames(hello(1, 1)), huge...),
		"an unknown frame":     frames(hello(1, 1), frame{kind: 99}, message),
		"a refused message":    frames(hello(1, 1), frame{kind: messageFrame, payload: []byte("bad")}, message),
	} {
		conn, err := net.Dial("tcp", server.address)
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, _ = conn.Write(input)
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) || len(server.received) > 0 {
			t.Fatalf("%s: %v, and %d messages got through", name, err, len(server.received))
		}
		_ = conn.Close()
	}
	if _, err := peer.Call(t.Context(), 1, []byte("x")); err != nil {
		t.Errorf("the valid connection suffered: %v", err)
	}
}
