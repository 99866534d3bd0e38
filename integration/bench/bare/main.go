// Bare is a server that does the least that a row of the benchmark takes, with no protocol, checks or bookkeeping.
// Its figures are the machine's limit.
//
//	bare ADDRESS DIRECTORY
//
// A connection begins with a line: what to do, a name for the file, and the size of a block.
//
//	store   append each block to the file, and answer it with a byte
//	sync    the same, but fsync and answer after every fifth
//	serve   send the file
//	watch   answer with a byte, and take a copy of each block that is stored from now on
package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/minnow/minnow/broker/network"
)

const blocksPerSync = 5

type server struct {
	directory string
	watcher   atomic.Pointer[net.Conn]
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: bare ADDRESS DIRECTORY")
	}
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for s := (&server{directory: os.Args[2]}); ; {
		socket, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		network.TuneLoopback(socket)
		go func() {
			defer socket.Close()
			if err := s.handle(socket); err != nil && !errors.Is(err, io.EOF) {
				log.Fatal(err)
			}
		}()
	}
}

func (s *server) handle(socket net.Conn) error {
	var verb, name string
	var blockBytes int
	reader := bufio.NewReader(socket)
	if _, err := fmt.Fscanln(reader, &verb, &name, &blockBytes); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(s.directory, filepath.Base(name)), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	switch verb {
	case "store", "sync":
		return s.store(socket, reader, file, make([]byte, blockBytes), verb == "sync")
	case "serve":
		_, err = io.Copy(socket, file) // Between these types, this is sendfile.
	case "watch":
		s.watcher.Store(&socket)
		defer s.watcher.Store(nil)
		if _, err = socket.Write([]byte{0}); err == nil {
			_, err = io.Copy(io.Discard, reader)
		}
	}
	return err
}

func (s *server) store(socket net.Conn, reader *bufio.Reader, file *os.File, block []byte, syncs bool) error {
	for owed := []byte{}; ; {
		_, err := io.ReadFull(reader, block)
		if err == nil {
			_, err = file.Write(block)
		}
		if watcher := s.watcher.Load(); err == nil && watcher != nil {
			_, err = (*watcher).Write(block)
		}
		owed = append(owed, 0)
		isDue := reader.Buffered() < len(block)
		if syncs {
			isDue = len(owed) == blocksPerSync
			if isDue && err == nil {
				err = file.Sync()
			}
		}
		if isDue && err == nil {
			_, err = socket.Write(owed)
			owed = owed[:0]
		}
		if err != nil {
			return err
		}
	}
}
