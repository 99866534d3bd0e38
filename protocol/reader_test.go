package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
)

const testLimitBytes = 32 << 20

func testLimit(key int16) (int, error) {
	if key < 0 || key > 100 {
		return 0, Malformed("no API has the key %d", key)
	}
	return testLimitBytes, nil
}

// frameOf returns a Produce frame of size seeded bytes, with its size in front.
func frameOf(size int) []byte {
	frame := make([]byte, sizeBytes+size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(frame[sizeBytes+2:])
	binary.BigEndian.PutUint32(frame, uint32(size))
	return frame
}

func TestFramesOfEverySizeComeBackWhole(t *testing.T) {
	sizes := []int{10, 11, 4091, 4092, 4096, 4097, 8192, 16384, 16385, 100, 250_000, 250_000, 17 << 20, 10}
	var stream []byte
	for _, size := range sizes {
		stream = append(stream, frameOf(size)...)
	}
	memory := NewMemory(1 << 20)
	reader := NewReader(iotest.HalfReader(bytes.NewReader(stream)), memory, testLimit)
	for _, size := range sizes {
		frame, err := reader.Next(t.Context())
		if err != nil || !bytes.Equal(frame, frameOf(size)[sizeBytes:]) {
			t.Fatalf("frame of %d bytes: got %d bytes, %v", size, len(frame), err)
		}
	}
	if _, err := reader.Next(t.Context()); !errors.Is(err, io.EOF) {
		t.Fatalf("at the end: %v", err)
	}
	if memory.availableBytes != 1<<20 {
		t.Fatalf("the budget ends at %d", memory.availableBytes)
	}
}

func TestBadFramesNameTheirCause(t *testing.T) {
	for cause, stream := range map[string]string{
		"HTTP":                       "GET / HTTP/1.1\r\n\r\n",
		"TLS":                        "\x16\x03\x01\x02\x00\x01",
		"-1 bytes":                   "\xff\xff\xff\xff",
		"0 bytes":                    "\x00\x00\x00\x00",
		"over the limit":             "\x7f\xff\xff\xff\x00\x00",
		"key 999":                    "\x00\x00\x00\x20\x03\xe7",
		"2 of a frame's 4 bytes":     "\x00\x00",
		"50 of a frame's 100 bytes":  string(frameOf(100)[:54]),
		"20000 of a frame's 30000 b": string(frameOf(30000)[:20004]),
	} {
		_, err := NewReader(strings.NewReader(stream), NewMemory(1<<20), testLimit).Next(t.Context())
		if !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestDeclaredSizeTakesNoMemoryBeforeItsBytes(t *testing.T) {
	for arrived, wantBytes := range map[int]int64{100: 0, 5000: 16 << 10, 100_000: 256 << 10} {
		stream := binary.BigEndian.AppendUint32(nil, testLimitBytes)
		reader := NewReader(bytes.NewReader(append(stream, make([]byte, arrived)...)), NewMemory(1<<30), testLimit)
		if _, err := reader.Next(t.Context()); err == nil || reader.lease.bytes != wantBytes {
			t.Errorf("after %d bytes the frame holds %d, want %d (%v)", arrived, reader.lease.bytes, wantBytes, err)
		}
	}
}

func TestReadersPastTheBudgetTakeTurnsAndSmallFramesPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const readers, size, budget = 8, 1 << 20, 256 << 10
		memory := NewMemory(budget)
		holding, proceed := make(chan struct{}, readers), make(chan struct{})
		var group sync.WaitGroup
		for range readers {
			group.Go(func() {
				reader := NewReader(bytes.NewReader(frameOf(size)), memory, testLimit)
				defer reader.Release()
				if _, err := reader.Next(t.Context()); err != nil {
					t.Error(err)
				}
				holding <- struct{}{}
				<-proceed
			})
		}
		for turn := range readers {
			synctest.Wait()
			if len(holding) != turn+1 || memory.availableBytes < -size {
				t.Fatalf("turn %d: %d frames read, %d bytes available", turn, len(holding), memory.availableBytes)
			}
			if _, err := NewReader(bytes.NewReader(frameOf(100)), memory, testLimit).Next(t.Context()); err != nil {
				t.Fatal(err)
			}
			proceed <- struct{}{}
		}
		group.Wait()
	})
}
