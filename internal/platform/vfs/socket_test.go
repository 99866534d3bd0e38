package vfs_test

import (
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
)

func socketPair(t *testing.T) (sender, receiver *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer func() { check(t, listener.Close()) }()
	sender, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	check(t, err)
	receiver, err = listener.AcceptTCP()
	check(t, err)
	t.Cleanup(func() { _, _ = sender.Close(), receiver.Close() })
	return sender, receiver
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func TestSocketsShareAFile(t *testing.T) {
	contents := noise(8 << 20) // More than a socket buffers, so every send has to wait.
	file := newDisk(t, vfs.OS()).create("a", contents)
	var group sync.WaitGroup
	for offset := range 3 {
		sender, receiver := socketPair(t)
		want := contents[offset*1001 : len(contents)-7]
		group.Go(func() {
			if err := file.SendTo(sender, int64(offset*1001), int64(len(want))); err != nil {
				t.Error(err)
			}
			_ = sender.Close()
		})
		group.Go(func() {
			if got, err := io.ReadAll(receiver); err != nil || string(got) != want {
				t.Errorf("received %d bytes, %v; want the %d that were sent", len(got), err, len(want))
			}
		})
	}
	group.Wait()
}

func TestSendToSocketFailsOnShortFile(t *testing.T) {
	sender, _ := socketPair(t)
	wantError(t, newDisk(t, vfs.OS()).create("a", "abc").SendTo(sender, 1, 3), io.ErrUnexpectedEOF)
}

func TestWriteDeadlineEndsAStalledSend(t *testing.T) {
	const size = 64 << 20
	file := newDisk(t, vfs.OS()).create("a", "")
	check(t, file.Truncate(size))
	sender, receiver := socketPair(t)
	result := make(chan error)
	go func() { result <- file.SendTo(sender, 0, size) }()
	check(t, errorOf(receiver.Read(make([]byte, 1))))
	check(t, sender.SetWriteDeadline(time.Now()))
	wantError(t, <-result, os.ErrDeadlineExceeded)
}
