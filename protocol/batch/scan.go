package batch

import (
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
)

// Scan calls visit with each record of b in order, until visit returns false.
// The record and its slices are valid only during the call. Scan holds one
// decompressed record at a time, allocates nothing for each, and does not check the CRC.
func Scan(b Batch, visit func(*Record) bool) error { return scan(b, (*scanner).read, visit) }

// ScanOffsets is Scan for a caller that needs only offsets and timestamps. It holds no large record whole.
func ScanOffsets(b Batch, visit func(*Record) bool) error { return scan(b, (*scanner).skim, visit) }

func scan(b Batch, read func(s *scanner, size int) error, visit func(*Record) bool) error {
	s, err := openScanner(b)
	if err != nil {
		return err
	}
	defer s.close()
	record := &s.record
	for index := range b.Count() {
		size, err := s.nextSize()
		if err == nil {
			err = read(s, size)
		}
		if err != nil {
			return fmt.Errorf("record %d: %w", index, err)
		}
		record.Offset += b.BaseOffset()
		record.Timestamp += b.BaseTimestamp()
		if b.IsLogAppendTime() {
			record.Timestamp = b.MaxTimestamp()
		}
		if !visit(record) {
			return nil
		}
	}
	return s.end()
}

// windowSize is how much decompressed data a scanner holds, unless it is asked
// to read a larger record whole.
const windowSize = 64 << 10

var (
	errRecordLayout = fmt.Errorf("%w: a record's fields do not add up to its length", ErrMalformed)
	errTooFew       = fmt.Errorf("%w: the data ends before the last record that the header counts", ErrMalformed)
	errTooMany      = fmt.Errorf("%w: data follows the last record that the header counts", ErrMalformed)
)

// scanner walks the records of one batch through a window. For an uncompressed
// batch the window is the batch itself, and nothing is copied.
type scanner struct {
	window []byte       // decompressed and not yet consumed
	source decompressor // nil for an uncompressed batch
	// sourceErr is the error that ended source. It is io.EOF if there is no source.
	sourceErr error
	// decompressedBytes is how much has been read from source.
	decompressedBytes int64
	// remainingBytes is maxDecompressedBytes minus the declared sizes of the records so far.
	remainingBytes int64
	buffer         []byte // backs the window when there is a source
	record         Record
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func openScanner(b Batch) (*scanner, error) {
	if len(b) < HeaderSize {
		return nil, ErrTruncated
	}
	if b.Count() < 0 {
		return nil, malformed("its record count is %d", b.Count())
	}
	s := scanners.Get().(*scanner)
	// Only zstd accepts zero bytes as a valid empty stream.
	if b.Codec() == Uncompressed || len(b) == HeaderSize && (b.Count() == 0 || b.Codec() == Zstd) {
		s.window, s.sourceErr, s.remainingBytes = b[HeaderSize:], io.EOF, math.MaxInt64
		return s, nil
	}
	source, err := openDecompressor(b.Codec(), b[HeaderSize:])
	if err != nil {
		s.close()
		return nil, undecodable(err)
	}
	s.source, s.remainingBytes = source, maxDecompressedBytes
	return s, nil
}

func (s *scanner) close() {
	if s.source != nil {
		s.source.release()
	}
	*s = scanner{buffer: reusable(s.buffer)}
	scanners.Put(s)
}

// fill makes the window hold at least size bytes, or else all that are left.
func (s *scanner) fill(size int) {
	if len(s.window) < size && s.sourceErr == nil {
		s.refill(size)
	}
}

func (s *scanner) refill(size int) {
	held := copy(s.buffer, s.window)
	for held < size && s.sourceErr == nil {
		if held == len(s.buffer) {
			// Grow in steps, so that a false record size cannot cause a large allocation.
			grown := make([]byte, max(windowSize, min(size, 4*held)))
			copy(grown, s.buffer)
			s.buffer = grown
		}
		var n int
		n, s.sourceErr = s.source.Read(s.buffer[held:])
		held += n
		s.decompressedBytes += int64(n)
	}
	s.window = s.buffer[:held]
}

// readError returns the error for data that ended too early: the codec's error if it failed, and
// otherwise the given one.
func (s *scanner) readError(otherwise error) error {
	if s.sourceErr != nil && !errors.Is(s.sourceErr, io.EOF) {
		return undecodable(s.sourceErr)
	}
	return otherwise
}

// nextSize consumes the next record's length and returns it.
func (s *scanner) nextSize() (int, error) {
	s.fill(maxHeadSize)
	size, next := varlongAt(s.window, 0, maxVarintSize)
	if next > len(s.window) {
		return 0, s.readError(errTooFew)
	}
	if size < 0 {
		return 0, errRecordLayout
	}
	s.remainingBytes -= size
	return int(size), s.consume(next)
}

// consume drops bytes from the window and counts them against maxDecompressedBytes.
func (s *scanner) consume(size int) error {
	s.window = s.window[size:]
	s.remainingBytes -= int64(size)
	if s.remainingBytes < 0 {
		return errDecompressedSize
	}
	return nil
}

// read consumes a record of the given size into s.record.
func (s *scanner) read(size int) error {
	s.fill(size)
	if size > len(s.window) {
		return s.readError(errTooFew)
	}
	if !s.record.decode(s.window[:size]) {
		return errRecordLayout
	}
	s.window = s.window[size:]
	return nil
}

// end checks that the data stops after the last record, and stops cleanly.
func (s *scanner) end() error {
	s.fill(1)
	if len(s.window) > 0 {
		return errTooMany
	}
	return s.readError(nil)
}
