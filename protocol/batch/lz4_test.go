package batch

import (
	"bytes"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/pierrec/lz4/v4"
)

func lz4FrameOf(content []byte, options ...lz4.Option) []byte {
	var frame bytes.Buffer
	writer := lz4.NewWriter(&frame)
	must(0, writer.Apply(options...))
	for piece := range slices.Chunk(content, max(1001, len(content)/3)) {
		must(writer.Write(piece))
		must(0, writer.Flush())
	}
	must(0, writer.Close())
	return frame.Bytes()
}

func readLZ4(frame []byte) ([]byte, error) {
	reader, err := openLZ4Reader(frame)
	if err != nil {
		return nil, err
	}
	defer reader.release()
	return io.ReadAll(reader)
}

func TestLZ4FramesOfEveryKindAreRead(t *testing.T) {
	random := make([]byte, 200_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	contents := [][]byte{random, make([]byte, 13<<20), slices.Concat(random[:70_000], bytes.Repeat(random[:99], 9000)), random[:1003]}
	for size := range 40 {
		contents = append(contents, random[:size])
	}
	for _, content := range contents {
		for kind, blockSize := range []lz4.BlockSize{lz4.Block64Kb, lz4.Block256Kb, lz4.Block1Mb, lz4.Block4Mb} {
			frame := lz4FrameOf(content, lz4.BlockSizeOption(blockSize), lz4.ChecksumOption(kind > 0),
				lz4.BlockChecksumOption(kind%2 == 1), lz4.SizeOption(uint64(kind/2*len(content))))
			if got, err := readLZ4(frame); err != nil || !bytes.Equal(got, content) {
				t.Errorf("%d bytes in blocks of %v: got %d, %v", len(content), blockSize, len(got), err)
			}
		}
	}
}

func TestAnLZ4FrameThatIsChangedOrCutIsRefused(t *testing.T) {
	content := bytes.Repeat([]byte("a record, "), 250)
	frame := lz4FrameOf(content, lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(content))))
	for at := range frame {
		changed := slices.Clone(frame)
		changed[at] ^= 1
		if _, err := readLZ4(changed); err == nil {
			t.Errorf("a change of byte %d went unnoticed", at)
		}
		if _, err := readLZ4(frame[:at]); err == nil {
			t.Errorf("a cut at byte %d went unnoticed", at)
		}
	}
}

func TestASmallLZ4FrameThatDeclaresLargeBlocksTakesLittleMemory(t *testing.T) {
	frame := lz4FrameOf(make([]byte, 10_000), lz4.BlockSizeOption(lz4.Block4Mb))
	runtime.GC() // Two collections empty every pool.
	runtime.GC()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(readLZ4(frame))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > codecBytes {
		t.Errorf("it took %d bytes", allocated)
	}
}
