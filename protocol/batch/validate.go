package batch

import (
	"errors"

	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// firstZstdVersion is the Produce version from which a client may send zstd.
	firstZstdVersion = 7
	// oldestRecordSize is the smallest valid length field in any of Kafka's record formats.
	oldestRecordSize = 14
	// maxRecordErrors bounds a Rejection, and so the response that carries it.
	maxRecordErrors = 10_000
)

// Rejection is the error for a batch in which some records are invalid (KIP-467).
type Rejection struct {
	Refusal *errcode.Error
	// Records names the records at fault, in order, up to 10,000 of them.
	Records []RecordError
}

// RecordError says what is wrong with the record at an index of its batch.
type RecordError struct {
	Index   int32
	Message string
}

func (r *Rejection) Error() string { return r.Refusal.Error() }

// Unwrap returns the error that holds the wire code.
func (r *Rejection) Unwrap() error { return r.Refusal }

// Validate checks one partition's records in a Produce request, like Kafka's LogValidator. It returns
// the batch to append, with a correct max timestamp and in the topic's codec. The result is records
// itself, changed in place, unless it had to be encoded again.
//
// Every error unwraps to an *errcode.Error. The checks run in Kafka's order, so a batch with several
// faults gets the code that Kafka would give it. Where that is UnknownServerError, the message still
// names the cause.
func Validate(records []byte, produceVersion int16, rules *Rules, nowMillis int64, budget *Budget) (Batch, error) {
	b, err := singleBatch(records, produceVersion)
	if err != nil {
		return nil, err
	}
	if err := checkHeader(b, rules); err != nil {
		return nil, err
	}
	if b.Codec() != Uncompressed && budget.isSpent() {
		return nil, errBudgetSpent
	}
	codec, level := rules.target(b.Codec())
	if codec != Uncompressed || b.Codec() != Uncompressed {
		var rewriteBytes int64
		if codec != b.Codec() {
			level, rewriteBytes = budget.encoder(codec, level)
			rewriteBytes += int64(min(int(rules.MaxBytes), maxDecompressedBytes))
		}
		if err := budget.Acquire(b, rewriteBytes); err != nil {
			return nil, err
		}
		defer budget.Release()
	}
	found, err := inspect(b, rules, nowMillis, budget)
	if err != nil {
		return nil, err
	}
	switch {
	case codec == b.Codec() && codec != Uncompressed && found.misnumbered:
		return nil, errcode.New(errcode.UnknownServerError, "the offset deltas of a compressed batch must count up from 0")
	case codec != b.Codec() && found.minTimestamp < noTimestamp:
		return nil, errcode.New(errcode.UnknownServerError, "a batch with timestamp %d cannot be stored as %s", found.minTimestamp, codec)
	case codec != b.Codec() || found.misnumbered:
		// Kafka keeps the wrong offset deltas of an uncompressed batch, which gives its records the
		// offsets of other records. Compaction could then keep the wrong one, so Minnow renumbers them.
		if b, err = rewrite(b, codec, level, int(rules.MaxBytes)); err != nil {
			return nil, err
		}
	}

	// Some clients leave the max timestamp unset, and retention and time lookups depend on it.
	attributes, maxTimestamp := b.attributes()&^logAppendTimeFlag, found.maxTimestamp
	if rules.LogAppendTime {
		attributes, maxTimestamp = attributes|logAppendTimeFlag, nowMillis
	}
	if attributes != b.attributes() || maxTimestamp != b.MaxTimestamp() {
		b.setAttributes(attributes)
		b.putInt64(maxTimestampAt, maxTimestamp)
		b.updateLengthAndCRC()
	}
	return b, nil
}

// IsSingle reports whether records are one batch of a kind that a version of
// Produce may carry. Kafka checks that much before it looks at the partition.
func IsSingle(records []byte, produceVersion int16) bool {
	_, err := singleBatch(records, produceVersion)
	return err == nil
}

