package stall

import (
	"io"
	"syscall"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// Files returns the file system whose operations are timed.
func (d *Detector) Files() vfs.FS { return watchedFS{d.options.Files, d} }

type watchedFS struct {
	vfs.FS
	detector *Detector
}

func (f watchedFS) begin(k kind, path string) int {
	return f.detector.begin(k, f.detector.volumeOf(path))
}

func (f watchedFS) Create(path string) (vfs.File, error) { return f.open(f.FS.Create, path) }
func (f watchedFS) Open(path string) (vfs.File, error)   { return f.open(f.FS.Open, path) }

func (f watchedFS) open(open func(string) (vfs.File, error), path string) (vfs.File, error) {
	defer f.detector.end(f.begin(quick, path))
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	watched := &watchedFile{file, f.detector, f.detector.volumeOf(path)}
	if allocator, canAllocate := file.(vfs.Allocator); canAllocate {
		return watchedAllocator{watched, allocator}, nil
	}
	return watched, nil
}

func (f watchedFS) Rename(oldPath, newPath string) error {
	defer f.detector.end(f.begin(lengthy, newPath))
	return f.FS.Rename(oldPath, newPath)
}

func (f watchedFS) Remove(path string) error {
	defer f.detector.end(f.begin(lengthy, path))
	return f.FS.Remove(path)
}

func (f watchedFS) RemoveAll(path string) error {
	defer f.detector.end(f.begin(lengthy, path))
	return f.FS.RemoveAll(path)
}

func (f watchedFS) MkdirAll(path string) error {
	defer f.detector.end(f.begin(quick, path))
	return f.FS.MkdirAll(path)
}

func (f watchedFS) List(path string) ([]vfs.Entry, error) {
	defer f.detector.end(f.begin(lengthy, path))
	return f.FS.List(path)
}

func (f watchedFS) SyncDir(path string) error {
	defer f.detector.end(f.begin(syncing, path))
	return f.FS.SyncDir(path)
}

func (f watchedFS) Space(path string) (vfs.Space, error) {
	defer f.detector.end(f.begin(quick, path))
	return f.FS.Space(path)
}

type watchedFile struct {
	vfs.File
	detector *Detector
	volume   volume
}

func (f *watchedFile) begin(k kind) int { return f.detector.begin(k, f.volume) }

func (f *watchedFile) ReadAt(data []byte, offset int64) (int, error) {
	defer f.detector.end(f.begin(quick))
	return f.File.ReadAt(data, offset)
}

func (f *watchedFile) WriteAt(data []byte, offset int64) (int, error) {
	defer f.detector.end(f.begin(quick))
	return f.File.WriteAt(data, offset)
}

func (f *watchedFile) Size() (int64, error) {
	defer f.detector.end(f.begin(quick))
	return f.File.Size()
}

func (f *watchedFile) Truncate(size int64) error {
	defer f.detector.end(f.begin(lengthy))
	return f.File.Truncate(size)
}

func (f *watchedFile) Sync() error {
	defer f.detector.end(f.begin(syncing))
	return f.File.Sync()
}

func (f *watchedFile) Close() error {
	defer f.detector.end(f.begin(lengthy))
	return f.File.Close()
}

// watchedAllocator is a watched file that is a vfs.Allocator, so that disk space can still be reserved through it.
type watchedAllocator struct {
	*watchedFile
	allocator vfs.Allocator
}

func (f watchedAllocator) Allocate(offset, length int64) error {
	defer f.detector.end(f.begin(lengthy))
	return f.allocator.Allocate(offset, length)
}

// SendTo times only the reading of the file: a client may be as slow as it likes.
func (f *watchedFile) SendTo(w io.Writer, offset, length int64) error {
	t, isReused := f.detector.transfers.Get().(*transfer)
	if !isReused {
		t = new(transfer)
		t.timedSend = t.sendOnce
	}
	t.file, t.writer = f, w
	t.resume()
	var destination io.Writer = t
	if _, isSocket := w.(syscall.Conn); isSocket {
		destination = socketTransfer{t}
	}
	err := f.File.SendTo(destination, offset, length)
	t.pause()
	*t = transfer{timedSend: t.timedSend}
	f.detector.transfers.Put(t)
	return err
}

// transfer is the destination of a SendTo. It stops the timing while it waits for its writer.
// Transfers are reused, and their wrappers hold only a pointer, so that a fetch allocates nothing here.
type transfer struct {
	file   *watchedFile
	writer io.Writer
	slot   int

	raw             syscall.RawConn
	send, timedSend func(descriptor uintptr) (done bool)
}

func (t *transfer) pause()  { t.file.detector.end(t.slot) }
func (t *transfer) resume() { t.slot = t.file.begin(quick) }

func (t *transfer) Write(data []byte) (int, error) {
	t.pause()
	defer t.resume()
	return t.writer.Write(data)
}

// sendOnce times a call of sendfile, which does not wait for the socket.
func (t *transfer) sendOnce(descriptor uintptr) (done bool) {
	t.resume()
	defer t.pause()
	return t.send(descriptor)
}

// socketTransfer is a transfer to a syscall.Conn, for which sendfile can be used.
type socketTransfer struct{ *transfer }

func (t socketTransfer) SyscallConn() (_ syscall.RawConn, err error) {
	socket, _ := t.writer.(syscall.Conn)
	t.raw, err = socket.SyscallConn()
	return rawTransfer(t), err
}

// rawTransfer is the syscall.RawConn of a socketTransfer.
type rawTransfer struct{ *transfer }

func (t rawTransfer) Control(use func(descriptor uintptr)) error   { return t.raw.Control(use) }
func (t rawTransfer) Read(use func(descriptor uintptr) bool) error { return t.raw.Read(use) }

func (t rawTransfer) Write(send func(descriptor uintptr) (done bool)) error {
	t.send = send
	t.pause()
	defer t.resume()
	return t.raw.Write(t.timedSend)
}
