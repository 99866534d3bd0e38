package network

import (
	"errors"
	"net"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func mustListen(t *testing.T, host string) net.Listener {
	t.Helper()
	listener, err := ListenTCP(t.Context(), host, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestAPairAcceptsFromBothAndClosesBoth(t *testing.T) {
	halves := []net.Listener{mustListen(t, "127.0.0.1"), mustListen(t, "127.0.0.1")}
	both := newDualListener(halves[0], halves[1])
	for _, half := range halves {
		client, err := net.Dial("tcp", half.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		server, err := both.Accept()
		if _, isTCP := server.(*net.TCPConn); err != nil || !isTCP || server.LocalAddr().String() != half.Addr().String() {
			t.Fatalf("accepted %T, %v", server, err)
		}
		_, _ = client.Close(), server.Close()
	}
	if err := both.Close(); err != nil {
		t.Fatal(err)
	}
	for _, listener := range append(halves, both) {
		if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("%T accepts after Close: %v", listener, err)
		}
	}
}

func TestLocalhostIsTakenOnce(t *testing.T) {
	listener := mustListen(t, "localhost")
	if !strings.HasPrefix(listener.Addr().String(), "127.0.0.1:") {
		t.Errorf("the address is %v", listener.Addr())
	}
	port := Port(listener.Addr())
	for _, host := range []string{"localhost", "127.0.0.1"} {
		if _, err := ListenTCP(t.Context(), host, port); err == nil || !strings.Contains(ExplainListenError(host, port, err).Error(), "is in use") {
			t.Errorf("%s: got %v", host, err)
		}
	}
}
