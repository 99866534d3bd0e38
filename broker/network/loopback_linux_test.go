package network

import (
	"errors"
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

func TestALoopbackConnectionIsNotPacedAndQueuesLittle(t *testing.T) {
	listener := mustListen(t, "127.0.0.1")
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	TuneLoopback(server)

	file, err := server.(*net.TCPConn).File()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	control, controlErr := unix.GetsockoptString(int(file.Fd()), unix.IPPROTO_TCP, unix.TCP_CONGESTION)
	unsent, unsentErr := unix.GetsockoptInt(int(file.Fd()), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT)
	if err := errors.Join(controlErr, unsentErr); err != nil || control != "reno" || unsent != unsentBytes {
		t.Errorf("congestion control is %q, with %d bytes unsent: %v", control, unsent, err)
	}
}
