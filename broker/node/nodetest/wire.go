package nodetest

import (
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// Wire is a connection that sends each request at exactly its own version.
type Wire struct {
	net.Conn
	T              testing.TB
	sent, received int32
}

// Dial connects to the broker until the test ends.
func (b *Broker) Dial() *Wire {
	b.T.Helper()
	return Dial(b.T, b.Addr())
}

// Dial connects to an address until the test ends.
func Dial(t testing.TB, address string) *Wire {
	t.Helper()
	socket, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	_ = socket.SetDeadline(time.Now().Add(Timeout))
	return &Wire{Conn: socket, T: t}
}

// Send sends requests in one write.
func (w *Wire) Send(requests ...kmsg.Request) {
	w.T.Helper()
	var frames []byte
	for _, request := range requests {
		w.sent++
		frames = append(frames, kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, request, w.sent)...)
	}
	if _, err := w.Write(frames); err != nil {
		w.T.Fatal(err)
	}
}

// Receive reads the response to the oldest request that has none yet.
func (w *Wire) Receive(request kmsg.Request) (kmsg.Response, error) {
	w.T.Helper()
	var size [4]byte
	if _, err := io.ReadFull(w, size[:]); err != nil {
		return nil, err
	}
	frame := make([]byte, binary.BigEndian.Uint32(size[:]))
	if _, err := io.ReadFull(w, frame); err != nil {
		return nil, err
	}
	w.received++
	if int32(binary.BigEndian.Uint32(frame)) != w.received {
		w.T.Fatalf("response %d came in place of %d", binary.BigEndian.Uint32(frame), w.received)
	}
	response, body := request.ResponseKind(), frame[4:]
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	return response, response.ReadFrom(body)
}

// ExpectNoResponse says that the oldest request without a response will get none.
func (w *Wire) ExpectNoResponse() { w.received++ }

// Answer is like Receive, but ends the test if there is no response.
func Answer[Response kmsg.Response](w *Wire, request kmsg.Request) Response {
	w.T.Helper()
	response, err := w.Receive(request)
	if err != nil {
		w.T.Fatalf("%s v%d: %v", kmsg.NameForKey(request.Key()), request.GetVersion(), err)
	}
	return response.(Response)
}

// Ask sends a request and returns its response.
func Ask[Response kmsg.Response](w *Wire, request kmsg.Request) Response {
	w.T.Helper()
	w.Send(request)
	return Answer[Response](w, request)
}

// Try sends a request, and reports whether it got a response in which codeOf finds no error.
func Try[Response kmsg.Response](w *Wire, request kmsg.Request, codeOf func(Response) int16) (response Response, ok bool) {
	w.sent++
	if _, err := w.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, w.sent)); err != nil {
		return response, false
	}
	received, err := w.Receive(request)
	if err != nil {
		return response, false
	}
	code := codeOf(received.(Response))
	if code != errcode.None {
		w.T.Logf("%s got %s", kmsg.NameForKey(request.Key()), errcode.Name(code))
	}
	return received.(Response), code == errcode.None
}

// WantClosed waits until the broker has closed the connection, with nothing more to read.
func (w *Wire) WantClosed() {
	w.T.Helper()
	if count, err := w.Read(make([]byte, 1)); count > 0 || isTimeout(err) {
		w.T.Fatalf("the connection is still open: %d bytes, %v", count, err)
	}
}

func isTimeout(err error) bool {
	timeout, ok := err.(interface{ Timeout() bool })
	return ok && timeout.Timeout()
}

// WantCode ends the test unless two error codes are the same.
func WantCode(t testing.TB, got, want int16) {
	t.Helper()
	if got != want {
		t.Fatalf("got %s, want %s", errcode.Name(got), errcode.Name(want))
	}
}
