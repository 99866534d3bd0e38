package batch

import "encoding/binary"

// Header holds the fields of a batch that a Builder needs before the first record.
type Header struct {
	ProducerID    int64
	ProducerEpoch int16
	BaseSequence  int32
	Transactional bool
	Codec         Codec
}

// Plain returns the Header of an uncompressed batch without a producer id.
func Plain() Header {
	return Header{ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1}
}

// Builder encodes batches, one after another, in a buffer that it reuses. Begin
// each with Reset. A Builder must not be copied or used concurrently.
type Builder struct {
	out sink // the header, and the records that need no further compression
	// staged holds encoded records until there are enough to be worth compressing.
	staged     []byte
	compressor compressor // nil until the first staged records are flushed
	level      int
}

// Reset begins a batch at offset 0. It invalidates the batch last finished.
func (builder *Builder) Reset(header Header) {
	var blank [HeaderSize]byte
	b := builder.begin(blank[:])
	b.SetLeaderEpoch(-1)
	b[magicAt] = Magic
	attributes := uint16(header.Codec)
	if header.Transactional {
		attributes |= transactionalFlag
	}
	b.setAttributes(attributes)
	b.putInt32(lastOffsetDeltaAt, -1)
	b.putInt64(baseTimestampAt, noTimestamp)
	b.putInt64(maxTimestampAt, noTimestamp)
	b.putInt64(producerIDAt, header.ProducerID)
	binary.BigEndian.PutUint16(b[producerEpochAt:], uint16(header.ProducerEpoch))
	b.putInt32(baseSequenceAt, header.BaseSequence)
}

// Add copies a record into the batch at the next offset, whatever record.Offset says.
func (builder *Builder) Add(record Record) {
	b := Batch(builder.out)
	record.Offset = b.LastOffset() + 1
	b.putInt32(lastOffsetDeltaAt, b.Count())
	builder.add(&record)
}

// Count returns the number of records added.
func (builder *Builder) Count() int { return int(Batch(builder.out).Count()) }

// Size returns the size of the batch so far. It is exact only without compression.
func (builder *Builder) Size() int { return len(builder.out) + len(builder.staged) }

// Finish completes the batch, which is valid until the Builder begins another.
func (builder *Builder) Finish() Batch {
	builder.flush()
	if builder.compressor != nil {
		mustCompress(builder.compressor.Close())
		builder.compressor = nil
	}
	b := Batch(builder.out)
	if b.Count() == 0 {
		// An empty stream is not valid for the codecs, so mark the batch as uncompressed.
		b.setAttributes(b.attributes() &^ codecMask)
	}
	b.updateLengthAndCRC()
	return b
}

// Filter builds the compacted form of source, with only the records that keep accepts, which may be
// none. Their offsets, the codec, the offset range and the producer stay the same. A deleteHorizon
// other than -1 is stored in the result. The result is valid until the Builder begins another batch.
func (builder *Builder) Filter(source Batch, deleteHorizon int64, keep func(*Record) bool) (Batch, error) {
	b := builder.begin(source[:HeaderSize])
	b.setAttributes(b.attributes() &^ deleteHorizonFlag)
	b.putInt64(baseTimestampAt, deleteHorizon)
	b.putInt64(maxTimestampAt, noTimestamp)
	if deleteHorizon != noTimestamp {
		b.setAttributes(b.attributes() | deleteHorizonFlag)
	}
	err := Scan(source, func(record *Record) bool {
		if keep(record) {
			builder.add(record)
		}
		return true
	})
	if builder.Count() == 0 {
		// Retention and producer expiry still use the timestamp of an empty batch.
		Batch(builder.out).putInt64(maxTimestampAt, source.MaxTimestamp())
	}
	return builder.Finish(), err
}

// begin starts a batch without records from a copy of header.
func (builder *Builder) begin(header []byte) Batch {
	*builder = Builder{out: append(builder.out[:0], header...), staged: builder.staged[:0]}
	Batch(builder.out).putInt32(countAt, 0)
	return Batch(builder.out)
}

func (builder *Builder) add(record *Record) {
	b := Batch(builder.out)
	if _, fixed := b.DeleteHorizon(); b.Count() == 0 && !fixed {
		b.putInt64(baseTimestampAt, record.Timestamp)
	}
	b.putInt64(maxTimestampAt, max(b.MaxTimestamp(), record.Timestamp))
	b.putInt32(countAt, b.Count()+1)
	tail := builder.tail()
	*tail = record.appendTo(*tail, record.Timestamp-b.BaseTimestamp(), record.Offset-b.BaseOffset())
	builder.flushIfFull()
}

// tail returns the buffer to which encoded records are appended.
func (builder *Builder) tail() *[]byte {
	if Batch(builder.out).Codec() == Uncompressed {
		return (*[]byte)(&builder.out)
	}
	return &builder.staged
}

func (builder *Builder) flushIfFull() {
	if len(builder.staged) >= windowSize {
		builder.flush()
	}
}

func (builder *Builder) flush() {
	if len(builder.staged) == 0 {
		return
	}
	if builder.compressor == nil {
		builder.compressor = openCompressor(Batch(builder.out).Codec(), builder.level, &builder.out)
	}
	_, err := builder.compressor.Write(builder.staged)
	mustCompress(err)
	builder.staged = builder.staged[:0]
}
