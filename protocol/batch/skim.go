package batch

// skim consumes and validates a record of the given size, like read, but never holds more of it than
// the scanner's window. It sets only the offset and the timestamp of s.record, and whether its key is
// nil.
func (s *scanner) skim(size int) error {
	if size <= windowSize || size <= len(s.window) {
		return s.read(size)
	}
	f := fieldReader{scanner: s, left: size}
	s.record = Record{}
	s.record.Timestamp, s.record.Offset = f.head()
	if f.skipBytes() {
		s.record.Key = []byte{}
	}
	f.skipBytes()
	count := f.varint(maxVarintSize)
	for ; count > 0 && f.err == nil; count-- {
		if !f.skipBytes() {
			f.fail(errRecordLayout)
		}
		f.skipBytes()
	}
	if count != 0 || f.left != 0 {
		f.fail(errRecordLayout)
	}
	return f.err
}

// fieldReader consumes one record field by field. It keeps the first error in err.
type fieldReader struct {
	*scanner
	left int // how much of the record is not yet consumed
	err  error
}

func (f *fieldReader) fail(err error) {
	if f.err == nil {
		f.err = f.readError(err)
	}
}

func (f *fieldReader) head() (timestampDelta, offsetDelta int64) {
	f.skip(1)
	return f.varint(maxVarlongSize), f.varint(maxVarintSize)
}

func (f *fieldReader) varint(maxSize int) int64 {
	f.fill(maxSize)
	value, next := varlongAt(f.window, 0, maxSize)
	if next > min(len(f.window), f.left) {
		f.fail(errRecordLayout)
		return 0
	}
	f.window, f.left = f.window[next:], f.left-next
	return value
}

// skipBytes passes over a key or a value, and reports whether it was not null.
func (f *fieldReader) skipBytes() bool {
	length := int(f.varint(maxVarintSize))
	f.skip(length)
	return length >= 0
}

func (f *fieldReader) skip(size int) {
	if size > f.left {
		f.fail(errRecordLayout)
	}
	for size > 0 && f.err == nil {
		size -= len(f.piece(size))
	}
}

// piece consumes between 1 and size bytes, which are valid until the next call.
func (f *fieldReader) piece(size int) []byte {
	f.fill(1)
	if len(f.window) == 0 {
		f.fail(errTooFew)
	}
	piece := f.window[:min(size, len(f.window))]
	f.window, f.left = f.window[len(piece):], f.left-len(piece)
	return piece
}
