//go:build linux

package main

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/minnow/minnow/integration/harness"
)

const blockBytes = 250_000

// measureLimits moves the bytes of the bulk rows with no broker in the way: from sockets to files through one buffer,
// and back by sendfile.
func measureLimits(s *session) {
	for range s.rounds {
		harness.Scope(func(t harness.T) {
			directory, blocks := t.TempDir(), s.scaled(bulkRequests)/2
			send := func(_ string, socket net.Conn) (err error) {
				for block, sent := make([]byte, blockBytes), 0; sent < blocks && err == nil; sent++ {
					_, err = socket.Write(block)
				}
				return err
			}
			drain := func(_ string, socket net.Conn) (err error) {
				for block := make([]byte, 2<<20); err == nil; {
					_, err = socket.Read(block)
				}
				return ignoreEOF(err)
			}
			settle(t, 2*blocks*blockBytes)
			s.results.add(fsyncedBulk, limit, transfer(t, t.TempDir(), blocks, send, store(inFlight)))
			settle(t, 2*blocks*blockBytes)
			s.results.add(bulkProduce, limit, transfer(t, directory, blocks, send, store(0)))
			s.results.add(bulkFetch, limit, transfer(t, directory, blocks, serve, drain))
		})
	}
}

// end is one side of a connection. The path is that of the connection's file.
type end func(path string, socket net.Conn) error

// transfer returns the MB/s of two connections that carry so many blocks each.
func transfer(t harness.T, directory string, blocks int, sender, receiver end) float64 {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	defer listener.Close()
	var running sync.WaitGroup
	var failures [4]error
	start := time.Now()
	for i := range 2 {
		path := filepath.Join(directory, strconv.Itoa(i))
		sending, err := net.Dial("tcp", listener.Addr().String())
		harness.Must(t, err)
		receiving, err := listener.Accept()
		harness.Must(t, err)
		running.Go(func() { failures[2*i] = errors.Join(sender(path, sending), sending.Close()) })
		running.Go(func() { failures[2*i+1] = errors.Join(receiver(path, receiving), receiving.Close()) })
	}
	running.Wait()
	harness.Must(t, errors.Join(failures[:]...))
	return float64(2*blocks*blockBytes) / 1e6 / time.Since(start).Seconds()
}

// store syncs after every so many blocks, or never for 0.
func store(blocksPerSync int) end {
	return func(path string, socket net.Conn) error {
		file, err := os.Create(path)
		for block, count := make([]byte, blockBytes), 1; err == nil; count++ {
			if _, err = io.ReadFull(socket, block); err == nil {
				_, err = file.Write(block)
			}
			if err == nil && blocksPerSync > 0 && count%blocksPerSync == 0 {
				err = file.Sync()
			}
		}
		return errors.Join(ignoreEOF(err), file.Close())
	}
}

// serve relies on io.Copy, which uses sendfile between these types.
func serve(path string, socket net.Conn) error {
	file, err := os.Open(path)
	if err == nil {
		_, err = io.Copy(socket, file)
	}
	return errors.Join(err, file.Close())
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
