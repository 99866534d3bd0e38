package vfs

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// syncData uses fdatasync, which skips the file's timestamps and so saves a commit of the file system's journal.
func syncData(file *os.File) error {
	return control(file, "fdatasync", func(descriptor uintptr) error {
		for {
			if err := unix.Fdatasync(int(descriptor)); !errors.Is(err, unix.EINTR) {
				return err
			}
		}
	})
}

// sendRange gives sendfile its own offset, so that many fetches can share a
// descriptor, and waits for the socket in Go's poller, so that deadlines hold.
func sendRange(w io.Writer, file *os.File, offset, length int64) error {
	const maxCallBytes = 1 << 30
	socket, ok := w.(syscall.Conn)
	if !ok {
		return CopyRange(w, file, offset, length)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	err = control(file, "sendfile", func(source uintptr) error {
		var sendErr error
		waitErr := raw.Write(func(target uintptr) (done bool) {
			for length > 0 && sendErr == nil {
				position := offset
				sent, err := unix.Sendfile(int(target), int(source), &position, int(min(length, maxCallBytes)))
				switch {
				case errors.Is(err, unix.EAGAIN):
					return false
				case errors.Is(err, unix.EINTR):
				case err != nil:
					sendErr = err
				case sent == 0:
					sendErr = io.ErrUnexpectedEOF
				default:
					offset += int64(sent)
					length -= int64(sent)
				}
			}
			return true
		})
		return errors.Join(waitErr, sendErr)
	})
	if errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		// Some file systems and sandboxes have no sendfile.
		return CopyRange(w, file, offset, length)
	}
	return err
}

func (f osFile) Allocate(offset, length int64) error {
	err := control(f.File, "fallocate", func(descriptor uintptr) error { return unix.Fallocate(int(descriptor), 0, offset, length) })
	if err != nil && !IsNoSpace(err) {
		return Fill(f, offset, length)
	}
	return err
}

// blockBytes is the unit of a volume's block counts. Linux's Bsize is only the
// preferred size of a transfer, which on virtiofs is 256 times as much.
func blockBytes(volume *unix.Statfs_t) int64 {
	return int64(volume.Frsize) //nolint:unconvert // The field's type differs by architecture.
}
