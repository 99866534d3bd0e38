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
	"time"

	"github.com/minnow/minnow/protocol/budget"
)

const testLimitBytes = 32 << 20

func testLimit(key int16) (int, error) {
	if key < 0 || key > 100 {
		return 0, Malformed("no API has the key %d", key)
	}
	return testLimitBytes, nil
}

func readerOf(source io.Reader, memory *budget.Budget) *Reader {
	return NewReader(source, new(Buffers), memory.Open(func() { panic("evicted") }), testLimit)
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
	memory := budget.New(1 << 20)
	reader := readerOf(iotest.HalfReader(bytes.NewReader(stream)), memory)
	for _, size := range sizes {
		frame, err := reader.Next(t.Context())
		if err != nil || !bytes.Equal(frame, frameOf(size)[sizeBytes:]) {
			t.Fatalf("frame of %d bytes: got %d bytes, %v", size, len(frame), err)
		}
	}
	if _, err := reader.Next(t.Context()); !errors.Is(err, io.EOF) {
		t.Fatalf("at the end: %v", err)
	}
	if held := memory.HeldBytes(); held != 0 {
		t.Fatalf("%d bytes are still held", held)
	}
}

// Buffers above the pooled sizes are not rounded up, so nothing but the Reader makes them double.
func TestAFrameAboveThePooledSizesGrowsInFewSteps(t *testing.T) {
	const size = 1<<maxPooledShift + 100
	stream := frameOf(size)
	allocations := testing.AllocsPerRun(1, func() {
		frame, err := readerOf(bytes.NewReader(stream), budget.New(1<<30)).Next(t.Context())
		if err != nil || !bytes.Equal(frame, stream[sizeBytes:]) {
			t.Errorf("got %d bytes, %v", len(frame), err)
		}
	})
	if allocations > 150 {
		t.Errorf("reading the frame took %v allocations", allocations)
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
		_, err := readerOf(strings.NewReader(stream), budget.New(1<<20)).Next(t.Context())
		if !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestDeclaredSizeTakesNoMemoryBeforeItsBytes(t *testing.T) {
	for arrived, wantBytes := range map[int]int64{100: 0, 5000: 8 << 10, 100_000: 128 << 10} {
		stream := binary.BigEndian.AppendUint32(nil, testLimitBytes)
		reader := readerOf(bytes.NewReader(append(stream, make([]byte, arrived)...)), budget.New(1<<30))
		_, err := reader.Next(t.Context())
		if held := reader.partial.Bytes() + reader.whole.Bytes(); err == nil || held != wantBytes {
			t.Errorf("after %d bytes the frame holds %d, want %d (%v)", arrived, held, wantBytes, err)
		}
	}
}

// link delivers bursts of 16 KiB, with a pause before each.
type link struct {
	source io.Reader
	pause  time.Duration
	burst  int
}

func (l *link) Read(into []byte) (int, error) {
	if l.burst == 0 {
		<-time.After(l.pause)
		l.burst = 16 << 10
	}
	count, err := l.source.Read(into[:min(len(into), l.burst)])
	l.burst -= count
	return count, err
}

func TestSlowFramesArriveInTurnAndDelayNoFastOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const senders, size, requestMemory = 20, 2 << 20, 4 << 20
		memory, frame := budget.New(requestMemory), frameOf(size)
		read := func(source io.Reader) {
			reader := readerOf(source, memory)
			defer reader.Release()
			if got, err := reader.Next(t.Context()); err != nil || !bytes.Equal(got, frame[sizeBytes:]) {
				t.Errorf("got %d bytes, %v", len(got), err)
			}
			if held := memory.HeldBytes(); held > 2*requestMemory {
				t.Errorf("frames hold %d bytes", held)
			}
		}
		var slow sync.WaitGroup
		for range senders {
			slow.Go(func() { read(&link{source: bytes.NewReader(frame), pause: time.Second}) })
		}
		for range 20 {
			began := <-time.After(time.Minute)
			if read(bytes.NewReader(frame)); time.Since(began) != 0 {
				t.Errorf("a fast frame waited for %v", time.Since(began))
			}
		}
		slow.Wait()
	})
}
