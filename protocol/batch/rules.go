package batch

// Rules holds the topic configs that a produced batch must satisfy.
type Rules struct {
	// MaxBytes is max.message.bytes, for the batch as sent and as stored.
	MaxBytes int32
	// MaxRecordBytes is max.decompressed.message.bytes, for each record of a compressed batch.
	MaxRecordBytes int32
	// Compacted demands a key in every record.
	Compacted bool
	// LogAppendTime replaces the producer's timestamps with the broker's clock.
	LogAppendTime bool
	// BeforeMaxMillis and AfterMaxMillis bound how far a producer's timestamp
	// may be from the broker's clock. math.MaxInt64 means no bound.
	BeforeMaxMillis, AfterMaxMillis int64
	// Compression is compression.type. "producer" and "" keep the batch's codec.
	Compression string
	// The levels apply when the broker compresses. 0 is the codec's default.
	GzipLevel, LZ4Level, ZstdLevel int
}

// target returns the codec and level for storing a batch that the producer compressed with the codec sent.
func (r *Rules) target(sent Codec) (codec Codec, level int) {
	switch r.Compression {
	case Uncompressed.String():
		return Uncompressed, 0
	case Gzip.String():
		return Gzip, r.GzipLevel
	case Snappy.String():
		return Snappy, 0
	case LZ4.String():
		return LZ4, r.LZ4Level
	case Zstd.String():
		return Zstd, r.ZstdLevel
	}
	return sent, 0
}