// CheckPrefix returns an error if the first batch has an impossible length or format version. For
// Produce versions without zstd it also checks that the codec is known. Kafka rejects every partition
// of a request with such a batch.
func CheckPrefix(records []byte, produceVersion int16) error {
	b, err := firstBatch(records)
	if len(b) >= HeaderSize && b.Magic() == Magic && b.Codec() > Zstd && produceVersion < firstZstdVersion {
		return unknownCodec(b)
	}
	return err
}

// singleBatch returns the one batch that a partition of a Produce request must hold.
// Like Kafka, it ignores an incomplete batch after the first.
func singleBatch(records []byte, produceVersion int16) (Batch, error) {
	b, err := firstBatch(records)
	switch {
	case err != nil:
		return nil, err
	case b == nil:
		return nil, errcode.New(errcode.InvalidRecord, "the request holds no whole record batch for this partition")
	case b.Magic() != Magic:
		return nil, errcode.New(errcode.InvalidRecord, "the batch has format version %d; only version %d can be produced", b.Magic(), Magic)
	case len(b) < HeaderSize:
		code := errcode.CorruptMessage
		if len(b) < producerEpochAt { // Kafka reads the producer id before it checks the size
			code = errcode.UnknownServerError
		}
		return nil, errcode.New(code, "the batch is %d bytes long, less than its header", len(b))
	case b.Codec() == Zstd && produceVersion < firstZstdVersion:
		return nil, errcode.New(errcode.UnsupportedCompressionType, "zstd needs version %d of Produce or later", firstZstdVersion)
	}
	second, err := firstBatch(records[len(b):])
	if err != nil {
		return nil, err
	}
	if second != nil {
		return nil, errcode.New(errcode.InvalidRecord, "the request holds more than one record batch for this partition")
	}
	return b, nil
}

// firstBatch returns the first batch of data, in any of Kafka's record formats, or nil if that batch
// is incomplete.
func firstBatch(data []byte) (Batch, error) {
	if len(data) < prefixSize {
		return nil, nil
	}
	b := Batch(data)
	length := int(b.int32At(lengthAt))
	switch {
	case length < oldestRecordSize:
		return nil, errcode.New(errcode.CorruptMessage, "a batch's length field is %d, which is too small", length)
	case len(b) > magicAt && (b.Magic() < 0 || b.Magic() > Magic):
		return nil, errcode.New(errcode.CorruptMessage, "a batch has format version %d, which is unknown", b.Magic())
	case length > len(b)-prefixSize:
		return nil, nil
	}
	return b[:b.Size():b.Size()], nil
}

func unknownCodec(b Batch) error {
	return errcode.New(errcode.UnknownServerError, "the batch is compressed with %s, which is unknown", b.Codec())
}

func checkHeader(b Batch, rules *Rules) error {
	if b.Codec() > Zstd {
		return unknownCodec(b)
	}
	if b.BaseOffset() != 0 {
		return errcode.New(errcode.InvalidRecord, "the batch's base offset is %d; a producer must send 0", b.BaseOffset())
	}
	if len(b) > int(rules.MaxBytes) {
		return errcode.New(errcode.MessageTooLarge, "the batch is %d bytes long, and max.message.bytes is %d", len(b), rules.MaxBytes)
	}
	if err := b.Verify(); err != nil {
		return errcode.New(errcode.CorruptMessage, "%v", err)
	}
	switch offsets := b.LastOffset() + 1; {
	case b.Count() <= 0 || int64(b.Count()) != offsets:
		return errcode.New(errcode.InvalidRecord,
			"the batch counts %d records and spans %d offsets; these must be equal and above 0", b.Count(), offsets)
	case b.IsControl():
		return errcode.New(errcode.InvalidRecord, "only the broker may write control batches")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return errcode.New(errcode.InvalidRecord, "producer %d sent the negative sequence number %d", b.ProducerID(), b.BaseSequence())
	}
	return nil
}

// wireError converts a scanner's error to the error code that Kafka would return.
func wireError(err error) error {
	if errors.Is(err, errUndecodable) {
		return errcode.New(errcode.UnknownServerError, "%v", err)
	}
	return errcode.New(errcode.InvalidRecord, "%v", err)
}
